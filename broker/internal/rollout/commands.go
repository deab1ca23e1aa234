package rollout

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// Pause keeps a service's rollout from starting upgrades. Those in flight go on.
func (c Controller) Pause(ctx context.Context, svc string) (Status, error) {
	return c.control(ctx, svc, "pause", (*progress).Pause)
}

// Abort ends a service's rollout. Upgrades in flight go on, and none is undone.
func (c Controller) Abort(ctx context.Context, svc string) (Status, error) {
	return c.control(ctx, svc, "abort", (*progress).Abort)
}

// Resumption says how a rollout goes on.
type Resumption struct {
	// SkipFailed leaves the failed instances behind. Otherwise a stopped rollout tries them again.
	SkipFailed bool
	// IgnoreTenantWindows holds for the rest of the rollout.
	IgnoreTenantWindows bool
	// Deadline, unless it is zero, is how long from now tenants' windows still count.
	Deadline time.Duration
}

// Resume lets a service's paused or stopped rollout go on.
func (c Controller) Resume(ctx context.Context, svc string, how Resumption) (Status, error) {
	return c.control(ctx, svc, "resume", func(p *progress) {
		p.Resume(how.SkipFailed, c.Fleet.Now())
		p.Policy.IgnoreTenantWindows = p.Policy.IgnoreTenantWindows || how.IgnoreTenantWindows
		if how.Deadline > 0 {
			p.Replaced = nil
			p.Policy.Deadline = record.Duration(max(c.Fleet.Now().Sub(p.Started), 0).Round(time.Second) + how.Deadline)
		}
	})
}

func (c Controller) control(ctx context.Context, svc, verb string, act func(*progress)) (result Status, err error) {
	if c.Fleet.ReadOnly {
		return result, fleet.ErrReadOnly
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.WriteTimeout)
	defer cancel()
	err = c.Fleet.Commit(ctx, func(v fleet.View) (change gitstore.Change, _ error) {
		before, p, err := progressOf(v, svc)
		switch {
		case err != nil:
			return change, err
		case p == nil:
			return change, fmt.Errorf("%s has had no rollout", svc)
		case p.State == record.RolloutFinished, p.State == record.RolloutAborted && verb != "abort":
			return change, fmt.Errorf("cannot %s the rollout of %s: it is %s", verb, svc, p.State)
		}
		act(p)
		list, err := v.List()
		if err != nil {
			return change, err
		}
		p = observeIn(v, p.Rollout, list)
		result = statusOf(v, p)
		result.addNames(v)
		result.RefusedVersions = refusedOnOffer(v, p.Rollout, list)
		err = addRollout(&change, templates.Edits{}, before, p.Rollout, verb)
		return change, err
	})
	return result, err
}
