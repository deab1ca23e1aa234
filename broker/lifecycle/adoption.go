package lifecycle

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An adoption is recorded as a create that has succeeded, since the instance runs and holds data, and an
// update whose deploy only adds the marker. Until that has succeeded, nothing else may change the instance.

// A Found deployment is one that another broker, or a person, has made.
type Found struct {
	Deployment, Director string
	// InClear are the model's variables whose values its manifest has in clear.
	InClear []string
}

// Adopting reports whether the latest operation is an adoption that has not succeeded.
func (i Instance) Adopting(now time.Time) bool {
	return i.Record != nil && i.Record.Last().Origin == record.ByAdoption && i.State(now) != Ready
}

// AdoptionWasTried reports whether the deploy of an adoption has had its turn. One that has only timed out has not.
func (i Instance) AdoptionWasTried(now time.Time) bool {
	status := i.Status(now)
	return status.State != completion.InProgress && status.Cause != completion.TimedOut
}

// AwaitsMarker reports whether a deploy of the desired values would be an adoption's.
func (i Instance) AwaitsMarker() bool {
	last := i.Record.Last()
	return last.Origin == record.ByAdoption && i.Actual.Deployed != last.Epoq
}

// ErrAdopting refuses a tenant's request for an instance that is not adopted yet.
var ErrAdopting = Refuse(OperationRunning, "The service's operator is moving the instance to this broker, so nothing was changed. Try again later.")

// AdmitsAdoption refuses a deployment whose id has a record, unless that is of an earlier adoption of it.
func (i Instance) AdmitsAdoption(svc *service.Service, found Found, now time.Time) error {
	rec := i.Record
	switch state := i.State(now); {
	case state == Absent:
		return nil
	case rec.Deployment != found.Deployment:
		return decline("its id is that of another instance, which has the deployment %s", rec.Deployment)
	case rec.Service != svc.Name:
		return decline("it is an instance of the service %s", rec.Service)
	case rec.DirectorName() != found.Director:
		return decline("its id is that of an instance on the director %s", rec.DirectorName())
	case rec.Adoption == nil:
		return decline("it has a record already, of an instance that this broker has made")
	case state == Deleted, state == Deleting:
		return decline("its record says that it is %s", state)
	}
	return nil
}

// AdoptDeployment decides to take one over. req has all the parameters that it runs with, and is otherwise as for a create.
func AdoptDeployment(i Instance, svc *service.Service, req Request, found Found, now time.Time) (Decision, error) {
	if err := i.AdmitsAdoption(svc, found, now); err != nil {
		return Decision{}, err
	}
	if i.State(now) == Updating {
		return Decision{}, Refuse(OperationRunning, "it is updating; try again when that has finished")
	}
	req.Parameters = withoutDefaults(svc, req)
	created, err := Provision(Instance{Actual: i.Actual, Overrides: i.Overrides, OverridesErr: i.OverridesErr}, svc, req, now)
	if err != nil {
		return Decision{}, err
	}
	rec := created.Record
	if rec.HasNestedBroker() {
		return Decision{}, decline("the service has a nested broker, which knows nothing of the instance")
	}
	if plan := svc.Plan(req.PlanID); !svc.OffersOn(found.Director, plan) {
		return Decision{}, decline("the service file does not offer the plan %s on the director %s", plan.Name, found.Director)
	}
	own, _ := svc.For(rec.Desired)
	rec.Deployment, rec.Adoption = found.Deployment, &record.Adoption{Adapter: own.Adapter, CredHubRef: svc.CredHubRef, InClear: found.InClear}
	rec.PlaceOn(found.Director)
	created.From(record.ByAdoption)
	first := lastOf(rec)
	first.Outcome, first.Description, first.Finished = completion.Succeeded, "The instance is ready.", first.Started
	if i.Record != nil {
		i.continueIn(rec, now)
	}
	rec.History = rec.History.With(rec.Desired, record.Succeeded)

	i.Record = rec
	op := i.begin(rec, record.Update, "", now)
	op.Origin, op.PreUpgrade = record.ByAdoption, nil
	return Decision{Record: rec, Write: DesiredState, Async: true, Verb: "adopt"}, nil
}

// withoutDefaults leaves out what the tenant need not have chosen, so that another plan brings its own default.
func withoutDefaults(svc *service.Service, req Request) map[string]any {
	plan := cmp.Or(svc.Plan(req.PlanID), &service.Plan{})
	schemas, _ := svc.SchemasFor(svc.AtVersion(record.Values{PlanID: plan.ID}, plan.Version()))
	defaults, chosen := schemas.Instance.Create.Fill(map[string]any{}), map[string]any{}
	maps.Copy(chosen, req.Parameters)
	maps.DeleteFunc(chosen, func(key string, value any) bool {
		return params.Equal(map[string]any{key: value}, map[string]any{key: defaults[key]})
	})
	return chosen
}

// continueIn gives a new record what must stay of an earlier adoption's.
func (i Instance) continueIn(rec *record.Record, now time.Time) {
	before := i.withOutcome(now)
	rec.Operations, rec.History, rec.Desired.Epoq = before.Operations, before.History, before.Desired.Epoq
	rec.Hold, rec.Recreated, rec.Desired.Name = before.Hold, before.Recreated, cmp.Or(rec.Desired.Name, before.Desired.Name)
	rec.Placed, rec.PlacedVars = before.Placed, before.PlacedVars
	rec.Adoption.Adapter = cmp.Or(before.Adoption.Adapter, rec.Adoption.Adapter)
	rec.Adoption.CredHubRef = before.Adoption.CredHubRef || rec.Adoption.CredHubRef
	rec.Adoption.InClear = slices.Compact(slices.Sorted(slices.Values(slices.Concat(before.Adoption.InClear, rec.Adoption.InClear))))
}
