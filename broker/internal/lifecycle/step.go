package lifecycle

import (
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// tombstoneLife is how long a record outlives its deployment.
const tombstoneLife = 30 * 24 * time.Hour

// A Step is one piece of the work that follows an accepted request. The words
// are those of its commit message.
type Step string

// The steps. A create or update takes Release, Enable, TellNested and Settle. A delete
// takes TellNested or SkipNested, Dismantle, Settle, Bury and Forget; when the
// deployment is retained, TellNested and Clear come after Settle.
const (
	None       Step = ""
	Release    Step = "stop waiting for parent of"
	Enable     Step = "enable"
	TellNested Step = "record nested broker of"
	SkipNested Step = "give up on nested broker of"
	Dismantle  Step = "dismantle"
	Settle     Step = "record outcome of"
	Clear      Step = "end retention of"
	Bury       Step = "record deletion of"
	Forget     Step = "forget"
)

// AtRest reports, from the record alone, that there is no step to take.
func AtRest(record *templates.Record, now time.Time) bool {
	if last := record.Last(); last.Kind != templates.Delete {
		return last.Outcome != ""
	}
	gone := record.Deletion.Gone
	return !gone.IsZero() && now.Before(gone.Add(tombstoneLife))
}

// Next returns the step that is due.
func (i Instance) Next(now time.Time) Step {
	if i.Record == nil || AtRest(i.Record, now) {
		return None
	}
	last, status := i.Record.Last(), i.Status(now)
	switch {
	case last.AwaitsParent && status.State == completion.InProgress && i.Parent.State(now) != Creating:
		return Release
	case last.AwaitsParent:
		return None
	case i.Record.Hosted():
		return i.nextOfHosted(status)
	case last.Kind == templates.Delete:
		return i.nextOfDelete(status, now)
	}
	// A failure is not recorded, since a success may follow it.
	switch {
	case status.State == completion.Succeeded:
		return Settle
	case i.Actual.Deployed == last.Epoq && !now.After(i.NestedDeadline()):
		return TellNested
	case !i.Actual.Enabled && status.Cause != completion.Superseded && status.Cause != completion.Reported:
		return Enable
	}
	return None
}

func (i Instance) nextOfDelete(status completion.Status, now time.Time) Step {
	last, deletion := i.Record.Last(), i.Record.Deletion
	running := status.State == completion.InProgress
	switch {
	case running && last.Nested && now.After(i.NestedDeadline()):
		return SkipNested
	case running && last.Nested:
		return TellNested
	case running && !deletion.Dismantled:
		return Dismantle
	case running:
		return None
	case status.State != last.Outcome:
		return Settle
	case status.State == completion.Failed, now.Before(deletion.RetainUntil):
		return None
	case !deletion.Cleared && mustDeprovision(i.Record) && !now.After(i.NestedDeadline()):
		return TellNested
	case !deletion.Cleared:
		return Clear
	case !deletion.Gone.IsZero():
		return Forget
	case i.gone():
		return Bury
	}
	return None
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
func (i Instance) After(step Step, now time.Time) *templates.Record {
	record, last := i.edit()
	switch step {
	case Release:
		last.AwaitsParent, last.Deadline = false, stamp(now.Add(time.Duration(record.Terms.Timeout)))
	case TellNested:
		last.Nested, record.Nested = false, templates.Provisioned
		if last.Kind == templates.Delete {
			record.Nested = templates.Deprovisioned
		}
	case SkipNested:
		last.Nested = false
	case Dismantle:
		record.Deletion.Dismantled, record.Deletion.Cleared = true, record.Deletion.RetainUntil.IsZero()
	case Clear:
		record.Deletion.Cleared = true
	}
	if i.Record = record; i.Next(now) == Settle {
		i.Record = i.settled(now)
	}
	if i.Next(now) == Bury {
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
	if token.Kind == templates.Delete && !i.Record.Hosted() {
		return i.Record.Nested == templates.Provisioned
	}
	return i.Record.Last().Nested
}

// NestedDeadline returns when the nested broker's part of the latest operation
// must be over. In a delete it gets half the time, and the deployment the rest.
func (i Instance) NestedDeadline() time.Time {
	last, from := i.Record.Last(), i.Record.Deletion.RetainUntil
	// A deploy that succeeds after its timeout still makes the instance ready.
	if report := i.Actual.Report; last.Kind != templates.Delete && report.Says(last.Epoq, completion.Succeeded) && report.At.After(last.Deadline) {
		return report.At.Add(time.Duration(i.Record.Terms.Timeout))
	}
	if last.Kind != templates.Delete || i.Record.Hosted() {
		return last.Deadline
	}
	if from.IsZero() {
		from = last.Started
	}
	return from.Add(last.Deadline.Sub(last.Started) / 2)
}
