package instances

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Deletion says what an operator's delete does.
type Deletion struct {
	InstanceID, Name, Service, Whereabouts string
	// Deployment is empty for an instance that lives on its parent.
	Deployment, ParentID string
	// Errands run first, and Skipped would have.
	Errands, Skipped []string
	// BackedUp says that a final backup is taken first, and BackupSkipped that one would have been.
	BackedUp, BackupSkipped bool
	// AwaitsRun says that a run, such as a backup, ends first.
	AwaitsRun bool
	// RetainUntil is zero unless the deployment is kept until then. Approval says that it goes when a person approves.
	RetainUntil time.Time
	Approval    bool
	// Begun says that the instance is deleted or being deleted, and that there is nothing to change.
	Begun bool
	// Epoq is the delete's, once git has it.
	Epoq completion.Epoq

	skip lifecycle.Skips
	seen completion.Epoq // the record's latest, when this was planned
}

// PlanDelete reads git afresh and says what Delete would do, or why it would refuse.
func (c *Controller) PlanDelete(ctx context.Context, id string, skip lifecycle.Skips) (_ Deletion, err error) {
	defer func() { err = cannotDelete(id, err) }()
	if c.Fleet.ReadOnly {
		return Deletion{}, fleet.ErrReadOnly
	}
	c.Fleet.CheckClock(ctx, id)
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return Deletion{}, err
	}
	i, err := v.InstanceWithValues(id)
	if err != nil {
		return Deletion{}, err
	}
	decision, err := c.decideOperatorDelete(v, i, id, skip)
	if err != nil {
		return Deletion{}, err
	}
	return c.describeDelete(v, i, decision, skip)
}

// Delete commits a planned delete, unless the instance has had another operation since.
func (c *Controller) Delete(ctx context.Context, plan Deletion) (Deletion, error) {
	accepted, err := c.accept(ctx, plan.InstanceID, func(v fleet.View, i lifecycle.Instance, _ *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		if i.Record != nil && i.Record.Last().Epoq != plan.seen {
			return lifecycle.Decision{}, nil, errors.New("it has had another operation meanwhile; run the command again")
		}
		decision, err := c.decideOperatorDelete(v, i, plan.InstanceID, plan.skip)
		return decision, nil, err
	})
	if err != nil {
		return plan, cannotDelete(plan.InstanceID, err)
	}
	plan.Epoq = accepted.Record.Last().Epoq
	return plan, nil
}

// DeleteOutcome reads git afresh and judges an instance's delete that has an epoq.
func (c *Controller) DeleteOutcome(ctx context.Context, id string, epoq completion.Epoq) (completion.Status, error) {
	v, i, err := c.bestInstance(ctx, id)
	if err != nil {
		return completion.Status{}, err
	}
	if v.Stale != nil {
		return completion.Status{}, v.Stale
	}
	if i.Record == nil || lifecycle.TokenOf(i.Record) != (lifecycle.Token{Kind: record.Delete, Epoq: epoq}) {
		return completion.Status{}, fmt.Errorf("the delete with the epoq %s is not the latest operation any more; `epoq show %s` says more", epoq, id)
	}
	return i.DeploymentStatus(v.Now), nil
}

func (c *Controller) decideOperatorDelete(v fleet.View, i lifecycle.Instance, id string, skip lifecycle.Skips) (lifecycle.Decision, error) {
	return v.DecideDelete(i, id, func(i lifecycle.Instance) (lifecycle.Decision, error) {
		return lifecycle.Delete(i, v.ServiceOf(i.Record), skip, c.Fleet.Deployer.DeletesOnApproval(), v.Now)
	})
}

func (c *Controller) describeDelete(v fleet.View, i lifecycle.Instance, decision lifecycle.Decision, skip lifecycle.Skips) (Deletion, error) {
	rec := decision.Record
	plan := Deletion{
		InstanceID: rec.InstanceID, Name: rec.Desired.Name, Service: rec.Service, Whereabouts: describe.Whereabouts(rec),
		ParentID: rec.Parent.InstanceID, Approval: rec.Deletion.Approval,
		skip: skip, seen: i.Record.Last().Epoq,
	}
	if decision.Write == lifecycle.Nothing {
		plan.Begun, plan.Epoq = true, plan.seen
		return plan, nil
	}
	if !rec.Hosted() {
		plan.Deployment = rec.Deployment
	}
	if v.Now.Before(rec.Deletion.RetainUntil) {
		plan.RetainUntil = rec.Deletion.RetainUntil
	}
	unskipped, err := c.decideOperatorDelete(v, i, rec.InstanceID, lifecycle.Skips{})
	if err != nil {
		return plan, err
	}
	i.Record = unskipped.Record
	plan.BackedUp, plan.BackupSkipped = rec.Last().AwaitsBackup(), skip.Backup && unskipped.Record.Last().AwaitsBackup()
	if skip.PreDelete {
		plan.Skipped = i.PreDelete()
	} else {
		plan.Errands = i.PreDelete()
	}
	active, err := v.RunsBeforeDelete(rec)
	plan.AwaitsRun = len(active) > 0
	return plan, err
}

func cannotDelete(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot delete instance %q: %w", id, lifecycle.Explain(err))
}
