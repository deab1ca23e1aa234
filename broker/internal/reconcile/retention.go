package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// prolongRetention commits a longer retention if a step would end that of a parent before its children have gone. The step is then not due.
func (l *Loop) prolongRetention(ctx context.Context, job Job) error {
	if job.Token.Kind != record.Delete {
		return nil
	}
	return l.fleet.Commit(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		if deletion := i.Record.Deletion; deletion.RetainUntil.IsZero() || deletion.Cleared {
			return gitstore.Change{}, nil
		}
		children, err := v.ChildRecords(i.Record)
		if err != nil {
			return gitstore.Change{}, err
		}
		if rec := i.Prolonged(children, v.Now); rec != nil {
			return fleet.RecordChange(rec, "prolong retention of")
		}
		return gitstore.Change{}, nil
	}))
}

// checkRetention refuses to end a retention that is over only by this replica's clock.
func (l *Loop) checkRetention(ctx context.Context, job Job) error {
	if err := l.prolongRetention(ctx, job); err != nil {
		return err
	}
	v, err := l.fleet.Fresh(ctx)
	if err != nil {
		return err
	}
	i, err := stillDue(v, job)
	if i.Record == nil {
		return err
	}
	// With no director to ask, the second clock is that of the pipeline which deletes.
	return l.confirmOver(ctx, i.Record, nil)
}

// confirmOver has a second clock agree that an instance's retention, if it has one, is over:
// its director's, or else otherwise, which may be nil.
func (l *Loop) confirmOver(ctx context.Context, rec *record.Record, otherwise func(context.Context) (time.Time, error)) error {
	until := rec.Deletion.RetainUntil
	if until.IsZero() {
		return nil
	}
	director, err := l.fleet.DirectorOf(rec)
	if err != nil {
		return err
	}
	clock, whose := otherwise, "nested broker"
	if director.Clock != nil {
		clock, whose = director.Time, "director"
	}
	if clock == nil {
		return nil
	}
	now, err := clock(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("a retention ends only when the %s's clock agrees: %w", whose, err)
	case now.Before(until):
		return fmt.Errorf("by the %s's clock the retention lasts another %s; if that is more than a moment, one of the clocks is wrong", whose, until.Sub(now).Round(time.Second))
	}
	return nil
}

// confirmNotUndeleted refuses to deprovision a retained instance that has been deployed since its delete. Once a restore
// has taken an undelete from both repositories, only the director's marker shows it. A pipeline checks that too late.
func (l *Loop) confirmNotUndeleted(ctx context.Context, rec *record.Record) error {
	if rec.Deletion.RetainUntil.IsZero() || rec.Hosted() {
		return nil
	}
	director, err := l.fleet.DirectorOf(rec)
	if err != nil || director.Has == nil || director.Manifest == nil {
		return err
	}
	if exists, err := director.Has(ctx, rec.Deployment); err != nil || !exists {
		return err
	}
	manifest, err := director.Manifest(ctx, rec.Deployment)
	if err != nil {
		return err
	}
	marker, _ := record.ParseMarker(manifest) // with none, nothing shows a later deploy
	if marker.Epoq.Supersedes(rec.Last().Epoq) {
		return fmt.Errorf("the director has epoq %s, which is later than the delete, so its data is kept: restore the lost commits", marker.Epoq)
	}
	return nil
}
