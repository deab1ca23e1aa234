package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// Begin completes the record of a new rollout, which has its settings and its
// target. last is the service's latest rollout, or nil.
func Begin(r templates.Rollout, last *templates.Rollout, now time.Time) templates.Rollout {
	r.ID, r.Started, r.State, r.Seen = completion.Next(now), stamp(now), templates.RolloutRunning, map[string]string{}
	if last != nil {
		r.ID = completion.Next(now, last.ID)
		maps.Copy(r.Seen, last.Seen)
	}
	for plan, version := range r.Target.Versions {
		if r.Target.Above(templates.Values{PlanID: plan, Version: r.Seen[plan]}) {
			r.Seen[plan] = version
		}
	}
	return r
}

// Yields returns nil if a new rollout may take the place of p. One that failures
// have stopped yields, so that a mended version needs no further ceremony.
func (p *Progress) Yields() error {
	switch {
	case p.State == templates.RolloutRunning, p.State == templates.RolloutPaused:
		return fmt.Errorf("%s has a rollout that is %s, and a service has one at a time: let it finish, or run `epoq rollout abort --service %[1]s`", p.Service, p.State)
	case len(p.InFlight) > 0:
		return fmt.Errorf("the last rollout of %s is %s, but its upgrade of %s is still in flight: try again when that has ended", p.Service, p.State, p.InFlight[0].InstanceID)
	}
	return nil
}

// YieldsToRisen reports whether auto_upgrade may replace its own rollout, which
// only waits for windows, with one that takes all its plans further. A tenant's
// rare window would otherwise keep every later version from the whole fleet.
func (p *Progress) YieldsToRisen(service *templates.Service, now time.Time) bool {
	if !p.Automatic || len(p.InFlight) > 0 || service == nil {
		return false
	}
	risen := Risen(service, &p.Rollout).Versions
	for plan := range p.Target.Versions {
		if risen[plan] == "" {
			return false
		}
	}
	why, _ := p.Hold(service, now)
	return why == noWindow
}

// Risen returns the target for auto_upgrade: the plans whose version no rollout
// has had. A plan that is added at a known version has not risen.
func Risen(service *templates.Service, last *templates.Rollout) templates.RolloutTarget {
	target := service.Target()
	if last == nil {
		return target
	}
	known := slices.Collect(maps.Values(last.Seen))
	maps.DeleteFunc(target.Versions, func(plan, version string) bool {
		if seen, ok := last.Seen[plan]; ok {
			return !target.Above(templates.Values{PlanID: plan, Version: seen})
		}
		return slices.Contains(known, version)
	})
	return target
}

// Over reports whether a rollout is past pausing, resuming and aborting.
func Over(state templates.RolloutState) bool {
	return state == templates.RolloutAborted || state == templates.RolloutFinished
}

// Pause keeps new upgrades from starting. A stopped rollout starts none already.
func (p *Progress) Pause() {
	if p.State == templates.RolloutRunning {
		p.State = templates.RolloutPaused
	}
}

// Resume goes on. After a stop the failed instances are tried again, or with
// skipFailed left behind; either way the budget is whole again. A canary that
// failed has not passed, so the next instance to go is a canary too.
func (p *Progress) Resume(skipFailed bool) {
	if p.State == templates.RolloutStopped || skipFailed {
		for _, step := range p.Failed {
			if skipFailed {
				p.Leave(step.InstanceID, "it failed, and an operator chose to skip it")
			}
		}
		retries := len(p.Failed) > 0 && !skipFailed
		if !retries && len(p.Canaries)+len(p.InFlight) == 0 && !slices.ContainsFunc(p.Waiting, p.mayBeCanary) {
			p.Policy.CanaryOrganization = "" // or it would stop again at once
		}
		p.Failed = nil
	}
	p.State, p.Reason = templates.RolloutRunning, ""
}

// Abort ends a rollout once what is in flight has ended.
func (p *Progress) Abort() { p.State, p.Reason = templates.RolloutAborted, "" }

// LeaveRetired leaves behind the outdated instances whose plan has left the
// catalog, and so has no version to move to. fleet holds those in scope.
func (p *Progress) LeaveRetired(service *templates.Service, fleet []lifecycle.Instance, now time.Time) {
	for n := range fleet {
		i := &fleet[n]
		state := i.State(now)
		v := running(i, state)
		if service.Plan(v.PlanID) != nil || state == lifecycle.Deleted || state == lifecycle.CreateFailed {
			continue
		}
		for plan := range p.Target.Versions {
			if p.Target.Above(templates.Values{PlanID: plan, Version: v.Version}) {
				p.Leave(i.Record.InstanceID, "its plan is not in the catalog")
				break
			}
		}
	}
}
