package pipeline

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
)

// maxDetail keeps a report small whatever the director says.
const maxDetail = 16 << 10

func (j *job) fail(ctx context.Context, s work.Subject, claim completion.Report, f checks.Failure) error {
	return j.conclude(ctx, s, steps.Failed(claim, f))
}

// withdrawn is steps.Withdrawn, unless the job's task could not be cancelled.
func (j *job) withdrawn(action completion.Action) checks.Failure {
	if j.uncancelled == nil {
		return steps.Withdrawn(action)
	}
	f := checks.LacksScope(j.uncancelled)
	f.Reason = "it is no longer asked for, but its task could not be cancelled and ran to its end." + checks.AskOperator
	return f
}

// conclude commits and logs the result of a verdict to Succeed or to Fail.
func (j *job) conclude(ctx context.Context, s work.Subject, v steps.Verdict) error {
	result, f := v.Entry, v.Failure
	if v.Next == steps.Succeed {
		result.State, result.Step, j.steps.Applied = completion.Succeeded, completion.Step{}, nil
	} else {
		if f.Quoted != "" {
			f.Detail = strings.Replace(f.Detail, f.Quoted, j.steps.Quotable(ctx, s, result.Task, f.Quoted), 1)
		}
		result = j.failedEntry(ctx, s, result, f)
	}
	err := j.commitResult(ctx, s, result)
	if errors.Is(err, gitstore.ErrDeclined) && j.refusals >= patientRefusals {
		return j.concludeBare(ctx, s, result, err)
	}
	if err != nil {
		return err
	}
	if v.Next == steps.Succeed {
		j.log.Info(string(result.Action)+" succeeded", "epoq", result.Epoq, "task", result.Task)
		return nil
	}
	j.log.Error(string(result.Action)+" failed", "epoq", result.Epoq, "task", result.Task,
		"reason", work.Redact(s, f.Reason), "detail", work.Clip(work.Redact(s, j.withAdvice(s, f)), maxDetail))
	return nil
}

// withAdvice returns a failure's detail, and the way past its obstacle.
func (j *job) withAdvice(s work.Subject, f checks.Failure) string {
	if i, isInstance := s.(work.Instance); isInstance {
		return j.p.checks.Explain(i, f)
	}
	return f.Detail
}

func (j *job) failedEntry(ctx context.Context, s work.Subject, e work.Entry, f checks.Failure) work.Entry {
	e.State, e.Reason, e.Detail = completion.Failed, f.Reason, work.Clip(f.Detail, maxDetail)
	e.Obstacle, e.LosesData, e.ScriptsFailed = f.Obstacle, f.LosesData, f.ScriptsFailed
	if e.Step.Kind == completion.PreUpgradeTask && e.Task != 0 {
		e.Detail += "\nIt is a pre_upgrade errand, and runs on the version that is deployed. An operator's command goes without it, given --skip-pre-upgrade."
	}
	if i, isInstance := s.(work.Instance); isInstance {
		if e.Action == completion.Deploy {
			e.Extent, e.Manifest = j.extent(ctx, i, e.Report), j.steps.Tried(i, e.Report)
		}
		e.Superseding = j.p.source.Committable(ctx, i, []byte(f.Superseding))
	}
	if f.Output != "" {
		e.Detail += "\n" + f.Output
	}
	return e
}

// extent says how far a deploy has got that is about to fail. It is Unchanged only
// if no task of it can have changed anything.
func (j *job) extent(ctx context.Context, i work.Instance, claim completion.Report) completion.Extent {
	before := i.Report()
	pastDeploy := before.Step.Kind == completion.ErrandTask
	if work.MarkerOf(j.steps.Applied).Epoq == claim.Epoq {
		return completion.Applied
	}
	if pastDeploy && i.Actual.OnDirector() == claim.Epoq {
		return completion.Applied
	}
	if work.GoalOf(before) != work.GoalOf(claim) {
		return j.extentUnclaimed(ctx, claim)
	}
	switch before.State {
	case completion.Succeeded:
		return completion.Unchanged
	case completion.Failed:
		return cmp.Or(before.Extent, completion.Partial)
	}
	triedEarlier := before.Attempt > 1 && i.Actual.Failed == claim.Epoq // and may have got further
	if triedEarlier || !j.changedNothing(before) {
		return completion.Partial
	}
	return completion.Unchanged
}

// extentUnclaimed is for a deploy of which git has no claim. After a restore the director may have its task all the same.
func (j *job) extentUnclaimed(ctx context.Context, claim completion.Report) completion.Extent {
	claim.Step = completion.DeployStep
	if _, exists, err := j.steps.TaskOf(ctx, j.deployment, claim); exists || errors.Is(err, director.ErrUnavailable) {
		return completion.Partial
	}
	return completion.Unchanged
}

// changedNothing reports whether a deploy is known to have changed no machine up to an open claim.
func (j *job) changedNothing(open completion.Report) bool {
	if open.Claim == "" { // another CI's
		return false
	}
	switch open.Step.Kind {
	case completion.PreUpgradeTask, completion.UploadTask:
		return true
	case completion.DeployTask:
		return open.Claim == j.harmless || j.unusedClaims[open.Claim]
	}
	return false
}

// commitResult commits a result. That of a claim is a fact, whatever is asked by
// now. One that was reached with no claim holds only while its goal does.
func (j *job) commitResult(ctx context.Context, seen work.Subject, result work.Entry) error {
	err := j.commit(ctx, seen.Report(), func(s work.Subject) (gitstore.Change, error) {
		if !work.Claimed(seen.Report()) && !j.stillNeeds(s, seen, work.GoalOf(result.Report)) {
			return gitstore.Change{}, errOvertaken
		}
		return j.withNews(s, result)
	})
	if err == nil {
		j.troubles, j.wasted = 0, 0
		j.steps.ForgetUploads()
		j.newsCommitted()
	}
	return err
}

// concludeBare commits a result with no manifest and none of the director's text, for
// when a hook refuses those. Otherwise the claim would stay open, and block the instance.
func (j *job) concludeBare(ctx context.Context, s work.Subject, refused work.Entry, refusal error) error {
	result := work.Entry{Report: refused.Report, ExitCode: refused.ExitCode}
	if result.Action == completion.Deploy && result.State == completion.Succeeded {
		result.State, result.Extent = completion.Failed, completion.Applied
		result.Reason = "the service's storage refused the record of the deploy." + checks.AskOperator
		j.steps.Applied = work.Placeholder(s.(work.Instance).Record, result.Epoq)
	}
	result.Detail = "The secrets repository refused the commit of this result, so the manifest and the director's text are left out. The pipeline's log has its answer."
	err := j.commitResult(ctx, s, result)
	if err == nil {
		j.log.Error("the secrets repository refused a result", "epoq", result.Epoq, "task", result.Task, "state", result.State, "error", work.Redact(s, refusal.Error()))
	}
	return err
}
