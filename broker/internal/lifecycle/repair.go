package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// The decisions in this file are the operator's. Their refusals quote no
// parameter's value, since they are shown, logged and kept in a rollout's record.

// What an operator's operation has in place of the digest of a request.
const (
	RollbackRequest = "rollback"
	redeployRequest = "redeploy"
)

// Deploys reports whether a record has a deployment of its own.
func Deploys(record *templates.Record) bool {
	return record.Desired.Frozen != "" || record.Desired.Linked != ""
}

func decline(format string, args ...any) *Refusal {
	return Refuse(http.StatusUnprocessableEntity, format, args...)
}

// admitsOperator refuses an instance that an operator must not deploy now.
func (i Instance) admitsOperator(now time.Time) error {
	switch state := i.State(now); {
	case state == Absent:
		return decline("there is no record of it")
	case state == Deleted:
		return decline("it is deleted")
	case !Deploys(i.Record):
		return decline("it has no deployment of its own: it lives in its parent's")
	case state == Creating, state == Updating, state == Deleting:
		busy := Busy(state)
		busy.Description = fmt.Sprintf("it is %s; try again when that has finished", state)
		return busy
	case state == CreateFailed:
		return decline("creating it failed, so its tenant must delete it or create it again")
	case state == DeleteFailed:
		return decline("deleting it failed, and a deploy would bring back what its tenant wants gone")
	}
	return nil
}

var errSuperseded = decline("an epoq that its record never asked for is deployed; `epoq redeploy` takes over its values")

// Upgrade decides a rollout's step: the PATCH that asks for the target's
// version, against the service as it was when the rollout started.
func Upgrade(i Instance, service *templates.Service, target templates.RolloutTarget, now time.Time) (Decision, error) {
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, err
	}
	if i.Superseded() {
		return Decision{}, errSuperseded
	}
	from := i.Current(now)
	if i.State(now) != Ready {
		from = keepAttempted(from, i.Record.Desired, service)
	}
	version := target.Versions[from.PlanID]
	switch {
	case service.Plan(from.PlanID) == nil || version == "":
		return Decision{}, decline("its plan is not in the catalog, or has no version")
	case higher(from.Version, version):
		return Decision{}, decline("it has had a try at the higher version %s, and versions never go down", from.Version)
	}

	then := *service
	then.Model, then.Layout, then.Catalog.Plans = target.Model, target.Layout, slices.Clone(service.Catalog.Plans)
	plan := then.Plan(from.PlanID)
	current := plan.Version() == version
	if !current {
		plan.MaintenanceInfo = &templates.MaintenanceInfo{Version: version}
		then.Errands, then.NestedBroker = target.Errands, target.NestedBroker
	}
	decision, err := Update(i, &then, Request{InstanceID: i.Record.InstanceID, ServiceID: i.Record.ServiceID, Version: version}, now)
	switch {
	case err != nil:
		return Decision{}, err
	case decision.Write != DesiredState:
		return Decision{}, decline("the upgrade would change nothing")
	case current: // a later version's schema says nothing about this one
		err = plan.Schemas.Instance.Create.Validate(decision.Record.Desired.Parameters)
	}
	if err != nil {
		return Decision{}, decline("the schema of version %s refuses %s", version, cmp.Or(keyAtFault.FindString(err.Error()), "its parameters"))
	}
	return decision, nil
}

// keyAtFault matches as much of a schema's complaint as names keys and no values.
var keyAtFault = regexp.MustCompile(`^parameters[^:]*(: (missing|additional) propert(y|ies) '[^']*'(, '[^']*')*( not allowed)?)?`)

// Redeploy decides to deploy an instance's values again. After a failed update
// those are the values from which a PATCH would go on.
func Redeploy(i Instance, service *templates.Service, now time.Time) (decision Decision, err error) {
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, err
	}
	if i.State(now) == Ready {
		record := i.settled(now)
		record.Terms = termsFor(record, service)
		i.begin(record, templates.Update, "", now)
		decision = Decision{Record: record, Write: DesiredState, Async: true}
	} else if decision, err = Update(i, service, Request{InstanceID: i.Record.InstanceID, ServiceID: i.Record.ServiceID}, now); err != nil {
		return Decision{}, err
	}
	decision.Label(redeployRequest)
	return decision, nil
}

// Label says on whose behalf the operation that d begins is made.
func (d Decision) Label(request string) {
	d.Record.Operations[len(d.Record.Operations)-1].Request = request
}

// ErrRefusedPlanChange is why a rollback needs force.
var ErrRefusedPlanChange = errors.New("the service file refuses that change of plan, which may lose data")

// Rollback decides to undo an instance's last change, be it one that succeeded
// or one that failed. force lets it undo a successful change of plan where a
// tenant could not. It also returns the values that it moves away from.
func Rollback(i Instance, service *templates.Service, force bool, now time.Time) (Decision, templates.Values, error) {
	var none templates.Values
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, none, err
	}
	if i.Superseded() {
		return Decision{}, none, errSuperseded
	}
	record := i.settled(now)
	ready, again := i.State(now) == Ready, record.Last().Request == RollbackRequest
	from, to := record.Desired, record.Deployed
	// A redeploy that failed is no change to undo, so the one before it is.
	deployed := ready || !again && sameValues(from, to)
	switch {
	case ready && again, deployed && higher(record.Previous.Version, from.Version):
		return Decision{}, none, decline("its last change was a rollback; to go forward again, upgrade it")
	case deployed:
		to = record.Previous
	case again:
		from, to = to, from
	}
	to = keepReserved(to, record.Deployed)
	switch {
	case to.Epoq.IsZero():
		return Decision{}, none, decline("it has no previous values on record")
	case deployed && sameValues(from, to):
		return Decision{}, none, decline("its last change left its plan, parameters and version as they were, and no earlier values are on record")
	case to.Linked != "" && (to.Version != from.Version || from.Linked == ""):
		return Decision{}, none, decline("its previous version was linked to the live model, so no copy of that version exists; rolling back a version needs `layout: pinned`. Revert the model in git instead")
	case deployed && !force && to.PlanID != from.PlanID && !slices.Contains(service.Targets(from.PlanID), service.Plan(to.PlanID)):
		return Decision{}, none, fmt.Errorf("it would go from the plan %s back to %s, and %w", from.PlanID, to.PlanID, ErrRefusedPlanChange)
	}
	record.Desired = to
	record.Terms = termsFor(record, service)
	i.begin(record, templates.Update, "", now).Request = RollbackRequest
	return Decision{Record: record, Write: DesiredState, Async: true}, from, nil
}

// RollbackVersion decides to undo an instance's last upgrade, and to keep the plan
// and parameters that its tenant may have changed since. It returns as Rollback does.
func RollbackVersion(i Instance, service *templates.Service, now time.Time) (Decision, templates.Values, error) {
	if i.admitsOperator(now) != nil || i.Superseded() || higher(i.Record.Desired.Version, i.Current(now).Version) {
		return Rollback(i, service, false, now) // which refuses, or undoes an upgrade that failed
	}
	record := i.settled(now)
	from := keepAttempted(i.Current(now), record.Desired, service)
	if record.Outgrown.Frozen == "" || !higher(from.Version, record.Outgrown.Version) {
		return Decision{}, from, decline("it has no earlier pinned version on record")
	}
	record.Desired = from
	record.Desired.Version, record.Desired.Frozen, record.Desired.Linked = record.Outgrown.Version, record.Outgrown.Frozen, ""
	record.Terms = termsFor(record, service)
	i.begin(record, templates.Update, "", now).Request = RollbackRequest
	return Decision{Record: record, Write: DesiredState, Async: true}, from, nil
}

// keepReserved returns v with what a rollback leaves as it is: the name, which is
// the platform's, and the parameters that are no part of a model.
func keepReserved(v, current templates.Values) templates.Values {
	all, sent := params.Merge(v.Parameters, nil), params.Merge(given(v), nil)
	for _, key := range []string{templates.ParentKey, "x-osb-cmdb", windowKey} {
		delete(all, key)
		delete(sent, key)
		if value, ok := current.Parameters[key]; ok {
			all[key], sent[key] = value, value
		}
	}
	v.Name = current.Name
	setParameters(&v, all, sent)
	return v
}

// AsIfReady returns a busy instance as it would be if its create or update
// succeeded, or its delete had never begun. It is for trials only.
func (i Instance) AsIfReady() Instance {
	record, last := i.edit()
	last.Kind, last.Epoq, last.Outcome = templates.Update, record.Desired.Epoq, completion.Succeeded
	record.Deployed = record.Desired
	return Instance{Record: record}
}
