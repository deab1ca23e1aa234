package simulation

import (
	"fmt"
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
	if w.has(builtinPipeline) { // another's repeats are its own business
		w.judgeRepeat(t)
	}
	if w.has(backedUp) {
		w.judgeTaskWithBackups(t)
	}
	switch {
	case t.Kind == simulator.Delete:
		w.judgeRemoval(in, fmt.Sprintf("task %d deletes it", t.ID), inFlight)
	case t.Kind == simulator.Errand:
		w.judgeErrand(t)
	case t.beforeMarker: // judgeMarker sees to it that this changes nothing
	case w.has(underCOA) && in.restored: // it deploys whatever git has, and Epoq is not asked
	default:
		if w.couldSeeMachines(in, machine) {
			w.judgeHarm(t)
		}
		if c := w.wrongSetting(in, t.state, "a deploy"); c != nil {
			w.violate(in, c.invariant, "%s", c.text)
		}
		w.judgeOrigin(t)
	}
}

func (w *world) judgeRepeat(t *task) {
	edited := false // a linked model's editions are deployed under one epoq
	for _, earlier := range slices.Backward(t.in.tasks) {
		edited = edited || earlier.Kind == simulator.Deploy && earlier.state.edition != t.state.edition
		sameDeploy := t.Kind == simulator.Deploy && earlier.state.epoq == t.state.epoq && !edited
		repeatsDeploy := sameDeploy && earlier.gotLock()
		// After a restore the pipeline deploys again what git does not show as done.
		// So it does with the claim for an edit that a restore has taken, since another replica may have submitted that.
		mayRepeat := t.in.restored || t.in.editRestored
		if earlier.ContextID == t.ContextID || repeatsDeploy && !mayRepeat {
			w.violate(t.in, tasksOnce, "task %d repeats task %d", t.ID, earlier.ID)
		}
	}
}

// couldSeeMachines reports whether whoever decided on a deploy could know what the machines have.
func (w *world) couldSeeMachines(in *instance, machine string) bool {
	failedUnknownToGit := in.failedByHand || in.restored && in.exceedsManifest()
	switch {
	case w.has(underCOA): // Epoq is not asked, and goes by git
		return in.touched == 0
	case w.has(anotherCI) && failedUnknownToGit: // `epoq render` is shown the manifest, and not the tasks
		return false
	}
	// The director has no compare-and-swap, so nothing can notice a change by hand between the check and the task.
	read := in.read[machine]
	return read > in.touched || w.now()-read > 4*inFlight
}

// judgeUpload refuses one of a release that the director has had for a while.
func (w *world) judgeUpload(b *bosh, t *task) {
	for _, earlier := range b.tasks {
		if earlier.URL == t.URL && passed(earlier) && w.now()-earlier.ended > timeout {
			w.violate(nil, tasksOnce, "task %d uploads what task %d has uploaded", t.ID, earlier.ID)
		}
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

func (t *task) gotLock() bool { return !strings.Contains(t.Reason, "acquire lock") }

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

// exceedsManifest reports whether the machines may have more than the saved manifest says.
func (in *instance) exceedsManifest() bool {
	return in.failedByHand || slices.ContainsFunc(in.tasks, func(t *task) bool { return t.failsAt == simulator.Deploy && t.submitted > in.lastDeploy() })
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
	if t.in.ran(t.Errand, (*task).gotLock) >= allowed && !t.in.restored {
		w.violate(t.in, tasksOnce, "task %d runs %s, which was wanted %d times", t.ID, t.Errand, allowed)
	}
}

// judgeHarm compares a deploy with what the machines have.
func (w *world) judgeHarm(t *task) {
	in, has := t.in, t.in.reached
	allows := func(test func(*request) bool) bool {
		return in.asked(func(r *request) bool { return test(r) && !w.isUsedUp(in, r) })
	}
	deleteMayBeLost := in.restored && in.mayBeDeleted() && !in.lost
	// Of an upgrade that has failed among the machines, a restore leaves only the task. Doctor says what --force may then do.
	upgradeIsForgotten := in.restored && in.exceedsManifest()
	takesBackRelease := func(r *request) bool { return r.verb == rollback || r.force && upgradeIsForgotten }
	switch {
	case !in.present && deleteMayBeLost: // git asks for its create again
	case !in.present && len(in.saved) > 0 && !allows(func(r *request) bool { return r.rebuild }):
		w.violate(in, noHarmUnasked, "task %d builds it again, empty", t.ID)
	case !in.present:
	case (t.state.disk < has.disk || t.state.nodes < has.nodes) && !allows(func(r *request) bool { return r.force }):
		w.violate(in, noHarmUnasked, "task %d shrinks it from %d nodes and disk %d", t.ID, has.nodes, has.disk)
	case t.state.release < has.release && !allows(takesBackRelease):
		w.violate(in, noHarmUnasked, "task %d takes it back from release %d", t.ID, has.release)
	case !w.errands.preUpgrade:
	case t.state.release > has.release && has.release > 0 && in.ran(preUpgrade, passedSince(in.lastDeploy())) == 0:
		w.violate(in, errandsProtect, "task %d upgrades it, and its pre_upgrade errand has not passed", t.ID)
	}
}

// isUsedUp reports whether an operator's leave has ended: it lasts until a deploy that was asked for later is saved.
func (w *world) isUsedUp(in *instance, leave *request) bool {
	if leave.outcome != accepted || in.restored {
		return false
	}
	return slices.ContainsFunc(in.tasks, func(t *task) bool {
		if !t.isSaved || t.submitted <= leave.sent {
			return false
		}
		cause := w.causeOf(t)
		return cause != nil && cause.sent >= leave.sent
	})
}

// wrongSetting requires each setting to be the last that was acknowledged, or one that was asked for since.
func (w *world) wrongSetting(in *instance, s state, holder string) *complaint {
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
			return &complaint{in, nothingLost, fmt.Sprintf("%s has the %s %q", holder, key, s.settings[key])}
		case !in.restored && !in.asked(func(r *request) bool {
			return r.settings[key] == s.settings[key] && (!r.changedNothing() || after(redeploy, r.sent)) // which tries it again
		}):
			return &complaint{in, answersStand, fmt.Sprintf("%s has the %s %q, of which the tenant was told that nothing was changed", holder, key, s.settings[key])}
		}
	}
	return nil
}
