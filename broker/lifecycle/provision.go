package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Provision decides a PUT.
func Provision(i Instance, svc *service.Service, req Request, now time.Time) (Decision, error) {
	state, plan := i.State(now), svc.Plan(req.PlanID)
	if state == Creating || state == Ready || state == UpdateFailed {
		// A repeat is answered even if the catalog has changed since the first request.
		if i.sameOwner(req) && i.Record.CopyOf == req.CopyOf && asksFor(i.Running(now), svc, req) {
			return Decision{Record: i.Record, Async: state == Creating || i.createAwaitsRecord(now)}, nil
		}
	}
	if plan == nil {
		return Decision{}, UnknownPlan(svc, req.PlanID)
	}
	if req.Version != "" && req.Version != plan.Version() {
		return Decision{}, versionConflict(req.Version, plan)
	}
	if err := i.admitsCreate(state, req, now); err != nil {
		return Decision{}, err
	}

	if svc.Parent != nil {
		if err := namesParent(req.Parameters); err != nil {
			return Decision{}, err
		}
	}

	desired := svc.AtVersion(record.Values{PlanID: plan.ID, Name: req.Name}, plan.Version())
	schemas, _ := svc.SchemasFor(desired)
	schema := schemas.Instance.Create.WithSecrets(req.Secrets)
	setParameters(&desired, schema.Fill(req.Parameters), req.Parameters)
	if err := cmp.Or(schema.Validate(desired.Parameters), checkWindow(svc, req.Parameters, nil, desired.Parameters, now)); err != nil {
		return Decision{}, Invalid(err)
	}
	var stored []record.Values
	if state == CreateFailed { // it may be sent again as it was
		stored = append(stored, i.Record.Desired)
	}
	if err := i.refuseUnknown(svc, req, desired, stored); err != nil {
		return Decision{}, err
	}
	rec := &record.Record{
		InstanceID:   req.InstanceID,
		Deployment:   svc.DeploymentName(req.InstanceID),
		Service:      svc.Name,
		ServiceID:    req.ServiceID,
		Owner:        req.Owner,
		Platform:     req.Platform,
		Organization: req.Organization,
		Space:        req.Space,
		Context:      req.Context,
		CopyOf:       req.CopyOf,
		Desired:      desired,
		ToldPlanID:   plan.ID,
	}
	if svc.Parent != nil { // Attach completes it
		rec.Parent.InstanceID, _ = req.Parameters[service.ParentKey].(string)
	}
	if i.Record != nil {
		leftAtBroker := state != Deleted && i.Record.AtNestedBroker()
		leftOnParent := leftAtBroker && i.Record.Hosted()
		if i.Record.Hosted() != rec.Hosted() || leftOnParent && i.Record.Parent.InstanceID != rec.Parent.InstanceID {
			return Decision{}, Refuse(Conflict, "Part of an earlier instance with this id may be left elsewhere. Choose another id.")
		}
		if leftAtBroker {
			rec.Nested, rec.Parent.Database = record.Requested, i.Record.Parent.Database
		}
		rec.NestedCall = i.Record.NestedCall
		rec.Adoption = i.Record.Adoption // what is left under its name must still go
		rec.Deployment, rec.Operations = i.Record.Deployment, i.withOutcome(now).Operations
	}
	rec.Settings = settingsFor(rec, svc)
	i.begin(rec, record.Create, req.User, now).Request = params.Digest(req.Parameters, req.ServiceID, req.PlanID, req.Organization, req.Space)
	return Decision{Record: rec, Write: DesiredState, Async: true}, nil
}

func (i Instance) sameOwner(req Request) bool {
	return i.Record.ServiceID == req.ServiceID && i.Record.Organization == req.Organization && i.Record.Space == req.Space
}

// asksFor reports whether a PUT asks for the given values, defaults aside.
func asksFor(v record.Values, svc *service.Service, req Request) bool {
	plan := cmp.Or(svc.Plan(req.PlanID), &service.Plan{})
	schemas, _ := svc.SchemasFor(v)
	fill := schemas.Instance.Create.Fill
	if req.PlanID != v.PlanID || req.Resent || !slices.Contains([]string{"", v.Version, plan.Version()}, req.Version) {
		return false
	}
	return params.Equal(req.Parameters, given(v)) || params.Equal(fill(req.Parameters), fill(v.Parameters))
}

func (i Instance) admitsCreate(state State, req Request, now time.Time) error {
	switch {
	case state == Absent:
		return nil
	case state == Deleting:
		return Busy(state)
	case state != CreateFailed && state != Deleted:
		return Refuse(Conflict, "An instance with this id exists already, and is not what this request asks for.")
	case !i.sameOwner(req):
		// The deployment's disks and passwords may be left.
		return Refuse(Conflict, "This id has been used for another service, organization or space. Choose another.")
	case now.Before(i.Record.Deletion.PurgeUntil):
		// It would deploy with passwords that are being removed.
		return Busy(Deleting)
	case state == Deleted && i.Actual.Present() && !keepsDeployment(i.Record.Deletion):
		// The secrets are read first, and may be from before the deletion that the record shows.
		return Busy(Deleting)
	case state == Deleted && (i.Actual.Present() || !i.Record.Deletion.Cleared):
		return Refuse(Conflict, "The deployment of a deleted instance with this id is still kept. Choose another id.")
	case state == Deleted && i.Record.IsDatabase() && i.Record.Deletion.Gone.IsZero():
		// A new record would forget the database that is yet to be dropped.
		return Busy(Deleting)
	}
	return nil
}
