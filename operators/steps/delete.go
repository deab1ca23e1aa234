package steps

import (
	"context"
	"errors"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
)

// A deletion removes the instance's deployment.
type deletion struct{ onInstance }

func (s deletion) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	found, err := s.inspect(ctx, claim)
	if err != nil || found.Refusal.Fails() {
		return Failed(claim, found.Refusal), err
	}
	if f, err := s.checks.BeforeDelete(ctx, s.i, found); err != nil || f.Fails() {
		return Failed(claim, f), err
	}
	claim.Director = found.DirectorUUID
	if found.Absent {
		return verdict(Succeed, claim), nil
	}
	if checks.ForgottenFirstDeploy(s.i, found.Manifest) { // once git has it, the delete runs its errands
		v := verdict(Recall, claim)
		v.Entry.Manifest = s.source.Committable(ctx, s.i, found.Manifest)
		return v, nil
	}
	if len(found.Manifest) == 0 {
		claim.Step = completion.DeleteStep // an errand cannot run without a manifest
	}
	return verdict(Continue, claim), nil
}

func (s deletion) Submit(ctx context.Context, _ completion.Report, contextID string) (int, error) {
	return s.director.Delete(ctx, contextID, s.i.Deployment())
}

func (s deletion) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	if progress.State == director.Done {
		return s.passed(ctx, claim)
	}
	// The task may have failed for want of a deployment.
	_, absent, err := s.checks.Manifest(ctx, s.i.Deployment())
	if absent {
		return verdict(Succeed, claim), nil
	}
	if errors.Is(err, director.ErrUnavailable) {
		return Verdict{}, err
	}
	return s.taskFailed(claim, progress, nil), nil
}

func confirmDelete(claim completion.Report, absent bool) Verdict {
	if absent {
		return verdict(Succeed, claim)
	}
	return Failed(claim, checks.Failure{
		Reason: "the director finished, but the deployment is still there.",
		Detail: "The delete task is done, but the director has a deployment of this name.",
	})
}
