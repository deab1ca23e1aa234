package broker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
)

const (
	// tick is how often the loop looks for deadlines and retries that have come due.
	tick        = 250 * time.Millisecond
	stepTimeout = 45 * time.Second
	// Nested brokers have slots of their own, so that dead ones cannot hold up git's work.
	gitSlots    = 64
	nestedSlots = 32
)

// Run finishes whatever the records say is unfinished, until ctx ends. It keeps
// nothing that git does not, so any replica may run it and any may be killed.
func (b *Broker) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	if !b.options.ReadOnly {
		running.Go(func() { b.runRollouts(ctx) })
		running.Go(func() { b.runSchedules(ctx) })
	}
	slots := map[bool]chan struct{}{false: make(chan struct{}, gitSlots), true: make(chan struct{}, nestedSlots)}
	finished := make(chan struct{}, 1)
	logged := map[string]bool{}
	for {
		o := &b.options
		templates, secrets, models := o.Templates.Changed(), o.Secrets.Changed(), o.Models.Changed()
		start := time.Now()
		steps, problems := b.scan()
		logged = b.logOnce(problems, logged)
		for _, step := range steps {
			pool := slots[step.step == lifecycle.TellNested]
			if len(pool) == cap(pool) || !b.jobs.start(step, b.now()) {
				continue
			}
			pool <- struct{}{}
			running.Go(func() {
				stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
				b.perform(stepCtx, step)
				cancel()
				b.jobs.stop(step.id)
				<-pool
				select {
				case finished <- struct{}{}:
				default:
				}
			})
		}
		// However fast commits come, scanning takes a twentieth of one core at most.
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(19*time.Since(start), 2*time.Second)):
		}
		select {
		case <-ctx.Done():
			return
		case <-templates:
		case <-secrets:
		case <-models:
		case <-finished:
		case <-time.After(tick):
		}
	}
}

// scan lists the steps that are due, and what could not be read.
func (b *Broker) scan() (steps []due, problems []error) {
	v, err := b.cached()
	if err != nil {
		return nil, nil // the stores log why
	}
	b.pollCacheOf(v) // or an idle cache would keep old snapshots alive
	// Reading the catalog here keeps a good version in memory before any request needs it.
	_, catalogErr := b.catalog(v)
	records, recordsErr := b.reader.Records(v.templates)
	problems = []error{catalogErr, recordsErr}
	for _, record := range records {
		if b.options.ReadOnly || lifecycle.AtRest(record, v.now) {
			continue
		}
		i, err := b.observe(v, record)
		if problem := errors.Join(err, i.Actual.Unreadable); problem != nil {
			problems = append(problems, problem)
		}
		if step := i.Next(v.now); err == nil && step != lifecycle.None {
			steps = append(steps, dueStep(i, step))
		}
	}
	b.jobs.keep(steps)
	return steps, problems
}

// logOnce logs the problems that are new, and returns those that there are now.
func (b *Broker) logOnce(problems []error, logged map[string]bool) map[string]bool {
	current := map[string]bool{}
	for _, problem := range problems {
		if problem == nil {
			continue
		}
		if current[problem.Error()] = true; !logged[problem.Error()] {
			b.log.Error("a file in git cannot be read; mend it or restore it from history", "error", problem)
		}
	}
	return current
}

// perform takes a step, and arranges for a later try if that fails.
func (b *Broker) perform(ctx context.Context, d due) {
	progress := b.jobs.progress(d)
	err := survive(func() error { return b.take(ctx, d, &progress) })
	b.jobs.tried(d, progress, b.now())
	if err != nil && !errors.Is(err, errNestedBusy) && !errors.Is(ctx.Err(), context.Canceled) {
		b.log.Warn("a step failed, and will be tried again", "instance_id", d.id, "operation", d.token.String(), "step", d.step, "error", err)
	}
}

// survive keeps a fault in one piece of background work from taking the broker down.
func survive(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
