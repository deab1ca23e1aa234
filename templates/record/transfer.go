package record

import (
	"io/fs"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A TransferKind says which way a run moves an instance's data. It is empty for an errand.
type TransferKind string

// The kinds of transfer.
const (
	Backup  TransferKind = "backup"
	Restore TransferKind = "restore"
)

// A BackupReason says why a backup is taken unasked, in the words of the backups' store.
type BackupReason string

// The reasons.
const (
	BeforeUpgrade     BackupReason = "before-upgrade"
	BeforeDestructive BackupReason = "before-destructive-change"
	BeforeDelete      BackupReason = "final"
)

// A Transfer is what a run does that is no errand.
type Transfer struct {
	Kind TransferKind `json:"kind"`
	// Reason is set for a backup that an operation waits for.
	Reason BackupReason `json:"reason,omitempty"`
	// From is the backup that a restore reads.
	From BackupRef `json:"from,omitzero"`
	// SkipBackup says that a restore takes no backup first.
	SkipBackup bool `json:"skip_backup,omitempty"`
}

// A BackupRef names a backup.
type BackupRef struct {
	InstanceID string `json:"instance_id"`
	ID         string `json:"id"`
}

// An AwaitedTransfer is part of an operation: the backup that must succeed before
// the operation changes anything, or the restore that ends the create of a copy.
type AwaitedTransfer struct {
	Transfer
	// Run is zero until the broker has requested one.
	Run  completion.Epoq `json:"run,omitzero"`
	Done bool            `json:"done,omitempty"` // that run has succeeded
}

// AwaitsBackup reports whether the operation lacks the backup that it needs. No pipeline may start on it then.
func (op Operation) AwaitsBackup() bool { return op.Transfer.Kind == Backup && !op.Transfer.Done }

// AwaitsRestore reports whether the operation creates a copy, which lacks its data.
func (op Operation) AwaitsRestore() bool { return op.Transfer.Kind == Restore && !op.Transfer.Done }

// A CopyOf is what a create asked for in restoreFrom, by which a repeat is known.
type CopyOf struct {
	InstanceID string `json:"instance"`
	// Backup is an id, or LatestBackup.
	Backup string `json:"backup"`
}

// CopiedBackup returns the backup that a copy or a drill was made from, or zero. Its ID is empty once the record has forgotten the create.
func (r *Record) CopiedBackup() BackupRef {
	for _, op := range slices.Backward(r.Operations) {
		if op.Kind == Create {
			return op.Transfer.From
		}
	}
	return BackupRef{InstanceID: r.CopyOf.InstanceID}
}

// LatestBackup stands for the id of an instance's latest backup.
const LatestBackup = "latest"

// BackupSettings are the part of ServiceSettings about backups. They are zero for a service with none.
type BackupSettings struct {
	Timeout         Duration `json:"timeout"`
	KeepAfterDelete Duration `json:"keep_after_delete"`
	BeforeUpgrade   bool     `json:"before_upgrade,omitempty"`
}

// BackupsKeptUntil returns when the backups of an instance whose deployment is gone may be
// removed. It is zero if there are none to remove.
func (r *Record) BackupsKeptUntil() time.Time {
	if r.Settings.Backups == (BackupSettings{}) || r.Deletion.Gone.IsZero() || r.Deletion.BackupsRemoved {
		return time.Time{}
	}
	return r.Last().Started.Add(time.Duration(r.Settings.Backups.KeepAfterDelete))
}

// UnfinishedRestore returns the latest restore that has begun to change the data, unless it or a later one
// has succeeded. Its report says whether it has failed, or may still be running.
func (r *Runs) UnfinishedRestore(secrets fs.FS) (*RunRequest, error) {
	for _, request := range slices.Backward(r.Requests) {
		if request.Transfer.Kind != Restore {
			continue
		}
		switch report, err := r.Report(secrets, request.ID); {
		case err != nil, report.State == completion.Succeeded:
			return nil, err
		case report.Extent == completion.Partial:
			return &request, nil
		}
	}
	return nil, nil
}
