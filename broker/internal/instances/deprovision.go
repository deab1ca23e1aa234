package instances

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Deprovision accepts a DELETE.
func (c *Controller) Deprovision(ctx context.Context, req lifecycle.Request) (Accepted, error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.WriteTimeout+fleet.FollowTimeout)
	defer cancel()
	c.checkClock(ctx)
	for {
		accepted, refusal := c.accept(ctx, req.InstanceID, func(v fleet.View, i lifecycle.Instance, _ *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
			decision, err := c.decideDelete(v, i, req.InstanceID, func(i lifecycle.Instance) (lifecycle.Decision, error) {
				return lifecycle.Deprovision(i, v.ServiceOf(i.Record), req, c.Fleet.Deployer.DeletesOnApproval(), v.Now)
			})
			return decision, nil, err
		})
		if !lifecycle.Is(refusal, lifecycle.Gone) {
			return accepted, refusal
		}
		if err := c.confirmGone(ctx, req); !errors.Is(err, errAppeared) {
			return Accepted{}, cmp.Or(err, refusal)
		}
	}
}

// checkClock reads the director's clock if correctRetention may need it.
func (c *Controller) checkClock(ctx context.Context) {
	if ahead, known := c.Fleet.Skew(); c.Fleet.Director.Clock != nil && (!known || ahead < -lifecycle.SkewTolerance) {
		_, _ = c.Fleet.DirectorTime(ctx) // correctRetention refuses if it is not known
	}
}

// decideDelete puts the guards of every delete, the platform's and the operator's, around a decision.
func (c *Controller) decideDelete(v fleet.View, i lifecycle.Instance, id string, decide func(lifecycle.Instance) (lifecycle.Decision, error)) (lifecycle.Decision, error) {
	if err := v.Vanished(i, id); err != nil {
		return lifecycle.Decision{}, err
	}
	if i.Record != nil && i.Record.Hosted() {
		parent, err := v.Parent(i.Record)
		if err == nil {
			err = v.Vanished(parent, i.Record.Parent.InstanceID)
		}
		if err != nil {
			return lifecycle.Decision{}, err
		}
		i.Parent = &parent
	}
	decision, err := decide(i)
	if err != nil || decision.Write == lifecycle.Nothing {
		return decision, err
	}
	if i.State(v.Now) == lifecycle.Deleted { // it keeps the retention that it has
		return decision, releaseChildren(v, decision.Record)
	}
	if err := c.correctRetention(&decision.Record.Deletion); err != nil {
		return lifecycle.Decision{}, err
	}
	active, err := v.RunsBeforeDelete(decision.Record)
	if err != nil {
		return lifecycle.Decision{}, err
	}
	for _, run := range active {
		lifecycle.AwaitRun(decision.Record, run)
	}
	if err := releaseChildren(v, decision.Record); err != nil {
		return lifecycle.Decision{}, err
	}
	return decision, v.HeedChildren(decision.Record)
}

// correctRetention goes by the director's clock if ours is behind. Otherwise the retention would be short, or over.
func (c *Controller) correctRetention(deletion *record.Deletion) error {
	switch ahead, known := c.Fleet.Skew(); {
	case deletion.RetainUntil.IsZero(), c.Fleet.Director.Clock == nil:
	case !known:
		return lifecycle.Refuse(lifecycle.Unavailable, "The broker has not yet been able to check its clock, by which the instance's data is retained. Try again later.")
	case ahead < -lifecycle.SkewTolerance:
		deletion.RetainUntil = deletion.RetainUntil.Add(-ahead.Round(time.Second))
	}
	return nil
}

var errAppeared = errors.New("the instance has been created meanwhile")

// confirmGone makes sure of an instance that git calls gone, before the platform
// forgets it. The push of a create that timed out may still be on its way, and a
// restore of both repositories leaves only the director to know of an instance.
func (c *Controller) confirmGone(ctx context.Context, req lifecycle.Request) error {
	v, err := c.Fleet.Cached()
	if err != nil {
		return err
	}
	if err := v.ConfirmUnknown(ctx, req.InstanceID); err != nil {
		return err
	}
	return c.Fleet.Fence(ctx, "Confirm that there is no instance id="+req.InstanceID, func(v fleet.View) error {
		i, err := v.Instance(req.InstanceID)
		if err == nil && i.Record != nil && i.Record.Last().Kind != record.Delete {
			return errAppeared
		}
		return err
	})
}
