package instances

import (
	"cmp"
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file is for the ids of the on-demand broker's instances, before they are adopted.

// refuseTaken refuses a create whose id has a deployment of the on-demand broker's. If that is
// not known, the new deployment gets another name, so the old one comes to no harm.
func (c *Controller) refuseTaken(ctx context.Context, id string) error {
	v, err := c.Fleet.Cached()
	if err != nil { // git has not been read yet
		v, err = c.Fleet.Best(ctx)
	}
	if err != nil || !v.AwaitsAdoption(ctx, id) {
		return err
	}
	if v, err = c.Fleet.Fresh(ctx); err != nil {
		return err
	}
	if rec, err := v.Reader.Record(v.Templates, id); rec != nil || err != nil { // another replica has made it, or it has been adopted
		return err
	}
	return lifecycle.Refuse(lifecycle.Conflict, "This id is in use elsewhere. Choose another id.")
}

// unlessAwaitingAdoption returns a request's error, but does not say that such an instance does not exist.
func (c *Controller) unlessAwaitingAdoption(ctx context.Context, id string, refusal error) error {
	if !lifecycle.Is(refusal, lifecycle.NotFound) {
		return refusal
	}
	v, err := c.Fleet.Cached()
	if err != nil {
		return err
	}
	if v.AwaitsAdoption(ctx, id) {
		return lifecycle.ErrAdopting
	}
	return refusal
}

// pollOnDemand answers the poll of an operation that the on-demand broker accepted. Only the director knows of it.
func (c *Controller) pollOnDemand(ctx context.Context, id string, token lifecycle.OnDemandToken) (lifecycle.Verdict, error) {
	v, err := c.Fleet.Best(ctx)
	if err != nil {
		return lifecycle.Verdict{}, err
	}
	i, err := v.Instance(id)
	if err != nil {
		return lifecycle.Verdict{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	unavailable := func(cause error) error {
		c.Fleet.Log.Warn("an operation of the on-demand broker's cannot be judged", "instance_id", id, "error", cause)
		return lifecycle.Refuse(lifecycle.Unavailable, "The broker cannot tell how the operation stands. Try again later.")
	}
	director, err := c.Fleet.OnDemandDirector(ctx, id)
	if err != nil {
		return lifecycle.Verdict{}, unavailable(err)
	}
	if director == nil && i.Record == nil && token.Deletes() {
		gone := lifecycle.Refuse(lifecycle.Gone, "The instance does not exist.")
		return lifecycle.Verdict{}, v.UnlessStale(cmp.Or(v.Vanished(i, id), v.ConfirmUnknown(ctx, id), error(gone)))
	}
	if director == nil {
		return lifecycle.Verdict{}, v.UnlessStale(lifecycle.Missing(lifecycle.Absent))
	}
	tasks, err := director.TaskStates(ctx, record.OnDemandPrefix+id, token.Task, token.ContextID)
	if err != nil {
		return lifecycle.Verdict{}, unavailable(err)
	}
	return lifecycle.Verdict{Status: token.Status(tasks)}, nil
}
