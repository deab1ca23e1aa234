package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A waiter is an instance whose turn is to come.
type waiter struct {
	*record.Record
	// from are the values that it must be moved from.
	from record.Values
	// busy says that a deploy or a delete may be under way, and failed that its latest update has failed.
	busy, failed bool
	// unhealthy is set only for one that a rollout may have made so, since any other is left behind.
	unhealthy bool
}

func waiterOf(a assess.Assessment) *waiter {
	return &waiter{Record: a.Instance().Record, from: a.Proven(), busy: a.Latest.State == completion.InProgress, failed: a.Phase == lifecycle.UpdateFailed}
}

// rank orders the instances that wait. One that a rollout broke is fixed
// first. One that its tenant broke would prove little, and so goes last.
func (w *waiter) rank() int {
	switch {
	case w.unhealthy, w.failedInRollout():
		return 0
	case !w.failed:
		return 1
	}
	return 2
}

func (w *waiter) failedInRollout() bool { return w.failed && w.Last().Origin == record.ByRollout }

// A turn is the place of an instance that waits.
type turn struct {
	*waiter
	// canary says that it may go before the canaries have passed.
	canary bool
	// opens is when its window next lets it start: now, if that is open.
	opens time.Time
	// refusal is why its window never will.
	refusal error
}

func (t turn) mayStart(now time.Time) bool { return !t.busy && !t.opens.After(now) }

// turns returns the instances that wait, in the order in which they would go if none were busy.
func (p *progress) turns(svc *service.Service, now time.Time) []turn {
	type limits struct {
		window   record.Window
		deadline time.Time
	}
	type opening struct {
		at  time.Time
		err error
	}
	openings, turns := map[limits]opening{}, make([]turn, len(p.Waiting))
	for n, w := range p.Waiting {
		deadline := p.deadline(&w.from)
		window, err := p.window(svc, &w.from, deadline, now)
		o, known := openings[limits{window, deadline}]
		if !known {
			o.at, o.err = p.opens(window, deadline, now)
			openings[limits{window, deadline}] = o
		}
		turns[n] = turn{waiter: w, canary: !p.canariesPassed(now) && p.mayBeCanary(w), opens: o.at}
		if err = cmp.Or(err, o.err); err != nil {
			turns[n].refusal = lifecycle.Refuse(lifecycle.NotPossible, "its maintenance window is not valid: %v", err)
		}
	}
	slices.SortFunc(turns, func(a, b turn) int {
		return cmp.Or(a.opens.Compare(b.opens), p.lateness(a)-p.lateness(b), a.rank()-b.rank(), strings.Compare(a.InstanceID, b.InstanceID))
	})
	return turns
}

// turnsOfStage is turns, with only the canaries until those have passed, and only those that have failed until they have.
func (p *progress) turnsOfStage(svc *service.Service, now time.Time) []turn {
	if len(p.FailedCanaries) > 0 {
		return slices.DeleteFunc(p.turns(svc, now), func(t turn) bool { return !slices.Contains(p.FailedCanaries, t.InstanceID) })
	}
	return slices.DeleteFunc(p.turns(svc, now), func(t turn) bool { return !t.canary && !p.canariesPassed(now) })
}

// nextTurns returns, in order, each director's first few of the instances that may start now.
func (p *progress) nextTurns(svc *service.Service, now time.Time, most int) []turn {
	var next []turn
	taken := map[string]int{}
	for _, t := range p.turnsOfStage(svc, now) {
		if director := t.DirectorName(); t.mayStart(now) && taken[director] < most {
			next = append(next, t)
			taken[director]++
		}
	}
	return next
}

// window returns an instance's window. A tenant's takes the place of the
// operator's, since the two might never be open together.
func (p *progress) window(svc *service.Service, v *record.Values, deadline, now time.Time) (record.Window, error) {
	pastDeadline := !deadline.IsZero() && !now.Before(deadline)
	if svc.WindowBounds == nil || p.Policy.IgnoreTenantWindows || pastDeadline {
		return p.Policy.Window, nil
	}
	window, err := lifecycle.WindowOf(v.Parameters)
	return cmp.Or(window, p.Policy.Window), err
}

// deadline returns until when the tenant's window counts for an instance that runs v. Zero means for ever.
func (p *progress) deadline(v *record.Values) time.Time {
	if p.Policy.Deadline == 0 {
		return time.Time{}
	}
	since := p.Started
	if n := slices.IndexFunc(p.Replaced, func(r record.ReplacedRollout) bool { return r.Above(v) }); n >= 0 {
		since = p.Replaced[n].Started
	}
	return since.Add(time.Duration(p.Policy.Deadline))
}

// opens returns when a window next lets an instance start. From the deadline on, the operator's does.
func (p *progress) opens(window record.Window, deadline, now time.Time) (time.Time, error) {
	at, err := window.Opens(now)
	tooLate := err != nil || !at.Before(deadline)
	if !deadline.IsZero() && window != p.Policy.Window && tooLate {
		return p.Policy.Window.Opens(deadline)
	}
	return at, err
}
