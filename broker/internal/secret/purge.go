package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// The director generates a deployment's passwords and certificates, and never removes
// them. A purge does, once the instance is deleted for good. An instance that is made anew
// under the same id would deploy with those very values, so a purge first commits a claim
// to the record, under which a create is refused.

// purgeClaim outlasts a purge's background.StepTimeout, also by a clock that is off.
const purgeClaim = 5 * time.Minute

// ErrNeeded says that a deleted deployment's variables stay, with nothing amiss.
var ErrNeeded = errors.New("its variables stay in CredHub")

// orphanedDisks lists the director's orphaned disks, by deployment.
type orphanedDisks func() (map[string]int, error)

// PurgeDeleted purges the deployments that are gone, until ctx ends. It tries each when
// it first sees that it is gone, and then at every sweepInterval until it succeeds.
func (v *Vault) PurgeDeleted(ctx context.Context, f *fleet.Fleet) {
	tried := map[owner]purgeTry{}
	background.Watch(ctx, f.Stores, nil, func() time.Duration {
		start := time.Now()
		view, err := f.Cached()
		if err != nil {
			return 0
		}
		records, _ := view.Reader.OpenRecords(view.Templates) // the variables of one that cannot be read stay
		gone := slices.DeleteFunc(slices.Clone(records), func(rec *record.Record) bool {
			return rec.Deletion.Gone.IsZero() || rec.DirectorName() != v.Director.Name
		})
		rest := background.Rest(start)
		tried = v.purgeDue(ctx, f, gone, tried)
		return rest
	})
}

// A purgeTry is what came of the last try for a deployment.
type purgeTry struct {
	at   time.Time
	done bool
}

// purgeDue purges those of the records whose try is due, and returns the last try of each.
func (v *Vault) purgeDue(ctx context.Context, f *fleet.Fleet, gone []*record.Record, before map[owner]purgeTry) map[owner]purgeTry {
	// All of these were gone before the disks are listed, so the list has all that they have left.
	disks := sync.OnceValues(func() (map[string]int, error) { return v.listDisks(ctx) })
	tried := make(map[owner]purgeTry, len(gone))
	var failures []error
	for _, rec := range gone {
		try := before[ownerOf(rec)]
		if !try.done && f.Now().Sub(try.at) >= sweepInterval {
			try.at = f.Now()
			err := background.Recover(func() error { return v.purge(ctx, f, rec, disks) })
			try.done = err == nil
			if err != nil && !errors.Is(err, ErrNeeded) {
				failures = append(failures, fmt.Errorf("%s: %w", rec.Deployment, err))
			}
		}
		tried[ownerOf(rec)] = try
	}
	if len(failures) > 0 && ctx.Err() == nil {
		f.Log.Warn("the variables of deleted deployments could not be removed from CredHub, and will be tried again", "deployments", len(failures), "error", failures[0])
	}
	return tried
}

// Purge removes what CredHub still has of a deployment that is gone. It returns nil only
// if nothing is left to remove, so that the record, which is all that knows of it, may expire.
func (v *Vault) Purge(ctx context.Context, f *fleet.Fleet, rec *record.Record) error {
	return v.purge(ctx, f, rec, func() (map[string]int, error) { return v.listDisks(ctx) })
}

func (v *Vault) purge(ctx context.Context, f *fleet.Fleet, rec *record.Record, disks orphanedDisks) error {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	if err := v.removeOnDemandLeftovers(ctx, rec); err != nil || v.CredHub == nil {
		return err
	}
	parameters, paths, err := v.pathsUnder(ctx, rec)
	if err != nil {
		return err
	}
	// These are never used again, and Sweep has normally been first.
	if err := each(ctx, v, parameters, v.CredHub.Delete); err != nil || len(paths) == 0 {
		return err
	}
	if backedUp, err := mayHaveBackups(f, rec); err != nil || backedUp {
		return err
	}
	if err := v.checkUnneeded(ctx, f, rec, disks); err != nil {
		return err
	}
	until := f.Now().Add(purgeClaim).UTC()
	if err := setPurgeClaim(ctx, f, rec, until, until); err != nil {
		return err
	}
	if err := each(ctx, v, paths, v.CredHub.Delete); err != nil {
		return err // the claim stays, since a call may still land
	}
	f.Log.Info("removed the variables of a deleted deployment from CredHub", "instance_id", rec.InstanceID, "deployment", rec.Deployment, "variables", len(paths))
	return setPurgeClaim(ctx, f, rec, until, time.Time{})
}

// pathsUnder returns the paths under a deployment's own: those of the secret parameters that
// its instance has had, and the others. A request that may be about to make it anew keeps its own.
func (v *Vault) pathsUnder(ctx context.Context, rec *record.Record) (parameters, others []string, err error) {
	prefix := v.Path(rec.Deployment, "")
	paths, err := v.CredHub.Find(ctx, prefix)
	for _, path := range paths {
		switch name, own := strings.CutPrefix(path, prefix); {
		case !own: // CredHub finds the text anywhere, and takes "_" for any character
		case !strings.HasPrefix(name, namePrefix):
			others = append(others, path)
		case counterIn(name) < ownerOf(rec).counter:
			parameters = append(parameters, path)
		}
	}
	return parameters, others, err
}

// mayHaveBackups reports whether an instance may have a backup, which may need a generated key. Epoq
// cannot know how long one is kept that an errand has made, so then the variables stay for good.
func mayHaveBackups(f *fleet.Fleet, rec *record.Record) (bool, error) {
	if !rec.BackupsKeptUntil().IsZero() {
		return true, nil
	}
	for _, v := range rec.AllValues() {
		if errands := cmp.Or(v.Errands, &rec.Settings.Errands); len(errands.PreDelete)+len(errands.PreUpgrade) > 0 {
			return len(rec.History) > 0, nil
		}
	}
	view, err := f.Cached()
	if err != nil {
		return false, err
	}
	runs, err := view.Reader.Runs(view.Templates, rec.InstanceID)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(runs.Requests, func(run record.RunRequest) bool { return run.Errand != "" }), nil
}

// checkUnneeded returns nil if no deployment or disk can need the variables of a deployment that is gone.
func (v *Vault) checkUnneeded(ctx context.Context, f *fleet.Fleet, rec *record.Record, disks orphanedDisks) error {
	view, err := f.Fresh(ctx)
	if err != nil {
		return err
	}
	users, err := usersOf(view, rec)
	if err != nil {
		return err
	}
	orphaned, err := disks()
	if err != nil {
		return fmt.Errorf("a disk may need its variables: %w; once none does, they can be deleted by hand", err)
	}
	for _, deployment := range users {
		if orphaned[deployment] > 0 {
			return fmt.Errorf("%w while the director keeps an orphaned disk of %s", ErrNeeded, deployment)
		}
		if has, err := v.Director.Has(ctx, deployment); err != nil {
			return err
		} else if has {
			return fmt.Errorf("%w while the director has %s", ErrNeeded, deployment)
		}
	}
	return nil
}

// usersOf returns the deployments that have had a record's variables: its own and its
// children's. It is an error unless git shows that all of them are gone.
func usersOf(view fleet.View, rec *record.Record) ([]string, error) {
	children, unreadable := view.Reader.Children(view.Templates, rec.InstanceID)
	if unreadable != nil {
		return nil, fmt.Errorf("a record that may be its child's cannot be read: %w", unreadable)
	}
	users := []string{rec.Deployment}
	for _, child := range children {
		if child.Hosted() {
			continue
		}
		if child.Deletion.Gone.IsZero() {
			return nil, fmt.Errorf("%w while its child %s has a deployment", ErrNeeded, child.InstanceID)
		}
		users = append(users, child.Deployment)
	}
	return users, nil
}

func (v *Vault) listDisks(ctx context.Context) (map[string]int, error) {
	if v.Director.OrphanedDisks == nil || v.Director.Has == nil {
		return nil, errors.New("the configuration has no director to ask")
	}
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	return v.Director.OrphanedDisks(ctx)
}

// setPurgeClaim commits to as the end of the claim that this purge knows by ours.
func setPurgeClaim(ctx context.Context, f *fleet.Fleet, gone *record.Record, ours, to time.Time) error {
	return f.Commit(ctx, func(view fleet.View) (gitstore.Change, error) {
		i, err := view.InstanceWithValues(gone.InstanceID)
		if err != nil {
			return gitstore.Change{}, err
		}
		if i.Record == nil || ownerOf(i.Record) != ownerOf(gone) || i.Record.Deletion.Gone.IsZero() {
			return gitstore.Change{}, fmt.Errorf("%w, since its record has changed", ErrNeeded)
		}
		if i.Loss != nil || i.Actual.Enabled || i.Actual.Present() {
			return gitstore.Change{}, fmt.Errorf("%w, since a restore may have taken a later create", ErrNeeded)
		}
		claimed := i.Record.Deletion.PurgeUntil
		if claimed.Equal(to) { // the reply to a push was lost
			return gitstore.Change{}, nil
		}
		if view.Now.Before(claimed) && !claimed.Equal(ours) {
			return gitstore.Change{}, fmt.Errorf("%w until another try to remove them has ended", ErrNeeded)
		}
		rec := *i.Record
		rec.Deletion.PurgeUntil = to
		if to.IsZero() {
			return fleet.RecordChange(&rec, "record purge of")
		}
		return fleet.RecordChange(&rec, "claim purge of")
	})
}
