package simulation

import (
	"cmp"
	"time"
)

// judgeRemoval judges what drops an instance's data: the task that deletes its deployment, or a
// deprovision at its nested broker. underWay is how long that may take from the decision to its server.
func (w *world) judgeRemoval(in *instance, what string, underWay time.Duration) {
	var first, last *request // of the deletes that nothing has taken back
	for _, r := range in.requests {
		switch {
		case r.verb == remove && r.outcome != refused:
			first, last = cmp.Or(first, r), r
		case r.verb == undelete && r.outcome == accepted, r.verb == update && r.outcome == succeeded:
			first, last = nil, nil
		}
	}
	w.judgeChildren(in, what)
	if w.has(backedUp) && first != nil {
		w.judgeFinalBackup(in, what, first)
	}
	switch {
	case last == nil && w.hidesUndelete(in, underWay == inFlight):
	case last == nil:
		w.violate(in, noHarmUnasked, "%s", what)
	case last.outcome == failed && w.now()-last.ended > underWay && !in.askedSince(first, byOperator):
		w.violate(in, answersStand, "%s, though its tenant was told that the delete had failed", what)
	case !in.wasReady(), in.hosted():
	// An instance that git has never seen deployed is not retained, and a restore may have taken that.
	case w.now()-first.sent < w.retention-w.toleratedSkew() && (!in.restored || w.restoredTo > in.requests[0].ended):
		w.violate(in, noHarmUnasked, "%s %s after the request, within its retention", what, w.now()-first.sent)
	case !w.errands.preDelete, in.askedSince(first, func(r *request) bool { return r.skipPreDelete }):
	case w.has(anotherCI) && in.erased && w.restoredTo < in.requests[0].ended: // `epoq pending` takes it for never deployed
	case w.directorOf(in).Manifest(in.deployment) != "" && in.ran(preDelete, passedSince(first.sent)) == 0:
		w.violate(in, errandsProtect, "%s, and its pre_delete errand has not passed", what)
	}
}

// hidesUndelete reports whether a restore has erased an undelete, and the director's marker
// either does not show it, or is not read before a task or before a deprovision.
func (w *world) hidesUndelete(in *instance, isTask bool) bool {
	r := in.lastAsked(is(undelete))
	if r == nil || !w.restoredUnseen || r.answered < w.restoredTo {
		return false
	}
	if in.lastDeploy() < r.sent { // it may not have come as far as the secrets
		return in.restored
	}
	if !in.erased {
		return false
	}
	if isTask {
		return w.has(underCOA)
	}
	return w.has(noDirector)
}

// toleratedSkew is the error of a clock that is too little wrong to be remarked, or that is
// behind when it starts a retention and has no director's clock to be compared with.
func (w *world) toleratedSkew() time.Duration {
	if w.skew.Abs() <= 2*time.Minute || w.skew < 0 && w.has(noDirector) {
		return w.skew.Abs()
	}
	return 0
}

// judgeChildren refuses to remove a parent under a child that is in use, or still has its deployment.
func (w *world) judgeChildren(parent *instance, what string) {
	for _, child := range w.instancesWhere(func(in *instance) bool { return in.parent == parent }) {
		switch {
		case child.erased:
		case child.belief == created && !child.mayBeDeleted():
			w.violate(parent, parentOutlives, "%s, and the platform has its child %s", what, child.id)
		case w.has(underCOA) && w.retention == 0: // both are disabled, and a person approves their deletes in any order
		case child.present && child.wasReady():
			w.violate(parent, parentOutlives, "%s, and its child %s has a deployment", what, child.id)
		}
	}
}
