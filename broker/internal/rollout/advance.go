package rollout

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// maxTries limits the instances that one Advance tries, since each costs a
// rendering and other writes wait meanwhile.
const maxTries = 100

// A Turn is the place of an instance that waits.
type Turn struct {
	*lifecycle.Instance
	// Canary says that it may go before the canaries have passed.
	Canary bool
	Busy   bool
	// Opens is when its window next lets it start: now, if that is open.
	Opens time.Time
	// Problem is why its window never will.
	Problem error
	rank    int
}

// Turns returns the instances that wait, in the order in which they would go if none were busy.
func (p *Progress) Turns(svc *service.Service, now time.Time) []Turn {
	return slices.SortedFunc(p.turns(svc, now), byTurn)
}

func byTurn(a, b Turn) int {
	if order := cmp.Or(a.Opens.Compare(b.Opens), a.rank-b.rank); order != 0 {
		return order
	}
	return strings.Compare(a.Record.InstanceID, b.Record.InstanceID)
}

func (p *Progress) turns(svc *service.Service, now time.Time) iter.Seq[Turn] {
	type limits struct {
		window   record.Window
		deadline time.Time
	}
	type opening struct {
		at  time.Time
		err error
	}
	openings, canariesPassed := map[limits]opening{}, p.canariesPassed(now)
	return func(yield func(Turn) bool) {
		for _, i := range p.Waiting {
			state := i.State(now)
			v := running(i, state, now)
			deadline := p.deadline(v)
			window, err := p.window(svc, v, deadline, now)
			o, known := openings[limits{window, deadline}]
			if !known {
				o.at, o.err = p.opens(window, deadline, now)
				openings[limits{window, deadline}] = o
			}
			if !yield(Turn{
				Instance: i, Canary: !canariesPassed && p.mayBeCanary(i), Opens: o.at, Problem: cmp.Or(err, o.err), rank: rank(i, state),
				Busy: state == lifecycle.Creating || state == lifecycle.Updating || state == lifecycle.Deleting || slices.Contains(p.Overdue, i.Record.InstanceID),
			}) {
				return
			}
		}
	}
}

// window returns an instance's window. A tenant's takes the place of the
// operator's, since the two might never be open together.
func (p *Progress) window(svc *service.Service, v *record.Values, deadline, now time.Time) (record.Window, error) {
	if !svc.MaintenanceWindows || p.Policy.IgnoreTenantWindows || !deadline.IsZero() && !now.Before(deadline) {
		return p.Policy.Window, nil
	}
	window, err := lifecycle.WindowOf(v.Parameters)
	return cmp.Or(window, p.Policy.Window), err
}

// deadline returns until when the tenant's window counts for an instance that runs v. Zero means for ever.
func (p *Progress) deadline(v *record.Values) time.Time {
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
func (p *Progress) opens(window record.Window, deadline, now time.Time) (time.Time, error) {
	at, err := window.Opens(now)
	if !deadline.IsZero() && window != p.Policy.Window && (err != nil || !at.Before(deadline)) {
		return p.Policy.Window.Opens(deadline)
	}
	return at, err
}

// hasRoom reports whether the limits let another upgrade start.
func (p *Progress) hasRoom(now time.Time) bool {
	if p.State != record.RolloutRunning || len(p.InFlight)+len(p.Overdue)+p.Elsewhere >= p.Policy.MaxInFlight {
		return false
	}
	return p.canariesPassed(now) || p.SoakUntil.IsZero() && len(p.Canaries)+len(p.InFlight) < p.Policy.Canaries
}

// errEnough is what Advance's begin returns when a commit is to hold no more upgrades.
var errEnough = errors.New("enough for one commit")

// Advance starts the next upgrades, as far as the limits and windows allow. They
// must be committed together with p.
//
// begin starts the upgrade of an instance. An instance that it refuses as busy
// keeps waiting, and one that it refuses otherwise is left behind. Any other
// error but errEnough is the operator's doing, and counts as a failure.
func (p *Progress) Advance(svc *service.Service, now time.Time, begin func(id string) (completion.Epoq, error)) {
	if !p.hasRoom(now) {
		return
	}
	taken := map[*lifecycle.Instance]bool{}
	for _, turn := range p.nextTurns(svc, now, maxTries) {
		step := record.RolloutStep{InstanceID: turn.Record.InstanceID, Canary: turn.Canary}
		err := turn.Refusal()
		if err == nil {
			step.Epoq, err = begin(step.InstanceID)
		}
		if errors.Is(err, errEnough) {
			break
		}
		reason, refused := lifecycle.Reason(err)
		switch {
		case lifecycle.IsBusy(err):
			continue
		case err == nil:
			p.InFlight = append(p.InFlight, step)
		case refused:
			p.Leave(step.InstanceID, reason)
		default:
			p.fail(step, reason)
		}
		taken[turn.Instance] = true
		if !p.hasRoom(now) {
			break
		}
	}
	p.Waiting = slices.DeleteFunc(p.Waiting, func(i *lifecycle.Instance) bool { return taken[i] })
	p.UpdateState(now)
}

// nextTurns returns, in order, the first few of the instances that may start now.
func (p *Progress) nextTurns(svc *service.Service, now time.Time, most int) (next []Turn) {
	canariesPassed := p.canariesPassed(now)
	for t := range p.turns(svc, now) {
		if t.Busy || t.Opens.After(now) || !canariesPassed && !t.Canary || len(next) == most && byTurn(t, next[most-1]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(next, t, byTurn)
		next = slices.Insert(next[:min(len(next), most-1)], at, t)
	}
	return next
}

// Refusal returns why the instance can never have its turn, or nil.
func (t Turn) Refusal() error {
	if t.Problem == nil {
		return nil
	}
	return lifecycle.Refuse(lifecycle.NotPossible, "its maintenance window is not valid: %v", t.Problem)
}

// Step decides the upgrade, or the redeploy, that r makes of an instance, as far as its record tells.
func Step(r record.Rollout, i lifecycle.Instance, svc *service.Service, now time.Time) (decision lifecycle.Decision, err error) {
	if r.Redeploy {
		decision, err = lifecycle.Reapply(i, svc, now)
	} else {
		decision, err = lifecycle.Upgrade(i, svc, r.Target, now)
	}
	if err != nil {
		return decision, err
	}
	decision.StepOf(r.ID.String())
	if r.Recreate {
		decision.Recreate(r.ID.String())
	}
	if r.Policy.SkipPreUpgrade {
		decision.SkipPreUpgrade()
	}
	return decision, nil
}

const noWindow = "no window is open"

// WhyWaiting says why a running rollout starts nothing, and until when if that is
// known. It is empty when the rollout is at its limit or about to start something.
func (p *Progress) WhyWaiting(svc *service.Service, now time.Time) (why string, until time.Time) {
	switch {
	case p.State != record.RolloutRunning:
		return "", until
	case svc == nil:
		return "the service file is broken or gone", until
	case now.Before(p.SoakUntil):
		return "the canaries are soaking", p.SoakUntil
	case len(p.Overdue) > 0 && len(p.InFlight) == 0 && !p.hasRoom(now):
		return "the deploy of " + slices.Min(p.Overdue) + " has no result, and may still be running", until
	case p.Elsewhere >= p.Policy.MaxInFlight && len(p.InFlight) == 0:
		return "the services that it was started with have every place in flight", until
	case !p.hasRoom(now):
		return "", until
	}
	canariesPassed := p.canariesPassed(now)
	for turn := range p.turns(svc, now) {
		switch {
		case !canariesPassed && !turn.Canary:
		case turn.Opens.After(now):
			if until.IsZero() || turn.Opens.Before(until) {
				until = turn.Opens
			}
		case turn.Busy:
			why = "the instances that may go next are busy"
		default:
			return "", time.Time{}
		}
	}
	if why != "" || until.IsZero() {
		return why, time.Time{}
	}
	return noWindow, until
}
