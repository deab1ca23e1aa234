package lifecycle

import (
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// An ownDeployment carries an instance that a pipeline deploys.
type ownDeployment struct{ Instance }

func (i ownDeployment) status(now time.Time) completion.Status {
	last, deletion := i.Record.Last(), i.Record.Deletion
	goal := completion.Goal{Epoq: last.Epoq, Started: last.Started, Deadline: last.Deadline, Nested: last.Nested, WasDeployed: i.EverDeployed()}
	switch {
	case last.Kind != record.Delete:
		return i.withExtent(completion.OfDeploy(goal, last.Outcome == completion.Succeeded, i.Actual, now))
	case i.Actual.Report.Says(last.Epoq, completion.Succeeded) && deletion.Cleared:
		// Also when the delete has timed out since: the deployment is gone.
		return completion.OfDelete(goal, true, true, i.Actual, now)
	case last.Outcome != "":
		return completion.Status{State: last.Outcome, Description: last.Description}
	}
	return completion.OfDelete(goal, deletion.Dismantled, keepsDeployment(deletion), i.Actual, now)
}

var extents = map[completion.Extent]string{
	completion.Unchanged: "Nothing was changed.",
	completion.Partial:   "The change may be partly applied.",
	completion.Applied:   "The change is applied all the same.",
}

// withExtent adds to the description of a failed update how far it got.
func (i ownDeployment) withExtent(status completion.Status) completion.Status {
	if last := i.Record.Last(); last.Kind == record.Update && status.State == completion.Failed && status.Cause != completion.Superseded {
		status.Description = strings.TrimSuffix(status.Description, ".") + ". " + extents[i.Actual.ExtentOf(last.Epoq)]
	}
	return status
}

// next never records the failure of a deploy, since a success may follow it.
func (i ownDeployment) next(status completion.Status, now time.Time) Step {
	switch last := i.Record.Last(); {
	case last.Kind == record.Delete:
		return i.nextOfDelete(status, now)
	case status.State == completion.Succeeded:
		return RecordOutcome
	case status.Cause == completion.Superseded: // a restore has taken later values, which these must not undo
		return None
	case i.Actual.Deployed == last.Epoq:
		return i.nextOfDeployed(now)
	case i.Rewind() == LostDelete: // a later request has asked for it to go
		return None
	case !i.Actual.Enabled && status.Cause != completion.Reported:
		return Enable
	}
	return None
}

// nextOfDeployed returns the step of an operation that lacks only the nested broker's part.
func (i ownDeployment) nextOfDeployed(now time.Time) Step {
	if !now.After(i.nestedDeadline()) {
		return CallNested
	}
	if !i.Actual.Enabled { // that came later, and doctor asks why
		return None
	}
	return i.nextOfSecondChance(now)
}

func (i ownDeployment) planDelete(rec *record.Record, now time.Time) {
	// What never deployed holds nothing of the tenant's, so there is nothing to retain.
	if retain := time.Duration(rec.Settings.RetainDeleted); retain > 0 && i.EverDeployed() {
		rec.Deletion.RetainUntil = stamp(now.Add(retain))
		return
	}
	lastOf(rec).Nested = mustDeprovision(rec)
}

func (i ownDeployment) nextOfDelete(status completion.Status, now time.Time) Step {
	last, deletion := i.Record.Last(), i.Record.Deletion
	running := status.State == completion.InProgress
	deprovisioning := i.mayDeprovision(status, now)
	switch {
	case deprovisioning && now.After(i.nestedDeadline()):
		return SkipNested
	case deprovisioning:
		return CallNested
	case running && !deletion.Dismantled:
		return Dismantle
	case running:
		return None
	case status.State != last.Outcome:
		return RecordOutcome
	case status.State == completion.Failed, now.Before(deletion.RetainUntil):
		return None
	case !deletion.Cleared:
		return i.nextOfRetained(now)
	case !deletion.Gone.IsZero():
		return Forget
	case i.gone():
		return MarkDeleted
	}
	return None
}

// nextOfRetained returns the step of a deployment whose retention is over.
func (i ownDeployment) nextOfRetained(now time.Time) Step {
	if !mustDeprovision(i.Record) || hasPreDelete(i.Record) || now.After(i.nestedDeadline()) {
		return EndRetention
	}
	return CallNested
}

// mayDeprovision reports whether it is the nested broker's turn in a delete. A deprovision
// drops the data, so it comes after the pre_delete errands, which may be the final backup.
// Only the built-in pipeline stops between those and the deletion. Under any other the
// turn never comes, and the data goes with the deployment.
func (i ownDeployment) mayDeprovision(status completion.Status, now time.Time) bool {
	switch {
	case !i.Record.Last().Nested, i.gone(), status.State == completion.Failed:
		return false
	case status.State == completion.Succeeded && !i.Record.DeletionRequested(now):
		return false
	}
	return !hasPreDelete(i.Record) || i.preDeletePassed()
}

// preDeletePassed reports whether a pipeline is at work on the latest delete, and past its errands.
func (i ownDeployment) preDeletePassed() bool {
	report := i.Actual.Report
	return report.Says(i.Record.Last().Epoq, completion.InProgress) && report.Step == completion.DeleteStep
}

func (i ownDeployment) awaitsNested() bool {
	if i.Record.Last().Kind == record.Delete {
		return i.Record.AtNestedBroker()
	}
	return i.Record.Last().Nested
}

func (i ownDeployment) nestedDeadline() time.Time {
	last, report := i.Record.Last(), i.Actual.Report
	if last.Kind == record.Delete {
		return i.deprovisionDeadline()
	}
	// A deploy that succeeds after its timeout still makes the instance ready.
	if report.Says(last.Epoq, completion.Succeeded) && report.At.After(i.Deadline()) {
		return report.At.Add(time.Duration(i.Record.Settings.Timeout))
	}
	return i.Deadline()
}

// deprovisionDeadline gives the nested broker half of the time that is left at its turn, and the deployment the rest.
func (i ownDeployment) deprovisionDeadline() time.Time {
	last, timeout := i.Record.Last(), time.Duration(i.Record.Settings.Timeout)
	retainUntil := i.Record.Deletion.RetainUntil
	from := later(last.Deadline.Add(-timeout), retainUntil)
	if i.preDeletePassed() {
		from = later(from, i.Actual.Report.At)
	}
	if !retainUntil.IsZero() {
		return from.Add(timeout / 2)
	}
	return from.Add(last.Deadline.Sub(from) / 2)
}
