package runs

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Restore is what an order for a restore says.
type Restore struct {
	// Backup is an id, or record.LatestBackup. It is empty in any other order.
	Backup     string `json:"backup"`
	SkipBackup bool   `json:"skip_backup"`
}

func (o Order) isRestore() bool { return o.Restore.Backup != "" }

// resolve returns an order for a restore with the id of a backup that is the instance's own. No
// decision may wait for the store, and the pipeline looks again at whose backup it is.
func (r Runner) resolve(ctx context.Context, o Order) (Order, error) {
	if !o.isRestore() {
		return o, nil
	}
	t, err := extension.LookUp(ctx, r.Fleet, o.InstanceID, o.Extension)
	if err != nil {
		return o, err
	}
	backup, err := r.Archive.Choose(ctx, t.Record, o.Restore.Backup)
	o.Restore.Backup = backup.ID
	return o, err
}

// transferOf returns what an order's run of an extension transfers, which is nothing for an errand.
func (o Order) transferOf(e *service.Extension) (record.Transfer, error) {
	transfer := record.Transfer{Kind: e.Transfer}
	if o.isRestore() != (e.Transfer == record.Restore) {
		return transfer, lifecycle.Refuse(lifecycle.InvalidRequest, "A restore replaces the instance's data, so it must name its backup: use the dashboard, or `epoq backup restore`.")
	}
	if o.isRestore() {
		transfer.From, transfer.SkipBackup = record.BackupRef{InstanceID: o.InstanceID, ID: o.Restore.Backup}, o.Restore.SkipBackup
	}
	return transfer, nil
}

// timeoutOf gives the backup before a restore a timeout of its own.
func timeoutOf(transfer record.Transfer, each time.Duration) time.Duration {
	if transfer.Kind == record.Restore && !transfer.SkipBackup {
		return 2 * each
	}
	return each
}

// RequestAwaited returns the commit that asks for the backup or restore which an instance's latest operation waits for.
func RequestAwaited(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
	rec, last := i.Record, i.Record.Last()
	runs, err := v.Reader.Runs(v.Templates, rec.InstanceID)
	if err != nil {
		return gitstore.Change{}, err
	}
	transfer := last.Transfer.Transfer
	request := record.RunRequest{Extension: v.ServiceOf(rec).TransferName(transfer.Kind), Transfer: transfer, User: last.User, UserName: last.UserName, Login: last.Login, Operator: last.Operator}
	request = appendRun(v, runs, rec, request, time.Duration(rec.Settings.Backups.Timeout))
	var edits templates.Edits
	if err := edits.PutRuns(runs); err != nil {
		return gitstore.Change{}, err
	}
	err = edits.PutRecord(i.WithTransferRun(request))
	return runChange(edits, runs, request, "request"), err
}

// transferTarget reads git afresh, and finds the extension through which an instance is backed up or restored.
func (r Runner) transferTarget(ctx context.Context, id string, kind record.TransferKind) (extension.Target, error) {
	v, i, err := r.Fleet.LookUp(ctx, id, extension.Available)
	if err != nil {
		return extension.Target{}, err
	}
	svc, err := v.Service(i.Record.ServiceID)
	if err != nil {
		return extension.Target{}, err
	}
	if svc.Backups == nil {
		return extension.Target{}, v.UnlessStale(lifecycle.NoBackups(svc))
	}
	return extension.Of(v, i, svc.TransferName(kind))
}

// BackUp asks for a backup of an instance, for an operator.
func (r Runner) BackUp(ctx context.Context, id string) (run Run, err error) {
	t, err := r.transferTarget(ctx, id, record.Backup)
	if err == nil {
		run, err = r.Start(ctx, Order{InstanceID: id, Extension: t.Extension.Name()})
	}
	return run, lifecycle.About(id, err)
}

// A RestorePlan says what an operator's restore would do.
type RestorePlan struct {
	// Name and Whereabouts are the instance's, on its platform.
	Name, Whereabouts string
	Backup            backups.Backup

	extension string
}

// PlanRestore finds the backup that a restore would take, by its id or as record.LatestBackup.
func (r Runner) PlanRestore(ctx context.Context, id, backup string) (plan RestorePlan, err error) {
	t, err := r.transferTarget(ctx, id, record.Restore)
	if err == nil {
		plan.Name, plan.Whereabouts, plan.extension = t.Record.Desired.Name, describe.Whereabouts(t.Record), t.Extension.Name()
		plan.Backup, err = r.Archive.Choose(ctx, t.Record, backup)
	}
	return plan, lifecycle.About(id, err)
}

// Restore asks for a planned restore.
func (r Runner) Restore(ctx context.Context, plan RestorePlan, skipBackup bool) (Run, error) {
	id := plan.Backup.InstanceID
	run, err := r.Start(ctx, Order{InstanceID: id, Extension: plan.extension, Restore: Restore{plan.Backup.ID, skipBackup}})
	return run, lifecycle.About(id, err)
}
