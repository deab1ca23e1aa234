package broker

import (
	"maps"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
)

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// due is one step of one operation.
type due struct {
	id    string
	token lifecycle.Token
	step  lifecycle.Step
}

func dueStep(i lifecycle.Instance, step lifecycle.Step) due {
	return due{i.Record.InstanceID, lifecycle.TokenOf(i.Record), step}
}

// progress is what one try at a step leaves for the next. Losing it costs only repeated work.
type progress struct {
	disabled bool // the secrets branch has been moved for this delete
	// nestedOperation is set while the nested broker works on a request.
	nestedOperation *string
	// requested is the time of this replica's claim to the first request to a
	// parent's broker, and unsent says that no request has left since.
	requested time.Time
	unsent    bool

	wait      time.Duration
	notBefore time.Time
}

// jobs keep one replica from taking a step twice at once, or retrying it too
// eagerly. Safety does not depend on them: that is git's compare-and-swap.
type jobs struct {
	mu    *sync.Mutex
	busy  map[string]int // by instance id, the requests and steps under way
	tries map[due]progress
}

func newJobs() jobs { return jobs{&sync.Mutex{}, map[string]int{}, map[due]progress{}} }

// hold keeps the loop away from an instance until the result is called.
func (j jobs) hold(id string) (release func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.busy[id]++
	return func() { j.stop(id) }
}

// start reports whether the loop may take a step now. If so, stop must follow.
func (j jobs) start(d due, now time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.busy[d.id] > 0 || now.Before(j.tries[d].notBefore) {
		return false
	}
	j.busy[d.id]++
	return true
}

func (j jobs) stop(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.busy[id]--; j.busy[id] == 0 {
		delete(j.busy, id)
	}
}

func (j jobs) progress(d due) progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.tries[d]
}

// tried notes a try. One that worked leaves its step no longer due, so the wait
// holds up only those that did not.
func (j jobs) tried(d due, p progress, now time.Time) {
	p.wait = min(max(2*p.wait, firstRetry), lastRetry)
	p.notBefore = now.Add(p.wait)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tries[d] = p
}

// keep forgets the tries of every step but the given ones and those under way.
func (j jobs) keep(steps []due) {
	wanted := make(map[due]bool, len(steps))
	for _, d := range steps {
		wanted[d] = true
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.tries, func(d due, _ progress) bool { return !wanted[d] && j.busy[d.id] == 0 })
}
