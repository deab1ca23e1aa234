package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// judgeAccepted counts the instances that the platform has been given and has not asked to delete.
func (w *world) judgeAccepted(in *instance, r *request) {
	if r.verb != create || in.offering != database {
		return
	}
	all, inOrg := 0, 0
	for _, other := range w.instancesWhere(func(in *instance) bool { return in.offering == database }) {
		wasGiven := other.requests[0].outcome == accepted || other.wasReady()
		if wasGiven && !other.inherited && !other.asked(is(remove)) && !other.restored {
			all++
			if other.org == in.org {
				inOrg++
			}
		}
	}
	if all > maxInstances || inOrg > maxPerOrg {
		w.violate(nil, limitsHold, "with %s there are %d instances, %d of them in its organization", in.id, all, inOrg)
	}
}

// judgeOutcome compares a final answer with the director.
func (w *world) judgeOutcome(in *instance, r *request) {
	w.judgeNestedOutcome(in, r)
	if restores(r) {
		w.counts["platform: copy "+string(r.outcome)]++
		w.judgeTransfer(in, r)
	}
	switch {
	case in.hosted():
	case r.verb == remove:
		// What git does not show as deployed, or is retained, or waits for approval, goes later. The end of the run sees to that.
		gitShowsDeployed := in.wasReady() && !in.restored
		goesAtOnce := gitShowsDeployed && w.retention == 0 && !w.has(underCOA)
		if r.outcome == succeeded && in.present && goesAtOnce {
			w.violate(in, answersStand, "the delete is said to have succeeded, and the director has the deployment")
		}
	case w.onlyNoted(r): // wrongSetting sees to it that the next update deploys the name
	case r.outcome == succeeded:
		if !slices.ContainsFunc(in.heldSince(r.sent), func(s savedState) bool { return s.fulfils(r) }) {
			w.violate(in, nothingLost, "the %s is said to have succeeded, and the director has not had its values", r.verb)
		}
		if own := r.deploys(in); len(own) > 0 && !slices.ContainsFunc(own, (*task).complete) && !in.restored {
			w.violate(in, nothingLost, "the %s is said to have succeeded, and its deploy or the post-deploy scripts have not passed", r.verb)
		}
	case restores(r): // which may fail after its deploy
	case w.skew == 0 && !in.restored:
		done := w.finished(in, r)
		isBarelyBack := w.directorTroubledAt(in, w.now()-pollInterval) // the pipeline's report may be on its way
		unseen := w.directorTroubledAt(in, done) && (w.directorTroubledAt(in, w.now()) || isBarelyBack)
		inTime := done > 0 && done < r.sent+timeout
		if inTime && in.touched < r.sent && !unseen {
			w.violate(in, answersStand, "the %s is said to have failed, and the director finished it in time, at %s", r.verb, done.Round(time.Second))
		}
	}
}

// judgeLateSuccess requires a finding for a change of plan that is deployed after the platform was told that it had
// failed. It cannot wait for the end of the run, since the platform's next request says which plan it has.
func (w *world) judgeLateSuccess(in *instance, epoq completion.Epoq) {
	r := in.lastAsked(is(update))
	if r == nil || w.hasNested(in) {
		return
	}
	isFailedPlanChange := r.outcome == failed && r.settings["plan"] != ""
	if !isFailedPlanChange || r.operation != "update-"+epoq.String() {
		return
	}
	tasks := len(in.tasks)
	findings, err := w.operator.doctor()
	asked := w.now()
	if err != nil || in.has(findings, "platform") || !w.sleep(2*look) { // in which an operation that hides it would show
		return
	}
	movedOn := len(in.tasks) > tasks || in.asked(func(next *request) bool { return next.sent > r.sent && next.sent < asked })
	hidden := w.hadTroubleWith(templatesHost, secretsHost, directorHost) || w.skew != 0 || in.restored
	excused := movedOn || hidden || in.stopped != 0
	if !excused && len(in.kindsIn(findings)) == 0 {
		w.violate(in, answersStand, "its change of plan was called failed and is deployed, and doctor finds nothing")
	}
}

// onlyNoted reports whether a request is a rename that has rightly succeeded with no deploy.
func (w *world) onlyNoted(r *request) bool {
	isRename := r.verb == update && r.settings["name"] != ""
	succeededAtOnce := r.outcome == succeeded && r.operation == ""
	return !w.usesName && isRename && succeededAtOnce
}

func (s state) fulfils(r *request) bool {
	for key, value := range r.settings {
		if s.settings[key] != value {
			return false
		}
	}
	return s.disk >= r.disk && s.release >= r.release
}

// deploys returns the tasks that deploy what a request has asked for.
func (r *request) deploys(in *instance) []*task {
	return slices.DeleteFunc(slices.Clone(in.tasks), func(t *task) bool {
		return t.Kind != simulator.Deploy || !strings.HasSuffix(r.operation, "-"+t.state.epoq.String())
	})
}

// complete reports whether a deploy has passed, and has left no script to be run.
func (t *task) complete() bool { return passed(t) && !t.owesScripts }

// finished returns when a request had all been done, or 0.
func (w *world) finished(in *instance, r *request) time.Duration {
	done := w.deployed(in, r)
	if done == 0 || !w.hasNested(in) {
		return done
	}
	if in.nested.taken || in.lost || w.hadTroubleWith(nestedHost, credHubHost) {
		return 0
	}
	// Git may lack the answer to an earlier operation's call, which then has its time to land.
	answerMayBeUnnoted := w.crashed || w.hadTroubleWith(templatesHost)
	if r.verb == update && answerMayBeUnnoted && w.awaitsLateCall(in, r) && strings.Contains(r.description, "own broker never accepted") {
		return 0
	}
	return done + timeout/2 // for the nested broker's part
}

// deployed returns when the last task of a request passed, or when another deployer first said so.
func (w *world) deployed(in *instance, r *request) time.Duration {
	for _, said := range in.reports {
		if strings.HasSuffix(r.operation, "-"+said.epoq.String()) {
			if said.passed {
				return said.at
			}
			return 0
		}
	}
	if !w.has(builtinPipeline) {
		return 0
	}
	own := r.deploys(in)
	for _, t := range own {
		isEdit := t.state.edition != own[0].state.edition // which may pass after the request's own deploy has failed
		if isEdit || !t.complete() || in.stopped > r.sent {
			continue
		}
		if !w.smokeTests {
			return t.ended
		}
		if next := in.tasks[slices.Index(in.tasks, t)+1:]; len(next) > 0 && next[0].Errand == "smoke-tests" && passed(next[0]) {
			return next[0].ended
		}
	}
	return 0
}

// judgeCredentials requires a binding's password to be one that the director had, or was about to have.
func (w *world) judgeCredentials(in *instance, sent time.Duration, password string) {
	w.watchTasks()
	held := in.heldSince(sent)
	if w.hasNested(in) {
		held = since(in.nested.history, sent)
	}
	if !slices.ContainsFunc(held, func(s savedState) bool { return s.settings["password"] == password }) && !in.restored {
		w.violate(in, nothingLost, "a binding has the password %q, which is not deployed", password)
	}
}
