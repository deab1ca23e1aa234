package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

var errRecordsInDoubt = Refuse(NotPossible, "The broker's records may not show what the instance runs, so nothing was changed. The service's operator must look into it first.")

// Update decides a PATCH.
func Update(i Instance, svc *service.Service, req Request, now time.Time) (Decision, error) {
	if err := i.admitsUpdate(svc, req, now); err != nil {
		return Decision{}, err
	}
	state := i.State(now)
	if state == Updating && i.Record.Last().Request == digestOfUpdate(req) {
		return Decision{Record: i.Record, Async: true}, nil
	}
	switch renames, err := i.renamesUnsettled(req, now); {
	case err != nil:
		return Decision{}, err
	case renames:
		return i.renameUnsettled(req)
	}
	if err := i.admitsDeploy(svc, state); err != nil {
		return Decision{}, err
	}
	c, err := i.change(svc, req, now)
	if err != nil {
		return Decision{}, err
	}
	rec, err := i.withPlatformsWord(svc, req, now)
	if err != nil {
		return Decision{}, err
	}
	switch deploys, err := i.needsDeploy(c, req, now); {
	case err != nil:
		return Decision{}, err
	case deploys:
		return i.beginUpdate(rec, c, svc, req, now), nil
	}
	return i.noteUpdate(rec, c, req, now), nil
}

func digestOfUpdate(req Request) string {
	return params.Digest(req.Parameters, req.PlanID, req.Version, req.Name)
}

// admitsUpdate refuses a request that is not for this instance.
func (i Instance) admitsUpdate(svc *service.Service, req Request, now time.Time) error {
	if req.PlanID != "" && svc.Plan(req.PlanID) == nil && !i.HasPlan(req.PlanID) {
		return UnknownPlan(svc, req.PlanID)
	}
	switch state := i.State(now); state {
	case Absent, CreateFailed, Deleted:
		return Missing(state)
	}
	if req.ServiceID != i.Record.ServiceID {
		return OtherService()
	}
	if i.DeleteIsQueued() {
		return Busy(Deleting)
	}
	if i.Adopting(now) {
		return ErrAdopting
	}
	return i.keepsCopyOf(req)
}

// admitsDeploy refuses an instance that is busy, or whose data a deploy might not find.
func (i Instance) admitsDeploy(svc *service.Service, state State) error {
	switch {
	case state == Creating, state == Updating, state == Deleting:
		return Busy(state)
	case svc.Hosted() != i.Record.Hosted():
		return Refuse(NotPossible, "The service has gained or lost its model since the instance was made, and an update would leave the data behind. Its operator must undo that.")
	case state == DeleteFailed && i.Actual.Report.Says(i.Record.Last().Epoq, completion.InProgress):
		// The director may yet finish, and this update would then make an empty instance.
		return Busy(Deleting)
	case state == DeleteFailed && i.Parent != nil && i.Parent.letsChildrenGo():
		return Refuse(NotPossible, "The instance's parent is deleted or being deleted, and takes the instance's data with it. Delete the instance again.")
	case i.Record.IsDatabase() && i.Record.Nested == record.Deprovisioned:
		return Refuse(NotPossible, "An earlier delete has dropped the instance's database, though it was reported as failed. Delete the instance again.")
	case i.Rewind() != NotRewound, i.aheadOfCatalog(svc):
		return errRecordsInDoubt
	}
	return nil
}

// letsChildrenGo reports whether a parent's delete has been accepted, which a hosted child whose own delete failed does not prevent.
func (i Instance) letsChildrenGo() bool {
	return i.Record == nil || i.DeleteIsQueued() || i.Record.Last().Kind == record.Delete
}

// withPlatformsWord returns a copy of the record with its last outcome, and with what a request tells of the platform's side.
func (i Instance) withPlatformsWord(svc *service.Service, req Request, now time.Time) (*record.Record, error) {
	rec := i.withOutcome(now)
	if i.HasPlan(req.PreviousPlanID) || svc.Plan(req.PreviousPlanID) != nil {
		putToldPlan(rec, req.PreviousPlanID)
	}
	return rec, putContext(rec, req)
}

// putContext keeps keys that a PATCH leaves out: Cloud Foundry sends some on PUT alone.
func putContext(rec *record.Record, req Request) error {
	merged := make(map[string]any, len(rec.Context))
	maps.Copy(merged, rec.Context)
	maps.Copy(merged, req.Context)
	if len(merged) > len(rec.Context) { // or new keys could add up without end
		if err := CheckContext(merged); err != nil {
			return err
		}
	}
	rec.Context = merged
	if rec.Space == "" {
		rec.Organization, rec.Space = req.Organization, req.Space
	}
	return nil
}

// needsDeploy reports whether a change must reach the director. After a failure every change must.
func (i Instance) needsDeploy(c change, req Request, now time.Time) (bool, error) {
	if i.State(now) != Ready || req.Resent {
		return true, nil
	}
	onlyNoted := withWindowOf(c.from, c.to.Parameters)
	onlyNoted.Name = c.to.Name
	if !sameValues(onlyNoted, c.to) {
		return true, nil
	}
	if c.from.Name == c.to.Name {
		return false, nil
	}
	return i.deploysName(req.Facts, now)
}

// noteUpdate decides an update of a ready instance that changes nothing on its machines.
func (i Instance) noteUpdate(rec *record.Record, c change, req Request, now time.Time) Decision {
	putToldPlan(rec, req.PlanID)
	noted := Decision{Record: rec, Write: RecordOnly}
	learnsPlan := rec.ToldPlanID != i.ToldPlan(now) || !slices.Equal(rec.OtherToldPlanIDs, i.OtherToldPlans(now))
	if learnsPlan || !params.Equal(rec.Context, i.Record.Context) {
		noted.Verb = "record context of"
	}
	if i.Adopted { // that alone is no reason to give it a record
		noted.Verb = ""
	}
	if !params.Equal(given(c.from), given(c.to)) { // the next change of plan must know
		rec.Desired.Given, noted.Verb = c.to.Given, "record the chosen parameters of"
		rec.History = rec.History.With(rec.Desired, record.Succeeded)
	}
	if !params.Equal(c.from.Parameters, c.to.Parameters) {
		putWindow(rec, c.to.Parameters)
		noted.Verb = "set the maintenance window of"
	}
	if c.from.Name != c.to.Name {
		putName(rec, c.to.Name)
		noted.Verb = renameVerb
	}
	if noted.Verb == "" {
		return Decision{Record: i.Record}
	}
	return noted
}

// beginUpdate decides to deploy a change.
func (i Instance) beginUpdate(rec *record.Record, c change, svc *service.Service, req Request, now time.Time) Decision {
	if i.Superseded() { // only the marker knew what runs
		rec.History = rec.History.With(c.from, record.Succeeded)
	}
	rec.Desired = c.to
	rec.Desired.RolledBack = c.from.RolledBack && c.from.SameSettings(c.to)
	rec.Settings = settingsFor(rec, svc)
	op := i.begin(rec, record.Update, req.User, now)
	op.Request, op.PlanID = digestOfUpdate(req), req.PlanID
	return Decision{Record: rec, Write: DesiredState, Async: true}
}

func sameValues(a, b record.Values) bool {
	return a.PlanID == b.PlanID && a.Version == b.Version && a.Name == b.Name && params.Equal(a.Parameters, b.Parameters)
}
