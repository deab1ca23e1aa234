package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A progress is a rollout's record, brought up to date with the fleet.
type progress struct {
	record.Rollout
	// Waiting are the instances whose turn is to come, in no order.
	Waiting []*waiter
	// Deleted counts those that went before their turn.
	Deleted int
	// Overdue are the instances whose step has failed by running out of time, or
	// out of sight, and may still be running. Each keeps its place in MaxInFlight.
	Overdue []string
	// Elsewhere counts the places in MaxInFlight that the rollouts started with this one have taken, by director.
	Elsewhere map[string]int
	directorState
	// partial says that Waiting and Deleted have only some of the fleet.
	partial bool
	// canariesWatched says that health checks watch some canary, and unseenCanaries for which the rollout waits now.
	canariesWatched bool
	unseenCanaries  []string
}

const unreadableReason = "its record cannot be read, or has vanished: run `epoq doctor`"

// mayPass reports whether a reason for being left behind is judged anew at each look.
func mayPass(reason string, _ []string) bool {
	return reason == unreadableReason || reason == unhealthyReason || strings.HasPrefix(reason, lifecycle.HeldPrefix)
}

// observe notes what has become of a rollout's instances. It starts nothing.
// unreadable are those that may be the service's, and are not in fleet.
func observe(r record.Rollout, fleet []lifecycle.Instance, now time.Time, unreadable ...lifecycle.Unreadable) *progress {
	p := &progress{Rollout: r.Clone(), Deleted: r.Skipped}
	if r.Ended.IsZero() {
		p.look(fleet, now, unreadable)
		p.UpdateState(now)
	}
	return p
}

// look brings the lists up to date with some instances.
func (p *progress) look(fleet []lifecycle.Instance, now time.Time, unreadable []lifecycle.Unreadable) {
	maps.DeleteFunc(p.LeftBehind, mayPass)
	named := p.named()
	for _, id := range p.FailedCanaries {
		named[id] = nil
	}
	for n := range fleet {
		i := &fleet[n]
		if _, ok := named[i.Record.InstanceID]; ok {
			named[i.Record.InstanceID] = i
		}
	}
	p.setStalledAside(fleet, named, now)
	p.collectEnded(named, now)
	p.watchCanaries(named, now)
	p.dropResolved(named, now)
	p.checkCanaries(named, now)

	// A canary that has passed is judged like any other instance, since it may have lost its upgrade again.
	settled := p.named()
	for _, id := range p.Canaries {
		delete(settled, id)
	}
	for _, u := range unreadable {
		id := cmp.Or(u.InstanceID, u.Deployment, u.Err.Error())
		if u.Deploying || !p.failure(id).Epoq.IsZero() {
			p.Overdue = append(p.Overdue, id)
		}
		mayBeInScope := u.InstanceID == "" || p.Scope.Instances.Has(id)
		if _, ok := settled[id]; !ok && mayBeInScope {
			p.Leave(id, unreadableReason)
		}
	}
	for n := range fleet {
		i := &fleet[n]
		id, overdue := i.Record.InstanceID, p.mayStillRun(i, now)
		if overdue {
			p.Overdue = append(p.Overdue, id)
			p.noteDirector(i.Record)
		}
		if _, ok := settled[id]; ok || i.Record.Service != p.Service {
			continue
		}
		p.place(accountOf(i, now), overdue)
	}
}

// place puts an instance that the record does not name into the list where it belongs, if any.
func (p *progress) place(a assess.Assessment, overdue bool) {
	id, standing := a.Instance().Record.InstanceID, standingOf(&p.Rollout, a)
	if standing == rolledBack && p.retries(id) {
		standing = waiting
	}
	switch standing {
	case waiting:
		w := waiterOf(a)
		w.busy, w.unhealthy = w.busy || overdue, a.Health().State == assess.IsUnhealthy
		if w.unhealthy && !p.mayRepair(w) {
			p.Leave(id, unhealthyReason)
			return
		}
		p.Waiting = append(p.Waiting, w)
	case rolledBack:
		p.Leave(id, "an operator rolled it back")
	case held:
		p.Leave(id, lifecycle.Held(a.Hold).Description)
	case gone:
		p.Deleted++
	}
}

// failure returns an instance's failed step, or the zero step.
func (p *progress) failure(id string) record.RolloutStep { return stepOf(p.Failed, id) }

func stepOf(steps []record.RolloutStep, id string) record.RolloutStep {
	if n := slices.IndexFunc(steps, func(step record.RolloutStep) bool { return step.InstanceID == id }); n >= 0 {
		return steps[n]
	}
	return record.RolloutStep{}
}

// mayStillRun reports whether an instance has a step that is no longer in flight and
// has no result. One that a pipeline has claimed counts whichever rollout began it. One
// that none has counts until an operator resumes.
func (p *progress) mayStillRun(i *lifecycle.Instance, now time.Time) bool {
	rec, report := i.Record, i.Actual.Report
	if rec.Service != p.Service || lifecycle.AtRest(rec, now) {
		return false
	}
	if slices.ContainsFunc(p.InFlight, func(step record.RolloutStep) bool { return step.InstanceID == rec.InstanceID }) {
		return false
	}
	if report.State == completion.InProgress && slices.ContainsFunc(rec.Operations, func(op record.Operation) bool {
		return op.Epoq == report.Epoq && op.Origin == record.ByRollout
	}) {
		return true
	}
	return !p.unanswered(i).Epoq.IsZero()
}

// unanswered returns an instance's failed step, of this rollout or an earlier one, if no pipeline has said
// a word of it or of a later deploy. A later request only waits behind it. Otherwise it returns the zero step.
func (p *progress) unanswered(i *lifecycle.Instance) record.RolloutStep {
	rec := i.Record
	step := cmp.Or(p.failure(rec.InstanceID), stepOf(p.Unanswered, rec.InstanceID))
	isOnRecord := slices.ContainsFunc(rec.Operations, func(op record.Operation) bool { return op.Epoq == step.Epoq })
	isDeleted := rec.Last().Kind == record.Delete || i.Rewind() == lifecycle.LostDelete
	if !isOnRecord || isDeleted {
		return record.RolloutStep{}
	}
	for _, heardOf := range []completion.Epoq{i.Actual.Deployed, i.Actual.Failed, i.Actual.Report.Epoq} {
		if !step.Epoq.Supersedes(heardOf) {
			return record.RolloutStep{}
		}
	}
	return step
}

// allUnanswered returns the steps that keep their places in the next rollout.
func (p *progress) allUnanswered(fleet []lifecycle.Instance, now time.Time) (steps []record.RolloutStep) {
	for n := range fleet {
		if lifecycle.AtRest(fleet[n].Record, now) {
			continue
		}
		if step := p.unanswered(&fleet[n]); !step.Epoq.IsZero() {
			steps = append(steps, record.RolloutStep{InstanceID: step.InstanceID, Epoq: step.Epoq})
		}
	}
	return steps
}

// named returns a key for each instance that the record names.
func (p *progress) named() map[string]*lifecycle.Instance {
	named := map[string]*lifecycle.Instance{}
	for _, step := range slices.Concat(p.InFlight, p.Failed) {
		named[step.InstanceID] = nil
	}
	for _, ids := range append(slices.Collect(maps.Values(p.LeftBehind)), p.Canaries) {
		for _, id := range ids {
			named[id] = nil
		}
	}
	return named
}

// collectEnded takes the steps that have ended out of InFlight, and notes how they did.
func (p *progress) collectEnded(named map[string]*lifecycle.Instance, now time.Time) {
	inFlight := p.InFlight
	p.InFlight = nil
	for _, step := range inFlight {
		switch status := p.outcome(step, named[step.InstanceID], now); {
		case status.State == completion.InProgress, p.setAside[step.InstanceID]:
			p.InFlight = append(p.InFlight, step)
		case status.State == completion.Failed:
			if i := named[step.InstanceID]; i != nil { // another CI's reason may quote a parameter
				status.Description = i.Record.Redact(status.Description)
			}
			p.fail(step, status.Description)
		case step.Canary:
			p.Canaries = append(p.Canaries, step.InstanceID)
		}
	}
}

func (p *progress) fail(step record.RolloutStep, reason string) {
	step.Reason = reason
	p.Failed = append(p.Failed, step)
	if step.Canary {
		p.stop("the canary %s failed", step.InstanceID)
		p.failCanary(step.InstanceID)
	} else if len(p.Failed) > p.Policy.MaxFailures {
		p.stop("more instances failed than the %d allowed", p.Policy.MaxFailures)
	}
}

// active reports whether it is running, or only paused.
func (p *progress) active() bool {
	return p.State == record.RolloutRunning || p.State == record.RolloutPaused
}

func (p *progress) stop(format string, args ...any) {
	if p.active() {
		p.State, p.Reason = record.RolloutStopped, fmt.Sprintf(format, args...)
	}
}

// watchCanaries takes a canary's rollback as its failure: that is what a soak is for.
func (p *progress) watchCanaries(named map[string]*lifecycle.Instance, now time.Time) {
	p.Canaries = slices.DeleteFunc(p.Canaries, func(id string) bool {
		undone := named[id] != nil && standingOf(&p.Rollout, accountOf(named[id], now)) == rolledBack
		if undone && !p.canariesPassed(now) {
			p.stop("the canary %s was rolled back", id)
			p.failCanary(id)
			if version := p.Target.Versions[named[id].Record.Desired.PlanID]; version != "" {
				p.FailedVersions = append(p.FailedVersions, version)
			}
		}
		return undone
	})
}

// dropResolved stops naming the instances that have arrived after all, as when their
// tenant tried again. A failure whose instance was deleted still counts.
func (p *progress) dropResolved(named map[string]*lifecycle.Instance, now time.Time) {
	is := func(id string, wanted ...standing) bool {
		return named[id] != nil && slices.Contains(wanted, standingOf(&p.Rollout, accountOf(named[id], now)))
	}
	p.Failed = slices.DeleteFunc(p.Failed, func(step record.RolloutStep) bool { return !step.Unhealthy && is(step.InstanceID, reached) })
	for reason, ids := range p.LeftBehind {
		p.LeftBehind[reason] = slices.DeleteFunc(ids, func(id string) bool { return is(id, reached, gone) })
		if len(p.LeftBehind[reason]) == 0 {
			delete(p.LeftBehind, reason)
		}
	}
}

// Leave gives up on an instance. The caller takes it out of Waiting.
func (p *progress) Leave(id, reason string) { p.LeftBehind[reason] = append(p.LeftBehind[reason], id) }

// canariesPassed reports whether the canaries have passed, soaked and been seen healthy.
func (p *progress) canariesPassed(now time.Time) bool {
	hasSoaked := !p.SoakUntil.IsZero() && !now.Before(p.SoakUntil)
	return p.Policy.Canaries == 0 || hasSoaked && !p.AwaitsHealth
}

// UpdateState ends the canary stage, or the rollout, if the lists show that it is over.
func (p *progress) UpdateState(now time.Time) {
	if len(p.InFlight) > len(p.setAside) || p.partial {
		return
	}
	idle := len(p.InFlight) == 0
	allHaveGone := idle && len(p.Waiting) == 0
	switch {
	case idle && p.State == record.RolloutAborted:
		for _, w := range p.Waiting {
			p.Leave(w.InstanceID, "the rollout was aborted before its turn")
		}
		p.Waiting, p.Skipped, p.Ended = nil, p.Deleted, stamp(now)
	case allHaveGone && p.active() && !p.awaitsCanaries(now):
		p.State, p.Skipped, p.Ended = record.RolloutFinished, p.Deleted, stamp(now)
	case p.active() && len(p.FailedCanaries) > 0:
		p.stopIfCannotRetry()
	case p.active() && p.Policy.Canaries > 0 && p.SoakUntil.IsZero():
		p.endCanaryStage(now)
	}
}

// endCanaryStage starts the soak, unless another canary is to go first.
func (p *progress) endCanaryStage(now time.Time) {
	if len(p.Canaries) < p.Policy.Canaries && slices.ContainsFunc(p.Waiting, p.mayBeCanary) {
		return
	}
	if len(p.Canaries) == 0 {
		p.stop("no instance in the canary organization is left to go first")
		return
	}
	p.SoakUntil, p.AwaitsHealth = stamp(now.Add(time.Duration(p.Policy.Soak))), p.canariesWatched
}

func (p *progress) mayBeCanary(w *waiter) bool {
	return inOrganization(w.Record, p.Policy.CanaryOrganization) && !p.stalled[w.DirectorName()]
}

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
