package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// WatchRecords logs the records that vanish or go back, and notes them in git for
// other replicas, for doctor and for after a restart. It runs until ctx ends.
func WatchRecords(ctx context.Context, f *fleet.Fleet) {
	var settled string // the last commit that needed nothing
	logged, tries := map[*record.Record]bool{}, 0
	background.Watch(ctx, f.Stores, nil, func() time.Duration {
		start := time.Now()
		v, err := f.Cached()
		if err != nil || v.Templates.Commit() == settled {
			return 0
		}
		lost, before := v.Regressions(), logged
		logged = map[*record.Record]bool{}
		for _, rec := range lost {
			logged[rec] = true
			if !before[rec] {
				f.Log.Error("a record has vanished or gone back; the templates repository may have been restored: run `epoq doctor`",
					"instance_id", rec.InstanceID, "lost_epoq", rec.Last().Epoq.String())
			}
		}
		rest := background.Rest(start)
		if change, _ := lossNotes(v, lost); f.ReadOnly || change.Message == "" { // doctor names a note that cannot be read
			settled, tries = v.Templates.Commit(), 0
			return rest
		}
		ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
		defer cancel()
		tries++
		if err := f.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) { return lossNotes(v, lost) }); err != nil && tries == 1 {
			f.Log.Warn("the loss of records could not be noted in git, and will be tried again", "error", err)
		}
		return background.Backoff(tries, background.LongestRetry)
	})
}

// lossNotes returns the commit that notes new losses and removes the notes that no
// longer stand. It has no message if there is nothing to do.
func lossNotes(v fleet.View, lost []*record.Record) (change gitstore.Change, err error) {
	var edits templates.Edits
	noted, _ := v.Reader.Losses(v.Templates) // doctor names those that cannot be read
	for _, loss := range noted {
		if i, err := v.Instance(loss.InstanceID); err == nil && !loss.Stands(i.Record) {
			edits.Remove = append(edits.Remove, templates.LossPath(loss.InstanceID))
		}
	}
	for _, rec := range lost {
		if loss, _ := v.LossOf(rec); loss != nil { // what cannot be read is not known to be lost
			err = errors.Join(err, edits.PutLoss(loss))
		}
	}
	if len(edits.Remove)+len(edits.Write) > 0 {
		change.Message = "Note which records have vanished or gone back\n"
		repos.AddEdits(&change, edits)
	}
	return change, err
}

// WatchClock compares the replica's clock with a director's each minute, until ctx ends.
func WatchClock(ctx context.Context, f *fleet.Fleet, d *fleet.Director) {
	for wrong := false; d.Clock != nil; {
		if _, err := d.Time(ctx); err == nil { // the pipeline tells of a director that is down
			ahead, _ := d.Skew(f.Now())
			if ahead.Abs() > lifecycle.SkewTolerance && !wrong {
				f.Log.Error("this machine's clock and the director's differ: correct the one that is wrong", "ahead", ahead.Round(time.Second).String(), "director", d.Name)
			}
			wrong = ahead.Abs() > lifecycle.SkewTolerance
		}
		if !background.Sleep(ctx, time.Minute) {
			return
		}
	}
}
