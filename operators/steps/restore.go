package steps

import (
	"context"
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/transfer"
	"github.com/epoq-broker/epoq/templates/record"
)

var (
	errRepeated   = errors.New("the store has the backup that this restore took first, so it has run before, and git has lost its report")
	errNoCommands = errors.New("the backup was made by commands, and the service file has none any more")
	errForeign    = errors.New("the backup is of another service, space or platform")
)

// restore verifies the whole backup, takes one of what is there, and only then changes the data.
func (t Transfer) restore(ctx context.Context, lease Lease) TransferResult {
	switch earlier, begun, err := t.earlierRestore(ctx); {
	case err != nil:
		return t.failed(ctx, backups.Access{}, err)
	case begun:
		return earlier
	}
	lease.SetStage("verifying the backup")
	backup, err := t.verified(ctx)
	if err != nil {
		return t.failed(ctx, backups.Access{}, err)
	}
	var first TransferResult
	if !t.run.Transfer.SkipBackup {
		lease.SetStage("taking a backup first")
		if _, first = t.backUp(ctx, lease, backups.BeforeRestore); first.failure.Fails() {
			first.failure = withoutBackup(first.failure)
			return first
		}
	}
	lease.SetStage("restoring the backup")
	_, result := t.opened(ctx, record.Restore, func(access backups.Access) (*transfer.CleanUpError, error) {
		return transfer.Split(t.restoreWith(ctx, access, backup, lease))
	})
	if !result.failure.Fails() {
		t.note(ctx, backups.RestoreDone)
		result.output = t.restoredLine()
	}
	return result.after(first)
}

func (t Transfer) restoredLine() string {
	return fmt.Sprintf("Restored the backup %s.\n", t.run.Transfer.From.ID)
}

// earlierRestore returns the result of the run if the store says that a worker has begun to change the data, whatever git says.
func (t Transfer) earlierRestore(ctx context.Context) (_ TransferResult, begun bool, _ error) {
	stage, err := t.backups.Catalog.RestoreStageOf(ctx, t.run.InstanceID(), t.run.ID.String())
	if stage == backups.RestoreDone {
		return TransferResult{output: t.restoredLine(), leftOnMachines: true}, true, err
	}
	begun = stage == backups.RestoreBegun
	return TransferResult{failure: interrupted, changed: begun, leftOnMachines: true}, begun, err
}

// note tells the store how far the restore has got. One that is full or read-only must not stop a restore.
func (t Transfer) note(ctx context.Context, stage backups.RestoreStage) {
	if err := t.backups.Catalog.NoteRestore(ctx, t.run.InstanceID(), t.run.ID.String(), stage); err != nil {
		t.log.Warn("the store may have no note of the restore, which would be repeated if git lost its report", "error", err)
	}
}

func (t Transfer) verified(ctx context.Context) (backups.Backup, error) {
	catalog, from := t.backups.Catalog, t.run.Transfer.From
	switch _, err := catalog.Get(ctx, t.run.InstanceID(), t.backupID()); {
	case err == nil:
		return backups.Backup{}, errRepeated
	case !errors.Is(err, backups.ErrNotFound):
		return backups.Backup{}, err
	}
	backup, err := catalog.Get(ctx, from.InstanceID, from.ID)
	if err != nil {
		return backup, err
	}
	return backup, catalog.Verify(ctx, backup)
}

func (t Transfer) restoreWith(ctx context.Context, access backups.Access, backup backups.Backup, lease Lease) error {
	source := access.Owner
	source.InstanceID = t.run.Transfer.From.InstanceID
	if !source.Has(backup) {
		return errForeign
	}
	job := t.job(access, lease)
	switch {
	case backup.Method == backups.BBR && t.run.HostID() == t.run.InstanceID():
		job.Commands = nil
	case backup.Method != access.Method():
		return errNoCommands
	}
	return job.Restore(ctx, t.backups.Catalog, backup, func() error {
		if err := lease.Confirm(ctx, completion.Partial); err != nil {
			return err
		}
		t.note(ctx, backups.RestoreBegun)
		return nil
	})
}

// withoutBackup is the failure of a restore whose own backup has failed.
func withoutBackup(f checks.Failure) checks.Failure {
	f.Reason = "the backup that comes first failed, and a restore can be confirmed without one: " + f.Reason
	return f
}
