package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/repos"
)

const (
	firstPoll = 20 * time.Millisecond
	// pollTries is how many polls in a row may fail before a job gives up its turn.
	pollTries = 4
)

// resume carries on with the step of an open claim, whichever worker made it.
func (j *job) resume(ctx context.Context, i instance) error {
	claim := i.actual.Report
	expired := j.expired(claim) // first: only a look-up after the lease proves that no task will come
	task, exists, err := j.taskOf(ctx, claim)
	switch {
	case err != nil:
		return err
	case !exists && i.awaitsDeprovision(claim, j.p.now()):
		return j.awaitDeprovision(ctx, i, claim)
	case !exists && !expired:
		return j.watch()
	case !exists:
		return j.startStep(ctx, i, claim)
	}
	delete(j.unusedClaims, claim.Claim) // its task may be one that a restore has made git forget
	progress, err := j.follow(ctx, claim, task)
	if err != nil {
		return err
	}
	if i, err = j.load(ctx); err != nil {
		return err
	}
	if !sameReport(i.actual.Report, claim) {
		return errOvertaken
	}
	claim.Task = task
	return j.afterTask(ctx, i, claim, progress)
}

// follow waits for a task to finish. Meanwhile it commits the stage now and
// then, and cancels the task if that is no longer wanted.
func (j *job) follow(ctx context.Context, claim completion.Report, task int) (director.Progress, error) {
	follower, started := j.p.director.Follow(task), time.Now()
	noted, cancelled, failures := started, false, 0
	var last director.Progress
	moved := started
	for {
		polled, running := time.Now(), j.p.now()
		progress, err := follower.Poll(ctx)
		if err == nil {
			failures = 0
		} else {
			failures++
		}
		if err != nil && (failures == pollTries || !errors.Is(err, director.ErrUnavailable)) {
			return progress, err
		}
		if progress.State.Finished() {
			return progress, nil
		}
		if err == nil {
			j.troubles = 0
		}

		// While git is down, a delete still has its deadline.
		i, err := j.load(ctx)
		j.noteGit(polled, err)
		if err == nil {
			j.gitDown = time.Time{} // the task has run on, so git has held nothing up
		} else {
			i, err = j.p.find(repos.View{Secrets: j.p.stores.Secrets.Snapshot(), Templates: j.p.stores.Templates.Snapshot()}, j.subject)
		}
		if progress.State != last.State || progress.Stage != last.Stage || progress.Step != last.Step {
			last, moved = progress, polled
		}
		// A task that waits for a worker shows that the director has no room for another.
		if failures == 0 && progress.State != director.Queued && (polled.Sub(moved) > max(j.p.timing.stall, i.usualSilence()) || err == nil && i.outOfTime(running)) {
			j.stepAside()
		}
		switch stage := stageAt(claim.Step, progress); {
		case !cancelled && (err != nil && claim.Action == completion.Delete || err == nil && i.unwanted(claim, j.p.now())):
			cancelled, started = j.cancel(ctx, claim, task), time.Now()
		case err != nil, failures > 0, !j.gitDown.IsZero():
		case i.overdue(running), stage != i.actual.Report.Stage && time.Since(noted) >= j.p.timing.stage:
			noted = time.Now()
			j.noteStage(ctx, i, claim, task, stage, running)
		}

		if err := j.waitForChange(ctx, min(max(time.Since(started)/8, firstPoll), j.p.timing.poll)); err != nil {
			return progress, err
		}
	}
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

// usualSilence is how long the subject's task may show no progress though all is well. A backup
// shows none until it ends, and if each gave up its place they would take all the director's workers.
func (i instance) usualSilence() time.Duration {
	if i.run == nil {
		return 0
	}
	const longest = 15 * time.Minute // so that other services' runs, by the default timeout, still get their turn
	return min(i.run.Deadline.Sub(i.run.Requested)/2, longest)
}

// outOfTime reports whether the subject's latest request has no outcome, and is past its deadline.
func (i instance) outOfTime(now time.Time) bool {
	if i.run != nil {
		return now.After(i.run.Deadline)
	}
	return i.record.Last().Outcome == "" && now.After(i.record.Last().Deadline)
}

// overdue reports whether a task that ran at a time had outlasted its operation,
// and the report does not show that yet. Until it does, the broker holds the timeout back.
func (i instance) overdue(running time.Time) bool {
	report := i.actual.Report
	if i.run != nil || report.Epoq != i.record.Last().Epoq {
		return false
	}
	deadline := i.record.Last().Deadline.Add(time.Duration(report.GitDelay)*time.Second + time.Millisecond)
	return running.After(deadline) && report.At.Before(deadline) && i.record.Last().Outcome == ""
}

// waitForChange waits for a time, or until the instance's record changes.
func (j *job) waitForChange(ctx context.Context, wait time.Duration) error {
	store, over := j.p.stores.Templates, time.After(wait)
	changed := store.Changed()
	before, _ := j.p.reader.Record(store.Snapshot(), j.id) // the next poll deals with errors
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-over:
			return nil
		case <-changed:
			changed = store.Changed()
			if rec, _ := j.p.reader.Record(store.Snapshot(), j.id); rec != before {
				return nil
			}
		}
	}
}

// noteStage commits progress, unless another worker has lately done so.
func (j *job) noteStage(ctx context.Context, seen instance, claim completion.Report, task int, stage string, running time.Time) {
	seen.actual.Report = claim
	err := j.commit(ctx, seen, goal{}, func(i instance) (gitstore.Change, error) {
		report := i.actual.Report
		if !i.overdue(running) && (report.Stage == stage || j.p.now().Sub(report.At).Abs() < j.p.timing.stage) {
			return gitstore.Change{}, nil
		}
		report.Stage, report.Task = stage, task
		return reportChange(i, report, j.p.now())
	})
	if err != nil {
		j.log.Debug("progress was not committed", "error", err)
	}
}

// afterTask goes on from a claim whose task has finished.
func (j *job) afterTask(ctx context.Context, i instance, claim completion.Report, progress director.Progress) error {
	if !progress.Changing && (progress.State != director.TimedOut || progress.Stage == "") { // a worker that is lost may still be at work
		j.harmless = claim.Claim
	}
	if progress.Locked() {
		if j.noteWasted(claim) {
			return fmt.Errorf("%w: task %d could not get it", errLocked, claim.Task)
		}
		claim.Attempt++
		return j.startStep(ctx, i, claim)
	}
	if isUpload(claim.Step) {
		return j.afterUploadTask(ctx, i, claim, progress)
	}
	if i.run != nil {
		return j.afterRunTask(ctx, i, claim, progress)
	}
	if claim.Step == completion.DeployStep {
		if f, err := j.afterDeploy(ctx, i, claim, progress); err != nil {
			return err
		} else if f.fails() {
			return j.fail(ctx, i, claim, f)
		}
	}
	if progress.State != director.Done {
		if claim.Action == completion.Delete { // the task may have failed for want of a deployment
			if _, err := j.p.director.Manifest(ctx, j.deployment); errors.Is(err, director.ErrNotFound) {
				return j.succeed(ctx, i, claim, nil)
			} else if errors.Is(err, director.ErrUnavailable) {
				return err
			}
		}
		if (progress.State == director.Cancelled || progress.State == director.TimedOut && progress.Stage == "") && i.asked(j.p.now()) != goalOf(claim) {
			return j.fail(ctx, i, claim, withdrawn(claim.Action))
		}
		return j.fail(ctx, i, claim, taskFailure(progress, j.missing(ctx, i, claim, progress)))
	}
	if claim.Step.IsErrand() {
		results, err := j.errandResults(ctx, i, claim.Task)
		if err != nil {
			return err
		}
		if f, failed := errandFailure(claim.Step.Name, progress, results); failed {
			return j.fail(ctx, i, claim, f)
		}
	}
	if next := i.stepAfter(claim.Action, claim.Step); !next.IsZero() {
		j.wasted, j.reclaim = 0, time.Time{}
		claim.Step = next
		return j.startStep(ctx, i, claim)
	}
	return j.confirm(ctx, i, claim)
}

// confirm writes the result of work whose last task is done, as the director shows it.
func (j *job) confirm(ctx context.Context, i instance, claim completion.Report) error {
	deployed, err := j.p.director.Manifest(ctx, j.deployment)
	absent := errors.Is(err, director.ErrNotFound)
	switch refusal := refuse(deployed, i.record, claim.Epoq); {
	case err != nil && !absent:
		return err
	case refusal.fails():
		return j.fail(ctx, i, claim, refusal)
	case claim.Action == completion.Delete && absent:
		return j.succeed(ctx, i, claim, nil)
	case claim.Action == completion.Delete:
		return j.fail(ctx, i, claim, undeleted)
	case verify(deployed, i.record, claim.Epoq) != nil:
		return j.fail(ctx, i, claim, undone(absent))
	}
	// The director's copy comes second: a restart rewrites it, with variables resolved.
	if manifest := j.tried(i, claim); manifest != nil {
		return j.succeed(ctx, i, claim, manifest)
	}
	return j.succeed(ctx, i, claim, j.p.committable(ctx, i, deployed))
}
