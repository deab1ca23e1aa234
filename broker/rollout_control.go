package broker

import (
	"context"
	"fmt"

	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// PauseRollout keeps a service's rollout from starting upgrades. Those in flight go on.
func (b *Broker) PauseRollout(ctx context.Context, service string) (RolloutStatus, error) {
	return b.control(ctx, service, "pause", (*rollout.Progress).Pause)
}

// AbortRollout ends a service's rollout. Upgrades in flight go on, and none is undone.
func (b *Broker) AbortRollout(ctx context.Context, service string) (RolloutStatus, error) {
	return b.control(ctx, service, "abort", (*rollout.Progress).Abort)
}

// RolloutResumption says how a rollout goes on.
type RolloutResumption struct {
	// SkipFailed leaves the failed instances behind. Otherwise a stopped rollout tries them again.
	SkipFailed bool
	// IgnoreTenantWindows holds for the rest of the rollout.
	IgnoreTenantWindows bool
}

// ResumeRollout lets a service's paused or stopped rollout go on.
func (b *Broker) ResumeRollout(ctx context.Context, service string, how RolloutResumption) (RolloutStatus, error) {
	return b.control(ctx, service, "resume", func(p *rollout.Progress) {
		p.Resume(how.SkipFailed)
		p.Policy.IgnoreTenantWindows = p.Policy.IgnoreTenantWindows || how.IgnoreTenantWindows
	})
}

func (b *Broker) control(ctx context.Context, service, verb string, act func(*rollout.Progress)) (status RolloutStatus, err error) {
	if b.options.ReadOnly {
		return status, errReadOnly
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err = b.commitFresh(ctx, func(v view) (change gitstore.Change, _ error) {
		before, p, err := b.progress(v, service)
		switch {
		case err != nil:
			return change, err
		case p == nil:
			return change, fmt.Errorf("%s has had no rollout", service)
		case rollout.Over(p.State) && (verb != "abort" || p.State != templates.RolloutAborted):
			return change, fmt.Errorf("cannot %s the rollout of %s: it is %s", verb, service, p.State)
		}
		act(p)
		fleet, err := b.fleet(v)
		if err != nil {
			return change, err
		}
		p = b.observeRollout(v, p.Rollout, fleet)
		status = b.rolloutStatus(v, p)
		err = addRollout(&change, templates.Edits{}, before, p.Rollout, verb)
		return change, err
	})
	return status, err
}
