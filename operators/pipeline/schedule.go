package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

const (
	// renderBudget is how long one of Run's scans may render linked instances.
	// The first scan renders them all, and so does the first after a change of their
	// model, so Run serves requests in between. Once has no such limit.
	renderBudget = 250 * time.Millisecond
	// lockTries is how many tasks in a row Once lets fail on a lock.
	lockTries = 5
)

// Run works until ctx ends. It wakes when a Store changes, so the caller must
// run their Watch. Stopping leaves the director's tasks running, for the next
// worker to attach to.
func (p *Pipeline) Run(ctx context.Context) {
	if p.director == nil {
		p.log.Error("the pipeline cannot deploy", "error", checks.ErrNoDirector)
		<-ctx.Done()
		return
	}
	s := p.newSchedule()
	defer s.drain()
	var (
		secrets, templates, models <-chan struct{}
		due, earliest              time.Time // of the next scan
		problems                   string
	)
	for ctx.Err() == nil {
		if !time.Now().Before(due) {
			secrets, templates, models = p.source.Stores.Secrets.Changed(), p.source.Stores.Templates.Changed(), p.source.Stores.Models.Changed()
			var err error
			earliest, due, err = s.rescan(ctx)
			if text := fmt.Sprint(err); text != problems && ctx.Err() == nil {
				// Watch tells of git being down.
				problems = text
				if err != nil && !errors.Is(err, gitstore.ErrUnavailable) {
					p.log.Error("the pipeline skips what it cannot read", "error", err)
				}
			}
		}
		p.busy.Store(s.hasTenantsWork())
		select {
		case <-ctx.Done():
		case <-time.After(min(s.dispatch(ctx), time.Until(due))):
		case <-s.freed:
		case <-secrets:
			secrets, due = nil, earliest
		case <-templates:
			templates, due = nil, earliest
		case <-models:
			models, due = nil, earliest
		case t := <-s.returned:
			if s.collect(t) {
				due = earliest // a request may have come in since the job last looked
			}
		}
	}
}

// Once reads git afresh, does all that is pending and waits for it. The error
// names each instance that failed or could not be done. It gives up on a
// director or a git remote that stays down, and on a lock that stays held.
func (p *Pipeline) Once(ctx context.Context) error {
	if p.director == nil {
		return checks.ErrNoDirector
	}
	v, err := p.source.Stores.AsOf(ctx, time.Now())
	if err != nil {
		return err
	}
	needs, _, err := p.scan(v, time.Time{})
	errs := []error{err}
	end := func(j *job, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("instance %s (%s): %w", j.id.Instance, j.deployment, err))
		}
	}
	s := p.newSchedule()
	s.setQueue(needs)
	var down time.Time // since when no job has got through to the director
	for len(s.queue) > 0 && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(s.dispatch(ctx)):
		case <-s.freed:
		case t := <-s.returned:
			if !errors.Is(t.trouble, director.ErrUnavailable) {
				down = time.Time{}
			} else if down.IsZero() {
				down = time.Now()
			}
			switch {
			case s.collect(t):
				end(t.job, t.failure)
			case t.shouldGiveUp():
				s.remove(t)
				end(t.job, fmt.Errorf("not done: %w", t.trouble))
			}
			// A director that hangs would otherwise cost a timeout for each instance.
			if !down.IsZero() && time.Since(down) > p.timing.patience {
				for _, waiting := range slices.Clone(s.queue) {
					if !waiting.running {
						s.remove(waiting)
						end(waiting.job, fmt.Errorf("not done: %w", director.ErrUnavailable))
					}
				}
			}
		}
	}
	s.drain()
	for _, t := range s.queue {
		end(t.job, fmt.Errorf("not done: %w", ctx.Err()))
	}
	return errors.Join(errs...)
}

// A schedule gives jobs their turns. A job that has to wait gives up its turn,
// so that it blocks no other. Only one goroutine uses a schedule.
type schedule struct {
	p        *Pipeline
	queue    []*queuedJob // most urgent first
	returned chan *queuedJob
	// freed is signalled when a running job gives up its place.
	freed chan struct{}
}

// A queuedJob is a job's place in a schedule. While it is running, the job belongs
// to its own goroutine.
type queuedJob struct {
	*job
	need    work.Need
	running bool
	aside   atomic.Bool // it runs on without a place
	urgent  bool        // the record has changed since the last turn began
}

// A lane has places of its own, so that a night's backups keep no tenant's deploy, restore or delete waiting.
type lane struct{ run, transfer, scheduledTransfer bool }

func (t *queuedJob) lane() lane {
	return lane{t.id.IsRun(), t.need.Transfer, t.need.Transfer && t.need.Scheduled}
}

func (p *Pipeline) newSchedule() *schedule {
	return &schedule{p: p, returned: make(chan *queuedJob), freed: make(chan struct{}, 1)}
}

// rescan renews the queue. It returns the earliest time for the next scan, which
// keeps scans to a fifth of the time under a burst of commits, and the latest.
func (s *schedule) rescan(ctx context.Context) (earliest, latest time.Time, err error) {
	v, err := s.p.source.Stores.AsOf(ctx, time.Time{})
	start := time.Now()
	if err != nil {
		retry := start.Add(s.p.timing.backoff)
		return retry, retry, err
	}
	needs, complete, err := s.p.scan(v, start.Add(renderBudget))
	s.setQueue(needs)
	now := time.Now()
	earliest = now.Add(min(max(4*now.Sub(start), 10*time.Millisecond), time.Second))
	if !complete {
		return earliest, earliest, err
	}
	return earliest, now.Add(s.p.timing.rescan), err
}

// setQueue makes needs the queue. Jobs keep what they know, and running ones their place.
func (s *schedule) setQueue(needs []work.Need) {
	before := map[work.ID]*queuedJob{}
	for _, t := range s.queue {
		before[t.id] = t
	}
	s.queue = nil
	for _, n := range needs {
		if n.ClaimedElsewhere {
			continue
		}
		t := before[n.ID]
		delete(before, n.ID)
		if t == nil {
			t = &queuedJob{job: s.p.newJob(n)}
		} else if t.need.Record != n.Record {
			t.urgent = true
		}
		t.need = n
		s.queue = append(s.queue, t)
	}
	for _, t := range before {
		if t.running {
			s.queue = append(s.queue, t)
		}
	}
}

// dispatch starts the jobs that are due, and returns how soon another will be. Those
// whose last turn ended in trouble come last.
func (s *schedule) dispatch(ctx context.Context) time.Duration {
	next, taken := time.Hour, map[lane]int{}
	for _, t := range s.queue {
		if t.running && !t.aside.Load() {
			taken[t.lane()]++
		}
	}
	for _, troubled := range []bool{false, true} {
		for _, t := range s.queue {
			if t.running || taken[t.lane()] >= s.p.parallel || (t.trouble != nil) != troubled {
				continue
			}
			if wait := time.Until(t.wake); wait > 0 && !t.urgent {
				next = min(next, wait)
				continue
			}
			taken[t.lane()]++
			s.start(ctx, t)
		}
	}
	return next
}

func (s *schedule) start(ctx context.Context, t *queuedJob) {
	t.running, t.urgent = true, false
	t.aside.Store(false)
	t.stepAside = func() {
		if !t.aside.Swap(true) {
			select {
			case s.freed <- struct{}{}:
			default:
			}
		}
	}
	go func() {
		t.turn(ctx)
		s.returned <- t
	}()
}

// collect takes back a job after its turn, and reports whether it has finished.
func (s *schedule) collect(t *queuedJob) bool {
	t.running = false
	if t.finished {
		s.remove(t)
	}
	return t.finished
}

func (s *schedule) remove(t *queuedJob) {
	s.queue = slices.DeleteFunc(s.queue, func(other *queuedJob) bool { return other == t })
}

// drain waits for the running jobs.
func (s *schedule) drain() {
	for _, t := range s.queue {
		if t.running {
			<-s.returned
		}
	}
}
