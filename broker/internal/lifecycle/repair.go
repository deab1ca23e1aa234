package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// The decisions in this file are the operator's. Their refusals quote no
// parameter's value, since they are shown, logged and kept in a rollout's record.

// What an operator's operation has in place of the digest of a request.
const (
	RollbackRequest = "rollback"
	redeployRequest = "redeploy"
	UpgradeRequest  = "upgrade"
	DeleteRequest   = "delete"
	RolloutRequest  = "rollout " // and the rollout's id
)

// byOperator reports whether an operation is one that the platform did not ask for.
func byOperator(op record.Operation) bool {
	return slices.Contains([]string{RollbackRequest, redeployRequest, UpgradeRequest, DeleteRequest, DashboardRequest}, op.Request) || strings.HasPrefix(op.Request, RolloutRequest)
}

// Deploys reports whether a record has a deployment of its own.
func Deploys(rec *record.Record) bool {
	return rec.Desired.Frozen != "" || rec.Desired.Linked != ""
}

func decline(format string, args ...any) *Refusal {
	return Refuse(NotPossible, format, args...)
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
		return Refuse(OperationRunning, "it is %s; try again when that has finished", state)
	case state == CreateFailed:
		return decline("creating it failed, so its tenant must delete it or create it again")
	case state == DeleteFailed:
		return decline("deleting it failed, and a deploy would bring back what its tenant wants gone")
	case i.DeleteLost():
		return decline("a restore has taken its delete, so the platform may have forgotten it; `epoq doctor` says how to go on")
	}
	return nil
}

var errSuperseded = decline("an epoq that its record never asked for is deployed; `epoq redeploy` takes over its values")

// begun returns the operation that d begins.
func (d Decision) begun() *record.Operation { return &d.Record.Operations[len(d.Record.Operations)-1] }

// Recreate has the deploy that d begins recreate every machine, for the rollout with an id.
func (d Decision) Recreate(rollout string) { d.begun().Recreate = rollout }

// SkipPreUpgrade has the deploy that d begins go without its pre_upgrade errands.
func (d Decision) SkipPreUpgrade() { d.begun().PreUpgrade = nil }

// Label says on whose behalf the operation that d begins is made.
func (d Decision) Label(request string) { d.begun().Request = request }

// Allow says what the deploy that d begins may pass. A deployment that is built anew has a new nested broker.
func (d Decision) Allow(allow record.Allowances) {
	last := d.begun()
	last.Allow = allow
	if allow.Missing && d.Record.HasNestedBroker() {
		d.Record.Nested, last.Nested = "", true
	}
}

// Redeploy decides to try the desired values again. An instance that is superseded gets those of its marker.
func Redeploy(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, err
	}
	if i.Superseded() {
		return TakeOver(i, svc, false, now)
	}
	rec := i.withOutcome(now)
	decision := i.deploy(rec, rec.Desired, svc, redeployRequest, now)
	if i.State(now) == UpdateFailed {
		decision.Recreate(i.Record.Last().Recreate)
	}
	return decision, nil
}

// TakeOver decides to go on from the values in the marker of a superseded instance.
// upgrade moves it to the catalog's version, for when a restore has taken its own model.
func TakeOver(i Instance, svc *service.Service, upgrade bool, now time.Time) (Decision, error) {
	if i.aheadOfCatalog(svc) {
		return Decision{}, i.releaseLost()
	}
	req := Request{InstanceID: i.Record.InstanceID, ServiceID: i.Record.ServiceID}
	if plan := svc.Plan(i.Marked.PlanID); upgrade && plan != nil {
		req.Version = plan.Version()
	}
	decision, err := Update(i, svc, req, now)
	if err != nil {
		return Decision{}, withoutValues(err, i.Marked.Version)
	}
	decision.Label(redeployRequest)
	return decision, nil
}

// aheadOfCatalog reports whether a restore has taken the release that a superseded instance runs.
func (i Instance) aheadOfCatalog(svc *service.Service) bool {
	plan := svc.Plan(i.Marked.PlanID)
	return i.Superseded() && plan != nil && higher(i.Marked.Version, plan.Version()) && higher(i.Marked.Version, i.Record.Desired.Version)
}

func (i Instance) releaseLost() error {
	return decline("it runs version %s, which is above the catalog's: commit that release again, under that version or a higher one", i.Marked.Version)
}

// deploy begins an operator's operation. rec is what withOutcome returned.
func (i Instance) deploy(rec *record.Record, v record.Values, svc *service.Service, request string, now time.Time) Decision {
	guessed := v.Errands == nil && v.Version != rec.Desired.Version
	rec.Desired = v
	rec.Terms = settingsFor(rec, svc)
	i.begin(rec, record.Update, "", now).Request = request
	return Decision{Record: rec, Write: DesiredState, Async: true, ErrandsUnknown: guessed}
}

// Rollback decides to go back: after a failure to the last values that succeeded,
// and after a success by one change.
func Rollback(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, err
	}
	if i.Superseded() {
		return Decision{}, errSuperseded
	}
	rec, ready := i.withOutcome(now), i.State(now) == Ready
	from, to := rec.Desired, rec.Deployed
	if ready {
		to = rec.Previous
	}
	to = keepReserved(to, rec.Before())
	switch {
	case ready && (from.Restored || higher(to.Version, from.Version)):
		return Decision{}, decline("its last change was a rollback; to go forward again, upgrade it")
	case to.Epoq.IsZero():
		return Decision{}, decline("it has no previous values on record")
	case ready && sameValues(from, to):
		return Decision{}, decline("its last change left its plan, parameters and version as they were, and no earlier values are on record")
	case to.Linked != "" && (to.Version != from.Version || from.Linked == ""):
		return Decision{}, decline("its previous version was linked to the live model, so no copy of that version exists; rolling back a version needs `layout: pinned`. Revert the model in git instead")
	}
	// Giving up a redeploy, or a rollback, undoes no change.
	to.Restored = to.Restored || !from.Restored && !sameValues(keepReserved(from, to), to)
	return i.deploy(rec, to, svc, RollbackRequest, now), nil
}

// RollbackVersion decides to undo an instance's last upgrade, and to keep the plan
// and parameters that its tenant may have changed since.
func RollbackVersion(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, err
	}
	if i.Superseded() {
		return Decision{}, errSuperseded
	}
	rec, to := i.withOutcome(now), i.Start(svc, now)
	earlier := record.Values{Version: rec.Outgrown.Version, Frozen: rec.Outgrown.Frozen, Errands: rec.Outgrown.Errands}
	if higher(rec.Desired.Version, rec.Deployed.Version) { // the upgrade failed
		earlier = rec.Deployed
	} else if !higher(to.Version, earlier.Version) {
		earlier = record.Values{}
	}
	if earlier.Frozen == "" {
		return Decision{}, decline("it has no earlier pinned version on record; rolling back a version needs `layout: pinned`")
	}
	to = atVersionOf(to, earlier)
	to.Restored = true
	return i.deploy(rec, to, svc, RollbackRequest, now), nil
}

// Objections returns the limits of the service file, the hold, and the version that runs, that an operator would pass by deploying some values.
func Objections(i Instance, svc *service.Service, to record.Values, now time.Time) (objections []string) {
	h := i.History(now)
	if from := h.Applied.PlanID; from != "" && from != to.PlanID && !slices.Contains(svc.Targets(from), svc.Plan(to.PlanID)) {
		objections = append(objections, fmt.Sprintf("it would go from the plan %s to %s, and the service file refuses that change of plan, which may lose data", from, to.PlanID))
	}
	if !to.Restored && higher(h.Applied.Version, to.Version) {
		objections = append(objections, fmt.Sprintf("it would go back from version %s to %s, which nobody has asked for; an update by its tenant starts from what runs", h.Applied.Version, to.Version))
	}
	if hold := i.holdAgainst(to.Version, now); hold != nil {
		objections = append(objections, fmt.Sprintf("it would go to version %s, and it is %s", to.Version, hold))
	}
	for _, broken := range brokenRules(svc, h, to) {
		objections = append(objections, fmt.Sprintf("it would break the rule %s of the parameter %s", broken.rule, broken.name))
	}
	return objections
}

// keepReserved returns v with what a rollback leaves as it is: the name, which is
// the platform's, and the parameters that are no part of a model.
func keepReserved(v, current record.Values) record.Values {
	all, sent := params.Merge(v.Parameters, nil), params.Merge(given(v), nil)
	for _, key := range []string{service.ParentKey, "x-osb-cmdb", windowKey} {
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
	rec, last := i.edit()
	last.Kind, last.Epoq, last.Outcome = record.Update, rec.Desired.Epoq, completion.Succeeded
	rec.Deployed, rec.Applied, rec.Attempts = rec.Desired, record.Values{}, nil
	return Instance{Record: rec, Actual: completion.Actual{Enabled: true}, Overrides: i.Overrides, OverridesErr: i.OverridesErr}
}
