package secret

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// sweepInterval is the longest time between two sweeps of a broker that has secrets.
const sweepInterval = time.Hour

// Sweep removes the values that nothing can use any more, until ctx ends. It lists
// them whenever an instance with secrets has come to rest.
func (v *Vault) Sweep(ctx context.Context, f *fleet.Fleet) {
	var looked string                 // the last commit whose records were read
	var resting, swept map[owner]bool // the instances with secrets, and whether each is at rest
	var last, notBefore time.Time
	tries := 0
	background.Watch(ctx, f.Stores, nil, func() time.Duration {
		start := time.Now()
		view, err := f.Cached()
		if err != nil || start.Before(notBefore) {
			return 0
		}
		if looked != view.Templates.Commit() {
			looked, resting = view.Templates.Commit(), withSecrets(view)
		}
		released, rest := v.releasedNow(), background.Rest(start)
		changed := len(released) > 0 || !maps.Equal(resting, swept)
		overdue := time.Since(last) >= sweepInterval && (len(resting) > 0 || offersSecrets(view))
		if !changed && !overdue {
			return rest
		}
		if err := background.Recover(func() error { return v.sweep(ctx, f, released) }); err != nil {
			tries++
			notBefore = time.Now().Add(background.Backoff(tries, sweepInterval))
			if tries == 1 && ctx.Err() == nil {
				f.Log.Warn("secrets that are no longer used could not be removed, and will be tried again", "error", err)
			}
			return rest
		}
		swept, last, tries, notBefore = resting, time.Now(), 0, time.Now().Add(background.Rest(start))
		return rest
	})
}

func offersSecrets(view fleet.View) bool {
	catalog, err := view.Catalog()
	return err == nil && slices.ContainsFunc(catalog.Services, (*service.Service).HasSecrets)
}

func withSecrets(view fleet.View) map[owner]bool {
	records, _ := view.Reader.Records(view.Templates) // the secrets of one that cannot be read stay
	found := map[owner]bool{}
	for _, rec := range records {
		if len(rec.Secrets()) > 0 {
			found[ownerOf(rec)] = lifecycle.AtRest(rec, view.Now)
		}
	}
	return found
}

func (v *Vault) releasedNow() map[variable]string {
	released := map[variable]string{}
	for key, id := range v.released.Range {
		released[key.(variable)] = id.(string)
	}
	return released
}

func (v *Vault) sweep(ctx context.Context, f *fleet.Fleet, released map[variable]string) error {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	paths, err := v.CredHub.Find(ctx, "/"+namePrefix)
	if err != nil {
		return err
	}
	view, err := f.Fresh(ctx)
	if err != nil {
		return err
	}
	unused := v.outlived(view, paths)
	abandoned, err := abandoned(ctx, f, view, released)
	if err == nil {
		err = each(ctx, v, append(unused, abandoned...), func(ctx context.Context, s variable) error {
			return v.CredHub.Delete(ctx, v.Path(s.deployment, s.name))
		})
	}
	if err == nil {
		for s := range released {
			v.released.Delete(s)
		}
	}
	return err
}

// outlived returns those of the paths that their instance's record shows to be of no
// use. A value with no record stays: a restore may have taken that.
func (v *Vault) outlived(view fleet.View, paths []string) (unused []variable) {
	names := map[string][]string{} // by the path of their deployment; CredHub ignores case
	for _, path := range paths {
		at := strings.LastIndex(path, "/") + 1
		names[strings.ToLower(path[:at])] = append(names[strings.ToLower(path[:at])], path[at:])
	}
	records, _ := view.Reader.Records(view.Templates) // the secrets of one that cannot be read stay
	for _, rec := range records {
		for _, name := range names[strings.ToLower(v.Path(rec.Deployment, ""))] {
			if counterIn(name) >= ownerOf(rec).counter {
				continue
			}
			if !rec.Deletion.Gone.IsZero() || !mentions(view, rec, name) && settled(view, rec) {
				unused = append(unused, variable{rec.Deployment, name})
			}
		}
	}
	return unused
}

// counterIn returns the counter in a name, or one above all if the name is not ours.
func counterIn(name string) (counter int) {
	if _, err := fmt.Sscanf(name, namePrefix+"%d_", &counter); err != nil {
		return math.MaxInt
	}
	return counter
}

// settled reports whether all that runs of an instance has its desired values. A child's
// deployment keeps what it got through a link until it is deployed again.
func settled(view fleet.View, rec *record.Record) bool {
	i, err := view.InstanceWithValues(rec.InstanceID)
	if err != nil || !i.IsKnownGood(view.Now) || rec.Last().Outcome != completion.Succeeded {
		return false
	}
	children, unreadable, err := view.Children(rec.InstanceID)
	return errors.Join(unreadable, err) == nil && !slices.ContainsFunc(children, func(child lifecycle.Instance) bool {
		deployedSince := child.State(view.Now) == lifecycle.Ready && child.Record.Last().Started.After(rec.Last().Finished)
		return !child.Record.Hosted() && child.Record.Deletion.Gone.IsZero() && !deployedSince
	})
}

// mentions reports whether a record, or a file of its instance, refers to a name.
// previous_values are in the manifest, so the director resolves those too.
func mentions(view fleet.View, rec *record.Record, name string) bool {
	has := func(repository fs.FS, path string) bool {
		data, err := fs.ReadFile(repository, path)
		return bytes.Contains(data, []byte(name)) || err != nil && !errors.Is(err, fs.ErrNotExist)
	}
	paths := view.Reader.Paths(rec.Deployment)
	deployed := has(view.Secrets, paths.Manifest) || has(view.Secrets, paths.Applied)
	return deployed || slices.Contains(rec.Secrets(), name) || has(view.Templates, paths.Vars)
}

// abandoned returns those of the released values whose commit has not landed, and now never will.
func abandoned(ctx context.Context, f *fleet.Fleet, view fleet.View, released map[variable]string) ([]variable, error) {
	unusedIn := func(view fleet.View) (unused []variable) {
		for s, id := range released {
			if hasNotLanded(view, id, s.name) {
				unused = append(unused, s)
			}
		}
		return unused
	}
	unused := unusedIn(view)
	if len(unused) == 0 {
		return nil, nil
	}
	err := f.Fence(ctx, "Confirm that a request has not landed", func(view fleet.View) error {
		unused = unusedIn(view)
		return nil
	})
	return unused, err
}

// hasNotLanded reports whether a view shows that an instance has never referred to a name.
func hasNotLanded(view fleet.View, id, name string) bool {
	rec, err := view.Reader.Record(view.Templates, id)
	switch {
	case err != nil:
		return false
	case rec == nil:
		return view.KnownLost(id) == nil
	case wentBack(view, id):
		return false
	}
	// After a later operation the value may have been in use, and is judged like any other.
	return counterIn(name) == ownerOf(rec).counter && !mentions(view, rec, name)
}

// wentBack reports whether a restore may have taken an instance's latest operation, which may run.
func wentBack(view fleet.View, id string) bool {
	i, err := view.Instance(id)
	return err != nil || i.Loss != nil || i.Superseded()
}
