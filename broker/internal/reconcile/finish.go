package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/background"
)

// Finish takes the steps that are due, as Run would, until none is left. It returns
// those that are now done, and names in the error those that failed.
func (l *Loop) Finish(ctx context.Context) (done []assess.Finding, err error) {
	if l.fleet.ReadOnly {
		return nil, errors.New("read_only is set, so nothing was repaired")
	}
	var failures []error
	tried := map[Job]bool{} // once each, so that a step that does not hold cannot keep this going
	for {
		v, err := l.fleet.Fresh(ctx)
		if err != nil {
			return done, errors.Join(append(failures, err)...)
		}
		due, _ := l.Due() // Doctor reports what cannot be read
		due = slices.DeleteFunc(due, func(job Job) bool { return tried[job] })
		if len(due) == 0 {
			return done, errors.Join(failures...)
		}
		for n, err := range l.takeAll(ctx, due) {
			job, task := due[n], assess.Task(due[n].Step, due[n].Token)
			tried[job] = true
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: could not %s: %w", job.InstanceID, task, err))
				continue
			}
			finding := assess.Finding{InstanceID: job.InstanceID, Condition: assess.Condition{Kind: assess.Unfinished, Detail: "Took the step: " + task + "."}}
			if rec, _ := v.Reader.Record(v.Templates, job.InstanceID); rec != nil && !rec.Hosted() {
				finding.Deployment = rec.Deployment
			}
			done = append(done, finding)
		}
	}
}

// takeAll takes steps side by side, so that their commits share pushes.
func (l *Loop) takeAll(ctx context.Context, steps []Job) []error {
	errs := make([]error, len(steps))
	var group errgroup.Group
	group.SetLimit(nestedSlots)
	for n, job := range steps {
		group.Go(func() error {
			errs[n] = l.takeAndWait(ctx, job)
			return nil
		})
	}
	_ = group.Wait() // errs has them
	return errs
}

// takeAndWait is take, which also waits for a nested broker that works asynchronously.
func (l *Loop) takeAndWait(ctx context.Context, job Job) error {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	var p progress
	for tries := 1; ; tries++ {
		err := l.take(ctx, job, &p)
		if !errors.Is(err, errNestedBusy) || !background.Sleep(ctx, background.Backoff(tries, background.LongestRetry)) {
			return err
		}
	}
}
