package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A change has the values that are applied, and what a request makes of them.
type change struct{ from, to record.Values }

// change works out what a PATCH asks for, and refuses what a tenant may not have.
func (i Instance) change(svc *service.Service, req Request, now time.Time) (change, error) {
	inForce := i.InForce(now)
	applied, start := inForce[0], i.Start(svc, now)
	if i.Superseded() && applied.Version != i.Record.Desired.Version {
		applied = svc.AtVersion(applied, applied.Version)
		start = applied
	}
	applied.PlanID = cmp.Or(applied.PlanID, req.PreviousPlanID, req.PlanID) // COAB's oldest files have none
	start.PlanID = cmp.Or(start.PlanID, applied.PlanID)
	req.PreviousPlanID = cmp.Or(req.PreviousPlanID, i.ToldPlan(now))

	next, err := withPlanAndVersion(applied, start, svc, req)
	if err != nil {
		return change{}, err
	}
	next.Name = cmp.Or(req.Name, next.Name)
	base := applied
	base.Parameters, base.Given = start.Parameters, start.Given
	if next, err = withParameters(base, next, inForce, svc, req, now); err != nil {
		return change{}, err
	}
	if err := i.refuseUnknown(svc, req, next, append(slices.Clip(inForce), i.Record.Desired)); err != nil {
		return change{}, err
	}
	if err := allowPlanAfterAttempts(svc, inForce[1:], applied.PlanID, next.PlanID); err != nil {
		return change{}, err
	}
	if err := i.refuseBrokenRules(svc, req, inForce, next); err != nil {
		return change{}, err
	}
	if hold := i.holdAgainst(next.Version, now); hold != nil {
		return change{}, Refuse(NotPossible, "The request would upgrade the instance to version %s, and the service's operator has it %s", next.Version, hold)
	}
	if err := refuseFailedVersion(req.Facts, start, next); err != nil {
		return change{}, err
	}
	if applied.Name == "" && req.Version != "" { // a name heard of first in an upgrade is no rename
		applied.Name = next.Name
	}
	return change{applied, next}, nil
}

// allowPlanAfterAttempts judges a change of plan from each plan that the instance may be half way to.
func allowPlanAfterAttempts(svc *service.Service, attempts []record.Values, fromID, toID string) error {
	if fromID == toID {
		return nil
	}
	for _, attempt := range attempts {
		if err := allowPlanChange(svc, attempt.PlanID, toID); err != nil {
			return err
		}
	}
	return nil
}

// withPlanAndVersion returns next on the plan, and at the version, that a request asks for. base is what is applied.
func withPlanAndVersion(base, next record.Values, svc *service.Service, req Request) (record.Values, error) {
	// Cloud Foundry sends the plan that it knows of with every update.
	changesPlan := !slices.Contains([]string{"", req.PreviousPlanID, base.PlanID}, req.PlanID)
	if changesPlan {
		if err := allowPlanChange(svc, next.PlanID, req.PlanID); err != nil {
			return next, err
		}
		next.PlanID = req.PlanID
	}
	plan := cmp.Or(svc.Plan(next.PlanID), &service.Plan{Name: next.PlanID})

	keepsVersion := slices.Contains([]string{"", base.Version, next.Version, req.PreviousVersion}, req.Version)
	switch upgrades := higher(plan.Version(), next.Version); {
	case !keepsVersion && req.Version != plan.Version():
		return next, versionConflict(req.Version, plan)
	case upgrades && (changesPlan || !keepsVersion):
		next = svc.AtVersion(next, plan.Version())
	case !keepsVersion && !changesPlan:
		return next, Refuse(VersionConflict, "The instance has version %s, and %s is not higher. Versions never go down.", next.Version, req.Version)
	}
	return next, nil
}

// withParameters returns next with a request's parameters. base is what is applied,
// with the parameters from which the request starts.
func withParameters(base, next record.Values, inForce []record.Values, svc *service.Service, req Request, now time.Time) (record.Values, error) {
	if svc.Parent != nil {
		if err := keepsParent(base.Parameters, req.Parameters); err != nil {
			return next, err
		}
	}
	schemas, known := svc.SchemasFor(next)
	if !known && !params.Equal(params.Merge(base.Parameters, req.Parameters), base.Parameters) {
		return next, Refuse(InvalidRequest, "The instance's plan is no longer offered. Move it to another plan to change its parameters.")
	}
	create, update := schemas.Instance.Create.WithSecrets(req.Secrets), schemas.Instance.Update.WithSecrets(req.Secrets)
	patch, err := params.KeepSecrets(base.Parameters, req.Parameters)
	if err == nil {
		err = checkPatch(base.Parameters, patch, create, update)
	}
	if err != nil {
		return next, Invalid(err)
	}

	all, chosen := create.Fill(params.Merge(base.Parameters, patch)), params.Merge(given(base), patch)
	changed := !params.Equal(all, create.Fill(base.Parameters))
	if !changed && sameValues(base, next) { // a default added to the schema since is no reason to deploy
		if params.Keeps(chosen, base.Parameters) { // the tenant may have chosen a default, or given up that choice
			setParameters(&next, base.Parameters, chosen)
		}
		return next, nil
	}
	changesPlan := next.PlanID != base.PlanID
	if changesPlan {
		setParameters(&next, all, chosen)
		all = withPlanDefaults(svc, inForce, next)
	}
	if changed || changesPlan {
		if all, err = fitted(create, all, chosen); err != nil {
			return next, Invalid(err)
		}
	}
	setParameters(&next, all, chosen)
	if err := checkWindow(svc, req.Parameters, base.Parameters, next.Parameters, now); err != nil {
		return next, Invalid(err)
	}
	return next, nil
}

// checkPatch judges what a request has sent, apart from its result.
func checkPatch(base, patch map[string]any, create, update service.Schema) error {
	// COA's models break when the labels under x-osb-cmdb are left only in previous_values.
	for _, key := range []string{service.ParentKey, "x-osb-cmdb"} {
		if value, sent := patch[key]; sent && params.Removes(base[key], value) {
			return fmt.Errorf("parameters.%s cannot be removed, nor can any part of it", key)
		}
	}
	before := create.Fill(base)
	// Kubernetes sends every parameter each time, also those that only a create may set.
	if sent := params.Merge(nil, patch); update.ValidatePart(sent) != nil {
		changes := params.Changes(before, sent)
		if err := update.ValidatePart(changes); err != nil && len(changes) > 0 {
			return err
		}
	}
	// A null changes a parameter as much as a value does. One that no schema takes any more can always go.
	for key, value := range params.Reset(patch, before, create.Fill(params.Merge(base, patch))) {
		reset := map[string]any{key: value}
		if err := update.ValidatePart(reset); err != nil && create.ValidatePart(reset) == nil {
			return fmt.Errorf("parameters.%s cannot be reset: %w", key, err)
		}
	}
	return nil
}

// fitted returns parameters that satisfy a schema. An old default must not block a tenant who never chose it.
func fitted(create service.Schema, all, chosen map[string]any) (map[string]any, error) {
	err := create.Validate(all)
	if err != nil {
		all = create.Fill(params.Replace(all, create.Fill(chosen), func(part map[string]any) bool { return create.ValidatePart(part) != nil }))
		err = create.Validate(all)
	}
	return all, cmp.Or(err, params.CheckSize(chosen))
}
