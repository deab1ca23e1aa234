package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A Caller is the login that has sent a request. The zero value stands for an
// operator, or for the broker itself.
type Caller struct{ Platform, Username string }

// String is "platform/username", or "" for the zero value.
func (c Caller) String() string {
	if c.Platform == "" {
		return ""
	}
	return c.Platform + "/" + c.Username
}

type callerKey struct{}

// As returns a context whose views have only the instances of a caller's platform.
func As(ctx context.Context, c Caller) context.Context { return context.WithValue(ctx, callerKey{}, c) }

// For returns the view as the caller of a context may see it.
func (v View) For(ctx context.Context) View {
	v.Caller, _ = ctx.Value(callerKey{}).(Caller)
	return v
}

// visible returns an instance, or an absent one if it is another platform's.
func (v View) visible(i lifecycle.Instance) (lifecycle.Instance, error) {
	rec := i.Record
	if rec == nil || v.Caller.Platform == "" || v.Caller.Platform == v.ServedTo(rec) {
		return i, nil
	}
	if !rec.Deletion.Gone.IsZero() {
		return lifecycle.Instance{}, nil
	}
	if rec.Owner == "" {
		return lifecycle.Instance{}, v.RefuseOwnerless(rec)
	}
	if !slices.Contains(v.fleet.Platforms, rec.Owner) {
		// The caller may be its owner under a new name, and would forget an instance that it is told is gone.
		return lifecycle.Instance{}, fmt.Errorf("instance %s belongs to the platform %s, which has no login: if it was renamed, give it that name again in auth.platform", rec.InstanceID, rec.Owner)
	}
	return lifecycle.Instance{}, nil
}

// Platforms returns the names of those that have a login.
func (v View) Platforms() []string { return v.fleet.Platforms }

// Deployer returns the kind of pipeline that deploys the instances.
func (v View) Deployer() lifecycle.Deployer { return v.fleet.Deployer }
