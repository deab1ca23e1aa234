package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/internal/status"
)

// Finish takes the steps that the records say are due, as Run would, until none
// is left. It returns a repaired Finding for each step that is now done, and
// names in the error those that failed, so use the result in any case.
func (b *Broker) Finish(ctx context.Context) (done []Finding, err error) {
	if b.options.ReadOnly {
		return nil, errors.New("read_only is set, so nothing was repaired")
	}
	var failures []error
	tried := map[due]bool{} // once each, so that a step that does not hold cannot keep this going
	for {
		v, err := b.fresh(ctx)
		if err != nil {
			return done, errors.Join(append(failures, err)...)
		}
		steps, _ := b.scan() // Doctor reports what cannot be read
		if steps = slices.DeleteFunc(steps, func(d due) bool { return tried[d] }); len(steps) == 0 {
			return done, errors.Join(failures...)
		}
		for n, err := range b.takeAll(ctx, steps) {
			d, task := steps[n], status.Task(steps[n].step, steps[n].token)
			if tried[d] = true; err != nil {
				failures = append(failures, fmt.Errorf("%s: could not %s: %w", d.id, task, err))
				continue
			}
			finding := Finding{InstanceID: d.id, Kind: status.Unfinished, Problem: "Took the step: " + task + ".", Repaired: true}
			if record, _ := b.reader.Record(v.templates, d.id); record != nil && !record.Hosted() {
				finding.Deployment = record.Deployment
			}
			done = append(done, finding)
		}
	}
}

// takeAll takes steps side by side, so that their commits share pushes.
func (b *Broker) takeAll(ctx context.Context, steps []due) []error {
	errs := make([]error, len(steps))
	var group errgroup.Group
	group.SetLimit(nestedSlots)
	for n, d := range steps {
		group.Go(func() error {
			errs[n] = b.takeWhole(ctx, d)
			return nil
		})
	}
	_ = group.Wait() // errs has them
	return errs
}

// takeWhole is take, which also waits for a nested broker that works asynchronously.
func (b *Broker) takeWhole(ctx context.Context, d due) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var p progress
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		err := b.take(ctx, d, &p)
		if !errors.Is(err, errNestedBusy) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(wait):
		}
	}
}
