package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// DashboardLogin is the Username of a tenant who acts on the dashboard.
const DashboardLogin = "dashboard"

// A Caller is whoever asks: a platform, an operator, or with neither the broker itself.
type Caller struct {
	// Platform and Username are a platform's login, and User the person for whom it acts, if it says.
	Platform, Username, User string
	// UserName is that person's name, which only the dashboard learns.
	UserName string
	// Operator is the name of one who runs a command, or their login at the console.
	Operator string
	// Loop names a part of the broker that acts unasked.
	Loop string
}

// String is "platform/username", or "" for any caller but a platform.
func (c Caller) String() string {
	if c.Platform == "" {
		return ""
	}
	return c.Platform + "/" + c.Username
}

type callerKey struct{}

// As returns a context whose views have only the instances of a caller's platform, and whose commits name the caller.
func As(ctx context.Context, c Caller) context.Context { return context.WithValue(ctx, callerKey{}, c) }

// CallerOf returns the caller of a context, which may be the zero value.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// For returns the view as the caller of a context may see it.
func (v View) For(ctx context.Context) View {
	v.Caller = CallerOf(ctx)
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
