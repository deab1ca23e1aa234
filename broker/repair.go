package broker

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/completion"
)

type (
	// A Repair is a deploy that an operator has asked for. It may quote the tenant's parameters.
	Repair = instances.Repair
	// A RepairChange is one value that a Repair changes.
	RepairChange = instances.RepairChange
	// RepairOptions say what an operator allows a redeploy, a rollback or an upgrade.
	RepairOptions = instances.RepairOptions
	// A Holding is an instance's hold, as it stands after a change of it.
	Holding = instances.Holding
)

// Redeploy deploys an instance's desired values again, under a new epoq. A linked
// instance gets the links that its model needs now. A repair that is refused for
// want of Force is returned with the error.
func (b *Broker) Redeploy(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	return b.instances.Redeploy(ctx, id, options)
}

// Rollback returns an instance to the last values that succeeded, or if its latest
// operation did, to those from before its last change. It returns as Redeploy does.
func (b *Broker) Rollback(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	return b.instances.Rollback(ctx, id, options)
}

// Upgrade moves an instance to the catalog's version, whatever its window. It returns
// as Redeploy does, or a Repair that is UpToDate.
func (b *Broker) Upgrade(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	return b.instances.Upgrade(ctx, id, options)
}

// Outcome reads git afresh and judges the repair of an instance that has an epoq.
func (b *Broker) Outcome(ctx context.Context, id string, epoq completion.Epoq) (completion.Status, error) {
	return b.instances.Outcome(ctx, id, epoq)
}

// Hold keeps an instance at its version until a time, or if that is zero until Unhold.
// A tenant whose upgrade is refused reads the reason.
func (b *Broker) Hold(ctx context.Context, id, reason string, until time.Time) (Holding, error) {
	return b.instances.Hold(ctx, id, reason, until)
}

// Unhold lifts an instance's hold, if it has one.
func (b *Broker) Unhold(ctx context.Context, id string) (Holding, error) {
	return b.instances.Unhold(ctx, id)
}

// Undelete brings back a deleted instance whose deployment is still retained. It
// is deployed again with its last values.
func (b *Broker) Undelete(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	return b.instances.Undelete(ctx, id, options)
}

// Finish takes the steps that the records say are due, as Run would, until none
// is left. It returns a repaired Finding for each step that is now done, and
// names in the error those that failed, so use the result in any case.
func (b *Broker) Finish(ctx context.Context) (done []Finding, err error) { return b.loop.Finish(ctx) }
