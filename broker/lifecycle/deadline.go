package lifecycle

import (
	"cmp"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// catchUp is how long a pipeline gets to report, once git can be reached again.
const catchUp = time.Minute

// A Span is a stretch of time.
type Span struct{ Began, Ended time.Time }

// GitOutages says when a replica could not see git, and so when a pipeline may have been unable to report.
type GitOutages struct {
	// Since is when the replica started to serve. It is zero for a command.
	Since time.Time
	// Outages are the latest of each repository.
	Outages [2]Span
}

// Deadline returns when the latest operation times out. A timeout cannot be taken
// back, so none is declared while the pipeline's word may be held up by git.
func (i Instance) Deadline() time.Time {
	last, report := i.Record.Last(), i.Actual.Report
	deadline, seen := last.Deadline, cmp.Or(i.GitOutages, &GitOutages{})
	if report.Epoq == last.Epoq {
		deadline = deadline.Add(time.Duration(report.GitDelay) * time.Second)
	}
	// The built-in pipeline says so when a task outlasts the deadline. If it has not, it is cut off or dead.
	if report.Says(last.Epoq, completion.InProgress) && report.Claim != "" && !report.At.After(deadline) {
		deadline = later(deadline.Add(max(last.Deadline.Sub(last.Started), catchUp)), seen.Since.Add(catchUp))
	}
	for _, outage := range seen.Outages {
		if !outage.Began.After(deadline) {
			deadline = later(deadline, outage.Ended.Add(catchUp))
		}
	}
	return deadline
}

// timeoutIsHeldBack reports whether the latest operation is past its deadline, and Deadline gives it longer.
func (i Instance) timeoutIsHeldBack(now time.Time) bool {
	last := i.Record.Last()
	if last.AwaitsParent || last.Outcome != "" {
		return false
	}
	return now.After(last.Deadline) && !now.After(i.Deadline())
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// finishedLate reports whether the platform may have been told of a failure, or have
// stopped polling, before the latest operation succeeded.
func (i Instance) finishedLate(now time.Time) bool {
	last, report, finished := i.Record.Last(), i.Actual.Report, now
	if report.Says(last.Epoq, completion.Succeeded) && !i.Record.HasNestedBroker() {
		finished = cmp.Or(report.At, now)
	}
	if last.ToldFailed || finished.After(i.Deadline()) {
		return true
	}
	// A platform's last poll may come a minute before it gives up.
	limit := time.Duration(i.Record.Settings.PollingLimit)
	return limit > 0 && finished.After(last.Started.Add(limit-time.Minute))
}

// BeforeTelling returns the record that must be in git before the platform hears a verdict, or nil.
// Another replica may have another clock, or a push on its way. It must not go on with
// a delete that has timed out, nor take a new plan for one that the platform knows of.
func (i Instance) BeforeTelling(found Verdict, now time.Time) *record.Record {
	if i.TellsUnrecordedCreate(found, now) {
		return i.After(RecordOutcome, now)
	}
	if found.State != completion.Failed || found.Token != TokenOf(i.Record) {
		return nil
	}
	last := i.Record.Last()
	if last.Outcome != "" || found.Cause == completion.Superseded { // no success can follow
		return nil
	}
	if last.Kind == record.Delete && found.Cause == completion.TimedOut && i.Next(now) == RecordOutcome {
		return i.After(RecordOutcome, now)
	}
	changesPlan := last.Kind == record.Update && last.PlanID != "" && last.PlanID != i.ToldPlan(now)
	if !changesPlan || last.ToldFailed {
		return nil
	}
	rec, op := i.edit()
	op.ToldFailed = true
	return rec
}

// TellsUnrecordedCreate reports whether a verdict is the success of a create that only the secrets repository shows.
// If a restore took that, an instance in use would count as never made: it could not be updated, and nothing would retain its data.
func (i Instance) TellsUnrecordedCreate(found Verdict, now time.Time) bool {
	return found.State == completion.Succeeded && found.Token == TokenOf(i.Record) && i.createAwaitsRecord(now)
}

func (i Instance) createAwaitsRecord(now time.Time) bool {
	if i.Record.Last().Kind != record.Create || i.Adopted {
		return false
	}
	return i.Next(now) == RecordOutcome && i.State(now) == Ready
}

// Unrecorded is what the platform hears in place of such a verdict, while git does not take it.
func (v Verdict) Unrecorded() Verdict {
	v.Status = completion.Status{State: completion.InProgress, Description: "Deployed; waiting for the broker's storage."}
	return v
}

// SkewTolerance is how far two clocks may differ unremarked.
const SkewTolerance = 2 * time.Minute
