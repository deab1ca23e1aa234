package steps

import (
	"context"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// A preUpgrade is an errand that must pass on the deployment as it is, before a deploy.
type preUpgrade struct{ onInstance }

func (s preUpgrade) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	v, found, err := s.checkDeploy(ctx, claim)
	if err != nil || v.Next != Continue {
		return v, err
	}
	if len(found.Manifest) == 0 { // an operator has asked to build it anew
		return s.uploadOrDeploy(ctx, v.Entry.Report)
	}
	return v, nil
}

func (s preUpgrade) Submit(ctx context.Context, claim completion.Report, contextID string) (int, error) {
	return s.submitErrand(ctx, claim, contextID, s.i.PreUpgrade())
}

func (s preUpgrade) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	return s.judgeErrand(ctx, claim, progress)
}

// A postDeploy is an errand that must pass after a deploy.
type postDeploy struct{ onInstance }

func (s postDeploy) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	found, err := s.inspect(ctx, claim)
	if err != nil || found.Refusal.Fails() {
		return Failed(claim, found.Refusal), err
	}
	if len(found.Manifest) == 0 {
		if f, err := s.checks.BeforeDeploy(ctx, s.i, claim, found, s.posted); err != nil || f.Fails() {
			return Failed(claim, f), err
		}
	}
	claim.Director = found.DirectorUUID
	if work.MarkerOf(found.Manifest).Epoq != claim.Epoq {
		return Failed(claim, undone(found.Absent)), nil
	}
	return verdict(Continue, claim), nil
}

func (s postDeploy) Submit(ctx context.Context, claim completion.Report, contextID string) (int, error) {
	return s.submitErrand(ctx, claim, contextID, s.i.Errands(completion.Deploy))
}

func (s postDeploy) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	return s.judgeErrand(ctx, claim, progress)
}

// A preDelete is an errand that must pass before a delete.
type preDelete struct{ onInstance }

func (s preDelete) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	return deletion(s).Prepare(ctx, claim)
}

func (s preDelete) Submit(ctx context.Context, claim completion.Report, contextID string) (int, error) {
	return s.submitErrand(ctx, claim, contextID, s.i.Errands(completion.Delete))
}

func (s preDelete) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	if progress.State != director.Done {
		return deletion(s).Judge(ctx, claim, progress)
	}
	return s.judgeErrand(ctx, claim, progress)
}

func (s onInstance) submitErrand(ctx context.Context, claim completion.Report, contextID string, list record.ErrandList) (int, error) {
	errand := claim.Step.Name
	return s.director.RunErrand(ctx, contextID, s.i.Deployment(), errand, list.Instances[errand]...)
}

func (s onInstance) judgeErrand(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	if progress.State != director.Done {
		return s.taskFailed(claim, progress, nil), nil
	}
	results, err := s.errandResults(ctx, s.i, claim.Task)
	if err != nil {
		return Verdict{}, err
	}
	if f := errandFailure(claim.Step.Name, progress, results); f.Fails() {
		return Failed(claim, f), nil
	}
	return s.passed(ctx, claim)
}

// errandFailure judges the results of an errand whose task is done.
func errandFailure(errand string, progress director.Progress, results []director.ErrandResult) checks.Failure {
	const tail = 2000
	for _, r := range results {
		if r.ExitCode != 0 {
			output := strings.TrimSpace(r.Stdout + "\n" + r.Stderr)
			return checks.Failure{
				Reason: work.ExitReason(errand, r.ExitCode),
				Detail: fmt.Sprintf("The errand %s exited with code %d on %s.", errand, r.ExitCode, r.Instance),
				Output: strings.ToValidUTF8(output[max(len(output)-tail, 0):], ""),
			}
		}
	}
	if progress.SkippedByErrand {
		return checks.Failure{
			Reason: fmt.Sprintf("the errand %s did not run on every machine.", errand) + checks.AskOperator,
			Detail: "The director skipped an instance that is ignored or has no VM, and the task's events name it. Run `bosh unignore`, `bosh start` or `bosh cloud-check`, and try again.",
		}
	}
	if len(results) == 0 {
		return checks.Failure{Reason: fmt.Sprintf("the errand %s ran on no instance.", errand)}
	}
	return checks.Failure{}
}
