package lifecycle

import (
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An upgrade, a forced deploy and a delete begin with a backup, and the create of a copy ends with a
// restore. Either is a run, which the broker requests once nothing stands in its way. The operation
// goes on when the run has succeeded, and otherwise fails for good.

// NoBackups refuses what needs a service to have backups.
func NoBackups(svc *service.Service) error {
	return Refuse(NotFound, "The file of its service, %s, has no key backups.", svc.Name)
}

// backUpFirst has the operation that a record has just begun wait for a backup, if its service has them.
func backUpFirst(rec *record.Record, reason record.BackupReason) {
	settings, op := rec.Settings.Backups, lastOf(rec)
	if settings == (record.BackupSettings{}) {
		return
	}
	if op.Kind == record.Update && (!settings.BeforeUpgrade || rec.Hosted()) {
		return
	}
	op.Transfer = record.AwaitedTransfer{Transfer: record.Transfer{Kind: record.Backup, Reason: reason}}
	op.Deadline = deadlineAfterWait(rec, op.Started.Add(time.Duration(settings.Timeout)))
}

// isUpgrade reports whether a deploy changes the model's version, or a parameter such as pgVersion.
func isUpgrade(from, to record.Values) bool {
	return from.Version != to.Version || !params.Equal(service.VersionsIn(from.Parameters), service.VersionsIn(to.Parameters))
}

// holdsData reports whether a delete would take anything of the tenant's with it.
func (i Instance) holdsData(now time.Time) bool {
	if i.Record.Drill || len(i.History(now)) == 0 || i.Record.Nested == record.Deprovisioned {
		return false
	}
	if !i.Record.Hosted() || i.Parent == nil {
		return true
	}
	switch i.Parent.State(now) {
	case Absent, Deleting, Deleted:
		return false
	}
	return true
}

// SkipBackup has the operation that d begins go without the backup that would come first.
func (d Decision) SkipBackup() {
	if op := lastOf(d.Record); op.AwaitsBackup() {
		op.Transfer, op.Deadline = record.AwaitedTransfer{}, deadlineAfterWait(d.Record, op.Started)
	}
}

// BackupFailed reports whether the latest operation has failed for lack of its backup.
func (i Instance) BackupFailed(now time.Time) bool {
	return i.Record.Last().AwaitsBackup() && i.Status(now).State == completion.Failed
}

// awaitsTransfer reports whether the latest operation has come to its backup or restore, and not past it.
func (i Instance) awaitsTransfer(now time.Time) bool {
	last := i.Record.Last()
	if last.Outcome != "" {
		return false
	}
	if last.AwaitsRestore() {
		return i.carrier().status(now).State == completion.Succeeded
	}
	return last.AwaitsBackup()
}

func (i Instance) transferStatus(now time.Time) completion.Status {
	last, run := i.Record.Last(), i.TransferRun
	doing, failed := "Taking a backup first.", "Nothing was changed, since the backup that comes first did not succeed."
	if last.AwaitsRestore() {
		doing, failed = "Restoring the backup.", "The instance was made, but the backup could not be restored into it."
	}
	switch {
	case run.State == completion.Failed, run.State == completion.Cancelled:
		return completion.Status{State: completion.Failed, Cause: completion.Reported, Description: failed + " " + run.Description}
	case now.After(last.Deadline):
		return completion.Status{State: completion.Failed, Cause: completion.Reported, Description: failed + " The request has timed out."}
	case i.TransferBlocked:
		return completion.Status{State: completion.InProgress, Description: doing + " Waiting for other work on the instance, its parent or its children to end."}
	case run.State == completion.Pending, run.State == completion.InProgress:
		return completion.Status{State: completion.InProgress, Description: doing + " " + run.Description}
	}
	return completion.Status{State: completion.InProgress, Description: doing}
}

func (i Instance) nextOfTransfer(status completion.Status) Step {
	switch {
	case status.State == completion.Failed:
		return RecordOutcome
	case i.TransferRun.State == completion.Succeeded:
		return PassTransfer
	case i.Record.Last().Transfer.Run.IsZero() && !i.TransferBlocked:
		return RequestTransfer
	}
	return None
}

// WithTransferRun returns the record as it stands once the step RequestTransfer has asked for a run.
func (i Instance) WithTransferRun(request record.RunRequest) *record.Record {
	rec, last := i.edit()
	last.Transfer.Run, last.Deadline = request.ID, deadlineAfterWait(rec, request.Deadline)
	return rec
}
