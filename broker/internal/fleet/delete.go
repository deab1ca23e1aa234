package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// CheckClock reads the clock of an instance's director, if DecideDelete may need it.
func (f *Fleet) CheckClock(ctx context.Context, id string) {
	var rec *record.Record
	if v, err := f.Cached(); err == nil {
		rec, _ = v.Reader.Record(v.Templates, id) // the decision names one that cannot be read
	}
	if rec == nil { // memory may be behind
		f.CheckClocks(ctx)
	} else if d, err := f.DirectorOf(rec); err == nil {
		f.checkClock(ctx, d)
	}
}

// CheckClocks is CheckClock for any instance.
func (f *Fleet) CheckClocks(ctx context.Context) {
	var all sync.WaitGroup
	for _, d := range f.Directors {
		all.Go(func() { f.checkClock(ctx, d) })
	}
	all.Wait()
}

func (f *Fleet) checkClock(ctx context.Context, d *Director) {
	if ahead, known := d.Skew(f.Now()); d.Clock != nil && (!known || ahead < -lifecycle.SkewTolerance) {
		_, _ = d.Time(ctx) // correctRetention refuses if it is not known
	}
}

// DecideDelete puts the guards of every delete, the platform's and the operator's, around a decision.
func (v View) DecideDelete(i lifecycle.Instance, id string, decide func(lifecycle.Instance) (lifecycle.Decision, error)) (lifecycle.Decision, error) {
	if err := v.Vanished(i, id); err != nil {
		return lifecycle.Decision{}, err
	}
	i, err := v.WithParent(i)
	if err != nil {
		return lifecycle.Decision{}, err
	}
	decision, err := decide(i)
	if err != nil || decision.Write == lifecycle.Nothing {
		return decision, err
	}
	if decision.Record.QueuedDelete != nil { // the rest is for when it starts
		trial := *decision.Record
		trial.Operations = slices.Clone(trial.Operations)
		return decision, v.guardChildren(&trial)
	}
	if !decision.Async { // a queued delete that is not to start
		return decision, nil
	}
	if i.State(v.Now) == lifecycle.Deleted { // it keeps the retention that it has
		return decision, v.releaseChildren(decision.Record)
	}
	if err := v.fleet.correctRetention(decision.Record); err != nil {
		return lifecycle.Decision{}, err
	}
	active, err := v.RunsBeforeDelete(decision.Record)
	if err != nil {
		return lifecycle.Decision{}, err
	}
	for _, run := range active {
		lifecycle.AwaitRun(decision.Record, run)
	}
	return decision, v.guardChildren(decision.Record)
}

// guardChildren is all that a parent's children, known or lost, ask of its delete.
func (v View) guardChildren(parent *record.Record) error {
	if parent.Drill { // it can have none, so no lost record is in its way
		return nil
	}
	if err := v.releaseChildren(parent); err != nil {
		return err
	}
	return v.HeedChildren(parent)
}

// correctRetention goes by the director's clock if ours is behind. Otherwise the retention would be short, or over.
func (f *Fleet) correctRetention(rec *record.Record) error {
	d, err := f.DirectorOf(rec)
	if err != nil {
		return err
	}
	deletion := &rec.Deletion
	switch ahead, known := d.Skew(f.Now()); {
	case deletion.RetainUntil.IsZero(), d.Clock == nil:
	case !known:
		return lifecycle.Refuse(lifecycle.Unavailable, "The broker has not yet been able to check its clock, by which the instance's data is retained. Try again later.")
	case ahead < -lifecycle.SkewTolerance:
		deletion.RetainUntil = deletion.RetainUntil.Add(-ahead.Round(time.Second))
	}
	return nil
}

// releaseChildren refuses to delete an instance that has children, or might have,
// and keeps its deployment for those that can still be brought back.
func (v View) releaseChildren(parent *record.Record) error {
	children, _, err := v.Children(parent.InstanceID) // the list has the unreadable
	if err != nil {
		return err
	}
	if err := lifecycle.Childless(parent, children, v.Caller.Platform, v.Now); err != nil {
		return err
	}
	lifecycle.Outlast(parent, children, v.Now)
	catalog, err := v.Catalog()
	if err != nil {
		return err
	}
	for _, svc := range catalog.Services {
		if svc.Parent == nil || !slices.Contains(svc.Parent.Services, parent.Service) {
			continue
		}
		list, err := v.List()
		if err != nil {
			return err
		}
		if unknown := list.UnreadableOf(svc.Name); len(unknown) > 0 {
			return fmt.Errorf("not deleting a parent while a record that may be its child's cannot be read: %w", unknown[0].Err)
		}
	}
	return nil
}

// WithParent adds the parent of a child that lives on it, and refuses if a restore has taken that.
func (v View) WithParent(i lifecycle.Instance) (lifecycle.Instance, error) {
	if i.Record == nil || !i.Record.Hosted() {
		return i, nil
	}
	parent, err := v.Parent(i.Record)
	if err != nil {
		return i, err
	}
	i.Parent = &parent
	return i, v.Vanished(parent, i.Record.Parent.InstanceID)
}
