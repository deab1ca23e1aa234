package instances

import (
	"context"
	"errors"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A backupNeeded stops the create of a copy until the store has been asked for the backup: no decision may wait for a server.
type backupNeeded struct {
	source *record.Record
	asked  string
}

func (backupNeeded) Error() string { return "the backup to copy has yet to be looked up" }

// withBackup runs accept, and again with the id of the backup if that turns out to make a copy.
func (c *Controller) withBackup(ctx context.Context, accept func(backupID string) (Accepted, error)) (Accepted, error) {
	accepted, err := accept("")
	needed, isCopy := errors.AsType[backupNeeded](err)
	if !isCopy {
		return accepted, err
	}
	backup, err := c.Archive.Choose(ctx, needed.source, needed.asked)
	if err != nil {
		return Accepted{}, err
	}
	return accept(backup.ID)
}

// makeCopy has a create that asks for a copy end with the restore of a backup, or refuses it.
func makeCopy(v fleet.View, decision lifecycle.Decision, svc *service.Service, backupID string) error {
	asked := decision.Record.CopyOf
	if asked == (record.CopyOf{}) {
		return nil
	}
	source, err := v.Instance(asked.InstanceID)
	if errors.As(err, new(*lifecycle.Refusal)) {
		return lifecycle.ErrNoSuchSource
	}
	if err != nil {
		return err
	}
	if err := lifecycle.MayCopy(decision.Record, source.Record); err != nil {
		return err
	}
	if err := v.RefuseMixedBackups(svc); err != nil {
		return err
	}
	if backupID == "" {
		return backupNeeded{source.Record, asked.Backup}
	}
	decision.RestoreFrom(record.BackupRef{InstanceID: asked.InstanceID, ID: backupID})
	return nil
}
