package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// A deploy posts the instance's manifest.
type deploy struct{ onInstance }

func (s deploy) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	v, _, err := s.checkDeploy(ctx, claim)
	if err != nil || v.Next != Continue {
		return v, err
	}
	return s.uploadOrDeploy(ctx, v.Entry.Report)
}

// checkDeploy renders the manifest and checks it against the director, as the deploy and each step before it must.
func (s onInstance) checkDeploy(ctx context.Context, claim completion.Report) (_ Verdict, found checks.Inspection, _ error) {
	manifest, err := s.source.Render(s.i)
	s.posted, claim.Digest = manifest, work.DigestOf(manifest, err)
	if err != nil {
		return Failed(claim, checks.Unrenderable(err)), found, nil
	}
	if found, err = s.inspect(ctx, claim); err != nil {
		return Verdict{}, found, err
	}
	if found.Refusal.Fails() {
		return Failed(claim, found.Refusal), found, nil
	}
	if s.i.AwaitsMarker() {
		v, err := s.checkMarker(ctx, claim, found)
		return v, found, err
	}
	obstacle, err := s.checks.BeforeDeploy(ctx, s.i, claim, found, manifest)
	if err != nil {
		return Verdict{}, found, err
	}
	if obstacle.ForgottenTask {
		s.Disks = checks.DisksInDoubt
	}
	next := Continue
	if obstacle.Fails() {
		if created, err := s.createdBefore(ctx, claim, found, obstacle); err != nil || !created {
			return Failed(claim, obstacle), found, err
		}
		next = Attach
	}
	claim.Director = found.DirectorUUID
	return verdict(next, claim), found, nil
}

// checkMarker lets an adoption's deploy go on only if it changes no machine.
func (s onInstance) checkMarker(ctx context.Context, claim completion.Report, found checks.Inspection) (Verdict, error) {
	obstacle, configs, err := s.checks.BeforeMarker(ctx, s.i, found, s.posted)
	if len(found.Manifest) > 0 {
		claim.Director = found.DirectorUUID
	}
	if err != nil || obstacle.Fails() {
		return Failed(claim, obstacle), err
	}
	s.configs = configs
	return verdict(Continue, claim), nil
}

// createdBefore reports whether the director has run the deploy of a create that git has yet to claim. Nothing need be
// submitted then, so the obstacle does not count: a restore has taken the result, and a failure would have its tenant delete it.
func (s onInstance) createdBefore(ctx context.Context, claim completion.Report, found checks.Inspection, f checks.Failure) (bool, error) {
	if claim.Step != completion.DeployStep || s.i.HasResultInGit() {
		return false, nil
	}
	byHand := []completion.Obstacle{completion.Drift, completion.StoppedInstances, completion.IgnoredInstances}
	if work.MarkerOf(found.Manifest).Epoq != claim.Epoq || !slices.Contains(byHand, f.Obstacle) {
		return false, nil
	}
	_, exists, err := s.TaskOf(ctx, s.i.Deployment(), claim)
	return exists, err
}

func (s deploy) Submit(ctx context.Context, _ completion.Report, contextID string) (int, error) {
	if s.i.AwaitsMarker() {
		return s.director.DeployWith(ctx, contextID, s.posted, s.configs)
	}
	if s.i.Recreates() {
		return s.director.Recreate(ctx, contextID, s.posted)
	}
	return s.director.Deploy(ctx, contextID, s.posted)
}

func (s deploy) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	held, _, err := s.checks.Manifest(ctx, s.i.Deployment())
	if err != nil {
		return Verdict{}, err
	}
	s.noteApplied(ctx, claim, held)
	if progress.State != director.Done {
		s.noteDisksAfterFailure(ctx, held, progress)
		v := s.taskFailed(claim, progress, s.missing(ctx, claim, progress))
		v.Failure.ScriptsFailed = progress.Updating && !progress.InStep && work.Verify(held, s.i.Record, claim.Epoq) == nil
		return v, nil
	}
	if len(held) > 0 {
		if f, err := s.incomplete(ctx, held, progress); err != nil || f.Fails() {
			return Failed(claim, f), err
		}
	}
	return s.passed(ctx, claim)
}

// noteDisksAfterFailure notes what a deploy that has failed may have changed. Its result does not wait for a second try.
func (s deploy) noteDisksAfterFailure(ctx context.Context, held []byte, failed director.Progress) {
	if len(held) == 0 || !failed.Changing {
		return
	}
	machines, err := s.checks.Machines(ctx, s.i.Deployment())
	if err != nil {
		s.Disks = checks.DisksInDoubt
		s.log.Warn("the disks that a failed deploy has left are not known", "task", failed.ID, "error", err)
		return
	}
	s.Disks = checks.DisksOf(held, machines)
}

// incomplete notes the disks of a deploy that is done, and returns why it has not reached every instance.
func (s deploy) incomplete(ctx context.Context, held []byte, done director.Progress) (checks.Failure, error) {
	machines, err := s.checks.Machines(ctx, s.i.Deployment())
	if err != nil {
		return checks.Failure{}, err
	}
	s.Disks = checks.DisksOf(held, machines)
	if f, err := s.scriptsStillFailed(ctx, done, machines); err != nil || f.Fails() {
		return f, err
	}
	if !done.SkippedIgnored && !s.i.HasResultInGit() {
		return checks.Failure{}, nil
	}
	// An instance may have been stopped or ignored while the task was queued.
	failures := checks.Unreachable(s.i.Deployment(), machines)
	if done.SkippedIgnored {
		failures = append(failures, checks.Ignored("The deploy skipped instances that were ignored then. Try again."))
	}
	return cmp.Or(failures...), nil
}

// scriptsStillFailed judges a deploy that is done. If it updated no instance, the director
// ran no post-deploy script, so one that failed before has still not passed. The director's
// own tasks say whether one did, and they include an operator's restart that has fixed it.
func (s deploy) scriptsStillFailed(ctx context.Context, done director.Progress, machines []director.Instance) (checks.Failure, error) {
	if done.Updating {
		return checks.Failure{}, nil
	}
	for progress, err := range s.checks.Deploys(ctx, s.i.Deployment(), func(director.Task) bool { return false }) {
		switch {
		case err != nil:
			return checks.Failure{}, err
		case progress.State == director.Done && progress.Updating:
			return checks.Failure{}, nil
		case progress.State.Finished() && progress.Updating && !progress.InStep: // it failed in the scripts, or was stopped short of them
			return s.scriptsFailure("did not pass", fmt.Sprintf("That was task %d.", progress.ID)), nil
		}
	}
	// The last deploy that ran them is pruned, unless there is no machine to run any. Git
	// still shows whether a deploy has failed since the last success, with its manifest saved.
	failedLate := s.i.Actual.HasFailure && !s.i.Actual.Applied.IsZero()
	if failedLate && slices.ContainsFunc(machines, func(m director.Instance) bool { return m.HasVM }) {
		return s.scriptsFailure("may not have passed", "The director has pruned that task."), nil
	}
	return checks.Failure{}, nil
}

func (s deploy) scriptsFailure(outcome, evidence string) checks.Failure {
	return checks.Failure{
		Reason: "the post-deploy scripts of an earlier change " + outcome + ", and have not run again, since no machine needed a change." + checks.AskOperator,
		Detail: fmt.Sprintf("%s Fix the cause, run `bosh -d %s restart`, which runs the scripts, and try again.", evidence, s.i.Deployment()),

		ScriptsFailed: true,
	}
}

func (s onInstance) confirmDeploy(ctx context.Context, claim completion.Report, held []byte, absent bool) Verdict {
	if work.Verify(held, s.i.Record, claim.Epoq) != nil {
		return Failed(claim, undone(absent))
	}
	v := verdict(Succeed, claim)
	// The director's copy comes second: a restart rewrites it, with variables resolved.
	if v.Entry.Manifest = s.Tried(s.i, claim); v.Entry.Manifest == nil {
		v.Entry.Manifest = s.source.Committable(ctx, s.i, held)
	}
	return v
}

// undone is the failure of a deploy whose task is done, and whose manifest the director does not have.
func undone(absent bool) checks.Failure {
	if !absent {
		return checks.Failure{
			Reason: "the director finished, but does not have the requested state.",
			Detail: "The deploy task is done, but the director's manifest does not have this epoq. Something else has changed the deployment.",
		}
	}
	return checks.Failure{
		Obstacle: completion.MissingDeployment,
		Reason:   "the instance's deployment cannot be found." + checks.AskOperator,
		Detail:   "The deploy task is done, but the director has no such deployment any more. Find out who has removed it, and whether its tenant had data in it.",
	}
}
