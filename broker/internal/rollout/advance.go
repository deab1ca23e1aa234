package rollout

import (
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// maxTries limits the instances that one Advance tries on a director, since each costs a
// rendering and other writes wait meanwhile.
const maxTries = 100

// hasRoom reports whether the limits let another upgrade start.
func (p *progress) hasRoom(now time.Time) bool {
	if p.State != record.RolloutRunning || !p.hasPlace() {
		return false
	}
	if len(p.FailedCanaries) > 0 { // only they have a turn
		return true
	}
	return p.canariesPassed(now) || p.SoakUntil.IsZero() && len(p.Canaries)+len(p.InFlight)-len(p.setAside) < p.Policy.Canaries
}

// errEnough is what Advance's begin returns when a commit is to hold no more upgrades.
var errEnough = errors.New("enough for one commit")

// Advance starts the next upgrades, as far as the limits and windows allow. They
// must be committed together with p.
//
// begin starts the upgrade of an instance. An instance that it refuses as busy
// keeps waiting, and one that it refuses otherwise is left behind. Any other
// error but errEnough is the operator's doing, and counts as a failure.
func (p *progress) Advance(svc *service.Service, now time.Time, begin func(id string) (completion.Epoq, error)) {
	if !p.hasRoom(now) {
		return
	}
	taken := map[*waiter]bool{}
	for _, turn := range p.nextTurns(svc, now, maxTries) {
		if !p.hasPlaceOn(turn.DirectorName()) {
			continue
		}
		step := record.RolloutStep{InstanceID: turn.InstanceID, Canary: turn.canary}
		err := turn.refusal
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
			p.noteDirector(turn.Record)
		case refused, errors.As(err, new(lifecycle.UnknownDirectorError)):
			p.Leave(step.InstanceID, reason)
		default:
			p.fail(step, reason)
		}
		taken[turn.waiter] = true
		if !p.hasRoom(now) {
			break
		}
	}
	p.Waiting = slices.DeleteFunc(p.Waiting, func(w *waiter) bool { return taken[w] })
	p.UpdateState(now)
}

// decideStep decides the upgrade, or the redeploy, that r makes of an instance, as far as its record tells.
func decideStep(r record.Rollout, i lifecycle.Instance, svc *service.Service, now time.Time) (decision lifecycle.Decision, err error) {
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
	if r.Policy.SkipBackup {
		decision.SkipBackup()
	}
	return decision, nil
}

const noWindow = "no window is open"

// WhyWaiting says why a running rollout starts nothing, and until when if that is
// known. It is empty when the rollout is at its limit or about to start something.
func (p *progress) WhyWaiting(svc *service.Service, now time.Time) (why string, until time.Time) {
	switch {
	case p.State != record.RolloutRunning:
		return "", until
	case svc == nil:
		return "the service file is broken or gone", until
	case now.Before(p.SoakUntil):
		return "the canaries are soaking", p.SoakUntil
	case len(p.unseenCanaries) > 0:
		return p.whyCanariesWait(), until
	case len(p.Overdue) > 0 && len(p.InFlight) == 0 && !p.hasRoom(now):
		return "the deploy of " + slices.Min(p.Overdue) + " has no result, and may still be running", until
	case len(p.InFlight) == 0 && !p.hasPlace():
		return "the services that it was started with have every place in flight", until
	case !p.hasRoom(now):
		return "", until
	}
	switch turns := p.turnsOfStage(svc, now); {
	case len(turns) == 0, slices.ContainsFunc(turns, func(t turn) bool { return t.mayStart(now) }):
		return "", until
	case turns[0].opens.After(now):
		return noWindow, turns[0].opens
	}
	return "the instances that may go next are busy", until
}
