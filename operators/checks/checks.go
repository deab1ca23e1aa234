// Package checks compares git with the director: before each task, for another CI
// that is about to deploy, and for doctor. It changes neither.
package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// instancesTimeout bounds the wait for a list of instances, which needs a free worker on the director.
const instancesTimeout = 5 * time.Minute

// ErrNoDirector is the error of what needs a director, when there is none.
var ErrNoDirector = errors.New("no director is configured: set director.url and its credentials")

// A Checker makes the comparisons. Each returns the zero Failure if nothing is in
// the way. An error says that the director must be asked again.
type Checker struct {
	Source *work.Source
	// Director may be nil for DeployOver and DeployOverGit.
	Director *director.Client
	// Variables may be nil. Then a deploy is refused if a disk depends on one of the director's variables.
	Variables Variables
	// Deployer decides which flags a remedy needs.
	Deployer lifecycle.Deployer
}

// An Inspection is what the director has of a deployment.
type Inspection struct {
	DirectorUUID string
	Absent       bool
	Manifest     []byte // empty before the first deploy that gets far enough
	// Refusal says that the director or the deployment is not the instance's own.
	Refusal Failure
}

// A BusyError says that a task is running on the deployment.
type BusyError struct{ director.Task }

func (e BusyError) Error() string { return fmt.Sprintf("task %d (%s)", e.ID, e.Description) }

// Inspect reads an instance's deployment before a task of a goal.
func (c *Checker) Inspect(ctx context.Context, i work.Instance, g work.Goal) (Inspection, error) {
	info, err := c.Director.Info(ctx)
	if err != nil {
		return Inspection{}, err
	}
	if f := otherDirector(i, info.UUID); f.Fails() && !i.Allowances(g).OtherDirector {
		return Inspection{Refusal: f}, nil
	}
	if until := i.Record.Deletion.RetainUntil; g.Action == completion.Delete && info.Date.Before(until) {
		return Inspection{}, fmt.Errorf("its retention ends at %s, and the director's clock says %s: nothing is deleted until that agrees", until.Format(time.RFC3339), info.Date.Format(time.RFC3339))
	}
	manifest, absent, err := c.manifestAtRest(ctx, i.Deployment())
	if err != nil {
		return Inspection{}, err
	}
	if g.Action == completion.Deploy && i.AwaitsMarker() && unmarked(manifest) {
		return Inspection{DirectorUUID: info.UUID, Absent: absent, Manifest: manifest}, nil
	}
	return Inspection{info.UUID, absent, manifest, Refuse(manifest, i.Record, g.Epoq)}, nil
}

// manifestAtRest returns the director's manifest, which counts only while no task is running.
func (c *Checker) manifestAtRest(ctx context.Context, deployment string) (_ []byte, absent bool, _ error) {
	running, err := c.Director.RunningTasks(ctx, deployment)
	if err != nil {
		return nil, false, err
	}
	if len(running) > 0 {
		return nil, false, BusyError{running[0]}
	}
	return c.Manifest(ctx, deployment)
}

// Manifest returns the director's manifest of a deployment. That it has no such deployment is no error.
func (c *Checker) Manifest(ctx context.Context, deployment string) (_ []byte, absent bool, _ error) {
	manifest, err := c.Director.Manifest(ctx, deployment)
	if errors.Is(err, director.ErrNotFound) {
		return nil, true, nil
	}
	return manifest, false, err
}

// Machines returns the director's instances of a deployment.
func (c *Checker) Machines(ctx context.Context, deployment string) ([]director.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, instancesTimeout)
	defer cancel()
	return c.Director.Instances(ctx, deployment)
}

// BeforeRun stops a run unless its instance's own deployment is there, at whatever epoq.
func (c *Checker) BeforeRun(ctx context.Context, r work.Run) (Failure, error) {
	info, err := c.Director.Info(ctx)
	if err != nil {
		return Failure{}, err
	}
	switch owner, err := c.Source.Instance(r.View, r.HostID()); {
	case errors.As(err, new(work.UnknownError)): // COAB made it, so git names no director
	case err != nil:
		return Failure{}, err
	default:
		if f := otherDirector(owner, info.UUID); f.Fails() {
			return f, nil
		}
	}
	manifest, _, err := c.manifestAtRest(ctx, r.Deployment())
	if err != nil {
		return Failure{}, err
	}
	if len(manifest) == 0 {
		return Failure{Reason: "the instance is not deployed." + AskOperator, Detail: "The director has no manifest for this deployment."}, nil
	}
	return foreign(r.Foreign(work.MarkerOf(manifest))), nil
}

// BeforeDelete returns what keeps a delete from the instance's own deployment.
func (c *Checker) BeforeDelete(ctx context.Context, i work.Instance, found Inspection) (Failure, error) {
	if found.Absent {
		return missing(i, completion.Delete), nil
	}
	if len(found.Manifest) == 0 {
		return Failure{}, nil
	}
	machines, err := c.Machines(ctx, i.Deployment())
	if err != nil {
		return Failure{}, err
	}
	for _, f := range Unreachable(i.Deployment(), machines) {
		if f.Obstacle == completion.IgnoredInstances { // the director deletes what is stopped
			return f, nil
		}
	}
	return Failure{}, nil
}

// BeforeDeploy returns what keeps a claim from deploying next over the instance's own deployment.
func (c *Checker) BeforeDeploy(ctx context.Context, i work.Instance, claim completion.Report, found Inspection, next []byte) (Failure, error) {
	allow := i.Allowances(work.GoalOf(claim))
	if f := c.deployObstacle(i, found.Manifest, next, allow); f.Fails() || len(found.Manifest) == 0 {
		return f, nil
	}
	machines, err := c.Machines(ctx, i.Deployment())
	if err != nil {
		return Failure{}, err
	}
	if f, err := c.stoppedByForgotten(ctx, i, claim, found.Manifest, machines); err != nil || f.Fails() {
		return f, err
	}
	if f := cmp.Or(Unreachable(i.Deployment(), machines)...); f.Fails() {
		return f, nil
	}
	return c.guardData(ctx, i, found.Manifest, next, machines, allow)
}

// DeployOver judges another CI's deploy of next by the director's manifest, which is empty if it has none.
func (c *Checker) DeployOver(ctx context.Context, i work.Instance, held, next []byte) (Failure, error) {
	epoq := i.Record.Desired.Epoq
	allow := i.Allowances(work.Goal{Action: completion.Deploy, Epoq: epoq})
	if f := cmp.Or(Refuse(held, i.Record, epoq), c.deployObstacle(i, held, next, allow)); f.Fails() {
		return f, nil
	}
	return c.guardData(ctx, i, held, next, nil, allow)
}

// DeployOverGit is DeployOver for a CI that does not show the director's manifest. It goes by the last one that git has.
func (c *Checker) DeployOverGit(ctx context.Context, i work.Instance, next []byte) (Failure, error) {
	if i.AwaitsMarker() {
		return notAdopted("only `epoq adopt` deploys its marker"), nil
	}
	if !i.Actual.HasManifest {
		return Failure{}, nil
	}
	held, err := fs.ReadFile(i.Secrets, i.Paths.Held(i.Actual))
	if err == nil && completion.IsPlaceholder(held) {
		held, err = fs.ReadFile(i.Secrets, i.Paths.Manifest)
	}
	if err != nil {
		return Failure{}, err
	}
	allow := i.Allowances(work.Goal{Action: completion.Deploy, Epoq: i.Record.Desired.Epoq})
	if f := staleVariables(i, held, next, allow); f.Fails() {
		return f, nil
	}
	return c.guardData(ctx, i, held, next, nil, allow)
}
