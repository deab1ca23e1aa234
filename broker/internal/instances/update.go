package instances

import (
	"cmp"
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Update accepts a PATCH.
func (c *Controller) Update(ctx context.Context, req lifecycle.Request) (Accepted, error) {
	accepted, err := c.acceptGuarded(ctx, req, func(sizes map[string]int64) Decider { return c.updater(req, sizes) })
	return accepted, c.unlessAwaitingAdoption(ctx, req.InstanceID, err)
}

// UpgradeForTenant is Update for a form on the dashboard, which may be sent twice. seen
// is the last operation that the form's page showed. The platform knows nothing of it.
func (c *Controller) UpgradeForTenant(ctx context.Context, req lifecycle.Request, seen completion.Epoq) error {
	_, err := c.acceptGuarded(ctx, req, func(sizes map[string]int64) Decider { return c.formUpgrader(req, seen, sizes) })
	return err
}

func (c *Controller) formUpgrader(req lifecycle.Request, seen completion.Epoq, sizes map[string]int64) Decider {
	return func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		svc, err := v.Service(req.ServiceID)
		if err != nil || i.Record == nil {
			return lifecycle.Decision{}, nil, cmp.Or(err, error(lifecycle.Missing(lifecycle.Absent)))
		}
		if repeat, err := lifecycle.JudgeUpgradeForm(i, svc, req, seen, v.Now); repeat || err != nil {
			return lifecycle.Decision{Record: i.Record}, svc, err
		}
		decision, svc, err := c.updater(req, sizes)(v, i, sealer)
		if err == nil && decision.Write == lifecycle.DesiredState {
			decision.From(record.ByDashboard)
		}
		return decision, svc, err
	}
}

func (c *Controller) updater(req lifecycle.Request, sizes map[string]int64) Decider {
	return func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		svc, err := v.Service(req.ServiceID)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		if err := v.Vanished(i, req.InstanceID); err != nil {
			return lifecycle.Decision{}, nil, err
		}
		if i, err = v.WithParent(i); err != nil {
			return lifecycle.Decision{}, nil, err
		}
		i = sealer.Instance(i, svc)
		req, err := lifecycle.WithCopyOf(req, svc)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		sealed, err := sealer.Request(req, i, svc, v.Now)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		sealed.Facts = c.facts(v, i, svc)
		decision, err := lifecycle.Update(c.keepingDisks(v, i, svc), svc.OfferedTo(v.Caller.Platform, i.Plans()...), sealed, v.Now)
		if err == nil && decision.Write == lifecycle.DesiredState {
			err = lifecycle.AdmitPlanOnDirector(i, svc, decision.Record.Desired.PlanID)
		}
		if err == nil && decision.Write == lifecycle.DesiredState {
			err = c.guardData(render.Change{View: v, Service: svc, Instance: i, To: decision.Record.Desired, Sizes: sizes}, decision, sealed.Parameters)
		}
		return decision, svc, err
	}
}
