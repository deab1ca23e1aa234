package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/backups"
)

// Old backups are removed by the run that has just stored a new one. So the newest is known to be
// good, an instance whose backups fail loses none, and no restore of the instance is under way.

// prune removes the instance's backups that have expired, and returns a line about that for the run's output.
func (t Transfer) prune(ctx context.Context, access backups.Access) string {
	removed, err := t.removeExpired(ctx, access)
	if err != nil {
		t.log.Warn("old backups are kept", "error", err)
		return "Old backups are kept for now; the pipeline's log says why.\n"
	}
	if removed == 0 {
		return ""
	}
	return fmt.Sprintf("Old backups removed: %d.\n", removed)
}

func (t Transfer) removeExpired(ctx context.Context, access backups.Access) (removed int, _ error) {
	catalog, id := t.backups.Catalog, t.run.InstanceID()
	all, err := catalog.List(ctx, id)
	if err != nil {
		return 0, err
	}
	own := slices.DeleteFunc(all, func(b backups.Backup) bool { return !access.Owner.Has(b) })
	if err := t.checkClock(ctx); err != nil {
		return 0, err
	}
	inUse, err := t.inUse(ctx)
	if err != nil {
		return 0, err
	}
	now := t.source.Now()
	for _, b := range backups.Expired(own, access.Keep, inUse, now) {
		if b.Reason == backups.Final && now.Sub(b.Finished) < access.KeepFinal {
			continue
		}
		if err := catalog.Delete(ctx, b); err != nil {
			return removed, err
		}
		removed++
	}
	return removed, t.discardAbandoned(ctx)
}

// discardAbandoned removes what earlier runs have left where their clean-up failed. Only this run may write there now.
func (t Transfer) discardAbandoned(ctx context.Context) error {
	halves, err := t.backups.Catalog.Abandoned(ctx, t.run.InstanceID())
	for _, half := range halves {
		if half < t.backupID() {
			err = errors.Join(err, t.backups.Catalog.Discard(ctx, t.run.InstanceID(), half))
		}
	}
	return err
}

func (t Transfer) checkClock(ctx context.Context) error {
	theirs, err := t.director.Clock(ctx)
	if err != nil {
		return fmt.Errorf("the clock cannot be checked: %w", err)
	}
	if skew := t.source.Now().Sub(theirs); skew.Abs() > lifecycle.SkewTolerance {
		return fmt.Errorf("this machine's clock and the director's are %s apart", skew.Abs().Round(time.Second))
	}
	return nil
}

// inUse reads git afresh, and returns the backups that copies wait for.
func (t Transfer) inUse(ctx context.Context) ([]string, error) {
	v, err := t.source.Stores.AsOf(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	runs, err := t.source.Reader.Runs(v.Templates, t.run.InstanceID())
	if err != nil {
		return nil, err
	}
	switch unfinished, err := runs.UnfinishedRestore(v.Secrets); {
	case err != nil:
		return nil, err
	case unfinished != nil:
		return nil, errors.New("a restore has failed half way, so the newer backups may not be good")
	}
	return t.source.Reader.BackupsBeingCopied(v.Templates, t.run.InstanceID())
}
