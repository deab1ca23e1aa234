package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file has what health means to a rollout, and how a canary that has failed is proven again.

const (
	unhealthyReason = "it is unhealthy: `epoq show ID` says why, and `epoq upgrade ID` or `epoq redeploy ID` moves it anyway"
	cannotRetry     = "cannot be tried again"
)

// addHealth adds what health checks have seen to the instances for which a rollout
// needs it: its canaries, and those that may be unhealthy. The rest would take too long.
func addHealth(v fleet.View, r record.Rollout, instances []lifecycle.Instance) {
	if !r.Ended.IsZero() || !v.Reader.IsWatched(v.Secrets, r.Service) {
		return
	}
	canaries := slices.Concat(r.Canaries, r.FailedCanaries)
	for _, step := range r.InFlight {
		if step.Canary {
			canaries = append(canaries, step.InstanceID)
		}
	}
	for n, i := range instances {
		if i.Record.Service != r.Service || i.Record.Hosted() {
			continue
		}
		look, _ := v.Reader.Look(v.Secrets, i.Record.Deployment) // one that cannot be read shows no trouble
		if look != nil && look.Down() || slices.Contains(canaries, i.Record.InstanceID) {
			instances[n] = v.WithHealth(i)
		}
	}
}

// mayRepair reports whether an instance that is unhealthy may be so because of a rollout. It must not be kept from the fix.
func (p *progress) mayRepair(w *waiter) bool {
	failedBefore := slices.ContainsFunc(p.FailedBefore, func(step record.RolloutStep) bool { return step.InstanceID == w.InstanceID })
	return failedBefore || w.failedInRollout() || p.retries(w.InstanceID)
}

// retries reports whether an instance is a canary that has failed, and that an operator has asked to have tried again.
func (p *progress) retries(id string) bool {
	return p.active() && slices.Contains(p.FailedCanaries, id)
}

// awaitsCanaries reports whether health checks have yet to pass some canary. That is part of the result, also if no other instance waits.
func (p *progress) awaitsCanaries(now time.Time) bool {
	return p.canariesWatched && len(p.Canaries) > 0 && !p.canariesPassed(now)
}

// unprovenCanaries returns those that have failed at a new rollout's versions, and have them all the same. They
// need no other deploy, so without this the same version would go on to the next instance.
func (p *progress) unprovenCanaries(v fleet.View, next *record.Rollout, instances []lifecycle.Instance) (ids []string) {
	if next.Redeploy || next.Policy.Canaries == 0 {
		return nil
	}
	for plan, version := range next.Target.Versions {
		if p.Target.Versions[plan] != version {
			return nil
		}
	}
	for n := range instances {
		id := instances[n].Record.InstanceID
		if !slices.Contains(p.FailedCanaries, id) {
			continue
		}
		if i := v.WithHealth(instances[n]); i.Sightings != nil && standingOf(next, accountOf(&i, v.Now)) == reached {
			ids = append(ids, id)
		}
	}
	return ids
}

// failCanary ends the soak, if that has begun.
func (p *progress) failCanary(id string) {
	p.SoakUntil, p.AwaitsHealth = time.Time{}, false
	if !slices.Contains(p.FailedCanaries, id) {
		p.FailedCanaries = append(p.FailedCanaries, id)
	}
}

// retryCanaries makes the canaries that have failed the next to go, whatever has left them behind since.
func (p *progress) retryCanaries(now time.Time) {
	for _, step := range p.Failed { // an earlier release did not list them
		if step.Canary {
			p.failCanary(step.InstanceID)
		}
	}
	for reason, ids := range p.LeftBehind {
		if p.LeftBehind[reason] = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(p.FailedCanaries, id) }); len(p.LeftBehind[reason]) == 0 {
			delete(p.LeftBehind, reason)
		}
	}
	p.Resumed = stamp(now)
}

// checkCanaries goes by their health, until they have passed.
func (p *progress) checkCanaries(named map[string]*lifecycle.Instance, now time.Time) {
	if !p.active() || p.canariesPassed(now) {
		return
	}
	for _, id := range p.FailedCanaries { // one that has the version needs no other deploy
		hasArrived := named[id] != nil && standingOf(&p.Rollout, accountOf(named[id], now)) == reached
		if _, listed := p.named()[id]; hasArrived && !listed {
			p.Canaries = append(p.Canaries, id)
		}
	}
	health := map[string]assess.Health{}
	for _, id := range p.Canaries {
		if i := named[id]; i != nil {
			health[id] = accountOf(i, now).Health()
			p.canariesWatched = p.canariesWatched || i.Sightings != nil
		}
	}
	for _, id := range slices.Clone(p.Canaries) {
		p.dropUnlessServing(id, named[id], health[id])
	}

	ids, since := p.CanariesToSee()
	if now.Before(since) {
		return
	}
	p.unseenCanaries = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		unwatched := named[id] != nil && named[id].Sightings == nil
		seenHealthy := health[id].State == assess.IsHealthy && !health[id].Seen.Before(since)
		return unwatched || seenHealthy
	})
	p.FailedCanaries = slices.DeleteFunc(p.FailedCanaries, func(id string) bool {
		return slices.Contains(ids, id) && !slices.Contains(p.unseenCanaries, id)
	})
	p.AwaitsHealth = p.AwaitsHealth && len(p.unseenCanaries) > 0
}

// dropUnlessServing fails a canary that is unhealthy. One that is gone, or cannot be read, can prove nothing, so another takes its place.
func (p *progress) dropUnlessServing(id string, i *lifecycle.Instance, health assess.Health) {
	switch {
	case health.State == assess.IsUnhealthy && !health.Seen.Before(p.Resumed):
		step := record.RolloutStep{InstanceID: id, Epoq: i.Record.Desired.Epoq, Canary: true, Unhealthy: true}
		p.fail(step, "It was deployed, and a health check then found it unhealthy.")
	case health.State == assess.IsUnhealthy: // it may have been fixed for the resume, and must be seen again
		p.failCanary(id)
		return
	case health.State == "" && (p.AwaitsHealth || p.retries(id)):
		p.SoakUntil, p.AwaitsHealth = time.Time{}, false
	default:
		return
	}
	p.Canaries = slices.DeleteFunc(p.Canaries, func(other string) bool { return other == id })
}

// stopIfCannotRetry stops a rollout whose failed canary is neither proving itself nor waiting to. It needs the whole fleet.
func (p *progress) stopIfCannotRetry() {
	for _, id := range p.FailedCanaries {
		waits := slices.ContainsFunc(p.Waiting, func(w *waiter) bool { return w.InstanceID == id })
		if waits || p.setAside[id] || slices.Contains(p.Canaries, id) {
			continue
		}
		why := ""
		for reason, ids := range p.LeftBehind {
			if slices.Contains(ids, id) {
				why = reason
			}
		}
		p.stop("the canary %s has failed, and %s: %s", id, cannotRetry, cmp.Or(why, "it is gone"))
	}
}

// whyCanariesWait is WhyWaiting for canaries that have yet to be seen healthy.
func (p *progress) whyCanariesWait() string {
	return "a health check has yet to find the canary " + strings.Join(p.unseenCanaries, ", ") + " healthy"
}
