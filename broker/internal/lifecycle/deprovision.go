package lifecycle

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/epoq-broker/epoq/templates"
)

// Deprovision decides a DELETE. It goes by the record when service is nil.
// approval says that a person approves the deletion of deployments.
func Deprovision(i Instance, service *templates.Service, req Request, approval bool, now time.Time) (Decision, error) {
	switch state := i.State(now); {
	case state == Absent, state == Deleted:
		return Decision{}, Refuse(http.StatusGone, "The instance does not exist.")
	case req.ServiceID != i.Record.ServiceID:
		return Decision{}, OtherService()
	case state == Deleting:
		return Decision{Record: i.Record, Async: true}, nil
	case state == Updating:
		return Decision{}, Busy(state)
	}
	record := i.settled(now)
	if service != nil {
		record.Terms = termsFor(record, service)
	}
	op := i.begin(record, templates.Delete, req.User, now)
	record.Deletion.Approval = approval
	if record.Hosted() {
		op.Nested = onParent(record) && (i.Parent == nil || i.Parent.State(now) != Deleted)
		return Decision{Record: record, Write: RecordOnly, Async: true}, nil
	}
	// What never deployed holds nothing of the tenant's, so there is nothing to retain.
	if retain := time.Duration(record.Terms.RetainDeleted); retain > 0 && (!record.Deployed.Epoq.IsZero() || i.Actual.HasManifest) {
		record.Deletion.RetainUntil = stamp(now.Add(retain))
	} else {
		op.Nested = mustDeprovision(record)
	}
	return Decision{Record: record, Write: RecordOnly, Async: true}, nil
}

func mustDeprovision(record *templates.Record) bool {
	nested := record.Terms.NestedBroker
	return record.Nested == templates.Provisioned && nested.URL != "" && !nested.SkipDeprovision
}

// Undelete brings back a deleted instance whose deployment is still retained,
// as an update to the values that it last deployed. Its errors are for the operator.
func Undelete(i Instance, service *templates.Service, now time.Time) (Decision, error) {
	if state := i.State(now); state != Deleted {
		return Decision{}, fmt.Errorf("it is %s, not deleted", state)
	}
	switch deletion := i.Record.Deletion; {
	case deletion.RetainUntil.IsZero():
		return Decision{}, errors.New("its deployment was not retained: the service had no retain_deleted, or it never deployed")
	case deletion.Cleared || !now.Before(deletion.RetainUntil):
		return Decision{}, fmt.Errorf("its retention ended at %s", deletion.RetainUntil.Format(time.RFC3339))
	}
	record := i.settled(now)
	record.Desired = keepAttempted(i.Current(now), record.Desired, service)
	record.Terms = termsFor(record, service)
	i.begin(record, templates.Update, "", now)
	return Decision{Record: record, Write: DesiredState, Async: true}, nil
}
