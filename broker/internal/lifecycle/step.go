package lifecycle

import (
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// tombstoneLife is how long a record outlives its deployment.
const tombstoneLife = 30 * 24 * time.Hour

// A Step is one piece of the work that follows an accepted request. The words
// are those of its commit message.
type Step string

// The steps. A create or update takes StartChild, Enable, CallNested and RecordOutcome. A delete
// takes CallNested or SkipNested, Dismantle, RecordOutcome, MarkDeleted and Forget; when the
// deployment is retained, CallNested and EndRetention come after RecordOutcome. With pre_delete
// errands, CallNested or SkipNested waits until the pipeline says that those have passed.
const (
	None          Step = ""
	StartChild    Step = "stop waiting for parent of"
	Enable        Step = "enable"
	CallNested    Step = "record nested broker of"
	SkipNested    Step = "give up on nested broker of"
	Dismantle     Step = "dismantle"
	RecordOutcome Step = "record outcome of"
	EndRetention  Step = "end retention of"
	MarkDeleted   Step = "record deletion of"
	Forget        Step = "forget"
)

// AtRest reports, from the record alone, that there is no step to take.
func AtRest(rec *record.Record, now time.Time) bool {
	gone := rec.Deletion.Gone
	if gone.IsZero() {
		return rec.Settled()
	}
	return now.Before(later(gone.Add(tombstoneLife), rec.Deletion.PurgeUntil))
}

// Next returns the step that is due.
func (i Instance) Next(now time.Time) Step {
	if i.Record == nil || AtRest(i.Record, now) {
		return None
	}
	last, status := i.Record.Last(), i.Status(now)
	switch {
	case last.AwaitsParent && status.State == completion.InProgress && i.Parent.State(now) != Creating:
		return StartChild
	case last.AwaitsParent, i.awaitsRun(now):
		return None
	case i.DeleteInDoubt() && (status.State == completion.InProgress || status.State == last.Outcome):
		return None
	case i.Record.Hosted():
		return i.nextOfHosted(status)
	case last.Kind == record.Delete:
		return i.nextOfDelete(status, now)
	}
	// A failure is not recorded, since a success may follow it.
	switch {
	case status.State == completion.Succeeded:
		return RecordOutcome
	case i.Actual.Deployed == last.Epoq && !now.After(i.NestedDeadline()):
		return CallNested
	case !i.Actual.Enabled && status.Cause != completion.Superseded && status.Cause != completion.Reported:
		return Enable
	}
	return None
}

// DeleteLost reports whether a restore has taken a delete, and left a record that knows of none.
func (i Instance) DeleteLost() bool {
	return i.Loss != nil && i.Loss.Kind == record.Delete && i.Record.Last().Kind != record.Delete
}

// DeleteInDoubt reports whether a restore has taken what came after a delete, which may have called it off.
func (i Instance) DeleteInDoubt() bool {
	last := i.Record.Last()
	return i.Loss != nil && last.Kind == record.Delete && last.Outcome != completion.Failed && !i.gone()
}

func (i Instance) nextOfDelete(status completion.Status, now time.Time) Step {
	last, deletion := i.Record.Last(), i.Record.Deletion
	running := status.State == completion.InProgress
	deprovisioning := i.mayDeprovision(status, now)
	switch {
	case deprovisioning && now.After(i.NestedDeadline()):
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
func (i Instance) nextOfRetained(now time.Time) Step {
	if !mustDeprovision(i.Record) || hasPreDelete(i.Record) || now.After(i.NestedDeadline()) {
		return EndRetention
	}
	return CallNested
}

// mayDeprovision reports whether it is the nested broker's turn in a delete. A deprovision
// drops the data, so it comes after the pre_delete errands, which may be the final backup.
// Only the built-in pipeline stops between those and the deletion. Under any other the
// turn never comes, and the data goes with the deployment.
func (i Instance) mayDeprovision(status completion.Status, now time.Time) bool {
	switch {
	case !i.Record.Last().Nested, i.gone(), status.State == completion.Failed:
		return false
	case status.State == completion.Succeeded && !i.Record.DeletionRequested(now):
		return false
	}
	return !hasPreDelete(i.Record) || i.preDeletePassed()
}

// preDeletePassed reports whether a pipeline is at work on the latest delete, and past its errands.
func (i Instance) preDeletePassed() bool {
	report := i.Actual.Report
	return report.Says(i.Record.Last().Epoq, completion.InProgress) && report.Step == completion.DeleteStep
}

// gone reports whether the deployment is known not to exist. That no file shows
// it is not enough: a first deploy that failed leaves machines and no manifest.
// COA confirms nothing, but removes the files once it has deleted.
func (i Instance) gone() bool {
	deletion := i.Record.Deletion
	return deletion.Cleared && (i.Actual.Report.Says(i.Record.Last().Epoq, completion.Succeeded) || deletion.Approval && !i.Actual.Present())
}

// After returns the record as it stands once a step is done. Enable and Forget
// change no record. An outcome that the step brings about is recorded with it.
func (i Instance) After(step Step, now time.Time) *record.Record {
	rec, last := i.edit()
	switch step {
	case StartChild:
		last.AwaitsParent, last.Deadline = false, stamp(now.Add(time.Duration(rec.Terms.Timeout)))
	case CallNested:
		last.Nested, rec.Nested = false, record.Provisioned
		if last.Kind == record.Delete {
			rec.Nested = record.Deprovisioned
			dropPreDelete(rec) // they have passed, and must not run again with the data gone
		}
	case SkipNested:
		last.Nested = false
	case Dismantle:
		rec.Deletion.Dismantled, rec.Deletion.Cleared = true, rec.Deletion.RetainUntil.IsZero()
	case EndRetention:
		rec.Deletion.Cleared = true
		last.Nested = mustDeprovision(rec) && hasPreDelete(rec)
	}
	i.Record = rec
	if i.Next(now) == RecordOutcome {
		i.Record = i.withOutcome(now)
	}
	if i.Next(now) == MarkDeleted {
		i.Record.Deletion.Cleared, i.Record.Deletion.Gone = true, stamp(now)
	}
	return i.Record
}

// AwaitsNested reports whether the latest operation is the given one, and the
// record does not yet show that the nested broker has done its part of it.
func (i Instance) AwaitsNested(token Token) bool {
	if i.Record == nil || TokenOf(i.Record) != token {
		return false
	}
	if token.Kind == record.Delete && !i.Record.Hosted() {
		return i.Record.Nested == record.Provisioned
	}
	return i.Record.Last().Nested
}

// NestedDeadline returns when the nested broker's part of the latest operation must be over.
func (i Instance) NestedDeadline() time.Time {
	last, deadline := i.Record.Last(), i.Deadline()
	// A deploy that succeeds after its timeout still makes the instance ready.
	if report := i.Actual.Report; last.Kind != record.Delete && report.Says(last.Epoq, completion.Succeeded) && report.At.After(deadline) {
		return report.At.Add(time.Duration(i.Record.Terms.Timeout))
	}
	if last.Kind != record.Delete || i.Record.Hosted() {
		return deadline
	}
	return i.deprovisionDeadline()
}

// deprovisionDeadline gives the nested broker half of the time that is left at its turn, and the deployment the rest.
func (i Instance) deprovisionDeadline() time.Time {
	last, timeout := i.Record.Last(), time.Duration(i.Record.Terms.Timeout)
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
