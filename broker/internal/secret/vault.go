// Package secret keeps secret parameters out of git. Each value goes to the director's
// CredHub under a random name of its own, which is never written again, and git gets
// a reference that the director resolves. So a request that is refused or fails
// cannot change a value in use, and nothing in git helps to guess one. It also reads the
// variables that the director generates, and finds the secrets of both kinds that
// must be taken out of what other programs say.
package secret

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// concurrentCalls is how many calls one request makes to CredHub at once.
const concurrentCalls = 8

var (
	// ErrNoCredHub is why secrets cannot be kept or read.
	ErrNoCredHub = errors.New("secret parameters need the director's CredHub: add credhub to the configuration")
	// ErrUnavailable says that CredHub gave no usable answer.
	ErrUnavailable = errors.New("CredHub is unavailable")
)

// A Vault is one director's CredHub. It must not be copied.
type Vault struct {
	CredHub  *credhub.Client // nil if there is none
	Director *fleet.Director
	Log      *slog.Logger

	// released has, by variable, the instance id of each value that a finished request
	// of this replica has stored. No later commit of that request can refer to it.
	released sync.Map
}

// A variable is one of a deployment's.
type variable struct{ deployment, name string }

// Path returns where the director looks for a name in a deployment's manifest, which may be absolute.
func (v *Vault) Path(deployment, name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return "/" + v.Director.CredHubName + "/" + deployment + "/" + name
}

// inForce returns the names of the secrets that an instance's machines may run with.
func inForce(rec *record.Record) (names []string) {
	for _, v := range append(rec.History.Attempts(), rec.History.Succeeded(), rec.History.Running()) {
		names = append(names, v.Secrets()...)
	}
	return names
}

// Open returns an instance's values with the secrets in place of their references.
func (v *Vault) Open(ctx context.Context, rec *record.Record, values record.Values) (record.Values, error) {
	known, err := v.read(ctx, rec.Deployment, values.Secrets())
	if err != nil {
		return values, err
	}
	values.Parameters = record.OpenSecrets(values.Parameters, known)
	if missing := values.Secrets(); len(missing) > 0 {
		return values, fmt.Errorf("%s: %w: restore it, or have the tenant send the parameter again", v.Path(rec.Deployment, missing[0]), credhub.ErrAbsent)
	}
	return values, nil
}

// read returns values by name. It leaves out those that CredHub lacks.
func (v *Vault) read(ctx context.Context, deployment string, names []string) (map[string]any, error) {
	stored, err := fetch(ctx, v, names, func(ctx context.Context, name string) (any, error) {
		return v.CredHub.Get(ctx, v.Path(deployment, name))
	})
	known := map[string]any{}
	for name, value := range stored {
		if object, _ := value.(map[string]any); object["value"] != nil {
			known[name] = object["value"]
		}
	}
	return known, err
}

// fetch returns CredHub's answer for each name. It leaves out those that CredHub lacks.
func fetch[T any](ctx context.Context, v *Vault, names []string, get func(context.Context, string) (T, error)) (map[string]T, error) {
	var mu sync.Mutex
	found := map[string]T{}
	err := each(ctx, v, names, func(ctx context.Context, name string) error {
		answer, err := get(ctx, name)
		if errors.Is(err, credhub.ErrAbsent) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		found[name] = answer
		return err
	})
	return found, err
}

// each makes a call to CredHub for each item.
func each[T any](ctx context.Context, v *Vault, items []T, call func(context.Context, T) error) error {
	if len(items) > 0 && v.CredHub == nil {
		return lifecycle.SetupError{Cause: ErrNoCredHub}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCalls)
	for _, item := range items {
		group.Go(func() error { return call(ctx, item) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}
