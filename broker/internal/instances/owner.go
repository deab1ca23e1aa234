package instances

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// An OwnerOrder is an operator's word on which platform some instances belong to.
type OwnerOrder struct {
	Platform string
	IDs      []string
	// All stands for every instance that has no owner, in place of IDs.
	All bool
	// Force allows taking an instance from the owner that it has.
	Force bool
}

// NameOwner gives all of an order's instances to its platform, or none.
func (c *Controller) NameOwner(ctx context.Context, order OwnerOrder) ([]fleet.Ownership, error) {
	if !slices.Contains(c.Fleet.Platforms, order.Platform) {
		names := slices.Compact(slices.Sorted(slices.Values(c.Fleet.Platforms)))
		return nil, fmt.Errorf("no login under auth.platform has the name %.80q: the names are [%s]", order.Platform, strings.Join(names, ", "))
	}
	choose := order.listed
	if order.All {
		choose = order.ownerless
	}
	named, err := c.Fleet.NameOwners(ctx, choose)
	if err != nil {
		return nil, fmt.Errorf("cannot name %s as the owner: %w", order.Platform, lifecycle.Explain(err))
	}
	return named, nil
}

func (o OwnerOrder) listed(v fleet.View) ([]fleet.Ownership, error) {
	named := []fleet.Ownership{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(o.IDs))) {
		i, err := v.Instance(id)
		if err != nil {
			return nil, lifecycle.About(id, err)
		}
		if o.takesAway(i) && !o.Force {
			return nil, fmt.Errorf("instance %q belongs to %s, which would be told that it is gone: pass --force if that is right", id, i.Record.Owner)
		}
		named = append(named, fleet.Ownership{InstanceID: id, Platform: o.Platform})
	}
	return named, nil
}

func (o OwnerOrder) takesAway(i lifecycle.Instance) bool {
	return i.Record != nil && !i.Record.OpenTo(o.Platform)
}

func (o OwnerOrder) ownerless(v fleet.View) ([]fleet.Ownership, error) {
	instances, unreadable, err := v.Ownerless()
	if err != nil {
		return nil, err
	}
	if len(unreadable) > 0 {
		return nil, fmt.Errorf("an instance that may have no owner cannot be read, so fix it or list the ids: %w", unreadable[0].Err)
	}
	named := []fleet.Ownership{}
	for _, i := range instances {
		named = append(named, fleet.Ownership{InstanceID: i.Record.InstanceID, Platform: o.Platform})
	}
	return named, nil
}
