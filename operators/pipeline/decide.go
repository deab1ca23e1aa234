package pipeline

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// The waits before a delete that the tenant takes for done is tried again.
const (
	firstDeleteRetry = 10 * time.Second
	lastDeleteRetry  = 6 * time.Hour
)

// A goal is an action at an epoq. The zero goal is none.
type goal struct {
	action completion.Action
	epoq   completion.Epoq
}

func goalOf(report completion.Report) goal { return goal{report.Action, report.Epoq} }

// asked returns what the repositories ask of a pipeline, done or not.
func (i instance) asked(now time.Time) (g goal) {
	if i.run != nil {
		return i.run.asked(now)
	}
	switch last := i.record.Last(); {
	case last.Kind != record.Delete && i.actual.Enabled:
		g = goal{completion.Deploy, i.record.Desired.Epoq}
	case i.deletionRequested(now):
		g = goal{completion.Delete, last.Epoq}
	}
	if !i.newerThan(g.epoq).IsZero() {
		return goal{} // the templates repository has been rewound
	}
	return g
}

func (i instance) deletionRequested(now time.Time) bool {
	return i.record.DeletionRequested(now) && !i.actual.Enabled && !i.wentBack
}

// newerThan returns an epoq in the secrets repository that supersedes e, if any does.
func (i instance) newerThan(e completion.Epoq) completion.Epoq {
	for _, seen := range []completion.Epoq{i.actual.Holds(), i.actual.Failed, i.actual.Report.Epoq} {
		if seen.Supersedes(e) {
			return seen
		}
	}
	return completion.Epoq{}
}

// pending returns what is asked and has no result yet. It leaves out the changed
// model of a linked instance, which takes a rendering to see.
func (i instance) pending(now time.Time) goal {
	g, report := i.asked(now), i.actual.Report
	failed := report.Says(g.epoq, completion.Failed)
	switch {
	case i.claimed() && goalOf(report) == g:
		return g
	case g.action == completion.Deploy && (failed || i.actual.Deployed == g.epoq || i.actual.Failed == g.epoq):
		return goal{}
	case g.action == completion.Delete && report.Says(g.epoq, completion.Succeeded):
		return goal{}
	case g.action == completion.Delete && failed:
		// A tenant who saw the delete fail decides what happens next. One who saw it
		// succeed will never ask again.
		due := report.At.Add(retryWait(firstDeleteRetry, report.Attempt, lastDeleteRetry))
		if i.record.Last().Outcome != completion.Succeeded || now.Before(due) {
			return goal{}
		}
	}
	return g
}

// claimed reports whether a built-in pipeline has a claim open. Such a claim is
// always seen through to a result, whatever has been asked since.
func (i instance) claimed() bool {
	return i.actual.Report.State == completion.InProgress && i.actual.Report.Claim != ""
}

// unwanted reports whether the running task of a claim should be cancelled.
// A deploy that a newer one has overtaken is left to finish.
func (i instance) unwanted(claim completion.Report, now time.Time) bool {
	switch claim.Action {
	case completion.Delete:
		// The operator may have asked anew, without the errand that runs.
		return !i.deletionRequested(now) || claim.Step.IsErrand() && i.asked(now) != goalOf(claim)
	case completion.Run:
		return i.asked(now) != goalOf(claim)
	}
	return i.asked(now).action == completion.Delete
}

// prunable reports whether the broker has no more use for the report.
func (i instance) prunable() bool {
	return !i.record.Deletion.Gone.IsZero() && i.actual.Report.Says(i.record.Last().Epoq, completion.Succeeded)
}

// errands returns the errands that belong to an action.
func (i instance) errands(action completion.Action) []string {
	switch {
	case action == completion.Run:
		return []string{i.run.Errand}
	case action == completion.Deploy:
		return i.record.Terms.Errands.PostDeploy
	case !i.everDeployed():
		return nil
	}
	return i.record.Terms.Errands.PreDelete
}

// errandInstances returns, by name, the only instances on which some of an action's errands run.
func (i instance) errandInstances(action completion.Action) map[string][]string {
	switch {
	case action == completion.Deploy:
		return i.record.Terms.Errands.PostDeployInstances
	case action == completion.Delete && i.everDeployed():
		return i.record.Terms.Errands.PreDeleteInstances
	}
	return nil
}

// preUpgrade returns the errands that must pass before the desired values are deployed.
// There are none once the director has those, as when a linked model is edited.
func (i instance) preUpgrade() record.ErrandList {
	if last := i.record.Last(); last.PreUpgrade != nil && i.actual.Holds() != last.Epoq {
		return *last.PreUpgrade
	}
	return record.ErrandList{}
}

// recreates reports whether a deploy of the desired values is to recreate every machine.
func (i instance) recreates() bool {
	last := i.record.Last()
	return last.Recreate != "" && i.actual.Deployed != last.Epoq
}

// firstClaim returns the claim with which work on g starts. Attempts are counted
// through the whole of a goal, so that no context id comes twice.
func (i instance) firstClaim(g goal) completion.Report {
	claim := completion.Report{Epoq: g.epoq, Action: g.action, Attempt: 1, Director: i.actual.Report.Director}
	if before := i.actual.Report; goalOf(before) == g {
		claim.Attempt = before.Attempt + 1
		// Errands that have passed would fail on what a failed delete has left.
		if before.Step == completion.DeleteStep {
			claim.Step = completion.DeleteStep
		}
	}
	return claim
}

func isUpload(step completion.Step) bool { return step.Kind == completion.UploadTask }

// stepAfter returns the step of an action that follows done, which is zero at the
// start. It returns zero at the end. Uploads are not among these steps: they come
// before a deploy as they are needed.
func (i instance) stepAfter(action completion.Action, done completion.Step) completion.Step {
	var steps []completion.Step
	for n, errand := range i.errands(action) {
		steps = append(steps, completion.Step{Kind: completion.ErrandTask, Number: n + 1, Name: errand})
	}
	switch action {
	case completion.Deploy:
		var before []completion.Step
		for n, errand := range i.preUpgrade().Errands {
			before = append(before, completion.Step{Kind: completion.PreUpgradeTask, Number: n + 1, Name: errand})
		}
		steps = slices.Concat(before, []completion.Step{completion.DeployStep}, steps)
	case completion.Delete:
		steps = append(steps, completion.DeleteStep)
	}
	return append(steps, completion.Step{})[slices.Index(steps, done)+1]
}

const contextPrefix = "epoq-"

// contextID labels the one task that a claim allows. It is the same for a claim
// that another worker has taken over, and fits the director's 64 characters.
func contextID(deployment string, claim completion.Report) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %s %s %d %q %s", deployment, claim.Epoq, claim.Action, claim.Attempt, claim.Step, claim.Digest))
	return fmt.Sprintf("%s%x", contextPrefix, sum[:20])
}

// sameReport reports whether a and b differ in nothing but progress.
func sameReport(a, b completion.Report) bool {
	a.At, a.Stage, a.Task, a.GitDelay, a.FailedTask = b.At, b.Stage, b.Task, b.GitDelay, b.FailedTask
	return a == b
}
