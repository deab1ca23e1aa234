package lifecycle

import (
	"net/http"
	"time"

	"github.com/epoq-broker/epoq/templates"
)

// Admit applies max_instances to a record that is about to replace i's. fleet
// lists all instances, and is called only if a limit applies. An instance counts
// until it is deleted, and while its plan changes it counts for both plans.
func Admit(i Instance, record *templates.Record, service *templates.Service, fleet func() ([]Instance, error), now time.Time) error {
	state, plan := i.State(now), service.Plan(record.Desired.PlanID)
	isNew := state == Absent || state == Deleted
	joinsService := service.MaxInstances != nil && isNew
	joinsPlan := plan != nil && plan.MaxInstances != nil && !i.occupies(plan.ID, state)
	if !joinsService && !joinsPlan {
		return nil
	}
	others, err := fleet()
	if err != nil {
		return err
	}
	inService, inPlan := 0, 0
	for _, other := range others {
		if other.Record.ServiceID != record.ServiceID || other.Record.InstanceID == record.InstanceID {
			continue
		}
		state := other.State(now)
		if state != Deleted {
			inService++
		}
		if other.occupies(record.Desired.PlanID, state) {
			inPlan++
		}
	}
	const advice = "Delete an instance, or ask the service's operator to raise max_instances."
	switch {
	case joinsService && inService >= *service.MaxInstances:
		return Refuse(http.StatusBadRequest, "The service %s has reached its limit of %d instances. %s", service.Catalog.Name, *service.MaxInstances, advice)
	case joinsPlan && inPlan >= *plan.MaxInstances:
		return Refuse(http.StatusBadRequest, "The plan %s has reached its limit of %d instances. %s", plan.Name, *plan.MaxInstances, advice)
	}
	return nil
}

func (i Instance) occupies(planID string, state State) bool {
	if state == Ready { // the record may not show the success yet
		return i.Record.Desired.PlanID == planID
	}
	return state != Deleted && i.HasPlan(planID)
}
