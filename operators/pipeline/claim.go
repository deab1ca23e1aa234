package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
)

// A claim is a report in progress, and allows its writer to submit one task. The
// writer starts that request within a third of the lease and breaks it off at
// two thirds, counted from before its commit. The others count the lease from
// when they first see the claim, so no two clocks are ever compared.

const maxReclaimWait = 5 * time.Minute

// expired reports whether nobody can still be submitting a task under a claim.
func (j *job) expired(claim completion.Report) bool {
	if !sameReport(claim, j.watched) || !claim.At.Equal(j.watched.At) {
		j.watched, j.watchedSince = claim, time.Now()
	}
	return j.unusedClaims[claim.Claim] || time.Since(j.watchedSince) > j.p.timing.lease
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
	j.last, j.reclaim = claim, time.Now().Add(retryWait(j.p.timing.backoff, j.wasted, maxReclaimWait))
	return true
}

// startStep claims a step and submits its task, or writes the result when the
// director's state leaves nothing to submit. claim.Step is the step, or zero for
// the first. Nobody may still be submitting under the report in i.
func (j *job) startStep(ctx context.Context, i instance, claim completion.Report) error {
	g := goalOf(claim)
	if i.asked(j.p.now()) != g {
		return j.fail(ctx, i, claim, j.withdrawn(claim.Action))
	}
	if goalOf(j.last) != g {
		j.wasted = 0
	} else if wait := time.Until(j.reclaim); wait > 0 {
		return pause(min(wait, j.p.timing.patience/3))
	}
	claim.Task = 0
	if claim.Step.IsZero() {
		claim.Step = i.stepAfter(claim.Action, completion.Step{})
	}
	deploying := claim.Step == completion.DeployStep || isUpload(claim.Step) || claim.Step.Kind == completion.PreUpgradeTask
	if deploying {
		manifest, err := j.p.render(i)
		j.posted, claim.Digest = manifest, digestOf(manifest, err)
		if err != nil {
			return j.fail(ctx, i, claim, unrenderable(err))
		}
	}

	found, err := j.check(ctx, i, claim)
	if err != nil {
		return err
	}
	if found.refusal.fails() {
		if moot, err := j.createdBefore(ctx, i, claim, found); err != nil {
			return err
		} else if !moot {
			return j.fail(ctx, i, claim, found.refusal)
		}
	}
	if i.run == nil {
		claim.Director = found.uuid
	}
	var upload artifact
	switch {
	case claim.Action == completion.Delete && found.absent:
		return j.succeed(ctx, i, claim, nil)
	case claim.Action == completion.Delete && i.hasForgotten(found.manifest):
		return j.recall(ctx, i, found.manifest)
	case claim.Action == completion.Delete && len(found.manifest) == 0:
		claim.Step = completion.DeleteStep // an errand cannot run without a manifest
	case claim.Step.Kind == completion.PreUpgradeTask && len(found.manifest) > 0: // without one, an operator has asked to build it anew
	case found.refusal.fails(): // its task is there
	case deploying:
		if claim.Step, upload, err = j.nextUpload(ctx); err != nil {
			return err
		}
	case claim.Action == completion.Deploy && markerOf(found.manifest).Epoq != claim.Epoq:
		return j.fail(ctx, i, claim, undone(found.absent))
	}

	claim, made, err := j.claim(ctx, i, claim)
	if err != nil {
		return err
	}
	// A rewound repository has forgotten tasks that the director still knows, up to the moment of this claim.
	if _, exists, err := j.taskOf(ctx, claim); err != nil || exists {
		return err
	}
	if found.refusal.fails() { // the director has pruned the task just now
		return errOvertaken
	}
	return j.submit(ctx, claim, made, upload)
}

// busy is the outcome of finding a task that the report in seen does not account for.
func (j *job) busy(ctx context.Context, seen instance, task director.Task) error {
	if i, err := j.p.load(ctx, j.subject, time.Now()); err == nil && !sameReport(i.actual.Report, seen.actual.Report) {
		return errOvertaken // by another worker, whose task it is
	}
	return fmt.Errorf("%w: task %d (%s)", errLocked, task.ID, task.Description)
}

// claim commits a claim. It returns it with its token, and a time at which no
// other worker could have seen it yet.
func (j *job) claim(ctx context.Context, seen instance, claim completion.Report) (completion.Report, time.Time, error) {
	claim.State, claim.Stage = completion.InProgress, stageOf(claim.Step)
	made := map[string]time.Time{}
	err := j.commit(ctx, seen, goalOf(claim), func(i instance) (gitstore.Change, error) {
		claim.Claim = rand.Text()
		// Should the answer to the push be lost, the next move knows the claim for its own.
		made[claim.Claim], j.unusedClaims[claim.Claim] = time.Now(), true
		return j.withNews(i, claim, func(report completion.Report) (gitstore.Change, error) { return reportChange(i, report, j.p.now()) })
	})
	if err == nil {
		j.held, j.gitDown, j.uncancelled = nil, time.Time{}, nil
	}
	return claim, made[claim.Claim], err
}

// submit starts the task of a claim that this job has just made.
func (j *job) submit(ctx context.Context, claim completion.Report, made time.Time, upload artifact) error {
	since := time.Time{}
	if claim.Action != completion.Deploy {
		since = time.Now()
	}
	i, err := j.p.load(ctx, j.subject, since)
	switch lease := j.p.timing.lease; {
	case err != nil:
		return err
	case !sameReport(i.actual.Report, claim) || i.asked(j.p.now()) != goalOf(claim):
		return errOvertaken
	case i.awaitsDeprovision(claim, j.p.now()):
		return pause(firstPoll)
	case time.Since(made) > lease/3:
		j.noteWasted(claim)
		return fmt.Errorf("git and the director took more than %s over a claim, which leaves too little time to submit its task", lease/3)
	}

	clear(j.unusedClaims)
	task, err := j.request(ctx, i, claim, made.Add(j.p.timing.lease*2/3), upload)
	if err == nil {
		j.log.Info("submitted a task", "action", claim.Action, "epoq", claim.Epoq, "step", claim.Step, "task", task)
		if isUpload(claim.Step) {
			return j.noteUpload(ctx, i, task)
		}
		return nil
	}
	if !errors.Is(err, director.ErrUnavailable) {
		j.unusedClaims[claim.Claim] = true // a clear no: there is no task
	}
	if refused, ok := errors.AsType[*director.RefusedError](err); ok {
		return j.fail(ctx, i, claim, rejected(refused))
	}
	j.noteWasted(claim)
	return err
}

func (j *job) request(ctx context.Context, i instance, claim completion.Report, deadline time.Time, upload artifact) (task int, err error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	switch label := contextID(j.deployment, claim); {
	case claim.Step == completion.DeployStep && i.recreates():
		return j.p.director.Recreate(ctx, label, j.posted)
	case claim.Step == completion.DeployStep:
		return j.p.director.Deploy(ctx, label, j.posted)
	case claim.Step == completion.DeleteStep && claim.Action == completion.Delete:
		return j.p.director.Delete(ctx, label, j.deployment)
	case claim.Step.Kind == completion.PreUpgradeTask:
		errand := claim.Step.Name
		return j.p.director.RunErrandOn(ctx, label, j.deployment, errand, i.preUpgrade().Instances[errand])
	case !isUpload(claim.Step):
		errand := claim.Step.Name
		return j.p.director.RunErrandOn(ctx, label, j.deployment, errand, i.errandInstances(claim.Action)[errand])
	case upload.kind == stemcell:
		return j.p.director.UploadStemcell(ctx, upload.URL, upload.Checksum)
	}
	return j.p.director.UploadRelease(ctx, upload.URL, upload.Checksum)
}

// taskOf looks for the task of a claim.
func (j *job) taskOf(ctx context.Context, claim completion.Report) (id int, exists bool, err error) {
	if !isUpload(claim.Step) {
		tasks, err := j.p.director.Tasks(ctx, contextID(j.deployment, claim))
		if len(tasks) == 0 {
			return 0, false, err
		}
		return tasks[0].ID, true, nil
	}
	if claim.Task == 0 {
		return 0, false, nil
	}
	if _, err = j.p.director.Task(ctx, claim.Task); errors.Is(err, director.ErrNotFound) {
		return 0, false, nil
	}
	return claim.Task, err == nil, err
}
