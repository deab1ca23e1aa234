package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Run is a run of an extension that is under way, or may still start.
type Run struct {
	InstanceID string
	ID         completion.Epoq
	Extension  string
	Transfer   record.TransferKind
	State      completion.State
	Deadline   time.Time
}

// Busy refuses a request that must wait for the run. id is the instance that the request is about.
func (r Run) Busy(id string) *Refusal {
	by := r.Deadline.Format(time.RFC3339)
	if r.InstanceID != id { // it may be another tenant's
		return Refuse(OperationRunning, "The instance's parent or one of its children has a run, such as a backup, which this could spoil. Try again when it has ended, which is by %s.", by)
	}
	return Refuse(OperationRunning, "The run %s of %s is %s. Try again when it has ended, which is by %s.", r.ID, r.Extension, r.State, by)
}

// AwaitRun makes the delete that a record has just begun wait for a run, its own or its
// parent's. The wait does not count towards the timeout, for as long as the platform polls.
func AwaitRun(rec *record.Record, run Run) {
	if run.InstanceID != rec.InstanceID {
		rec.Deletion.ParentRun = run.ID
	}
	op := lastOf(rec)
	op.Deadline = later(op.Deadline, deadlineAfterWait(rec, run.Deadline))
}

// deadlineAfterWait returns the deadline of a record's last operation, if that has to wait until some time.
func deadlineAfterWait(rec *record.Record, until time.Time) time.Time {
	started, timeout := rec.Last().Started, time.Duration(rec.Settings.Timeout)
	deadline := until.Add(timeout)
	if limit := time.Duration(rec.Settings.PollingLimit); limit > 0 && deadline.After(started.Add(limit)) {
		deadline = started.Add(limit)
	}
	return stamp(later(started.Add(timeout), deadline))
}

// awaitsRun reports whether a delete that still has time is waiting for a run.
func (i Instance) awaitsRun(now time.Time) bool {
	if now.After(i.Record.Last().Deadline) {
		return false
	}
	return slices.ContainsFunc(i.Awaited, func(run Run) bool { return !now.After(run.Deadline) })
}
