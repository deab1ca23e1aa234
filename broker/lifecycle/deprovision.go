package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Deprovision decides a DELETE. It goes by the record when service is nil.
// approval says that a person approves the deletion of deployments.
func Deprovision(i Instance, svc *service.Service, req Request, approval bool, now time.Time) (Decision, error) {
	switch state := i.State(now); {
	case state == Absent, state == Deleted:
		return Decision{}, Refuse(Gone, "The instance does not exist.")
	case req.ServiceID != i.Record.ServiceID:
		return Decision{}, OtherService()
	case i.Adopting(now):
		return Decision{}, ErrAdopting
	case state == Deleting:
		return Decision{Record: i.Record, Async: true}, nil
	case state == Updating:
		return i.queueDelete(req.User, now)
	}
	return i.beginDelete(svc, req.User, approval, now), nil
}

func (i Instance) beginDelete(svc *service.Service, user string, approval bool, now time.Time) Decision {
	rec := i.withOutcome(now)
	// Errands run on the director's manifest, which a failed change of plan or version may not have replaced.
	running := *rec
	running.Desired = i.Running(now)
	if svc != nil {
		rec.Settings = settingsFor(&running, svc)
	} else if running.Desired.Errands != nil {
		rec.Settings.Errands = *running.Desired.Errands
	}
	// An earlier delete got as far as to drop the data, so the errands would back up nothing.
	if rec.Nested == record.Deprovisioned && !hasPreDelete(i.Record) {
		dropPreDelete(rec)
	}
	if rec.Drill {
		rec.Settings.RetainDeleted, rec.Settings.Backups = 0, record.BackupSettings{}
	}
	i.begin(rec, record.Delete, user, now)
	rec.Deletion.Approval = approval
	i.carrier().planDelete(rec, now)
	if i.holdsData(now) {
		backUpFirst(rec, record.BeforeDelete)
	}
	return Decision{Record: rec, Write: RecordOnly, Async: true}
}

// EverDeployed reports whether the instance has had a deployment that may hold its tenant's data.
func (i Instance) EverDeployed() bool { return i.HasResultInGit() || i.hasLostItsSuccess() }

// HasResultInGit reports whether either repository has the result of such a deploy. A restore may have taken it.
func (i Instance) HasResultInGit() bool { return len(i.Record.History) > 0 || i.Actual.HasManifest }

func hasPreDelete(rec *record.Record) bool { return len(rec.Settings.Errands.PreDelete) > 0 }

// dropPreDelete takes the pre_delete errands out of the settings, where every CI reads them.
// The next request gets them back from the instance's values or its service.
func dropPreDelete(rec *record.Record) {
	if !hasPreDelete(rec) {
		return
	}
	running := rec.History.Running().Epoq
	rec.EditValues(func(v *record.Values) {
		if v.Epoq == running && v.Errands == nil {
			v.Errands = new(rec.Settings.Errands)
		}
	})
	rec.Settings.Errands.PreDelete, rec.Settings.Errands.PreDeleteInstances = nil, nil
}

// DeletedByAbsence returns the token of a delete whose success rests only on files that are missing, or the
// zero token. Secrets that were read before the delete was seen to be dismantled may just not have them yet.
func (i Instance) DeletedByAbsence(now time.Time) Token {
	if i.Record == nil || i.Record.Hosted() {
		return Token{}
	}
	last := i.Record.Last()
	confirmed := last.Outcome != "" || i.Actual.Report.Says(last.Epoq, completion.Succeeded)
	if confirmed || keepsDeployment(i.Record.Deletion) || i.State(now) != Deleted {
		return Token{}
	}
	return TokenOf(i.Record)
}

// keepsDeployment reports whether a delete succeeds while its deployment is still there.
func keepsDeployment(deletion record.Deletion) bool {
	return deletion.Approval || !deletion.RetainUntil.IsZero()
}

func mustDeprovision(rec *record.Record) bool {
	nested := rec.Settings.NestedBroker
	return rec.AtNestedBroker() && nested.URL != "" && !nested.SkipDeprovision
}

// Undelete brings back a deleted instance whose deployment is still retained,
// as an update to its applied values. Its errors are for the operator.
func Undelete(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if state := i.State(now); state != Deleted {
		return Decision{}, fmt.Errorf("it is %s, not deleted", state)
	}
	switch deletion := i.Record.Deletion; {
	case deletion.RetainUntil.IsZero():
		return Decision{}, errors.New("its deployment was not retained: the service had no retain_deleted, or it never deployed")
	case !now.Before(deletion.RetainUntil) && i.Rewind() != LostAfterDelete:
		return Decision{}, fmt.Errorf("its retention ended at %s", deletion.RetainUntil.Format(time.RFC3339))
	// A replica whose clock is ahead may have ended the retention, but no pipeline deletes on its word alone.
	case deletion.Cleared && i.deletionHasBegun():
		return Decision{}, errors.New("its retention has ended, and its deletion has begun")
	}
	if i.aheadOfCatalog(svc) {
		return Decision{}, i.releaseLost()
	}
	rec := i.withOutcome(now)
	rec.Desired = i.Start(svc, now)
	rec.History = i.History(now)
	rec.Settings = settingsFor(rec, svc)
	i.begin(rec, record.Update, "", now).Origin = record.ByUndelete
	return Decision{Record: rec, Write: DesiredState, Async: true}, nil
}

func (i Instance) deletionHasBegun() bool {
	return i.Actual.Report.Epoq == i.Record.Last().Epoq || !i.Actual.HasManifest || i.Record.Nested == record.Deprovisioned
}
