package broker

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/completion"
)

// A Deletion says what an operator's delete does. Its name is the tenant's text.
type Deletion = instances.Deletion

// PlanDelete reads git afresh and says what an operator's delete would do, or why it is refused.
func (b *Broker) PlanDelete(ctx context.Context, id string, skipPreDelete bool) (Deletion, error) {
	return b.instances.PlanDelete(ctx, id, skipPreDelete)
}

// Delete commits what PlanDelete has returned, unless the instance has had another operation since.
func (b *Broker) Delete(ctx context.Context, plan Deletion) (Deletion, error) {
	return b.instances.Delete(ctx, plan)
}

// DeleteOutcome reads git afresh and judges an instance's delete that has an epoq. It has
// succeeded when the deployment is gone, or is kept for its retention or for an approval.
func (b *Broker) DeleteOutcome(ctx context.Context, id string, epoq completion.Epoq) (completion.Status, error) {
	return b.instances.DeleteOutcome(ctx, id, epoq)
}
