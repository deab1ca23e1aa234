package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// decided returns the time in a deploy's marker, by the clock of whoever decided on it.
func (t *task) decided() time.Time {
	_, text, _ := strings.Cut(t.state.epoq.String(), ".")
	seconds, err := strconv.ParseInt(text, 10, 64)
	must(err)
	return time.Unix(seconds, 0).UTC()
}

// causeOf returns the request that a deploy may follow from, or nil for a rollout's step.
func (w *world) causeOf(t *task) *request { return t.in.lastAsked(w.mayCause(t)) }

// mayCause is the test for that. Several requests pass it if they were under way at once, and got no answer.
func (w *world) mayCause(t *task) func(*request) bool {
	decided := t.decided().Sub(w.start)
	return func(r *request) bool {
		if !is(create, update, redeploy, rollback, upgrade, undelete, adopt)(r) {
			return false
		}
		if r.operation != "" {
			return strings.HasSuffix(r.operation, "-"+t.state.epoq.String())
		}
		return slices.ContainsFunc([]time.Duration{0, w.skew}, func(skew time.Duration) bool {
			return decided-skew > r.sent-time.Second && (r.answered == 0 || decided-skew <= r.answered)
		})
	}
}

// judgeOrigin judges whether a deploy was asked for, and if by a rollout, whether that kept to its rules.
func (w *world) judgeOrigin(t *task) {
	in, o := t.in, &w.operator
	w.judgeHold(t)
	recreates := func(r rolloutOrder) bool { return r.recreate }
	if t.Recreate {
		w.counts["task: recreate"]++
		if !slices.ContainsFunc(o.rollouts, recreates) {
			w.violate(in, noHarmUnasked, "task %d recreates its machines", t.ID)
		}
	}
	if cause := w.causeOf(t); cause != nil {
		w.judgeForm(t, cause)
		return
	}
	// After a failed update, an edit of a linked model is deployed under an epoq of its own.
	// It keeps the release of an upgrade that may be partly applied, as far as its deployer has said.
	mayHaveRelease := t.state.release <= in.reached.release || in.asked(func(r *request) bool {
		return r.release == t.state.release && strings.Contains(r.description, "may be partly applied")
	})
	carriesEdit := o.edition > 0 && !t.Recreate && mayHaveRelease
	if carriesEdit || t.followsAnother() {
		return
	}
	t.isStep = true
	w.counts["task: a rollout's step"]++
	if !slices.ContainsFunc(o.rollouts, func(r rolloutOrder) bool {
		return r.recreate == t.Recreate && (r.recreate || r.release >= t.state.release)
	}) {
		w.violate(in, noHarmUnasked, "neither a request nor a rollout accounts for task %d", t.ID)
	}
	// The marker's time is that of the first try at the step's commit.
	earliest, latest := t.decided(), t.decided().Add(background.StepTimeout)
	for _, next := range append(slices.Clone(in.tasks), t) {
		at := w.start.Add(next.submitted)
		isOfStep := next == t || next.Errand == preUpgrade
		isInSpan := at.After(earliest.Add(time.Second)) && at.Before(latest)
		if w.skew == 0 && isOfStep && isInSpan {
			latest = at
		}
	}
	if !slices.ContainsFunc(in.windows(w.window), func(open window) bool { return open.openAt(earliest) || open.openAt(latest) }) {
		w.violate(in, limitsHold, "the step of task %d began at %s, outside its window", t.ID, t.decided().Format(time.TimeOnly))
	}
	steps := 1
	for _, other := range w.directorOf(in).tasks {
		if other.in != in && w.takesPlace(other) {
			steps++
		}
	}
	if steps > w.maxInFlight && !o.rolloutRestored {
		w.violate(nil, limitsHold, "with task %d the rollout has %d deploys on the director", t.ID, steps)
	}
}

// takesPlace reports whether a task counts towards a rollout's limit.
func (w *world) takesPlace(t *task) bool {
	isRunningStep := t.isStep && t.running() && w.causeOf(t) == nil
	return isRunningStep && !t.in.restored && !t.in.asked(is(remove))
}

// followsAnother reports whether an earlier deploy had the same epoq, as after an edit of a linked model.
func (t *task) followsAnother() bool {
	return slices.ContainsFunc(t.in.tasks, func(earlier *task) bool { return earlier.ID < t.ID && earlier.state.epoq == t.state.epoq })
}

// judgeForm requires a dashboard's form to lead to one operation, however often it was sent.
func (w *world) judgeForm(t *task, form *request) {
	if !form.onDashboard || len(w.operator.rollouts) > 0 {
		return
	}
	for _, earlier := range t.in.tasks {
		isOtherDeploy := earlier.Kind == simulator.Deploy && earlier.state.epoq != t.state.epoq
		if isOtherDeploy && w.causeOf(earlier) == form {
			w.violate(t.in, tasksOnce, "tasks %d and %d follow from one form", earlier.ID, t.ID)
		}
	}
}

// windows returns those that may be in force. A tenant's takes the place of the rollout's.
func (in *instance) windows(ofRollout window) []window {
	switch {
	case in.asked(is(openWindow)):
		return []window{always}
	case in.requests[0].window != always:
		return []window{in.requests[0].window}
	case in.asked(func(r *request) bool { return r.window != always }):
		return []window{ofRollout, oddMinutes}
	}
	return []window{ofRollout}
}

// judgeHold refuses an upgrade that was decided on while the instance was held.
func (w *world) judgeHold(t *task) {
	in := t.in
	held := in.lastAsked(is(hold, unhold))
	isHeld := held != nil && held.verb == hold && held.outcome == accepted
	if !isHeld || in.restored || t.decided().Sub(w.start)-w.skew.Abs() <= held.answered {
		return
	}
	tried := slices.ContainsFunc(in.tasks, func(earlier *task) bool { return earlier.state.release >= t.state.release })
	if !tried && !in.asked(func(r *request) bool { return r.force && r.sent > held.sent }) {
		w.violate(in, limitsHold, "task %d upgrades it, though it is held", t.ID)
	}
}
