package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/rollout"
)

type (
	// A RolloutRequest asks for a rollout of a service to the versions in its catalog.
	RolloutRequest = rollout.Request
	// RolloutServices chooses the services of a request for several.
	RolloutServices = rollout.Services
	// A RolloutPlan is what a rollout sets out to do.
	RolloutPlan = rollout.Plan
	// A RolloutMove is one instance's place in a plan.
	RolloutMove = rollout.Move
	// RolloutResumption says how a rollout goes on.
	RolloutResumption = rollout.Resumption
	// A RolloutStatus says how far a service's latest rollout has come. It quotes no parameter's value.
	RolloutStatus = rollout.Status
	// RolloutCounts are a rollout's instances. The others add up to Total.
	RolloutCounts = rollout.Counts
)

// StartRollout tries every instance's upgrade without making it, and then writes
// the rollout's record, which any running broker advances. It writes nothing if
// no instance can move. The plan is of use even with an error.
func (b *Broker) StartRollout(ctx context.Context, req RolloutRequest) (RolloutPlan, error) {
	return b.rollouts.Start(ctx, req)
}

// StartRollouts is StartRollout for several services in place of req.Service. Their rollouts
// share MaxInFlight. A service of which no instance can move is named in the error, and the
// others start. Any other error starts none.
func (b *Broker) StartRollouts(ctx context.Context, services RolloutServices, req RolloutRequest) ([]RolloutPlan, error) {
	return b.rollouts.StartTogether(ctx, services, req)
}

// PauseRollout keeps a service's rollout from starting upgrades. Those in flight go on.
func (b *Broker) PauseRollout(ctx context.Context, service string) (RolloutStatus, error) {
	return b.rollouts.Pause(ctx, service)
}

// ResumeRollout lets a service's paused or stopped rollout go on.
func (b *Broker) ResumeRollout(ctx context.Context, service string, how RolloutResumption) (RolloutStatus, error) {
	return b.rollouts.Resume(ctx, service, how)
}

// AbortRollout ends a service's rollout. Upgrades in flight go on, and none is undone.
func (b *Broker) AbortRollout(ctx context.Context, service string) (RolloutStatus, error) {
	return b.rollouts.Abort(ctx, service)
}

// Rollouts returns the latest rollout of each service. Records that cannot be
// read are named in the error, so use the result in any case.
func (b *Broker) Rollouts(ctx context.Context) ([]RolloutStatus, error) { return b.rollouts.List(ctx) }
