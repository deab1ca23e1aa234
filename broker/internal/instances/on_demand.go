package instances

import (
	"cmp"
	"context"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file is for the ids of the on-demand broker's instances, before they are adopted.

// takenTimeout is how long a create waits to hear whether its id is taken.
const takenTimeout = time.Second

// refuseTaken refuses a create whose id has a deployment of the on-demand broker's. A director that does not
// answer holds up no create: the new deployment would get another name, so the old one comes to no harm.
func (c *Controller) refuseTaken(ctx context.Context, id string) error {
	v, err := c.Fleet.Cached()
	if err != nil { // git has not been read yet
		if v, err = c.Fleet.Best(ctx); err != nil {
			return err
		}
	}
	if rec, err := v.Reader.Record(v.Templates, id); rec != nil || err != nil {
		return nil //nolint:nilerr // the decision reads it again
	}
	asking, cancel := context.WithTimeout(ctx, takenTimeout)
	defer cancel()
	director, err := c.Fleet.OnDemandDirector(asking, id)
	if err != nil {
		c.Fleet.Log.Debug("a director did not say whether the on-demand broker has a new instance's id", "instance_id", id, "error", err)
	}
	if director == nil {
		return nil
	}
	if v, err = c.Fleet.Fresh(ctx); err != nil {
		return err
	}
	if rec, err := v.Reader.Record(v.Templates, id); rec != nil || err != nil { // another replica has made it, or it has been adopted
		return err
	}
	return lifecycle.Refuse(lifecycle.Conflict, "This id is in use elsewhere. Choose another id.")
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
