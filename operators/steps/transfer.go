package steps

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/transfer"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

const cleanUpTimeout = 15 * time.Minute

// Backups are what a pipeline needs for backups and restores.
type Backups struct {
	// Catalog is nil if the configuration has no store. Then each transfer fails.
	Catalog   *backups.Catalog
	Instances Instances
}

// Instances make an instance ready for a transfer. token stands for the run, on any worker. A broker's Archive is one.
type Instances interface {
	OpenTransfer(ctx context.Context, id string, kind record.TransferKind, token string) (backups.Access, error)
	CloseTransfer(ctx context.Context, id string, kind record.TransferKind, token string) error
}

// A Lease is the claim under which a worker does a transfer.
type Lease interface {
	SetStage(stage string)
	// Confirm returns once git has accepted that the claim is still this worker's, with an extent unless that is empty.
	Confirm(ctx context.Context, extent completion.Extent) error
}

// A Transfer is a run that backs an instance up, or restores it. The worker does that itself.
type Transfer struct {
	*Runner
	run work.Run
}

// Transfer returns the work of a run that is one.
func (r *Runner) Transfer(run work.Run) Transfer { return Transfer{r, run} }

// Prepare checks the director before the claim is made. To Continue is to make it.
func (t Transfer) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	if t.backups.Catalog == nil {
		return Failed(claim, noStore), nil
	}
	return run(t).Prepare(ctx, claim)
}

func (t Transfer) token() string { return t.run.Token(t.run.InstanceID()) }

// backupID is that of the backup which the run takes, also if it is a restore.
func (t Transfer) backupID() string { return backups.NewID(t.run.Requested, t.token()) }

func (t Transfer) job(access backups.Access, lease Lease) transfer.Job {
	job := transfer.Job{Director: t.director, Deployment: t.run.Deployment(), Token: t.token(), Progress: lease.SetStage}
	if access.Method() == backups.Commands {
		job.Commands = &transfer.Commands{Machine: access.Machine, Backup: access.Script, Restore: access.Script}
	}
	return job
}

// Perform does the transfer. It ends soon after ctx does.
func (t Transfer) Perform(ctx context.Context, lease Lease) TransferResult {
	if t.run.Transfer.Kind == record.Restore {
		return t.restore(ctx, lease)
	}
	if stored, err := t.backups.Catalog.Get(ctx, t.run.InstanceID(), t.backupID()); err == nil { // a restore of git has taken its report
		return TransferResult{output: storedLine(stored)}
	}
	reason := backups.Reason(t.run.Transfer.Reason)
	if t.run.Scheduled {
		reason = backups.Scheduled
	} else if reason == "" {
		reason = backups.Requested
	}
	access, result := t.backUp(ctx, lease, reason)
	if !result.failure.Fails() {
		lease.SetStage("removing old backups")
		result.output += t.prune(ctx, access)
	}
	return result
}

// backUp takes the run's backup. It is listed only if its worker still has the claim when all of it is stored.
func (t Transfer) backUp(ctx context.Context, lease Lease, reason backups.Reason) (backups.Access, TransferResult) {
	var stored backups.Backup
	access, result := t.opened(ctx, record.Backup, func(access backups.Access) (*transfer.CleanUpError, error) {
		upload := t.backups.Catalog.Begin(backups.Backup{
			ID: t.backupID(), Owner: access.Owner, Plan: access.Plan, Version: access.Version,
			Reason: reason, Method: access.Method(), Started: t.source.Now().UTC(),
		})
		left, err := transfer.Split(t.job(access, lease).Backup(ctx, upload))
		if err == nil {
			err = lease.Confirm(ctx, "")
		}
		if err == nil {
			stored, err = upload.Commit(ctx, t.source.Now().UTC())
		}
		return left, err
	})
	if !result.failure.Fails() {
		result.output = storedLine(stored)
	}
	return access, result
}

func storedLine(b backups.Backup) string {
	return fmt.Sprintf("Stored the backup %s, of %s.\n", b.ID, humanize.Bytes(uint64(b.Size())))
}

// opened runs do between OpenTransfer and CloseTransfer. do returns what it has left on machines, and its failure.
func (t Transfer) opened(ctx context.Context, kind record.TransferKind, do func(backups.Access) (*transfer.CleanUpError, error)) (backups.Access, TransferResult) {
	id := t.run.InstanceID()
	access, err := t.backups.Instances.OpenTransfer(ctx, id, kind, t.token())
	if err != nil {
		return access, t.failed(ctx, backups.Access{}, fmt.Errorf("%w: %w", errNoAccess, err))
	}
	var result TransferResult
	left, err := do(access)
	if err != nil {
		result = t.failed(ctx, access, err)
	} else {
		result.leftOver = t.backups.Instances.CloseTransfer(ctx, id, kind, t.token()) != nil
	}
	result.leftOnMachines = left != nil
	return access, result
}

// Interrupted returns the result of a transfer whose worker has stopped.
func (t Transfer) Interrupted(ctx context.Context) (TransferResult, error) {
	result := TransferResult{failure: interrupted, leftOnMachines: true}
	if t.backups.Catalog == nil {
		return result, nil
	}
	if t.run.Transfer.Kind == record.Restore {
		earlier, _, err := t.earlierRestore(ctx)
		if t.run.OutOfTime(t.source.Now()) || t.run.Report().Extent == completion.Partial { // it waits for no store
			return earlier, nil
		}
		return earlier, err
	}
	switch stored, err := t.backups.Catalog.Get(ctx, t.run.InstanceID(), t.backupID()); {
	case err == nil:
		return TransferResult{output: storedLine(stored), leftOnMachines: true}, nil
	case errors.Is(err, backups.ErrNotFound), t.run.OutOfTime(t.source.Now()):
		return result, nil
	default:
		return result, err
	}
}

// CleanUp removes what a transfer may have left, on any worker: locks, commands that
// still run, users and a half upload. It may be repeated.
func (t Transfer) CleanUp(ctx context.Context, result TransferResult) (err error) {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	id := t.run.InstanceID()
	if result.leftOnMachines {
		err = transfer.Job{Director: t.director, Deployment: t.run.Deployment(), Token: t.token()}.CleanUp(ctx)
	}
	if t.backups.Catalog == nil {
		return err
	}
	for _, kind := range []record.TransferKind{record.Backup, record.Restore} {
		err = errors.Join(err, t.backups.Instances.CloseTransfer(ctx, id, kind, t.token()))
	}
	return errors.Join(err, t.backups.Catalog.Discard(ctx, id, t.backupID()))
}
