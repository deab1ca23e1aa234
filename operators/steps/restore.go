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
		result.output = fmt.Sprintf("Restored the backup %s.\n", backup.ID)
	}
	return result.after(first)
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
	return job.Restore(ctx, t.backups.Catalog, backup, func() error { return lease.Confirm(ctx, completion.Partial) })
}

// withoutBackup is the failure of a restore whose own backup has failed.
func withoutBackup(f checks.Failure) checks.Failure {
	f.Reason = "the backup that comes first failed, and a restore can be confirmed without one: " + f.Reason
	return f
}
