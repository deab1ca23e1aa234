// Package reconcile finishes the work that the broker has accepted. It keeps nothing
// that git does not, so any replica may run it and any may be killed.
package reconcile

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// Nested brokers, databases and directors have slots of their own, so that dead ones cannot hold up git's work.
const (
	gitSlots    = 64
	nestedSlots = 32
	// slowCall is how long a call to one of those keeps its slot. One that hangs
	// then goes on without, and costs the others nothing.
	slowCall = 500 * time.Millisecond
)

// A Loop takes the steps that the records say are due.
type Loop struct {
	fleet   *fleet.Fleet
	brokers nested.Brokers
	vaults  *secret.Vaults
	servers *deployed.Servers
	archive archive.Archive
	jobs    jobs
	callers callers
	running atomic.Bool
}

// New returns a loop, and starts nothing.
func New(f *fleet.Fleet, brokers nested.Brokers, vaults *secret.Vaults, servers *deployed.Servers, backups archive.Archive) *Loop {
	return &Loop{fleet: f, brokers: brokers, vaults: vaults, servers: servers, archive: backups, jobs: newJobs()}
}

// Run takes steps until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	l.running.Store(true)
	defer l.running.Store(false)
	var running sync.WaitGroup
	defer running.Wait()
	gitPool, nestedPool := make(chan struct{}, gitSlots), make(chan struct{}, nestedSlots)
	finished := make(chan struct{}, 1)
	wake := func() {
		select {
		case finished <- struct{}{}:
		default:
		}
	}
	var unreadable background.Unreadable
	background.Watch(ctx, l.fleet.Stores, finished, func() time.Duration {
		start := time.Now()
		jobs, problems := l.Due()
		unreadable.Log(l.fleet.Log, problems...)
		for _, job := range l.jobs.byTries(jobs) {
			pool := gitPool
			callsOut := job.Step.CallsOut() || job.Step.AsksDirector()
			if callsOut {
				pool = nestedPool
			}
			if len(pool) == cap(pool) || !l.jobs.start(job, l.fleet.Now()) {
				continue
			}
			pool <- struct{}{}
			running.Go(func() {
				free := sync.OnceFunc(func() { <-pool })
				if callsOut {
					defer time.AfterFunc(slowCall, func() { free(); wake() }).Stop()
				}
				stepCtx, cancel := context.WithTimeout(ctx, background.StepTimeout)
				l.Perform(stepCtx, job)
				cancel()
				l.jobs.stop(job.InstanceID)
				free()
				wake()
			})
		}
		return background.Rest(start)
	})
}

// Due lists the steps that memory shows to be due, and what could not be read.
func (l *Loop) Due() (due []Job, problems []error) {
	v, err := l.fleet.Cached()
	if err != nil {
		return nil, nil // the stores log why
	}
	// Reading the catalog here keeps a good version in memory before any request needs it.
	_, catalogErr := v.Catalog()
	records, recordsErr := v.Reader.OpenRecords(v.Templates)
	problems = []error{catalogErr, recordsErr}
	for _, rec := range records {
		if l.fleet.ReadOnly || lifecycle.AtRest(rec, v.Now) {
			continue
		}
		i, err := v.Observe(rec)
		if problem := errors.Join(err, i.Actual.Unreadable); problem != nil {
			problems = append(problems, problem)
		}
		if step := i.Next(v.Now); err == nil && step != lifecycle.None {
			due = append(due, jobOf(i, step))
		}
	}
	l.jobs.keep(due)
	return due, problems
}

// Perform takes a step, and arranges for a later try if that fails.
func (l *Loop) Perform(ctx context.Context, job Job) {
	progress := l.jobs.progress(job)
	err := background.Recover(func() error { return l.take(ctx, job, &progress) })
	l.jobs.tried(job, progress, err, l.fleet.Now())
	waits := errors.Is(err, errNestedBusy) || errors.Is(err, secret.ErrNeeded) || errors.Is(err, archive.ErrKept)
	if err != nil && !waits && !errors.Is(ctx.Err(), context.Canceled) {
		l.fleet.Log.Warn("a step failed, and will be tried again", "instance_id", job.InstanceID, "operation", job.Token.String(), "step", job.Step, "error", err)
	}
}

// Hold keeps the loop away from an instance until the result is called.
func (l *Loop) Hold(id string) (release func()) { return l.jobs.hold(id) }

// Follow takes the step in git that an accepted request needs next, so that a
// pipeline can start at once. The request stands even if this fails: its record
// is committed, and Run finishes it. So it does not wait for other replicas' turns.
func (l *Loop) Follow(ctx context.Context, decision lifecycle.Decision) {
	v, err := l.fleet.Cached()
	leftToRun := l.running.Load() && l.fleet.Stores.Secrets.Contended()
	if !decision.Async || err != nil || leftToRun {
		return
	}
	i, err := v.Instance(decision.Record.InstanceID)
	if err != nil {
		return
	}
	step := i.Next(v.Now)
	// A repeated DELETE leaves the step to the first, as each try makes a commit.
	beginsDelete := step == lifecycle.Dismantle && decision.Write != lifecycle.Nothing
	if step == lifecycle.Enable || step == lifecycle.RequestTransfer || beginsDelete {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fleet.FollowTimeout)
		defer cancel()
		l.Perform(ctx, jobOf(i, step))
	}
}
