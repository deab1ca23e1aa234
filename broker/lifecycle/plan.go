package lifecycle

import (
	"cmp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// HasPlan reports whether the instance is, may be or is believed to be on a plan.
// Requests may name such a plan even after it has left the catalog.
func (i Instance) HasPlan(id string) bool { return slices.Contains(i.Plans(), id) }

// Plans returns the ids for which HasPlan is true.
func (i Instance) Plans() []string {
	if i.Record == nil {
		return nil
	}
	rec := i.Record
	ids := []string{rec.Desired.PlanID, rec.History.Succeeded().PlanID}
	for _, v := range append(rec.History.Attempts(), rec.History.Running()) {
		ids = append(ids, v.PlanID)
	}
	return append(ids, cmp.Or(rec.ToldPlanID, rec.Desired.PlanID))
}

func allowPlanChange(svc *service.Service, fromID, toID string) error {
	to, targets := svc.Plan(toID), svc.Targets(fromID)
	switch {
	case fromID == toID, slices.Contains(targets, to):
		return nil
	case to == nil:
		return UnknownPlan(svc, toID)
	}
	var names []string
	for _, plan := range targets {
		names = append(names, plan.Name)
	}
	from := cmp.Or(svc.Plan(fromID), &service.Plan{Name: fromID})
	refusal := Refuse(NotPossible, "The plan cannot be changed from %s to %s. Plans allowed from %s: %s.",
		from.Name, to.Name, from.Name, cmp.Or(strings.Join(names, ", "), "none"))
	refusal.Final = true
	return refusal
}

// withPlanDefaults returns the parameters of an instance that changes its plan, with the new plan's default
// in place of each value that its tenant never chose, unless that would break the parameter's rule.
func withPlanDefaults(svc *service.Service, inForce []record.Values, next record.Values) map[string]any {
	schemas, _ := svc.SchemasFor(next)
	fill, before := schemas.Instance.Create.Fill, next.Parameters
	// A default is that of a key, in an object that exists, or part of the default of a whole object.
	defaults := params.Merge(fill(params.Objects(before)), fill(nil))
	next.Parameters = params.WithDefaults(before, given(next), defaults)
	for _, broken := range brokenRules(svc, inForce, next) {
		value, _ := params.AtKeys(before, broken.holder)
		next.Parameters = params.SetAtKeys(next.Parameters, broken.holder, value)
	}
	return next.Parameters
}
