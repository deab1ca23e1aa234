package simulation

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// inFlight is how long a decision may take to reach the director: a claim's lease.
const inFlight = 15 * time.Second

// judgeTask judges a task as it is submitted, before it is among the instance's.
func (w *world) judgeTask(t *task, machine string) {
	in := t.in
	for _, earlier := range in.tasks {
		sameDeploy := t.Kind == simulator.Deploy && earlier.state.epoq == t.state.epoq && !strings.Contains(earlier.Reason, "acquire lock")
		// After a restore the pipeline deploys again what git does not show as done.
		if earlier.ContextID == t.ContextID || sameDeploy && !in.restored {
			w.violate(in, tasksOnce, "task %d repeats task %d", t.ID, earlier.ID)
		}
	}
	switch t.Kind {
	case simulator.Delete:
		w.judgeDelete(t)
	case simulator.Errand:
		w.judgeErrand(t)
	default:
		// The director has no compare-and-swap, so nothing can notice a change by hand between the check and the task.
		if read := in.read[machine]; read > in.touched || w.now()-read > 4*inFlight {
			w.judgeHarm(t)
		}
		w.judgeSettings(in, t.state)
		w.judgeOrigin(t)
	}
}

func (in *instance) ran(errand string, test func(*task) bool) (times int) {
	for _, t := range in.tasks {
		if t.Errand == errand && test(t) {
			times++
		}
	}
	return times
}

func passed(t *task) bool { return t.State == "done" }

func passedSince(moment time.Duration) func(*task) bool {
	return func(t *task) bool { return passed(t) && t.submitted > moment }
}

// lastDeploy returns when the latest deploy that was saved had been submitted.
func (in *instance) lastDeploy() (at time.Duration) {
	for _, t := range in.tasks {
		if t.isSaved {
			at = t.submitted
		}
	}
	return at
}

func (w *world) judgeDelete(t *task) {
	in := t.in
	var first, last *request // of the deletes that nothing has taken back
	for _, r := range in.requests {
		switch {
		case r.verb == remove && r.outcome != refused:
			first, last = cmp.Or(first, r), r
		case r.verb == undelete && r.outcome == accepted, r.verb == update && r.outcome == succeeded:
			first, last = nil, nil
		}
	}
	switch {
	case last == nil:
		w.violate(in, noHarmUnasked, "task %d deletes it", t.ID)
	case last.outcome == failed && w.now()-last.ended > inFlight:
		w.violate(in, answersStand, "task %d deletes it, though its tenant was told that the delete had failed", t.ID)
	case !in.wasReady():
	// An instance that git has never seen deployed is not retained, and a restore may have taken that.
	case w.now()-first.sent < w.retention-w.toleratedSkew() && (!in.restored || w.restoredTo > in.requests[0].ended):
		w.violate(in, noHarmUnasked, "task %d deletes it %s after the request, within its retention", t.ID, w.now()-first.sent)
	case w.director.Manifest(in.deployment) != "" && in.ran(preDelete, passedSince(first.sent)) == 0:
		w.violate(in, noHarmUnasked, "task %d deletes it, and its pre_delete errand has not passed", t.ID)
	}
}

// toleratedSkew is the error of a clock that is too little wrong to be remarked.
func (w *world) toleratedSkew() time.Duration {
	if w.skew.Abs() > 2*time.Minute {
		return 0
	}
	return w.skew.Abs()
}

func (w *world) judgeErrand(t *task) {
	allowed := 1 // the schedule has one tick
	switch t.Errand {
	case onRequest:
		allowed = 0
		for _, r := range t.in.requests {
			if r.verb == dump && r.outcome != refused {
				allowed++
			}
		}
	case onSchedule:
	default:
		return
	}
	gotLock := func(t *task) bool { return !strings.Contains(t.Reason, "acquire lock") }
	if t.in.ran(t.Errand, gotLock) >= allowed && !t.in.restored {
		w.violate(t.in, tasksOnce, "task %d runs %s, which was wanted %d times", t.ID, t.Errand, allowed)
	}
}

// judgeHarm compares a deploy with what the machines have.
func (w *world) judgeHarm(t *task) {
	in, has := t.in, t.in.reached
	// An operator's leave lasts until a deploy that was asked for later is saved.
	allows := func(test func(*request) bool) bool {
		return in.asked(func(r *request) bool {
			return test(r) && !slices.ContainsFunc(in.tasks, func(used *task) bool {
				return used.isSaved && used.submitted > r.sent && r.outcome == accepted && !in.restored && w.causeOf(used) != nil && w.causeOf(used).sent >= r.sent
			})
		})
	}
	switch {
	case !in.present && len(in.saved) > 0 && !allows(func(r *request) bool { return r.rebuild }):
		w.violate(in, noHarmUnasked, "task %d builds it again, empty", t.ID)
	case !in.present:
	case (t.state.disk < has.disk || t.state.nodes < has.nodes) && !allows(func(r *request) bool { return r.force }):
		w.violate(in, noHarmUnasked, "task %d shrinks it from %d nodes and disk %d", t.ID, has.nodes, has.disk)
	case t.state.release < has.release && !allows(is(rollback)):
		w.violate(in, noHarmUnasked, "task %d takes it back from release %d", t.ID, has.release)
	case t.state.release > has.release && has.release > 0 && in.ran(preUpgrade, passedSince(in.lastDeploy())) == 0:
		w.violate(in, noHarmUnasked, "task %d upgrades it, and its pre_upgrade errand has not passed", t.ID)
	}
}

// judgeSettings requires each setting to be the last that was acknowledged, or one that was asked for since.
func (w *world) judgeSettings(in *instance, s state) {
	for _, key := range slices.Sorted(maps.Keys(s.settings)) {
		var since time.Duration
		// No copy is left of a success that a restore has taken, if the deployment is lost too.
		kept := func(r *request) bool {
			if w.onlyNoted(r) { // only the record has it, and a deploy that was asked for earlier does not
				return !in.restored && in.asked(func(next *request) bool {
					return next.sent > r.ended && strings.HasSuffix(next.operation, "-"+s.epoq.String())
				})
			}
			return !in.restored || !in.lost || r.ended < w.restoredTo
		}
		if acknowledged := in.lastAsked(func(r *request) bool { return r.outcome == succeeded && r.settings[key] != "" && kept(r) }); acknowledged != nil {
			since = acknowledged.sent
		}
		after := func(v verb, t time.Duration) bool {
			return in.asked(func(r *request) bool { return r.verb == v && (r.answered == 0 || r.answered > t) })
		}
		if after(rollback, since) {
			since = 0
		}
		r := in.lastAsked(func(r *request) bool { return r.settings[key] == s.settings[key] && r.sent >= since })
		switch {
		case s.settings[key] == "" && (in.restored || in.asked(is(remove))):
			// CredHub has no such value any more, so the deploy fails.
		case r == nil:
			w.violate(in, nothingLost, "a deploy has the %s %q", key, s.settings[key])
		case !in.restored && !in.asked(func(r *request) bool {
			return r.settings[key] == s.settings[key] && (!r.changedNothing() || after(redeploy, r.sent)) // which tries it again
		}):
			w.violate(in, answersStand, "a deploy has the %s %q, of which the tenant was told that nothing was changed", key, s.settings[key])
		}
	}
}
