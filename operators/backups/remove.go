package backups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Delete removes a backup, its description first. If it is cut short, the rest is a half upload.
func (c *Catalog) Delete(ctx context.Context, b Backup) error {
	folder, err := backupFolder(b.InstanceID, b.ID)
	if err != nil {
		return err
	}
	if err := c.store.remove(ctx, object{key: folder + descriptionName}); err != nil {
		return about(b.InstanceID, b.ID, err)
	}
	return c.Discard(ctx, b.InstanceID, b.ID)
}

// Discard removes a half upload, whichever worker made it. It does nothing to a backup that has its
// description, even one that it cannot read.
func (c *Catalog) Discard(ctx context.Context, instanceID, backupID string) error {
	folder, err := backupFolder(instanceID, backupID)
	if err != nil {
		return err
	}
	objects, err := c.everythingIn(ctx, folder)
	if err != nil {
		return about(instanceID, backupID, err)
	}
	if len(objects) == 0 || hasDescription(objects) {
		return nil
	}
	for _, o := range objects {
		if err := c.store.remove(ctx, o); err != nil {
			return about(instanceID, backupID, err)
		}
	}
	committedMeanwhile, err := c.Get(ctx, instanceID, backupID)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return about(instanceID, backupID, c.withdrawIfDiscarded(ctx, folder, committedMeanwhile))
}

// everythingIn lists the unfinished objects first, so that one which is finished meanwhile is not missed.
func (c *Catalog) everythingIn(ctx context.Context, folder string) ([]object, error) {
	unfinished, err := c.store.unfinished(ctx, folder)
	if err != nil {
		return nil, err
	}
	finished, err := c.store.list(ctx, folder)
	return append(unfinished, finished...), err
}

// Abandoned returns the ids of an instance's half uploads, oldest first: they have objects and no description,
// and may still be being written. It returns none from an incomplete listing.
func (c *Catalog) Abandoned(ctx context.Context, instanceID string) ([]string, error) {
	folder, err := instanceFolder(instanceID)
	if err != nil {
		return nil, err
	}
	objects, err := c.everythingIn(ctx, folder)
	if err != nil {
		return nil, fmt.Errorf("listing the backups of %q: %w", instanceID, err)
	}
	byBackup := map[string][]object{}
	for _, o := range objects {
		if id, _, ok := locate(o.key); ok {
			byBackup[id] = append(byBackup[id], o)
		}
	}
	var halves []string
	for _, id := range slices.Sorted(maps.Keys(byBackup)) {
		if !hasDescription(byBackup[id]) {
			halves = append(halves, id)
		}
	}
	return halves, nil
}
