package rollout

import (
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/operators"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A trial is the decision to move one instance, with what that does to its disks.
type trial struct {
	lifecycle.Decision
	destroys []operators.Destruction
	// unchecked says that the model cannot be rendered, so that its disks are not known.
	unchecked bool
}

// tryStep is Step, and refuses a destructive one unless the rollout allows those.
// A refusal is kept in the rollout's record, so it has no sizes: they may be a tenant's values.
func (c Controller) tryStep(v fleet.View, r record.Rollout, i lifecycle.Instance, svc *service.Service) (s trial, err error) {
	if s.Decision, err = Step(r, i, svc, v.Now); err != nil {
		return s, err
	}
	s.destroys, err = c.Instances.Destructive(v, i, svc, s.Record.Desired)
	s.unchecked = err != nil
	s.Allow(record.Allowances{Destructive: r.Policy.AllowDestructive})
	const advice = "; --allow-destructive moves it anyway"
	switch {
	case r.Policy.AllowDestructive, s.unchecked && c.Instances.Deployer == lifecycle.COA:
	case s.unchecked:
		// A new model that does not render is the better reason.
		if _, err := c.Instances.Place(v, i, s.Record, svc); err != nil {
			return s, err
		}
		return s, lifecycle.Refuse(lifecycle.NotPossible, "its present manifest is not known, so the change may be destructive"+advice)
	case len(s.destroys) > 0:
		for n := range s.destroys {
			s.destroys[n].From = ""
		}
		return s, lifecycle.Refuse(lifecycle.NotPossible, "the change is destructive: %s"+advice, s.destruction())
	}
	return s, nil
}

func (s trial) destruction() string {
	var texts []string
	for _, d := range s.destroys {
		texts = append(texts, d.String())
	}
	return strings.Join(slices.Compact(texts), "; ")
}
