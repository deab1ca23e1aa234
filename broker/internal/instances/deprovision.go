package instances

import (
	"cmp"
	"context"
	"errors"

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
	c.Fleet.CheckClock(ctx, req.InstanceID)
	for {
		accepted, refusal := c.accept(ctx, req.InstanceID, func(v fleet.View, i lifecycle.Instance, _ *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
			decision, err := v.DecideDelete(i, req.InstanceID, func(i lifecycle.Instance) (lifecycle.Decision, error) {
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
