package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

// instancesTimeout bounds the wait for a list of instances, which needs a free worker on the director.
const instancesTimeout = 5 * time.Minute

// A survey is what the check before a task has found on the director.
type survey struct {
	uuid     string
	absent   bool
	manifest []byte // empty before the first deploy that gets far enough
	// refusal is why the task must not be submitted. It is zero if it may be.
	refusal failure
}

// check compares the director with git before a claim's task. For a deploy and
// each step before it, j.posted must be the manifest.
func (j *job) check(ctx context.Context, i instance, claim completion.Report) (s survey, err error) {
	allow := i.allowances(claim)
	info, err := j.p.director.Info(ctx)
	if err != nil {
		return s, err
	}
	s.uuid = info.UUID
	if s.refusal, err = j.p.checkDirector(i, info.UUID); err != nil || s.refusal.fails() && !allow.OtherDirector {
		return s, err
	}
	if until := i.record.Deletion.RetainUntil; claim.Action == completion.Delete && info.Date.Before(until) {
		return s, fmt.Errorf("its retention ends at %s, and the director's clock says %s: nothing is deleted until that agrees", until.Format(time.RFC3339), info.Date.Format(time.RFC3339))
	}

	// With no task running, the manifest that is read next is the one that counts.
	if running, err := j.p.director.RunningTasks(ctx, j.deployment); err != nil {
		return s, err
	} else if len(running) > 0 {
		return s, j.busy(ctx, i, running[0])
	}
	s.manifest, err = j.p.director.Manifest(ctx, j.deployment)
	s.absent = errors.Is(err, director.ErrNotFound)
	if err != nil && !s.absent {
		return s, err
	}
	s.refusal = i.refuses(s.manifest, claim)
	if s.refusal.fails() || i.run != nil {
		return s, nil
	}
	j.noteHeld(ctx, i, claim, s.manifest)
	s.refusal, err = j.obstacle(ctx, i, claim, s, allow)
	return s, err
}

// allowances returns what an operator has allowed a deploy. They do not pass to a
// later deploy of the same epoq, as for an edit of a linked model.
func (i instance) allowances(claim completion.Report) record.Allowances {
	if claim.Action != completion.Deploy || i.record.Last().Epoq != claim.Epoq || i.actual.Deployed == claim.Epoq || i.actual.Failed == claim.Epoq {
		return record.Allowances{}
	}
	return i.record.Last().Allow
}

// checkDirector is instance.otherDirector, also for a run.
func (p *Pipeline) checkDirector(i instance, uuid string) (failure, error) {
	if i.run != nil {
		owner, err := p.find(i.View, subject{id: i.record.InstanceID})
		if _, fromCOAB := errors.AsType[unknownError](err); fromCOAB {
			return failure{}, nil
		} else if err != nil {
			return failure{}, err
		}
		i = owner
	}
	return i.otherDirector(uuid), nil
}

// obstacle returns what keeps a deploy or a delete from a deployment that is the instance's own.
func (j *job) obstacle(ctx context.Context, i instance, claim completion.Report, s survey, allow record.Allowances) (f failure, _ error) {
	deleting := claim.Action == completion.Delete
	switch {
	case deleting && s.absent:
		return i.missing(claim.Action), nil
	case deleting:
	case claim.Step.Kind == completion.ErrandTask && len(s.manifest) > 0:
		return f, nil
	default:
		f = j.p.deployObstacle(i, s.manifest, j.posted, allow)
	}
	if f.fails() || len(s.manifest) == 0 {
		return f, nil
	}
	machines, err := j.p.machines(ctx, j.deployment)
	if err != nil {
		return failure{}, err
	}
	if !deleting && !allow.Drift {
		if f, err := j.forgottenAttempt(ctx, i, claim, s.manifest, machines); err != nil || f.fails() {
			return f, err
		}
	}
	for _, f := range unreachable(j.deployment, machines) {
		if !deleting || f.obstacle == completion.IgnoredInstances { // the director deletes what is stopped
			return f, nil
		}
	}
	if deleting {
		return failure{}, nil
	}
	return j.p.guardData(ctx, i, s.manifest, j.posted, machines, allow)
}

func (p *Pipeline) machines(ctx context.Context, deployment string) ([]director.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, instancesTimeout)
	defer cancel()
	return p.director.Instances(ctx, deployment)
}

// afterDeploy notes what the director holds once a deploy task has ended, and
// returns why one that is done has not reached every instance.
func (j *job) afterDeploy(ctx context.Context, i instance, claim completion.Report, progress director.Progress) (failure, error) {
	manifest, err := j.p.director.Manifest(ctx, j.deployment)
	if err != nil && !errors.Is(err, director.ErrNotFound) {
		return failure{}, err
	}
	j.noteHeld(ctx, i, claim, manifest)
	if len(manifest) == 0 {
		return failure{}, nil
	}
	if progress.State != director.Done {
		j.noteDisksAfterFailure(ctx, manifest, progress)
		return failure{}, nil
	}
	machines, err := j.p.machines(ctx, j.deployment)
	if err != nil {
		return failure{}, err
	}
	j.disks = disksOf(manifest, machines)
	if f, err := j.scriptsStillFailed(ctx, i, progress, machines); err != nil || f.fails() || !progress.SkippedIgnored && !i.everDeployed() {
		return f, err
	}
	// An instance may have been stopped or ignored while the task was queued.
	failures := unreachable(j.deployment, machines)
	if progress.SkippedIgnored {
		failures = append(failures, ignoredFailure("The deploy skipped instances that were ignored then. Try again."))
	}
	return cmp.Or(append(failures, failure{})...), nil
}

// noteHeld keeps the director's manifest for the job's next commit, if that is
// news to git. A change by hand is not noted: it would pass for ours from then on.
func (j *job) noteHeld(ctx context.Context, i instance, claim completion.Report, manifest []byte) {
	marker, known := markerOf(manifest), i.actual.Holds()
	if marker.Epoq.IsZero() || marker.Foreign(i.record) != "" {
		return
	}
	var ours []byte
	switch marker.Epoq {
	case claim.Epoq:
		ours = j.tried(i, claim)
	case i.actual.Failed:
		ours, _ = fs.ReadFile(i.Secrets, i.paths.Failure) // its marker has been read
	}
	deployedAgain := known == claim.Epoq && marker.Epoq == known // as for an edit of a linked model
	switch {
	case marker.Epoq.Supersedes(known) && (ours == nil || completion.IsPlaceholder(ours)):
		j.held = j.p.committable(ctx, i, manifest)
	case marker.Epoq.Supersedes(known), deployedAgain && ours != nil && len(drift(ours, manifest)) == 0:
		j.held = ours // a restart rewrites the director's copy, with variables resolved
	}
}
