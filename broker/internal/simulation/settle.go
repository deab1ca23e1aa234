package simulation

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

// patience is how long things may take to settle. It has room for a rollout of one instance for each window.
const patience = 20 * time.Minute

// settle ends the run: the operator takes back what they have left in the way, things come to
// rest, and each tenant makes one more request. The operator then follows doctor's advice.
func (w *world) settle() {
	w.tell(nil, "the faults stop")
	w.outside(w.actors.Wait)
	o := &w.operator
	o.pushFiles("Bring back what a restore may have taken")
	if o.fix != nil {
		o.fix()
	}
	for _, in := range w.instances {
		holdMayBeBack := in.restored && in.asked(is(hold))
		if in.belief == created && (in.mayBeHeld() || holdMayBeBack) {
			o.setHold(in, false)
		}
	}
	w.comeToRest()
	if w.has(linkedModels) {
		o.editModel()
		w.comeToRest()
	}
	w.probeAll(w.instances)
	w.probeAll(w.followAllAdvice())
	w.judgeLeftovers()
	if w.has(backedUp) {
		w.judgeBackupsAtEnd()
	}
}

// probeAll probes children before parents, which they may keep from being deleted.
func (w *world) probeAll(instances []*instance) {
	if len(instances) == 0 {
		return
	}
	for _, children := range []bool{true, false} {
		for _, in := range instances {
			if in.belief != forgotten && (in.parent != nil) == children && w.ctx.Err() == nil {
				w.spawn(&w.actors, func() { w.probe(in) })
			}
		}
		w.outside(w.actors.Wait)
	}
	w.comeToRest()
}

// judgeLeftovers requires doctor's remedies to have deleted what an errand had kept.
func (w *world) judgeLeftovers() {
	for _, in := range w.instances {
		if in.inherited {
			w.judgeOnDemandLeftovers(in)
		}
		mayBeKeptOtherwise := in.restored || in.undeleted || w.skew != 0
		if !in.present || !in.errandBroken || mayBeKeptOtherwise {
			continue
		}
		failures := in.ran(preDelete, func(t *task) bool { // a retention may end after the operator's last look
			return t.failsAt != "" && t.submitted > in.lastDeploy() && t.submitted < w.lastAdvice
		})
		if failures > 0 && in.mayBeDeleted() {
			w.violate(in, remedyWorks, "its pre_delete errand cannot pass, and no remedy has deleted it")
		}
	}
}

// A complaint is an invariant that does not hold yet.
type complaint struct {
	about           *instance
	invariant, text string
}

func (w *world) comeToRest() {
	for limit := w.now() + patience; w.ctx.Err() == nil; w.sleep(pollInterval) {
		c := w.unrest()
		if c == nil {
			return
		}
		if w.now() > limit {
			w.violate(c.about, c.invariant, "%s", c.text)
		}
	}
}

// unrest returns the first thing that is still amiss, or nil.
func (w *world) unrest() *complaint {
	o, began := &w.operator, w.now()
	w.watchTasks()
	active := func() *complaint {
		if busy := w.instancesWhere((*instance).busy); len(busy)+len(w.worker.busy) > 0 || w.lastCommit > began-pollInterval {
			return &complaint{nil, everythingSettle, "commits and tasks go on"}
		}
		return nil
	}
	if c := active(); c != nil {
		return c
	}
	var rollouts []broker.RolloutStatus
	var working []*broker.InstanceStatus
	err := o.run(func() (err error) {
		if rollouts, err = o.broker.Rollouts.List(o.alive); err == nil {
			working, err = o.broker.Doctor.Instances(o.alive, broker.InstanceFilter{State: "in-progress"})
		}
		return err
	})
	findings, doctorErr := o.doctor()
	if err != nil || doctorErr != nil {
		return &complaint{nil, everythingSettle, fmt.Sprint("commands fail: ", err, doctorErr)}
	}
	for _, r := range rollouts {
		if r.State == record.RolloutRunning && !w.waitsForAReason(r, findings) {
			return &complaint{nil, everythingSettle, fmt.Sprintf("the rollout still runs: %s %+v", r.Reason, r.Counts)}
		}
	}
	for _, line := range working {
		if in := w.instanceWithID(line.InstanceID); in == nil || !in.has(findings, "clock") { // none is a drill
			return &complaint{in, everythingSettle, fmt.Sprintf("it is still %s: %s", line.State, line.Description)}
		}
	}
	for _, in := range w.instances {
		if c := w.atRest(in, findings); c != nil {
			c.text += fmt.Sprintf("; doctor finds %q", in.kindsIn(findings))
			return c
		}
	}
	return active()
}

// waitsForAReason reports whether a wrong clock holds a rollout up, or a step of which doctor tells.
func (w *world) waitsForAReason(r broker.RolloutStatus, findings []broker.Finding) bool {
	soaksByWrongClock := w.skew.Abs() > patience && strings.Contains(r.Reason, "soaking")
	if soaksByWrongClock || slices.ContainsFunc(findings, ofKind("clock")) {
		return true
	}
	return slices.ContainsFunc(w.instances, func(in *instance) bool {
		return w.lacksResultOfCOA(in, findings) && strings.Contains(r.Reason, in.id+" has no result")
	})
}

func ofKind(kinds ...string) func(broker.Finding) bool {
	return func(f broker.Finding) bool { return slices.Contains(kinds, string(f.Kind)) }
}

func (in *instance) kindsIn(findings []broker.Finding) (kinds []string) {
	for _, f := range findings {
		if f.InstanceID == in.id || f.InstanceID == "" && f.Deployment == in.deployment {
			kinds = append(kinds, string(f.Kind))
		}
	}
	return kinds
}

func (in *instance) has(findings []broker.Finding, kinds ...string) bool {
	return slices.ContainsFunc(in.kindsIn(findings), func(kind string) bool { return slices.Contains(kinds, kind) })
}

// signsOfRestore are the findings that docs/guides/recovery.md names for one.
var signsOfRestore = []string{"restore", "no-templates", "superseded", "disabled", "orphan", "marker", "missing"}

// atRest compares what the platform believes of an instance with what the director has.
func (w *world) atRest(in *instance, findings []broker.Finding) *complaint {
	complain := func(invariant, format string, args ...any) *complaint {
		return &complaint{in, invariant, fmt.Sprintf(format, args...)}
	}
	switch {
	case in.has(findings, "unfinished"):
		return complain(everythingSettle, "a step is still due")
	case in.restored && in.has(findings, signsOfRestore...):
		return nil
	case w.lacksTemplates(in):
		return complain(enabledHasFiles, "it has enable-deployment.yml and no coab-vars.yml")
	}
	if c := w.backupsAtRest(in, findings); c != nil {
		return c
	}
	if c := w.nestedAtRest(in); c != nil || in.hosted() {
		return c
	}
	lostWithoutTrace := in.erased && in.lost
	switch {
	case in.belief == forgotten:
		retainedByWrongClock := w.retention > 0 && w.skew.Abs() > patience && len(in.saved) > 0
		mayStay := in.undeleted || in.erased || retainedByWrongClock
		if in.present && !mayStay && !w.staysForAReason(in, findings) {
			return complain(knownToPlatform, "the platform has forgotten it, and the director has its deployment")
		}
		return nil
	case in.belief != created, in.mayBeDeleted():
		return nil
	case !in.present && (in.has(findings, "missing") || lostWithoutTrace):
		return nil
	case !in.present:
		return complain(nothingLost, "the director has no deployment of it")
	}
	runs := in.saved[len(in.saved)-1].state
	// Of a request that got no answer, or an error, the broker cannot know what the platform believes.
	unanswered := in.asked(func(r *request) bool { return r.settings["plan"] == runs.settings["plan"] && r.outcome == unknown })
	// Whether a success came too late for the platform is told by clocks. Another deployer may not say what a failure has left.
	hinted := in.has(findings, "clock") || !w.has(builtinPipeline) && in.has(findings, "marker")
	unknowable := unanswered || in.answerLost || in.erased && w.has(underCOA)
	explained := unknowable || hinted || in.has(findings, "platform") || w.planIsStuck(in, runs.settings["plan"], findings)
	if runs.settings["plan"] != in.plan && !explained {
		return complain(answersStand, "the platform has it on the plan %s, and it runs on %s", in.plan, runs.settings["plan"])
	}
	return w.editAtRest(in, findings)
}

// planIsStuck reports whether doctor tells of a change to a plan that has timed out, since a restore has taken COA's result.
func (w *world) planIsStuck(in *instance, plan string, findings []broker.Finding) bool {
	timedOut := func(r *request) bool {
		return r.settings["plan"] == plan && r.outcome == failed && strings.HasPrefix(r.description, "Timed out")
	}
	return w.lacksResultOfCOA(in, findings) && in.asked(timedOut)
}

// lacksResultOfCOA reports whether doctor finds a deploy stuck whose result a restore may have taken.
// COA does not repeat one, and git cannot tell that from a deploy that hangs.
func (w *world) lacksResultOfCOA(in *instance, findings []broker.Finding) bool {
	return w.has(underCOA) && in.restored && in.has(findings, "stuck")
}

// staysForAReason reports whether doctor says why a deleted instance, or a child that must go before it, has its deployment.
func (w *world) staysForAReason(in *instance, findings []broker.Finding) bool {
	return in.has(findings, "stuck", "orphan", "foreign", "clock", "approval") || slices.ContainsFunc(w.instances, func(child *instance) bool {
		return child.parent == in && len(child.kindsIn(findings)) > 0
	})
}

// editAtRest requires a finding if an edit of a linked model has not reached an instance, or has failed among its machines.
func (w *world) editAtRest(in *instance, findings []broker.Finding) *complaint {
	if !w.has(linkedModels) || len(in.kindsIn(findings)) > 0 {
		return nil
	}
	var last *task
	for _, t := range in.tasks {
		if t.Kind == simulator.Deploy {
			last = t
		}
	}
	cause := w.causeOf(last)
	if cause == nil || cause.outcome != succeeded || cause != in.lastAsked(is(create, update, redeploy, rollback, upgrade)) {
		return nil // whoever asked for it has been told, or can ask
	}
	if edition := in.saved[len(in.saved)-1].edition; passed(last) && edition != w.operator.edition && !in.restored {
		if w.stepHasFailed(in) { // the edit was to go with that, and the rollout tells of it
			return nil
		}
		return &complaint{in, everythingSettle, fmt.Sprintf("it has edition %d of its model, and not %d", edition, w.operator.edition)}
	}
	// COA leaves a failure's file in place, and the editions have one epoq. So git does not show whether the failure came last.
	if !passed(last) && last.failsAt == simulator.Deploy && !w.has(underCOA) {
		return &complaint{in, answersStand, fmt.Sprintf("it is called ready, and task %d of an edit of its model has failed among its machines", last.ID)}
	}
	return nil
}

// stepHasFailed reports whether an instance whose last request and deploy have succeeded is listed as failed after a rollout.
// A step can fail with no deploy: in its backup, its pre_upgrade errand or an upload.
func (w *world) stepHasFailed(in *instance) bool {
	o := &w.operator
	if len(o.rollouts) == 0 {
		return false
	}
	var listed []*broker.InstanceStatus
	_ = o.run(func() (err error) { // an error leaves it unlisted
		listed, err = o.broker.Doctor.Instances(o.alive, broker.InstanceFilter{State: "failed"})
		return err
	})
	return slices.ContainsFunc(listed, func(line *broker.InstanceStatus) bool { return line.InstanceID == in.id })
}

// mayBeDeleted reports whether its tenant has asked for that, and has not taken it back by an update.
func (in *instance) mayBeDeleted() bool {
	last := in.lastAsked(func(r *request) bool { return r.verb == remove || r.verb == update && r.outcome == succeeded })
	return last != nil && last.verb == remove
}

// probe is a tenant's request in a world with no faults. It must succeed, or doctor must say why not.
func (w *world) probe(in *instance) {
	var r *request
	limit := w.now() + pollingDuration
	worthRepeating := func() bool { return r.tooSoon && w.now() < limit || w.awaitsLateCall(in, r) }
	for r == nil || worthRepeating() && w.sleep(pollInterval) {
		if in.belief == created && !in.mayBeDeleted() {
			w.recall(in)
			r = &request{verb: update, settings: map[string]string{"connections": w.unique("")}}
			w.platform.update(in, r)
		} else {
			r = w.platform.delete(in)
		}
	}
	if r.outcome == succeeded {
		return
	}
	if in.metLaterDeploy(r) && !in.sentAgain {
		in.sentAgain = true
		w.probe(in)
		return
	}
	findings, _ := w.operator.doctor() // an error leaves the failure unexplained
	if !w.explained(in, r, findings) {
		w.violate(in, everythingSettle, "with no fault left, its %s ends as %q; doctor finds %q", r.verb, r.outcome, in.kindsIn(findings))
	}
}

// metLaterDeploy reports whether an update was stopped, since it would have undone a deploy that a restore has taken
// from git. That puts the deploy on record, and docs/guides/recovery.md says to send the update again.
func (in *instance) metLaterDeploy(r *request) bool {
	wasStopped := in.undoStopped > r.sent || strings.Contains(r.description, "would have undone it")
	return in.restored && r.outcome == failed && wasStopped
}

// awaitsLateCall reports whether a request may have timed out while Epoq waited for a call
// to a nested broker to land. It cannot know that one which got no answer never will.
func (w *world) awaitsLateCall(in *instance, r *request) bool {
	const longestWait = 5 * time.Minute
	timedOutInWait := strings.HasPrefix(r.description, "Timed out") && r.sent < turmoil+longestWait
	return w.hasNested(in) && w.mayHaveLostAnswer(in) && timedOutInWait
}

// explained reports whether doctor, or a refusal itself, says why a request does not succeed.
func (w *world) explained(in *instance, r *request, findings []broker.Finding) bool {
	hasChild := slices.ContainsFunc(w.instances, func(child *instance) bool {
		mayBeOnRecord := child.belief != forgotten || child.undeleted || child.restored
		return child.parent == in && mayBeOnRecord
	})
	switch {
	case in.has(findings, "missing", "drift", "destructive", "clock"):
		return true
	case in.restored && in.has(findings, append(signsOfRestore, "broken-model")...):
		return true
	case in.erased && r.outcome == refused && w.restoredTo < in.requests[0].ended: // git has its create as unfinished, and that has failed since
		return true
	case in.restored && r.outcome == refused && restores(in.requests[0]) && w.restoredTo < in.requests[0].ended: // so has the restore of a copy
		return true
	case in.restored && r.outcome == refused && strings.Contains(r.description, "has been lost. Send it again"): // git names a password that CredHub has dropped since
		return in.has(w.operator.diagnosis(), "credentials")
	case in.touched > 0 && in.notRendered > r.sent: // `epoq render` writes nothing, so the cause is in the CI's log
		return true
	case r.verb == remove && r.outcome == refused:
		return hasChild
	case r.verb == remove && len(w.childOfferings()) > 0 && slices.ContainsFunc(findings, ofKind("restore")): // a lost record may be its child's
		return true
	case r.verb == remove && (in.errandBroken || r.changedNothing() && w.givesNoDump(in)):
		return in.has(findings, "stuck")
	}
	// What has become of a hosted child's data with its parent's deployment, no one but the operator can know.
	dataMayBeGone := in.hosted() && (in.parent.lost || in.erased)
	return in.mistaken || dataMayBeGone
}

// recall asks again for what has been acknowledged: successes, bindings and runs.
func (w *world) recall(in *instance) {
	if in.restored {
		return
	}
	cf := &w.platform
	if r := in.lastAsked(is(create, update)); r.outcome == succeeded && r.operation != "" {
		if a := cf.lastOperation(in, r); a.State != string(succeeded) {
			w.violate(in, answersStand, "%s had succeeded, and now gets %d %q", r.operation, a.status, a.State)
		}
	}
	lostWithBroker := w.hasNested(in) && in.host().lost
	for _, id := range in.bindings {
		if id == earlierBinding { // only the platform has its credentials
			continue
		}
		if a := cf.call(http.MethodGet, pathOf(in, "/service_bindings/"+id), nil); a.status == http.StatusNotFound && !in.unbinding && !lostWithBroker {
			w.violate(in, nothingLost, "the binding %s is gone", id)
		}
	}
	if r := in.lastAsked(func(r *request) bool { return r.verb == dump && r.outcome == accepted && !r.onDashboard }); r != nil {
		a := cf.call(http.MethodGet, "service_instances/"+in.id+"/extensions/dump/runs/"+r.operation, nil)
		ran := in.ran(onRequest, passedSince(r.sent)) > 0
		if a.status != http.StatusOK || a.State == string(succeeded) && !ran {
			w.violate(in, nothingLost, "the run %s gets %d %q, and the director has run it: %t", r.operation, a.status, a.State, ran)
		}
	}
}
