package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/operators/director"
)

// scriptsStillFailed judges a deploy that is done. If it updated no instance, the director
// ran no post-deploy script, so one that failed before has still not passed. The director's
// own tasks say whether one did, and they include an operator's restart that has mended it.
func (j *job) scriptsStillFailed(ctx context.Context, i instance, done director.Progress, machines []director.Instance) (failure, error) {
	if done.Updating {
		return failure{}, nil
	}
	for progress, err := range j.p.deploys(ctx, j.deployment, func(director.Task) bool { return false }) {
		switch {
		case err != nil:
			return failure{}, err
		case progress.State == director.Done && progress.Updating:
			return failure{}, nil
		case progress.State.Finished() && progress.Updating && !progress.InStep: // it failed in the scripts, or was stopped short of them
			return j.scriptsFailure("did not pass", fmt.Sprintf("That was task %d.", progress.ID)), nil
		}
	}
	// The last deploy that ran them is pruned, unless there is no machine to run any. Git
	// still shows whether a deploy has failed since the last success, with its manifest saved.
	failedLate := i.actual.HasFailure && !i.actual.Applied.IsZero()
	if failedLate && slices.ContainsFunc(machines, func(m director.Instance) bool { return m.HasVM }) {
		return j.scriptsFailure("may not have passed", "The director has pruned that task."), nil
	}
	return failure{}, nil
}

func (j *job) scriptsFailure(outcome, evidence string) failure {
	return failure{
		reason: "the post-deploy scripts of an earlier change " + outcome + ", and have not run again, since no machine needed a change." + askOperator,
		detail: fmt.Sprintf("%s Mend the cause, run `bosh -d %s restart`, which runs the scripts, and try again.", evidence, j.deployment),
	}
}
