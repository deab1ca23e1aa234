package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// The decisions in this file are the operator's. Their refusals quote no
// parameter's value, since they are shown, logged and kept in a rollout's record.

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
	case i.Record.Hosted() && i.Rewind() == NotRewound: // after a restore, nothing else lets it go on
		return decline("it has no deployment of its own: it lives in its parent's")
	case state == Creating, state == Updating, state == Deleting:
		return Refuse(OperationRunning, "it is %s; try again when that has finished", state)
	case i.Adopting(now):
		return decline("its adoption has not ended: run `epoq adopt` again")
	case state == CreateFailed:
		return decline("creating it failed, so its tenant must delete it or create it again")
	case state == DeleteFailed:
		return decline("deleting it failed, and a deploy would bring back what its tenant wants gone")
	case i.Rewind() == LostDelete:
		return decline("a restore has taken its delete, so the platform may have forgotten it; `epoq doctor` says how to go on")
	}
	return nil
}

var errSuperseded = decline("an epoq that its record never asked for is deployed; `epoq redeploy` takes over its values")

// Recreate has the deploy that d begins recreate every machine, for the rollout with an id.
func (d Decision) Recreate(rollout string) { lastOf(d.Record).Recreate = rollout }

// SkipPreUpgrade has the deploy that d begins go without its pre_upgrade errands.
func (d Decision) SkipPreUpgrade() { lastOf(d.Record).PreUpgrade = nil }

// From says who has asked for the operation that d begins, if that is no platform.
func (d Decision) From(origin record.Origin) {
	lastOf(d.Record).Origin, lastOf(d.Record).Request = origin, ""
}

// StepOf makes the operation that d begins a step of the rollout with an id.
func (d Decision) StepOf(rollout string) {
	d.From(record.ByRollout)
	lastOf(d.Record).Rollout = rollout
}

// Allow says what the deploy that d begins may pass. A deployment that is built anew has a new nested broker.
func (d Decision) Allow(allow record.Allowances) {
	last := lastOf(d.Record)
	last.Allow = allow
	if allow.MayLoseData() {
		backUpFirst(d.Record, record.BeforeDestructive)
	} else if allow.Missing { // there may be nothing to back up
		d.SkipBackup()
	}
	if allow.Missing && d.Record.HasNestedBroker() {
		d.Record.Nested, last.Nested = record.Requested, true // its state may be kept elsewhere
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
	decision := i.deploy(rec, rec.Desired, svc, record.ByRedeploy, now)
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
	decision.From(record.ByRedeploy)
	return decision, nil
}

// aheadOfCatalog reports whether a restore has taken the release that a superseded instance runs.
func (i Instance) aheadOfCatalog(svc *service.Service) bool {
	plan := svc.Plan(i.Marked.PlanID)
	if plan == nil || !i.Superseded() {
		return false
	}
	return higher(i.Marked.Version, plan.Version()) && higher(i.Marked.Version, i.Record.Desired.Version)
}

func (i Instance) releaseLost() error {
	return decline("it runs version %s, which is above the catalog's: commit that release again, under that version or a higher one", i.Marked.Version)
}

// deploy begins an operator's operation. rec is what withOutcome returned.
func (i Instance) deploy(rec *record.Record, v record.Values, svc *service.Service, origin record.Origin, now time.Time) Decision {
	guessed := v.Errands == nil && v.Version != rec.Desired.Version
	rec.Desired = v
	rec.Settings = settingsFor(rec, svc)
	i.begin(rec, record.Update, "", now).Origin = origin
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
	from, to := rec.Desired, rec.History.Succeeded()
	if ready {
		to = rec.History.Previous()
	}
	to = keepReserved(to, rec.History.Running())
	switch {
	case ready && (from.RolledBack || higher(to.Version, from.Version)):
		return Decision{}, decline("its last change was a rollback; to go forward again, upgrade it")
	case to.Epoq.IsZero():
		return Decision{}, decline("it has no previous values on record")
	case ready && sameValues(from, to):
		return Decision{}, decline("its last change left its plan, parameters and version as they were, and no earlier values are on record")
	case to.Linked != "" && (to.Version != from.Version || from.Linked == ""):
		return Decision{}, decline("its previous version was linked to the live model, so no copy of that version exists; rolling back a version needs `layout: pinned`. Revert the model in git instead")
	}
	// Giving up a redeploy, or a rollback, undoes no change.
	to.RolledBack = to.RolledBack || !from.RolledBack && !from.SameSettings(to)
	return i.deploy(rec, to, svc, record.ByRollback, now), nil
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
	earlier, _ := rec.History.BeforeUpgrade()                                                 // none has no model
	if succeeded := rec.History.Succeeded(); higher(rec.Desired.Version, succeeded.Version) { // the upgrade failed
		earlier = succeeded
	}
	if earlier.Frozen == "" {
		return Decision{}, decline("it has no earlier pinned version on record; rolling back a version needs `layout: pinned`")
	}
	to = atVersionOf(to, earlier)
	to.RolledBack = true
	return i.deploy(rec, to, svc, record.ByRollback, now), nil
}

// Objections returns the limits of the service file, the hold, and the version that runs, that an operator would pass by deploying some values.
func Objections(i Instance, svc *service.Service, to record.Values, now time.Time) (objections []string) {
	running := i.Running(now)
	if from := running.PlanID; from != "" && from != to.PlanID && !slices.Contains(svc.Targets(from), svc.Plan(to.PlanID)) {
		objections = append(objections, fmt.Sprintf("it would go from the plan %s to %s, and the service file refuses that change of plan, which may lose data", from, to.PlanID))
	}
	if !to.RolledBack && higher(running.Version, to.Version) {
		objections = append(objections, fmt.Sprintf("it would go back from version %s to %s, which nobody has asked for; an update by its tenant starts from what runs", running.Version, to.Version))
	}
	if hold := i.holdAgainst(to.Version, now); hold != nil {
		objections = append(objections, fmt.Sprintf("it would go to version %s, and it is %s", to.Version, hold))
	}
	for _, broken := range brokenRules(svc, i.InForce(now), to) {
		objections = append(objections, fmt.Sprintf("it would break the rule %s of the parameter %s", broken.rule, broken.name))
	}
	return objections
}

// keepReserved returns v with what a rollback leaves as it is: the name, which is
// the platform's, and the parameters that are no part of a model.
func keepReserved(v, current record.Values) record.Values {
	all, sent := params.Merge(v.Parameters, nil), params.Merge(given(v), nil)
	for _, key := range record.ReservedParameters {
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
	rec.History = rec.History.With(rec.Desired, record.Succeeded)
	return Instance{Record: rec, Actual: completion.Actual{Enabled: true}, Overrides: i.Overrides, OverridesErr: i.OverridesErr}
}
