package lifecycle

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// The decisions in this file are a rollout's, or `epoq upgrade`'s. None changes a plan or a parameter,
// and no refusal quotes a parameter's value.

// admitsRollout refuses an instance whose plan or parameters are not known for certain.
func (i Instance) admitsRollout(now time.Time) error {
	if err := i.admitsOperator(now); err != nil {
		return err
	}
	running := i.Running(now)
	switch {
	case i.Superseded():
		return errSuperseded
	case i.Rewind() != NotRewound:
		return decline("a repository may have been restored, so what it runs is not known: run `epoq doctor`")
	case i.Actual.Unreadable != nil:
		return decline("a file of its in the secrets repository cannot be read, so what it runs is not known: run `epoq doctor`")
	case slices.ContainsFunc(i.MayRun(now), func(v record.Values) bool {
		// An upgrade that failed may have added a default, and will again.
		return v.PlanID != running.PlanID || !params.Equal(given(v), given(running))
	}):
		return decline("a failed change of its plan or parameters may be partly applied, so they are not known: settle them with `epoq redeploy` or `epoq rollback`")
	}
	return nil
}

// Upgrade decides a rollout's step: the PATCH that asks for the target's
// version, against the service as it was when the rollout started.
func Upgrade(i Instance, svc *service.Service, target record.RolloutTarget, now time.Time) (Decision, error) {
	if err := i.admitsRollout(now); err != nil {
		return Decision{}, err
	}
	from := i.Start(svc, now)
	version := target.Versions[from.PlanID]
	switch hold := i.holdAgainst(version, now); {
	case hold != nil:
		return Decision{}, Held(hold)
	case svc.Plan(from.PlanID) == nil || version == "":
		return Decision{}, decline("its plan is not in the catalog, or has no version")
	case higher(from.Version, version):
		return Decision{}, decline("it has had a try at the higher version %s, and versions never go down", from.Version)
	}

	then := *svc
	then.Model, then.Layout, then.Catalog.Plans = target.Model, target.Layout, slices.Clone(svc.Catalog.Plans)
	plan := then.Plan(from.PlanID)
	current := plan.Version() == version
	if !current {
		plan.MaintenanceInfo = &service.MaintenanceInfo{Version: version}
		then.Errands, then.NestedBroker = target.Errands, target.NestedBroker
		if target.Layout == record.Pinned { // the frozen version has what each plan had of its own
			then.Variants = nil
		}
	}
	decision, err := Update(i, &then, Request{InstanceID: i.Record.InstanceID, ServiceID: i.Record.ServiceID, Version: version}, now)
	switch {
	case err != nil:
		return Decision{}, withoutValues(err, version)
	case decision.Write != DesiredState:
		return Decision{}, decline("the upgrade would change nothing")
	case !params.Keeps(from.Parameters, decision.Record.Desired.Parameters):
		return Decision{}, decline("the schema of version %s refuses a default that it runs with", version)
	}
	to := decision.Record.Desired
	if own, frozen := then.For(to); frozen || current { // a later version's schema says nothing about this one
		if err := own.Plan(to.PlanID).Schemas.Instance.Create.Validate(to.Parameters); err != nil {
			return Decision{}, withoutValues(Invalid(err), version)
		}
	}
	return decision, nil
}

// withoutValues rewords a refusal of parameters, which is written for their tenant.
func withoutValues(err error, version string) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Kind == InvalidRequest {
		return decline("the schema of version %s refuses %s", version, cmp.Or(refusal.keys, "its parameters"))
	}
	return err
}

// Reapply decides the step of a rollout that only redeploys: the applied values again.
func Reapply(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if err := i.admitsRollout(now); err != nil {
		return Decision{}, err
	}
	from := i.Start(svc, now)
	if hold := i.holdAgainst(from.Version, now); hold != nil { // it would complete an upgrade that failed
		return Decision{}, Held(hold)
	}
	return i.deploy(i.withOutcome(now), from, svc, record.ByRedeploy, now), nil
}

// ErrUpToDate says that an instance has the catalog's version, or a higher one.
var ErrUpToDate = errors.New("it is up to date")

// UpgradeNow decides an operator's upgrade of one instance to the catalog's version.
func UpgradeNow(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if err := i.admitsRollout(now); err != nil {
		return Decision{}, err
	}
	target, running := svc.Target(), i.Running(now)
	if target.Versions[running.PlanID] != "" && !slices.ContainsFunc(append(i.InForce(now), i.History(now).Succeeded()), target.Above) {
		return Decision{}, ErrUpToDate
	}
	decision, err := Upgrade(i, svc, target, now)
	if err == nil {
		decision.From(record.ByUpgrade)
	}
	return decision, err
}
