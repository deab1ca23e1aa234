package lifecycle

import (
	"time"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A quota is one limit that a record is about to count towards.
type quota struct {
	limit  int
	planID string // "" for the whole service
	perOrg bool
}

// Admit applies max_instances and max_instances_per_org to a record that is about to
// replace i's. list returns all instances, and is called only if a limit applies. An instance
// counts until it is deleted, and while its plan changes it counts for both plans. One that
// cannot be read counts for every plan and organization that it may have.
func Admit(i Instance, rec *record.Record, svc *service.Service, list func() (List, error), now time.Time) error {
	if rec.Last().Origin == record.ByAdoption { // it runs already
		return nil
	}
	quotas := i.joins(svc, svc.Plan(rec.Desired.PlanID), now)
	if len(quotas) == 0 || rec.Drill {
		return nil
	}
	others, err := list()
	if err != nil {
		return err
	}
	for _, q := range quotas {
		used := len(others.UnreadableOf(svc.Name))
		for _, other := range others.Instances {
			if q.counts(other, rec, now) {
				used++
			}
		}
		if used >= q.limit {
			return q.refusal(svc)
		}
	}
	return nil
}

// joins returns the quotas that an instance does not count towards yet. plan may be nil.
func (i Instance) joins(svc *service.Service, plan *service.Plan, now time.Time) (quotas []quota) {
	add := func(planID string, overall, perOrg *int) {
		if overall != nil {
			quotas = append(quotas, quota{*overall, planID, false})
		}
		if perOrg != nil {
			quotas = append(quotas, quota{*perOrg, planID, true})
		}
	}
	state := i.State(now)
	if state == Absent || state == Deleted {
		add("", svc.MaxInstances, svc.MaxInstancesPerOrg)
	}
	if plan != nil && !i.occupies(plan.ID, state) {
		add(plan.ID, plan.MaxInstances, plan.MaxInstancesPerOrg)
	}
	return quotas
}

// counts reports whether another instance takes up room that rec needs.
func (q quota) counts(other Instance, rec *record.Record, now time.Time) bool {
	switch o := other.Record; {
	case o.ServiceID != rec.ServiceID, o.InstanceID == rec.InstanceID, o.Drill:
		return false
	case q.perOrg && (o.Organization != rec.Organization || !o.OpenTo(rec.Owner)):
		return false
	case q.planID != "":
		return other.occupies(q.planID, other.State(now))
	}
	return other.State(now) != Deleted
}

func (q quota) refusal(svc *service.Service) error {
	subject, scope, key := "service "+svc.Catalog.Name, "", "max_instances"
	if q.planID != "" {
		subject = "plan " + svc.Plan(q.planID).Name
	}
	if q.perOrg {
		scope, key = " for each organization", "max_instances_per_org"
	}
	return Refuse(InvalidRequest, "The %s has reached its limit of %d instances%s. Delete an instance, or ask the service's operator to raise %s.", subject, q.limit, scope, key)
}

func (i Instance) occupies(planID string, state State) bool {
	if state == Ready { // the record may not show the success yet
		return i.Record.Desired.PlanID == planID
	}
	return state != Deleted && i.HasPlan(planID)
}
