// Package archive is the broker's side of backups: which of those in the store are an instance's own,
// what a pipeline needs to make or restore one, and their removal once the instance is long gone.
package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
)

// ErrNoStore is why a service's backups cannot be made, listed or restored.
var ErrNoStore = errors.New("the service has backups, and the configuration has nowhere to keep them: add backups.store and backups.keys")

// listTimeout leaves a request time to commit.
const listTimeout = 15 * time.Second

// An Archive has the instances' backups.
type Archive struct {
	Catalog *backups.Catalog // nil without a store
	Fleet   *fleet.Fleet
	Vaults  *secret.Vaults
	Servers *deployed.Servers
}

func ownerOf(rec *record.Record) backups.Owner {
	return backups.Owner{
		InstanceID: rec.InstanceID, Deployment: rec.Host(), Service: rec.Service,
		Platform: rec.Owner, Organization: rec.Organization, Space: rec.Space,
	}
}

// List returns an instance's backups, newest first. With an error, there may be more.
func (a Archive) List(ctx context.Context, rec *record.Record) ([]backups.Backup, error) {
	if a.Catalog == nil {
		return nil, lifecycle.SetupError{Cause: ErrNoStore}
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	all, err := a.Catalog.List(ctx, rec.InstanceID)
	return slices.DeleteFunc(all, func(b backups.Backup) bool { return !ownerOf(rec).Has(b) }), unreadable(err)
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return lifecycle.UpstreamError{Cause: err, Description: "The instance's backups cannot all be read just now."}
}

// Choose returns the instance's backup with an id, or as Catalog.Latest does for record.LatestBackup. It refuses any other.
func (a Archive) Choose(ctx context.Context, rec *record.Record, id string) (backup backups.Backup, err error) {
	if a.Catalog == nil {
		return backup, lifecycle.SetupError{Cause: ErrNoStore}
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	missing := lifecycle.Refuse(lifecycle.InvalidRequest, "The instance has no backup %.100q.", id)
	if id == record.LatestBackup {
		missing = lifecycle.Refuse(lifecycle.InvalidRequest, "The instance has no backup to restore.")
		backup, err = a.Catalog.Latest(ctx, rec.InstanceID)
	} else {
		backup, err = a.Catalog.Get(ctx, rec.InstanceID, id)
	}
	if err != nil && !errors.Is(err, backups.ErrNotFound) {
		return backups.Backup{}, unreadable(err)
	}
	if err != nil || !ownerOf(rec).Has(backup) {
		return backups.Backup{}, missing
	}
	if id == record.LatestBackup {
		return backup, a.refuseHalfData(backup)
	}
	return backup, nil
}

// refuseHalfData refuses a latest backup that may have been taken after a restore had stopped half way.
// Restoring that would succeed, and so end the finding and let the good backups be pruned.
func (a Archive) refuseHalfData(latest backups.Backup) error {
	v, err := a.Fleet.Cached()
	if err != nil {
		return err
	}
	runs, err := v.Reader.Runs(v.Templates, latest.InstanceID)
	if err != nil {
		return err
	}
	unfinished, err := runs.UnfinishedRestore(v.Secrets)
	if unfinished == nil || unfinished.Transfer.From.ID == latest.ID {
		return err
	}
	return lifecycle.Refuse(lifecycle.InvalidRequest,
		"The restore of the backup %s has not got to its end, so the latest backup may hold half of the data. Name the backup that you want.", unfinished.Transfer.From.ID)
}

// ErrKept says that a deleted instance's backups are not yet to be removed.
var ErrKept = errors.New("the backups are kept")

// RemoveAll removes the backups of an instance that has been deleted for keep. now is by another clock than the broker's.
func (a Archive) RemoveAll(ctx context.Context, v fleet.View, rec *record.Record, keep time.Duration, now time.Time) error {
	own, err := a.List(ctx, rec)
	if err != nil {
		return lifecycle.Explain(err)
	}
	// The record has the time of the broker that took the delete, and a backup that of a pipeline.
	since := rec.Last().Started
	if len(own) > 0 && own[0].Finished.After(since) {
		since = own[0].Finished
	}
	if until := since.Add(keep); now.Before(until) {
		return fmt.Errorf("%w until %s", ErrKept, until.UTC().Format(time.RFC3339))
	}
	inUse, err := v.Reader.BackupsBeingCopied(v.Templates, rec.InstanceID)
	if err != nil {
		return err
	}
	if len(inUse) > 0 {
		return fmt.Errorf("%w while a copy is made of %s", ErrKept, inUse[0])
	}
	for _, b := range slices.Backward(own) {
		if err := a.Catalog.Delete(ctx, b); err != nil {
			return err
		}
	}
	halves, err := a.Catalog.Abandoned(ctx, rec.InstanceID)
	for _, half := range halves {
		err = errors.Join(err, a.Catalog.Discard(ctx, rec.InstanceID, half))
	}
	return err
}
