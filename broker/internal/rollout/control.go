package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// newRecord completes the record of a new rollout, which has its settings and its
// target. last is the service's latest rollout, or nil.
func newRecord(r record.Rollout, last *record.Rollout, now time.Time) record.Rollout {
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
// have stopped can be replaced, so that a fixed version needs no abort first.
func (p *progress) Replaceable() error {
	switch {
	case p.active():
		return fmt.Errorf("%s has a rollout that is %s, and a service has one at a time: let it finish, or run `epoq rollout abort --service %[1]s`", p.Service, p.State)
	case len(p.InFlight) > 0:
		return fmt.Errorf("the last rollout of %s is %s, but its upgrade of %s is still in flight: try again when that has ended", p.Service, p.State, p.InFlight[0].InstanceID)
	}
	return nil
}

// makeWayFor is Replaceable for a given rollout, which may be auto_upgrade's.
func (p *progress) makeWayFor(next record.Rollout, svc *service.Service, now time.Time) error {
	if next.Automatic && p.ReplaceableByAutoUpgrade(svc, now) {
		return nil
	}
	return p.Replaceable()
}

// ReplaceableByAutoUpgrade reports whether auto_upgrade may replace its own rollout, which
// only waits for windows, with one that takes all its plans further. A tenant's
// rare window would otherwise keep every later version from the whole fleet.
func (p *progress) ReplaceableByAutoUpgrade(svc *service.Service, now time.Time) bool {
	if !p.Automatic || len(p.InFlight) > 0 || svc == nil {
		return false
	}
	newer := newVersions(svc, &p.Rollout).Versions
	for plan := range p.Target.Versions {
		if newer[plan] == "" {
			return false
		}
	}
	why, _ := p.WhyWaiting(svc, now)
	return why == noWindow
}

// newVersions returns the target for auto_upgrade: the plans whose version no rollout
// has had. A plan that is added at a known version is not newer.
func newVersions(svc *service.Service, last *record.Rollout) record.RolloutTarget {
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

// Pause keeps new upgrades from starting. A stopped rollout starts none already.
func (p *progress) Pause() {
	if p.State == record.RolloutRunning {
		p.State = record.RolloutPaused
	}
}

// Resume goes on. After a stop the failed instances are tried again, or with
// skipFailed left behind; either way the budget is whole again. A canary that
// failed must pass before any other instance is touched. If it is skipped, the next to go is a canary.
// Tenants may upgrade to the versions of a stopped rollout again.
func (p *progress) Resume(skipFailed bool, now time.Time) {
	if p.State == record.RolloutStopped {
		targets := slices.Collect(maps.Values(p.Target.Versions))
		p.FailedVersions = slices.DeleteFunc(p.FailedVersions, func(version string) bool { return slices.Contains(targets, version) })
	}
	if p.State == record.RolloutStopped && !skipFailed {
		p.retryCanaries(now)
	}
	if skipFailed {
		for _, step := range p.Failed {
			p.Leave(step.InstanceID, "it failed, and an operator chose to skip it")
		}
		p.Failed, p.FailedCanaries = nil, nil
	}
	if p.State == record.RolloutStopped || skipFailed {
		noCanary := len(p.Canaries)+len(p.InFlight)+len(p.Failed)+len(p.FailedCanaries) == 0
		if noCanary && !slices.ContainsFunc(p.Waiting, p.mayBeCanary) {
			p.Policy.CanaryOrganization = "" // or it would stop again at once
		}
		p.Failed = nil
	}
	p.State, p.Reason, p.Unanswered = record.RolloutRunning, "", nil
}

// Abort ends a rollout once what is in flight has ended.
func (p *progress) Abort() { p.State, p.Reason = record.RolloutAborted, "" }

// nameIfOutOfReach leaves behind an instance in scope that the rollout would otherwise pass by without a word.
func (p *progress) nameIfOutOfReach(svc *service.Service, a assess.Assessment, now time.Time) {
	rec, proven := a.Instance().Record, a.Proven()
	if p.Recreate && a.Phase == lifecycle.Deleted && now.Before(rec.Deletion.RetainUntil) {
		p.Leave(rec.InstanceID, "it is deleted, and its retained machines are not recreated")
	}
	if a.Gone() || svc.Plan(proven.PlanID) != nil {
		return
	}
	for plan := range p.Target.Versions { // its own plan has no version to move to
		if p.Target.Above(record.Values{PlanID: plan, Version: proven.Version}) {
			p.Leave(rec.InstanceID, "its plan is not in the catalog")
			return
		}
	}
}
