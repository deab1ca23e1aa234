package rollout

import (
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An Outlook is what a rollout has in store for one instance. It says nothing of any other.
type Outlook struct {
	// Version is empty for a redeploy.
	Version string
	// Paused says that nothing starts until an operator has resumed the rollout.
	Paused bool
	// From is the earliest time at which the instance's turn can come.
	From time.Time
}

// OutlookFor returns nil unless an instance waits in its service's rollout, or will once its hold has ended. It does not list the fleet.
func OutlookFor(v fleet.View, i lifecycle.Instance, svc *service.Service) (*Outlook, error) {
	r, err := v.Reader.Rollout(v.Templates, i.Record.Service)
	if err != nil {
		return nil, err
	}
	if r = orNextAutomatic(r, svc, v.Now); r == nil || r.State == record.RolloutAborted {
		return nil, nil
	}
	from, id := slices.MaxFunc([]time.Time{v.Now, r.SoakUntil}, time.Time.Compare), i.Record.InstanceID
	a := accountOf(&i, v.Now)
	if standingOf(r, a) == held && !a.Hold.Until.IsZero() {
		unheld := *i.Record
		unheld.Hold, i.Record = nil, &unheld
		from, a = slices.MaxFunc([]time.Time{from, a.Hold.Until}, time.Time.Compare), accountOf(&i, v.Now)
	}
	p := &progress{Rollout: *r, Waiting: []*waiter{waiterOf(a)}}
	_, named := p.named()[id]
	// Resuming a rollout tries its failures again.
	retried := r.State != record.RolloutRunning && p.failure(id).InstanceID == id
	waits := !named || retried || p.leftHeld(id)
	if !r.Ended.IsZero() {
		waits = p.leftHeld(id) && p.goesOnAfterHolds(svc, a.Running.PlanID)
	}
	if !waits || standingOf(r, a) != waiting {
		return nil, nil
	}
	turn := p.turns(svc, from)[0]
	if turn.refusal != nil {
		return nil, nil //nolint:nilerr // it will be left behind
	}
	return &Outlook{Version: r.Target.Versions[a.Running.PlanID], Paused: r.Ended.IsZero() && r.State != record.RolloutRunning, From: turn.opens}, nil
}

// orNextAutomatic returns a service's latest rollout, which may be nil, or the one that auto_upgrade starts as soon as an instance can move.
func orNextAutomatic(last *record.Rollout, svc *service.Service, now time.Time) *record.Rollout {
	if svc.AutoUpgrade == nil || last != nil && (&progress{Rollout: *last}).Replaceable() != nil {
		return last
	}
	target := newVersions(svc, last)
	if len(target.Versions) == 0 {
		return last
	}
	return &record.Rollout{Service: svc.Name, State: record.RolloutRunning, Started: now, Target: target, Policy: svc.AutoUpgrade.Policy()}
}

// leftHeld reports whether the rollout has left an instance behind for its hold.
func (p *progress) leftHeld(id string) bool {
	for reason, ids := range p.LeftBehind {
		if strings.HasPrefix(reason, lifecycle.HeldPrefix) && slices.Contains(ids, id) {
			return true
		}
	}
	return false
}

// goesOnAfterHolds reports whether afterHolds will start the rest of a rollout that has ended, for a plan.
func (p *progress) goesOnAfterHolds(svc *service.Service, planID string) bool {
	if svc.AutoUpgrade == nil || !p.Automatic || p.State != record.RolloutFinished {
		return false
	}
	return svc.Target().Versions[planID] == p.Target.Versions[planID]
}
