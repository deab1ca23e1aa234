package lifecycle

import (
	"slices"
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
// A create whose nested broker is past its deadline takes RetryNested, once.
// A child that is a database takes MakeDatabase and DropDatabase in place of CallNested.
// A delete that is queued behind an update takes StartDelete first.
// An operation with a backup or a restore takes RequestTransfer and PassTransfer, and RemoveBackups comes before Forget.
const (
	None          Step = ""
	StartChild    Step = "stop waiting for parent of"
	Enable        Step = "enable"
	CallNested    Step = "record nested broker of"
	MakeDatabase  Step = "record database of"
	DropDatabase  Step = "record drop of"
	RetryNested   Step = "retry nested broker of"
	SkipNested    Step = "give up on nested broker of"
	StartDelete   Step = "start queued delete of"
	Dismantle     Step = "dismantle"
	RecordOutcome Step = "record outcome of"
	EndRetention  Step = "end retention of"
	MarkDeleted   Step = "record deletion of"
	Forget        Step = "forget"

	RequestTransfer Step = "request transfer of"
	PassTransfer    Step = "record transfer of"
	RemoveBackups   Step = "record removal of backups of"
)

// CallsOut reports whether a step waits for a server inside a deployment, or for the store of backups.
func (s Step) CallsOut() bool {
	return slices.Contains([]Step{CallNested, MakeDatabase, DropDatabase, RemoveBackups}, s)
}

// AsksDirector reports whether a step in git may first wait for the instance's director or its CredHub.
func (s Step) AsksDirector() bool {
	return slices.Contains([]Step{StartDelete, EndRetention, Forget}, s)
}

// AtRest reports, from the record alone, that there is no step to take.
func AtRest(rec *record.Record, now time.Time) bool {
	gone := rec.Deletion.Gone
	if gone.IsZero() {
		return rec.Settled()
	}
	if until := rec.BackupsKeptUntil(); !until.IsZero() {
		return now.Before(until)
	}
	return now.Before(later(gone.Add(tombstoneLife), rec.Deletion.PurgeUntil))
}

// Next returns the step that is due.
func (i Instance) Next(now time.Time) Step {
	if i.Record == nil || AtRest(i.Record, now) {
		return None
	}
	if i.DeleteIsQueued() {
		return i.nextWithQueue(now)
	}
	last, status := i.Record.Last(), i.Status(now)
	switch {
	case last.AwaitsParent && status.State == completion.InProgress && i.Parent.State(now) != Creating:
		return StartChild
	case last.AwaitsParent, i.awaitsRun(now):
		return None
	case i.Rewind() == LostAfterDelete && (status.State == completion.InProgress || status.State == last.Outcome):
		return None
	case i.awaitsTransfer(now):
		return i.nextOfTransfer(status)
	case !i.Record.BackupsKeptUntil().IsZero():
		return RemoveBackups
	}
	return i.carrier().next(status, now)
}

// gone reports whether the deployment is known not to exist. That no file shows
// it is not enough: a first deploy that failed leaves machines and no manifest.
// COA confirms nothing, but removes the files once it has deleted.
func (i Instance) gone() bool {
	deletion := i.Record.Deletion
	if !deletion.Cleared {
		return false
	}
	return i.Actual.Report.Says(i.Record.Last().Epoq, completion.Succeeded) || deletion.Approval && !i.Actual.Present()
}

// DeploymentIsGone reports whether that is known, on record or not.
func (i Instance) DeploymentIsGone() bool { return i.gone() || !i.Record.Deletion.Gone.IsZero() }

// After returns the record as it stands once a step is done. Enable and Forget
// change no record. An outcome that the step brings about is recorded with it.
func (i Instance) After(step Step, now time.Time) *record.Record {
	rec, last := i.edit()
	switch step {
	case StartChild:
		last.AwaitsParent, last.Deadline = false, stamp(now.Add(time.Duration(rec.Settings.Timeout)))
	case CallNested, MakeDatabase, DropDatabase:
		last.Nested, rec.Nested = false, record.Provisioned
		if last.Kind == record.Delete {
			rec.Nested = record.Deprovisioned
			dropPreDelete(rec) // they have passed, and must not run again with the data gone
		}
	case PassTransfer:
		last.Transfer.Done, last.Deadline = true, deadlineAfterWait(rec, now)
	case RemoveBackups:
		rec.Deletion.BackupsRemoved = true
	case RetryNested:
		last.NestedUntil = stamp(now.Add(time.Duration(rec.Settings.Timeout)))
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
	return i.Record != nil && TokenOf(i.Record) == token && i.carrier().awaitsNested()
}

// NestedDeadline returns when the nested broker's part of the latest operation must be over.
func (i Instance) NestedDeadline() time.Time { return i.carrier().nestedDeadline() }
