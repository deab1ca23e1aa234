package rollout

import (
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A trial is the decision to move one instance, with what that does to its disks.
type trial struct {
	lifecycle.Decision
	instances.Risk
}

// tryStep is decideStep, and refuses a destructive one unless the rollout allows those.
// A refusal is kept in the rollout's record, so it has no sizes: they may be a tenant's values.
func (c Controller) tryStep(v fleet.View, r record.Rollout, i lifecycle.Instance, svc *service.Service) (s trial, err error) {
	if s.Decision, err = decideStep(r, i, svc, v.Now); err != nil {
		return s, err
	}
	s.Risk = c.Instances.RiskOf(render.Change{View: v, Service: svc, Instance: i, To: s.Record.Desired})
	s.Allow(record.Allowances{Destructive: r.Policy.AllowDestructive})
	if len(s.Losses) == 0 || r.Policy.AllowDestructive {
		return s, nil
	}
	if s.Losses.Has(disks.Unknown) { // a new model that does not render is the better reason
		if _, err := c.Instances.Place(v, i, s.Record, svc); err != nil {
			return s, err
		}
	}
	return s, lifecycle.Refuse(lifecycle.NotPossible, "the change is destructive: %s; --allow-destructive moves it anyway", s.Losses.WithoutValues())
}
