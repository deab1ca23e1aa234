package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file finds the deploys that git does not know: a restore has taken them, or they were by hand.

// forgottenAttempt is [Pipeline.forgottenAttempt] before a claim's deploy.
func (j *job) forgottenAttempt(ctx context.Context, i instance, claim completion.Report, manifest []byte, machines []director.Instance) (failure, error) {
	claim.Step = completion.DeployStep
	f, err := j.p.forgottenAttempt(ctx, i, []string{contextID(j.deployment, claim)}, manifest, machines)
	if f.forgottenTask {
		j.disks = disksInDoubt
	}
	return f, err
}

// forgottenAttempt stops a deploy after one that failed among the machines, if git knows nothing of that. The director
// has not saved its manifest, so its task must show that a disk may have grown. claimed are the context ids of the work in hand.
func (p *Pipeline) forgottenAttempt(ctx context.Context, i instance, claimed []string, manifest []byte, machines []director.Instance) (failure, error) {
	remembered := false // whether the director still has a deploy that git can account for
	settled := func(task director.Task) bool {
		known := task.State == director.Done || i.knows(task)
		remembered = remembered || known
		return known
	}
	for progress, err := range p.deploys(ctx, i.record.Deployment, settled) {
		switch ours := strings.HasPrefix(progress.ContextID, contextPrefix); {
		case err != nil:
			return failure{}, err
		case !progress.State.Finished(): // it is judged when it has ended, and holds the lock until then
			return failure{}, nil
		case slices.Contains(claimed, progress.ContextID):
			remembered = true
		case !progress.Changing:
		case ours:
			return i.forgottenTask(progress.ID, "a restore may have taken its commits. Push them again"), nil
		case progress.State == director.Failed && progress.Updating && !progress.InStep: // in its scripts, so its manifest is saved
			return failure{}, nil
		default:
			return i.forgottenTask(progress.ID, "it was not this pipeline's. Repeat it until it passes"), nil
		}
	}
	if remembered {
		return failure{}, nil
	}
	return i.changedUnseen(manifest, machines), nil
}

// deploys yields how the director's deploys of a deployment went, from the latest back to the first for which stop is true.
func (p *Pipeline) deploys(ctx context.Context, deployment string, stop func(director.Task) bool) iter.Seq2[director.Progress, error] {
	return func(yield func(director.Progress, error) bool) {
		tasks, err := p.director.Deploys(ctx, deployment)
		if err != nil {
			yield(director.Progress{}, err)
			return
		}
		for _, task := range slices.Backward(tasks) {
			if stop(task) {
				return
			}
			progress, err := p.director.Follow(task.ID).Poll(ctx)
			if errors.Is(err, director.ErrNotFound) { // it has just been pruned, with all before it
				return
			}
			if !yield(progress, err) {
				return
			}
		}
	}
}

// knows reports whether git has the failure of a task.
func (i instance) knows(task director.Task) bool {
	return i.failedTask() == task.ID || slices.ContainsFunc(i.record.Operations, func(op record.Operation) bool { return op.Task == task.ID })
}

// failedTask returns the task of the latest deploy that has failed, as far as the report tells.
// A report that the record knows nothing of tells nothing, since the broker has not reckoned with it.
func (i instance) failedTask() int {
	report := i.actual.Report
	if !slices.ContainsFunc(i.record.Operations, func(op record.Operation) bool { return op.Epoq == report.Epoq }) {
		return 0
	}
	if report.State == completion.Failed && report.Step == completion.DeployStep {
		return cmp.Or(report.Task, report.FailedTask)
	}
	return report.FailedTask
}

func (i instance) forgottenTask(task int, advice string) failure {
	f := i.partlyApplied(fmt.Sprintf("A deploy has failed among the machines. That was task %d, and %s, or compare the machines and their disks with `epoq render`.", task, advice))
	f.forgottenTask = true
	return f
}

// hasForgotten reports whether the director's manifest is of a first deploy of which git has no result.
// Git then takes the instance for never deployed, though it may have served its tenant since.
func (i instance) hasForgotten(manifest []byte) bool {
	epoq := markerOf(manifest).Epoq
	return !i.everDeployed() && !epoq.IsZero() && epoq.Supersedes(i.actual.Holds()) && epoq.Supersedes(i.actual.Failed)
}

// createdBefore reports whether the director has run the deploy of a create that git has yet to claim. Nothing need be
// submitted then, so no obstacle counts: a restore has taken the result, and a failure would have its tenant delete it.
func (j *job) createdBefore(ctx context.Context, i instance, claim completion.Report, found survey) (bool, error) {
	inTheWay := []completion.Obstacle{completion.Drift, completion.StoppedInstances, completion.IgnoredInstances}
	if claim.Step != completion.DeployStep || i.everDeployed() || markerOf(found.manifest).Epoq != claim.Epoq || !slices.Contains(inTheWay, found.refusal.obstacle) {
		return false, nil
	}
	_, exists, err := j.taskOf(ctx, claim)
	return exists, err
}

// recall commits such a manifest as deployed, so that a delete runs its errands.
func (j *job) recall(ctx context.Context, seen instance, manifest []byte) error {
	manifest = j.p.committable(ctx, seen, manifest)
	return cmp.Or(j.commit(ctx, seen, goal{}, func(i instance) (gitstore.Change, error) {
		change := gitstore.Change{Message: "Note the manifest that the director has of " + j.deployment}
		change.Write(i.paths.Manifest, manifest, 0o644)
		return change, nil
	}), errOvertaken)
}

// undone is the failure of a deploy whose task is done, and whose manifest the director does not have.
func undone(absent bool) failure {
	if !absent {
		return unmarked
	}
	return failure{
		obstacle: completion.MissingDeployment,
		reason:   "the instance's deployment cannot be found." + askOperator,
		detail:   "The deploy task is done, but the director has no such deployment any more. Find out who has removed it, and whether its tenant had data in it.",
	}
}
