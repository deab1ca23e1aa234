package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Begin completes the record of a new rollout, which has its settings and its
// target. last is the service's latest rollout, or nil.
func Begin(r record.Rollout, last *record.Rollout, now time.Time) record.Rollout {
	r.ID, r.Started, r.State, r.Seen = completion.Next(now), stamp(now), record.RolloutRunning, map[string]string{}
	if last != nil {
		r.ID = completion.Next(now, last.ID)
		maps.Copy(r.Seen, last.Seen)
	}
	for plan, version := range r.Target.Versions {
		if r.Target.Above(record.Values{PlanID: plan, Version: r.Seen[plan]}) {
			r.Seen[plan] = version
		}
	}
	return r
}

// Replaceable returns nil if a new rollout may take the place of p. One that failures
// have stopped can be replaced, so that a mended version needs no abort first.
func (p *Progress) Replaceable() error {
	switch {
	case p.State == record.RolloutRunning, p.State == record.RolloutPaused:
		return fmt.Errorf("%s has a rollout that is %s, and a service has one at a time: let it finish, or run `epoq rollout abort --service %[1]s`", p.Service, p.State)
	case len(p.InFlight) > 0:
		return fmt.Errorf("the last rollout of %s is %s, but its upgrade of %s is still in flight: try again when that has ended", p.Service, p.State, p.InFlight[0].InstanceID)
	}
	return nil
}

// ReplaceableByAutoUpgrade reports whether auto_upgrade may replace its own rollout, which
// only waits for windows, with one that takes all its plans further. A tenant's
// rare window would otherwise keep every later version from the whole fleet.
func (p *Progress) ReplaceableByAutoUpgrade(svc *service.Service, now time.Time) bool {
	if !p.Automatic || len(p.InFlight) > 0 || svc == nil {
		return false
	}
	newer := NewVersions(svc, &p.Rollout).Versions
	for plan := range p.Target.Versions {
		if newer[plan] == "" {
			return false
		}
	}
	why, _ := p.WhyWaiting(svc, now)
	return why == noWindow
}

// NewVersions returns the target for auto_upgrade: the plans whose version no rollout
// has had. A plan that is added at a known version has not newer.
func NewVersions(svc *service.Service, last *record.Rollout) record.RolloutTarget {
	target := svc.Target()
	if last == nil {
		return target
	}
	known := slices.Collect(maps.Values(last.Seen))
	maps.DeleteFunc(target.Versions, func(plan, version string) bool {
		if seen, ok := last.Seen[plan]; ok {
			return !target.Above(record.Values{PlanID: plan, Version: seen})
		}
		return slices.Contains(known, version)
	})
	return target
}

// Over reports whether a rollout is past pausing, resuming and aborting.
func Over(state record.RolloutState) bool {
	return state == record.RolloutAborted || state == record.RolloutFinished
}

// Pause keeps new upgrades from starting. A stopped rollout starts none already.
func (p *Progress) Pause() {
	if p.State == record.RolloutRunning {
		p.State = record.RolloutPaused
	}
}

// Resume goes on. After a stop the failed instances are tried again, or with
// skipFailed left behind; either way the budget is whole again. A canary that
// failed has not passed, so the next instance to go is a canary too.
// Tenants may upgrade to the versions of a stopped rollout again.
func (p *Progress) Resume(skipFailed bool) {
	if p.State == record.RolloutStopped {
		targets := slices.Collect(maps.Values(p.Target.Versions))
		p.FailedVersions = slices.DeleteFunc(p.FailedVersions, func(version string) bool { return slices.Contains(targets, version) })
	}
	if p.State == record.RolloutStopped || skipFailed {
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
	p.State, p.Reason = record.RolloutRunning, ""
}

// Abort ends a rollout once what is in flight has ended.
func (p *Progress) Abort() { p.State, p.Reason = record.RolloutAborted, "" }

// LeaveRetired leaves behind the outdated instances whose plan has left the
// catalog, and so has no version to move to. fleet holds those in scope.
func (p *Progress) LeaveRetired(svc *service.Service, fleet []lifecycle.Instance, now time.Time) {
	for n := range fleet {
		i := &fleet[n]
		state := i.State(now)
		v := running(i, state, now)
		if svc.Plan(v.PlanID) != nil || state == lifecycle.Deleted || state == lifecycle.CreateFailed {
			continue
		}
		for plan := range p.Target.Versions {
			if p.Target.Above(record.Values{PlanID: plan, Version: v.Version}) {
				p.Leave(i.Record.InstanceID, "its plan is not in the catalog")
				break
			}
		}
	}
}

// leaveRetained has a recreate name the deleted instances that still have machines. fleet holds those in scope.
func (p *Progress) leaveRetained(fleet []lifecycle.Instance, now time.Time) {
	for n := range fleet {
		if i := &fleet[n]; p.Recreate && now.Before(i.Record.Deletion.RetainUntil) && i.State(now) == lifecycle.Deleted {
			p.Leave(i.Record.InstanceID, "it is deleted, and its retained machines are not recreated")
		}
	}
}
