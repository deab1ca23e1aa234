package reconcile

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A Job is one step of one operation.
type Job struct {
	InstanceID string
	Token      lifecycle.Token
	Step       lifecycle.Step
}

func jobOf(i lifecycle.Instance, step lifecycle.Step) Job {
	return Job{i.Record.InstanceID, lifecycle.TokenOf(i.Record), step}
}

// progress is what one try at a step leaves for the next. Losing it costs only repeated work.
type progress struct {
	disabled bool // the secrets branch has been moved for this delete
	// answer is a nested broker's, until git has it.
	answer *answer

	tries     int
	notBefore time.Time
}

// jobs keep one replica from taking a step twice at once, or retrying it too
// eagerly. Safety does not depend on them: that is git's compare-and-swap.
type jobs struct {
	mu    *sync.Mutex
	busy  map[string]int // by instance id, the requests and steps under way
	tries map[Job]progress
}

func newJobs() jobs { return jobs{&sync.Mutex{}, map[string]int{}, map[Job]progress{}} }

func (j jobs) hold(id string) (release func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.busy[id]++
	return func() { j.stop(id) }
}

// start reports whether the loop may take a step now. If so, stop must follow.
func (j jobs) start(job Job, now time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.busy[job.InstanceID] > 0 || now.Before(j.tries[job].notBefore) {
		return false
	}
	j.busy[job.InstanceID]++
	return true
}

func (j jobs) stop(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.busy[id]--
	if j.busy[id] == 0 {
		delete(j.busy, id)
	}
}

func (j jobs) progress(job Job) progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.tries[job]
}

// byTries sorts steps so that those which keep failing come last.
func (j jobs) byTries(steps []Job) []Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	slices.SortStableFunc(steps, func(a, b Job) int { return j.tries[a].tries - j.tries[b].tries })
	return steps
}

// tried notes a try. One that worked leaves its step no longer due, so the wait
// holds up only those that did not.
func (j jobs) tried(job Job, p progress, err error, now time.Time) {
	p.tries++
	p.notBefore = now.Add(background.RetryAfter(p.tries, err))
	if errors.Is(err, errRecordKept) {
		p.notBefore = now.Add(time.Hour)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tries[job] = p
}

// keep forgets the tries of every step but the given ones and those under way.
func (j jobs) keep(steps []Job) {
	wanted := make(map[Job]bool, len(steps))
	for _, job := range steps {
		wanted[job] = true
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.tries, func(job Job, _ progress) bool { return !wanted[job] && j.busy[job.InstanceID] == 0 })
}
