package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
)

// A backup or a restore is no task of the director's, so it dies with its worker. The worker renews
// its claim while it works. When that stops, another takes the claim over, cleans up, and reports.

const (
	// cleanUpTries is how often a clean-up may fail, with the director up, before the result says so.
	cleanUpTries = 3
	// farewell is how long a worker that is being stopped tries to commit a result.
	farewell = 10 * time.Second
)

// An endedTransfer has a result that git has yet to hear.
type endedTransfer struct {
	claim    string // the token
	result   steps.TransferResult
	cleanUps int
}

// resumeTransfer carries on with the open claim of a transfer, whichever worker made it.
func (j *job) resumeTransfer(ctx context.Context, run work.Run) error {
	report := run.Report()
	switch {
	case j.ended != nil && j.ended.claim == report.Claim:
		return j.concludeTransfer(ctx, run)
	case j.unusedClaims[report.Claim]:
		return j.performTransfer(ctx, run)
	case !j.abandoned(report):
		return pause(min(time.Duration(j.watch()), j.p.timing.poll))
	}
	// The attempt tells the next move that this claim is only for cleaning up.
	report.Attempt++
	_, _, err := j.claimIf(ctx, run, report, func(s work.Subject) bool { return s.Report().At.Equal(report.At) }) // not renewed just now
	return err
}

// abandoned reports whether the holder of a claim has not renewed it for a whole lease in which it could have.
func (j *job) abandoned(claim completion.Report) bool {
	if !j.gitDown.IsZero() {
		j.gitDown, j.watched = time.Time{}, completion.Report{}
	}
	return j.watchedFor(claim) > j.p.timing.transferLease
}

// awaitsRival reports whether a subject's next step would run beside a transfer, or is a transfer that would run beside a task.
func (j *job) awaitsRival(s work.Subject) bool {
	run, _ := s.(work.Run)
	takesOverTasks := j.p.scope == everything // or else an old claim might never end
	if run.IsTransfer() && takesOverTasks && j.p.source.AwaitsTask(run) {
		return true
	}
	return j.p.source.AwaitsTransfer(s)
}

func (j *job) startTransfer(ctx context.Context, run work.Run) error {
	if j.awaitsRival(run) {
		return pause(j.p.timing.poll)
	}
	claim := work.FirstClaim(run.Report(), run.Asked(j.p.source.Now()))
	claim.Step, claim.Extent = run.Steps(completion.Run)[0], completion.Unchanged
	v, err := j.steps.Transfer(run).Prepare(ctx, claim)
	if err != nil {
		return j.unlessBusy(ctx, run, err)
	}
	if v.Next != steps.Continue {
		return j.conclude(ctx, run, v)
	}
	_, _, err = j.claim(ctx, run, v.Entry.Report)
	return err
}

// performTransfer does the work of a claim that this job has made, and has not used yet.
func (j *job) performTransfer(ctx context.Context, run work.Run) error {
	claim, transfer := run.Report(), j.steps.Transfer(run)
	ended := &endedTransfer{claim: claim.Claim}
	if claim.Attempt > 1 {
		var err error
		if ended.result, err = transfer.Interrupted(ctx); err != nil {
			return err
		}
		j.ended = ended
		clear(j.unusedClaims)
		return nil
	}
	clear(j.unusedClaims)
	j.log.Info("started a transfer", "step", claim.Step)
	j.holding(ctx, run, true, func(ctx context.Context, l *lease) { ended.result = transfer.Perform(ctx, l) })
	j.ended = ended
	if ctx.Err() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	return errors.Join(j.move(ctx), context.Canceled)
}

// concludeTransfer cleans up if that is still to do, and commits the result.
func (j *job) concludeTransfer(ctx context.Context, run work.Run) error {
	ended := j.ended
	if ended.result.NeedsCleanUp() {
		var err error
		j.holding(ctx, run, false, func(ctx context.Context, _ *lease) { err = j.steps.Transfer(run).CleanUp(ctx, ended.result) })
		if ctx.Err() != nil || errors.Is(err, director.ErrUnavailable) {
			return errors.Join(err, ctx.Err())
		}
		if ended.cleanUps++; err != nil && ended.cleanUps < cleanUpTries {
			return err
		}
		if err != nil {
			j.log.Error("the clean-up after a transfer has failed", "error", err)
		}
		ended.result = ended.result.CleanedUp(err)
	}
	return j.conclude(ctx, run, ended.result.Verdict(run.Report()))
}
