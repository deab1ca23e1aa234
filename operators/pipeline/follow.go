package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/repos"
)

const (
	firstPoll = 20 * time.Millisecond
	// pollTries is how many polls in a row may fail before a job gives up its turn.
	pollTries = 4
)

// resume carries on with the step of an open claim, whichever worker made it.
func (j *job) resume(ctx context.Context, s work.Subject) error {
	claim := s.Report()
	expired := j.expired(claim) // first: only a look-up after the lease proves that no task will come
	task, exists, err := j.steps.TaskOf(ctx, j.deployment, claim)
	switch {
	case err != nil:
		return err
	case !exists && j.awaitsDeprovision(s, claim):
		return j.awaitDeprovision(ctx, s.(work.Instance), claim)
	case !exists && !expired:
		return j.watch()
	case !exists:
		return j.startStep(ctx, s, claim)
	}
	delete(j.unusedClaims, claim.Claim) // its task may be one that a restore has made git forget
	progress, err := j.follow(ctx, s, task)
	if err != nil {
		return err
	}
	if s, err = j.load(ctx); err != nil {
		return err
	}
	if !work.SameReport(s.Report(), claim) {
		return errOvertaken
	}
	claim.Task = task
	return j.afterTask(ctx, s, claim, progress)
}

// follow waits for the task of a subject's claim to finish. Meanwhile it commits the
// stage now and then, and cancels the task if that is no longer wanted.
func (j *job) follow(ctx context.Context, claimed work.Subject, task int) (director.Progress, error) {
	claim, follower, started := claimed.Report(), j.p.director.Follow(task), time.Now()
	noted, moved, cancelled, failures := started, started, false, 0
	var last director.Progress
	for {
		polled, running := time.Now(), j.p.source.Now()
		progress, err := follower.Poll(ctx)
		if err == nil {
			failures = 0
		} else if failures++; failures == pollTries || !errors.Is(err, director.ErrUnavailable) {
			return progress, err
		}
		if progress.State.Finished() {
			return progress, nil
		}
		if progress.State != last.State || progress.Stage != last.Stage || progress.Step != last.Step {
			last, moved = progress, polled
		}

		s := j.loadWhileRunning(ctx, polled)
		if failures == 0 {
			j.troubles = 0
			silent := polled.Sub(moved) > max(j.p.timing.stall, claimed.UsualSilence())
			late := s != nil && s.OutOfTime(running)
			// A task that waits for a worker shows that the director has no room for another.
			// Any other that is silent or late is still followed, but gives its place to other work.
			if progress.State != director.Queued && (silent || late) {
				j.stepAside()
			}
		}
		switch stage := steps.StageAt(claim.Step, progress); {
		case !cancelled && j.unwanted(s, claim):
			cancelled, started = j.cancel(ctx, claim, task), time.Now()
		case failures == 0 && j.progressDue(s, stage, running, noted):
			noted = time.Now()
			j.noteStage(ctx, claim, task, stage, running)
		}

		if err := j.waitForChange(ctx, min(max(time.Since(started)/8, firstPoll), j.p.timing.poll)); err != nil {
			return progress, err
		}
	}
}

// loadWhileRunning returns the subject, or nil if it cannot be read. While git
// is down that is from memory, since a delete still has its deadline.
func (j *job) loadWhileRunning(ctx context.Context, polled time.Time) work.Subject {
	s, err := j.load(ctx)
	if err == nil {
		j.gitDown = time.Time{} // the task has run on, so git has held nothing up
		return s
	}
	j.noteGit(polled, err)
	stores := j.p.source.Stores
	if s, err = j.p.source.Find(repos.View{Secrets: stores.Secrets.Snapshot(), Templates: stores.Templates.Snapshot()}, j.id); err != nil {
		return nil
	}
	return s
}

// unwanted is Subject.Unwanted. A delete does not go on if its subject cannot be read.
func (j *job) unwanted(s work.Subject, claim completion.Report) bool {
	if s == nil {
		return claim.Action == completion.Delete
	}
	return s.Unwanted(claim, j.p.source.Now())
}

// progressDue reports whether to commit a task's progress, which was last noted at a time.
func (j *job) progressDue(s work.Subject, stage string, running, noted time.Time) bool {
	if s == nil || !j.gitDown.IsZero() {
		return false
	}
	if isOverdue(s, running) {
		return true
	}
	return stage != s.Report().Stage && time.Since(noted) >= j.p.timing.stage
}

func isOverdue(s work.Subject, running time.Time) bool {
	i, isInstance := s.(work.Instance)
	return isInstance && i.Overdue(running)
}

// cancel cancels a task, and reports whether there is no use in trying again.
func (j *job) cancel(ctx context.Context, claim completion.Report, task int) bool {
	switch err := j.p.director.Cancel(ctx, task); {
	case err == nil:
		j.log.Info("cancelled a task that is no longer wanted", "action", claim.Action, "epoq", claim.Epoq, "task", task)
	case errors.As(err, new(*director.ScopeError)):
		j.uncancelled = err
		j.log.Error("a task that is no longer wanted cannot be cancelled, and runs on", "action", claim.Action, "epoq", claim.Epoq, "task", task, "error", err)
	default:
		return false
	}
	return true
}

// waitForChange waits for a time, or until the instance's record changes.
func (j *job) waitForChange(ctx context.Context, wait time.Duration) error {
	store, over := j.p.source.Stores.Templates, time.After(wait)
	changed := store.Changed()
	before, _ := j.p.source.Reader.Record(store.Snapshot(), j.id.Instance) // the next poll deals with errors
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-over:
			return nil
		case <-changed:
			changed = store.Changed()
			if rec, _ := j.p.source.Reader.Record(store.Snapshot(), j.id.Instance); rec != before {
				return nil
			}
		}
	}
}

// noteStage commits progress, unless another worker has lately done so.
func (j *job) noteStage(ctx context.Context, claim completion.Report, task int, stage string, running time.Time) {
	err := j.commit(ctx, claim, func(s work.Subject) (gitstore.Change, error) {
		report, now := s.Report(), j.p.source.Now()
		noted := report.Stage == stage || now.Sub(report.At).Abs() < j.p.timing.stage
		if noted && !isOverdue(s, running) {
			return gitstore.Change{}, nil
		}
		report.Stage, report.Task = stage, task
		return s.Change(work.Entry{Report: report}, now)
	})
	if err != nil {
		j.log.Debug("progress was not committed", "error", err)
	}
}

// afterTask goes on from a claim whose task has finished.
func (j *job) afterTask(ctx context.Context, s work.Subject, claim completion.Report, progress director.Progress) error {
	workerLost := progress.State == director.TimedOut && progress.Stage != "" // it may still be at work
	if !progress.Changing && !workerLost {
		j.harmless = claim.Claim
	}
	if progress.Locked() {
		if j.noteWasted(claim) {
			return fmt.Errorf("%w: task %d could not get it", errLocked, claim.Task)
		}
		claim.Attempt++
		return j.startStep(ctx, s, claim)
	}
	step, err := j.steps.Step(s, claim)
	if err != nil {
		return err
	}
	v, err := step.Judge(ctx, claim, progress)
	if err != nil {
		return err
	}
	if v.Next != steps.Continue {
		return j.conclude(ctx, s, v)
	}
	j.wasted, j.reclaim = 0, time.Time{}
	return j.startStep(ctx, s, v.Entry.Report)
}
