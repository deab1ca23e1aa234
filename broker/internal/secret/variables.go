package secret

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

// CredHub's newest value of a variable may not be deployed, and the director also lists versions
// that no machine has got. This file tells which the machines may have. No error holds a value.

// The reasons why the value in use cannot be told.
var (
	ErrUncertain  = errors.New("it has several values, and which of them the machines have is not known")
	ErrNoDirector = errors.New("it has had several values, and only the director knows which is deployed")
	ErrLost       = errors.New("CredHub does not have the version that was deployed, as after an export and import, or this client may not read it")
	ErrScope      = errors.New("the director lists a deployment's variables only to bosh.admin, or to the admin of its team")
)

// CheckScopes returns ErrScope if a director's client cannot list any deployment's variables.
func CheckScopes(ctx context.Context, d *fleet.Director) error {
	if d.Scopes == nil {
		return nil
	}
	scopes, err := d.Scopes(ctx)
	if err != nil || scopes == nil {
		return err
	}
	if slices.ContainsFunc(scopes, func(s string) bool { return strings.HasPrefix(s, "bosh.") && strings.HasSuffix(s, ".admin") }) {
		return nil
	}
	return fmt.Errorf("%w, and the client has %v", ErrScope, scopes)
}

// Variables reads one instance's, and asks the director for their list once. It is not safe for concurrent use.
type Variables struct {
	vault      *Vault
	deployment string
	hosted     bool
	reported   completion.Extent
	listed     map[string][]string // by path in lower case, as CredHub ignores case
}

// VariablesOf returns the variables of an instance that has a record. The vault must have a CredHub.
func (v *Vault) VariablesOf(i lifecycle.Instance, now time.Time) *Variables {
	return &Variables{vault: v, deployment: i.Record.Deployment, hosted: i.Record.Hosted(), reported: reportedExtent(i, now)}
}

// Running returns the value that every machine has.
func (d *Variables) Running(ctx context.Context, name string) (any, error) {
	values, err := d.InUse(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case len(values) == 1:
		return values[0], nil
	case d.vault.Director.Variables == nil:
		return nil, fmt.Errorf("%s: %w", d.vault.Path(d.deployment, name), ErrNoDirector)
	}
	return nil, fmt.Errorf("%s: %w", d.vault.Path(d.deployment, name), ErrUncertain)
}

// InUse returns the different values that some machine may have, oldest first, and at least one.
// name is as in a manifest, so it may be absolute. One that no deploy has read has its newest value.
func (d *Variables) InUse(ctx context.Context, name string) ([]any, error) {
	path := d.vault.Path(d.deployment, name)
	if d.hosted {
		return d.newest(ctx, path)
	}
	if d.vault.Director.Variables == nil {
		versions, err := d.vault.CredHub.Versions(ctx, path)
		return valuesOf(oldestFirst(versions)), err
	}
	versions, err := d.read(ctx, path)
	if err != nil {
		return nil, err
	}
	if len(versions) == 0 {
		return d.newest(ctx, path)
	}
	if values := valuesOf(versions); len(values) == 1 {
		return values, nil
	}
	var seen completion.Extent
	if ask := d.vault.Director.Reach; ask != nil {
		if seen, err = ask(ctx, d.deployment, versions[1].Created); err != nil {
			return nil, asScopeError(err)
		}
	}
	switch extent(d.reported, seen) {
	case completion.Unchanged:
		return valuesOf(versions[:1]), nil
	case completion.Applied:
		return valuesOf(versions[len(versions)-1:]), nil
	}
	return valuesOf(versions), nil
}

// Newest returns the value that a deploy would take.
func (d *Variables) Newest(ctx context.Context, name string) (any, error) {
	return d.vault.CredHub.Get(ctx, d.vault.Path(d.deployment, name))
}

func (d *Variables) newest(ctx context.Context, path string) ([]any, error) {
	value, err := d.vault.CredHub.Get(ctx, path)
	if err != nil {
		return nil, err
	}
	return []any{value}, nil
}

// read returns the versions that the director lists, oldest first. The oldest is that of the last good deploy.
func (d *Variables) read(ctx context.Context, path string) (versions []credhub.Version, _ error) {
	if err := d.list(ctx); err != nil {
		return nil, err
	}
	for _, id := range d.listed[strings.ToLower(path)] {
		version, err := d.vault.CredHub.Version(ctx, id)
		if errors.Is(err, credhub.ErrAbsent) {
			// An import holds the newest value of the export, which need not be the deployed one.
			return nil, fmt.Errorf("%s: %w", path, ErrLost)
		}
		if err != nil {
			return nil, err
		}
		versions = append(versions, version)
	}
	return oldestFirst(versions), nil
}

func (d *Variables) list(ctx context.Context) error {
	if d.listed != nil {
		return nil
	}
	listed, err := d.vault.Director.Variables(ctx, d.deployment)
	if err != nil {
		return asScopeError(err)
	}
	d.listed = map[string][]string{}
	for path, ids := range listed {
		key := strings.ToLower(path)
		d.listed[key] = append(d.listed[key], ids...)
	}
	return nil
}

// asScopeError makes the director's refusal for want of a scope an ErrScope.
func asScopeError(err error) error {
	var refusal interface{ Needs() []string }
	if errors.As(err, &refusal) {
		return fmt.Errorf("%w: the client needs one of the scopes %s", ErrScope, strings.Join(refusal.Needs(), ", "))
	}
	return err
}

func oldestFirst(versions []credhub.Version) []credhub.Version {
	slices.SortStableFunc(versions, func(a, b credhub.Version) int { return a.Created.Compare(b.Created) })
	return versions
}

func valuesOf(versions []credhub.Version) (values []any) {
	for _, version := range versions {
		if !slices.ContainsFunc(values, func(value any) bool { return reflect.DeepEqual(value, version.Value) }) {
			values = append(values, version.Value)
		}
	}
	return values
}
