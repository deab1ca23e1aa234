package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
)

// A claim is a report in progress, and allows its writer to submit one task. The
// writer starts that request within a third of the lease and breaks it off at
// two thirds, counted from before its commit. The others count the lease from
// when they first see the claim, so no two clocks are ever compared.
//
// The director does not deduplicate. So a request that it acts on after the lease has ended, or a
// worker that is frozen as it sends, can make a second task. A git remote that always takes more
// than a third of the lease over a push lets no task start.

// maxReclaimWait bounds the doubling wait after a claim that came to nothing, as when its task failed on a lock.
const maxReclaimWait = 5 * time.Minute

// expired reports whether nobody can still be submitting a task under a claim.
func (j *job) expired(claim completion.Report) bool {
	return j.watchedFor(claim) > j.p.timing.lease || j.unusedClaims[claim.Claim]
}

// watchedFor returns for how long the job has seen a claim as it is.
func (j *job) watchedFor(claim completion.Report) time.Duration {
	if !work.SameReport(claim, j.watched) || !claim.At.Equal(j.watched.At) {
		j.watched, j.watchedSince = claim, time.Now()
	}
	return time.Since(j.watchedSince)
}

// watch is the wait before the next look at a claim with no task.
func (j *job) watch() pause {
	return pause(min(max(time.Since(j.watchedSince)/2, firstPoll), j.p.timing.lease/15))
}

// noteWasted notes that a claim has come to nothing, and reports whether that is news.
func (j *job) noteWasted(claim completion.Report) bool {
	if claim.Claim == j.last.Claim {
		return false
	}
	j.wasted++
	j.last, j.reclaim = claim, time.Now().Add(work.RetryWait(j.p.timing.backoff, j.wasted, maxReclaimWait))
	return true
}

// startStep claims a step and submits its task, or writes the result when the
// director's state leaves nothing to submit. claim.Step is the step, or zero for
// the first. Nobody may still be submitting under the subject's report.
func (j *job) startStep(ctx context.Context, s work.Subject, claim completion.Report) error {
	g := work.GoalOf(claim)
	if s.Asked(j.p.source.Now()) != g {
		return j.fail(ctx, s, claim, j.withdrawn(claim.Action))
	}
	if work.GoalOf(j.last) != g {
		j.wasted = 0
	} else if wait := time.Until(j.reclaim); wait > 0 {
		return pause(min(wait, j.p.timing.patience/3))
	}
	if j.awaitsRival(s) {
		return pause(j.p.timing.poll)
	}
	claim.Task = 0
	if claim.Step.IsZero() {
		claim.Step = s.Steps(claim.Action)[0]
	}
	v, err := j.prepare(ctx, s, claim)
	if err != nil {
		return err
	}
	switch v.Next {
	case steps.Succeed, steps.Fail:
		return j.conclude(ctx, s, v)
	case steps.Recall:
		return cmp.Or(j.recall(ctx, s, v.Entry.Manifest), errOvertaken)
	}

	claim, made, err := j.claim(ctx, s, v.Entry.Report)
	if err != nil {
		return err
	}
	// A rewound repository has forgotten tasks that the director still knows, up to the moment of this claim.
	if _, exists, err := j.steps.TaskOf(ctx, j.deployment, claim); err != nil || exists {
		return err
	}
	if v.Next == steps.Attach { // the director has pruned the task just now
		return errOvertaken
	}
	return j.submit(ctx, claim, made)
}

// prepare is Step.Prepare, with the errors for which the job must wait.
func (j *job) prepare(ctx context.Context, s work.Subject, claim completion.Report) (steps.Verdict, error) {
	step, err := j.steps.Step(s, claim)
	if err != nil {
		return steps.Verdict{}, err
	}
	v, err := step.Prepare(ctx, claim)
	if errors.Is(err, steps.ErrUploading) {
		return v, pause(j.p.timing.poll / 8)
	}
	return v, j.unlessBusy(ctx, s, err)
}

// unlessBusy returns an error as it is, unless it says that the deployment has a task running.
func (j *job) unlessBusy(ctx context.Context, s work.Subject, err error) error {
	if !errors.As(err, new(checks.BusyError)) {
		return err
	}
	if now, err := j.p.source.Load(ctx, j.id, time.Now()); err == nil && !work.SameReport(now.Report(), s.Report()) {
		return errOvertaken // by another worker, whose task it is
	}
	return fmt.Errorf("%w: %w", errLocked, err)
}

// recall commits the director's manifest as deployed.
func (j *job) recall(ctx context.Context, seen work.Subject, manifest []byte) error {
	return j.commit(ctx, seen.Report(), func(work.Subject) (gitstore.Change, error) {
		change := gitstore.Change{Message: "Note the manifest that the director has of " + j.deployment}
		change.Write(j.p.source.Reader.Paths(j.deployment).Manifest, manifest, 0o644)
		return change, nil
	})
}

// claim commits a claim. It returns it with its token, and a time at which no
// other worker could have seen it yet.
func (j *job) claim(ctx context.Context, seen work.Subject, claim completion.Report) (completion.Report, time.Time, error) {
	return j.claimIf(ctx, seen, claim, func(s work.Subject) bool {
		return j.stillNeeds(s, seen, work.GoalOf(claim)) && !j.awaitsRival(s)
	})
}

// claimIf is claim, with its own test of whether the claim is still needed.
func (j *job) claimIf(ctx context.Context, seen work.Subject, claim completion.Report, needed func(work.Subject) bool) (completion.Report, time.Time, error) {
	claim.State, claim.Stage = completion.InProgress, steps.StageOf(claim.Step)
	made := map[string]time.Time{}
	err := j.commit(ctx, seen.Report(), func(s work.Subject) (gitstore.Change, error) {
		if !needed(s) {
			return gitstore.Change{}, errOvertaken
		}
		claim.Claim = rand.Text()
		// Should the answer to the push be lost, the next move knows the claim for its own.
		made[claim.Claim], j.unusedClaims[claim.Claim] = time.Now(), true
		return j.withNews(s, work.Entry{Report: claim})
	})
	if err == nil {
		j.newsCommitted()
	}
	return claim, made[claim.Claim], err
}

// submit starts the task of a claim that this job has just made.
func (j *job) submit(ctx context.Context, claim completion.Report, made time.Time) error {
	since := time.Time{}
	if claim.Action != completion.Deploy {
		since = time.Now()
	}
	s, err := j.p.source.Load(ctx, j.id, since)
	if err != nil {
		return err
	}
	if !work.SameReport(s.Report(), claim) || s.Asked(j.p.source.Now()) != work.GoalOf(claim) {
		return errOvertaken
	}
	if j.awaitsDeprovision(s, claim) {
		return pause(firstPoll)
	}
	lease := j.p.timing.lease
	if time.Since(made) > lease/3 {
		j.noteWasted(claim)
		return fmt.Errorf("git and the director took more than %s over a claim, which leaves too little time to submit its task", lease/3)
	}
	step, err := j.steps.Step(s, claim)
	if err != nil {
		return err
	}

	clear(j.unusedClaims)
	withinLease, cancel := context.WithDeadline(ctx, made.Add(lease*2/3))
	defer cancel()
	task, err := step.Submit(withinLease, claim, work.ContextID(j.deployment, claim))
	if err != nil {
		return j.notSubmitted(ctx, s, claim, err)
	}
	j.log.Info("submitted a task", "action", claim.Action, "epoq", claim.Epoq, "step", claim.Step, "task", task)
	if claim.Step.Kind != completion.UploadTask {
		return nil
	}
	// The director keeps no context id on an upload, so any worker finds its task in the claim.
	// A worker that dies before this commit causes a second, harmless upload.
	return j.commit(ctx, s.Report(), func(s work.Subject) (gitstore.Change, error) {
		claim := s.Report()
		claim.Task = task
		return s.Change(work.Entry{Report: claim}, j.p.source.Now())
	})
}

func (j *job) notSubmitted(ctx context.Context, s work.Subject, claim completion.Report, err error) error {
	if !errors.Is(err, director.ErrUnavailable) {
		j.unusedClaims[claim.Claim] = true // a clear no: there is no task
	}
	if refused, ok := errors.AsType[*director.RefusedError](err); ok {
		return j.fail(ctx, s, claim, steps.Rejected(refused))
	}
	j.noteWasted(claim)
	return err
}
