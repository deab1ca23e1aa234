package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
)

type (
	// An OwnerOrder is an operator's word on which platform some instances belong to.
	OwnerOrder = instances.OwnerOrder
	// An Ownership is the platform that an instance was given to.
	Ownership = fleet.Ownership
)

// NameOwner gives all of an order's instances to its platform in one commit, or none.
func (b *Broker) NameOwner(ctx context.Context, order OwnerOrder) ([]Ownership, error) {
	return b.instances.NameOwner(ctx, order)
}
