package checks

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file finds the deploys that git does not know: a restore has taken them, or they were by hand.

// stoppedByForgotten is forgottenAttempt for the deploy of a claim, unless an operator has allowed all that it may do.
func (c *Checker) stoppedByForgotten(ctx context.Context, i work.Instance, claim completion.Report, manifest []byte, machines []director.Instance) (Failure, error) {
	allow := i.Allowances(work.GoalOf(claim))
	mayLoseData := c.keepsData(i, machines) && !allow.Destructive
	if allow.Drift && !mayLoseData {
		return Failure{}, nil
	}
	claim.Step = completion.DeployStep
	return c.forgottenAttempt(ctx, i, []string{work.ContextID(i.Deployment(), claim)}, manifest, machines)
}

// keepsData reports whether some machine has a persistent disk whose data must not be lost.
func (c *Checker) keepsData(i work.Instance, machines []director.Instance) bool {
	return !c.disposable(i) && slices.ContainsFunc(machines, func(m director.Instance) bool { return len(m.Disks) > 0 })
}

// forgottenAttempt stops a deploy after one that failed among the machines, if git knows nothing of that. The director has not saved
// its manifest and tells no disk's size, so any disk may have grown. claimed are the context ids of the work in hand.
func (c *Checker) forgottenAttempt(ctx context.Context, i work.Instance, claimed []string, manifest []byte, machines []director.Instance) (Failure, error) {
	f, err := c.findForgotten(ctx, i, claimed, manifest, machines)
	if f.Fails() && c.keepsData(i, machines) {
		f.LosesData, f.Detail = true, f.Detail+" Deploying over it may shrink a disk that it has grown, or take back a release that it has brought."
	}
	return f, err
}

func (c *Checker) findForgotten(ctx context.Context, i work.Instance, claimed []string, manifest []byte, machines []director.Instance) (Failure, error) {
	remembered := false // whether the director still has a deploy that git can account for
	settled := func(task director.Task) bool {
		known := task.State == director.Done || knows(i, task)
		remembered = remembered || known
		return known
	}
	for progress, err := range c.Deploys(ctx, i.Record.Deployment, settled) {
		switch {
		case err != nil:
			return Failure{}, err
		case !progress.State.Finished(): // it is judged when it has ended, and holds the lock until then
			return Failure{}, nil
		case slices.Contains(claimed, progress.ContextID):
			remembered = true
		case !progress.Changing:
		case work.IsOurs(progress.ContextID):
			return forgottenTask(progress.ID, "a restore may have taken its commits. Push them again"), nil
		case failedInScripts(progress): // so its manifest is saved
			return Failure{}, nil
		default:
			return forgottenTask(progress.ID, "it was not this pipeline's. Repeat it until it passes"), nil
		}
	}
	if remembered {
		return Failure{}, nil
	}
	return changedUnseen(i, manifest, machines), nil
}

// Deploys yields how the director's deploys of a deployment went, from the latest back to the first for which stop is true.
func (c *Checker) Deploys(ctx context.Context, deployment string, stop func(director.Task) bool) iter.Seq2[director.Progress, error] {
	return func(yield func(director.Progress, error) bool) {
		tasks, err := c.Director.Deploys(ctx, deployment)
		if err != nil {
			yield(director.Progress{}, err)
			return
		}
		for _, task := range slices.Backward(tasks) {
			if stop(task) {
				return
			}
			progress, err := c.Director.Follow(task.ID).Poll(ctx)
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
func knows(i work.Instance, task director.Task) bool {
	return i.FailedTask() == task.ID || slices.ContainsFunc(i.Record.Operations, func(op record.Operation) bool { return op.Task == task.ID })
}

func forgottenTask(task int, advice string) Failure {
	f := partlyApplied(fmt.Sprintf("A deploy has failed among the machines. That was task %d, and %s, or compare the machines and their disks with `epoq render`.", task, advice))
	f.ForgottenTask = true
	return f
}

// failedInScripts reports whether a deploy has failed after it had updated every machine.
func failedInScripts(p director.Progress) bool {
	return p.State == director.Failed && p.Updating && !p.InStep
}

// ForgottenFirstDeploy reports whether the director's manifest is of a first deploy of which git has no
// result. Git then takes the instance for never deployed, though it may have served its tenant since.
func ForgottenFirstDeploy(i work.Instance, manifest []byte) bool {
	epoq := work.MarkerOf(manifest).Epoq
	if i.EverDeployed() || epoq.IsZero() {
		return false
	}
	return epoq.Supersedes(i.Actual.OnDirector()) && epoq.Supersedes(i.Actual.Failed)
}
