package simulation

import (
	"fmt"
	"slices"
	"time"
)

// judgeNestedOutcome compares a final answer with the nested broker.
func (w *world) judgeNestedOutcome(in *instance, r *request) {
	if !w.hasNested(in) || r.outcome != succeeded || w.onlyNoted(r) {
		return
	}
	if r.verb == remove { // a call that is still on its way may undo it, so the end of the run judges that
		return
	}
	if in.nested.taken {
		w.judgeTaken(in, fmt.Sprintf("the %s is said to have succeeded with", r.verb))
		return
	}
	hasValues := func(s savedState) bool {
		return s.settings != nil && !slices.ContainsFunc(nestedSettings, func(key string) bool {
			return r.settings[key] != "" && r.settings[key] != s.settings[key]
		})
	}
	if !slices.ContainsFunc(since(in.nested.history, r.sent), hasValues) && !in.host().lost {
		w.violate(in, nestedAgrees, "the %s is said to have succeeded, and the nested broker has not had its values", r.verb)
	}
}

// judgeNestedChange refuses a call that undoes a later one.
func (w *world) judgeNestedChange(in *instance, settings map[string]string) {
	if in.restored || w.miscountsWait() {
		return
	}
	if c := w.wrongSetting(in, state{settings: settings}, "the nested broker"); c != nil {
		w.violate(in, nestedAgrees, "%s", c.text)
	}
}

// miscountsWait reports whether a wrong clock may have cut short the wait for a call that lands late.
func (w *world) miscountsWait() bool {
	return w.skew.Abs() > time.Minute && w.hadTroubleWith(nestedHost)
}

// judgeTaken refuses to treat somebody else's instance as this one. Only the answer to the very first
// request tells them apart, so Epoq cannot know if that answer, or its note in git, may have been lost.
func (w *world) judgeTaken(in *instance, what string) {
	if !w.mayHaveLostAnswer(in) && w.skew == 0 {
		w.violate(in, nestedAgrees, "%s what the nested broker has of somebody else's", what)
	}
	in.mistaken = true
}

// mayHaveLostAnswer reports whether git may lack an answer that an instance's nested broker has given.
func (w *world) mayHaveLostAnswer(in *instance) bool {
	return len(w.troubles) > 0 || w.crashed || in.restored
}

func (w *world) hasNested(in *instance) bool { return w.has(nestedBrokers) && in.offering != standby }

// nestedAtRest compares what the platform believes of an instance with what its nested broker has.
func (w *world) nestedAtRest(in *instance) *complaint {
	held := in.nested.settings
	switch {
	case !w.hasNested(in), in.mistaken, w.miscountsWait(), in.erased:
		return nil
	case in.belief == forgotten:
		// What a deployment's own broker has goes with the deployment, and so does what a deleted parent has.
		if held != nil && in.hosted() && !in.parent.mayBeDeleted() {
			return &complaint{in, nestedAgrees, "the platform has forgotten it, and its parent's broker has it"}
		}
		return nil
	case in.belief != created, in.mayBeDeleted(), in.host().lost:
		return nil
	case in.restored && w.has(underCOA): // it has deployed what git has, and the nested broker follows
		return nil
	case in.restored && in.hosted() && in.asked(is(redeploy)): // it has no marker, so the operator has gone on from its record
		return nil
	case held == nil:
		return &complaint{in, nestedAgrees, "the platform has it, and the nested broker has not"}
	}
	if c := w.wrongSetting(in, state{settings: held}, "the nested broker"); c != nil {
		c.invariant = nestedAgrees
		return c
	}
	for _, id := range in.bindings {
		if !in.nested.bindings[id] && !in.unbinding {
			return &complaint{in, nestedAgrees, "the nested broker lacks the binding " + id}
		}
	}
	for _, id := range in.unbound {
		if in.nested.bindings[id] {
			return &complaint{in, nestedAgrees, "the nested broker still has the binding " + id}
		}
	}
	return nil
}
