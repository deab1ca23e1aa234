// Package backups keeps backups, compressed and encrypted, in a directory or an S3 bucket.
//
// The store is its own catalog: a backup exists once its description has been written, which is
// done last. docs/reference/backups.md has the layout.
package backups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Options says where backups are kept, and with which keys.
type Options struct {
	Store StoreOptions
	// Keys are age identities. The first encrypts, and any decrypts.
	Keys []string
}

// Catalog is the backups in one store. It is safe for concurrent use, also by several processes.
type Catalog struct {
	store store
	keys  keyring
	cache descriptionCache
}

// Open validates the options, and makes no request. An error names the option at fault.
func Open(options Options) (*Catalog, error) {
	if options.Store.URL == "" {
		return nil, badOption("store.url", "is required: give s3://bucket/prefix or file:///directory")
	}
	store, err := openStore(options.Store)
	if err != nil {
		return nil, err
	}
	keys, err := parseKeys(options.Keys)
	if err != nil {
		return nil, err
	}
	return &Catalog{store: store, keys: keys}, nil
}

// Instances returns, in order, the ids of the instances that have backups or half uploads.
func (c *Catalog) Instances(ctx context.Context) ([]string, error) {
	names, err := c.store.folders(ctx)
	var ids []string
	for _, name := range names {
		if id, ok := unescape(name); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	if err != nil {
		return ids, fmt.Errorf("listing the backup store: %w", err)
	}
	return ids, nil
}

// List returns an instance's backups, newest first. If anything could not be read, it returns the
// rest and an error: such a list may be shown, but nothing may be pruned by it.
func (c *Catalog) List(ctx context.Context, instanceID string) ([]Backup, error) {
	folder, err := instanceFolder(instanceID)
	if err != nil {
		return nil, err
	}
	objects, listErr := c.store.list(ctx, folder)
	if listErr != nil {
		listErr = fmt.Errorf("listing the backups of %q: %w", instanceID, listErr)
	}
	found, failures := make([]Backup, len(objects)), make([]error, len(objects))
	var readers errgroup.Group
	readers.SetLimit(8)
	for i, o := range objects {
		backupID, name, ok := locate(o.key)
		if !ok || name != descriptionName {
			continue
		}
		if b, ok := c.cache.get(o); ok {
			found[i] = b
			continue
		}
		readers.Go(func() error {
			b, err := c.Get(ctx, instanceID, backupID)
			if err == nil {
				found[i] = b
				c.cache.put(o, b)
			} else if !errors.Is(err, ErrNotFound) { // deleted since the listing
				failures[i] = err
			}
			return nil
		})
	}
	_ = readers.Wait() // the failures are collected above
	found = slices.DeleteFunc(found, func(b Backup) bool { return b.ID == "" })
	slices.SortFunc(found, newestFirst)
	return found, errors.Join(listErr, errors.Join(failures...))
}

// Latest returns an instance's newest backup, or ErrNotFound. It passes over those that were taken before a
// restore, since they hold what somebody wanted to replace. It fails if a newer one cannot be read, and never
// offers an older one in its place. Older ones that cannot be read are no obstacle.
func (c *Catalog) Latest(ctx context.Context, instanceID string) (Backup, error) {
	folder, err := instanceFolder(instanceID)
	if err != nil {
		return Backup{}, err
	}
	objects, err := c.store.list(ctx, folder)
	if err != nil {
		return Backup{}, fmt.Errorf("listing the backups of %q: %w", instanceID, err)
	}
	idsBySecond := map[int64][]string{}
	for _, o := range objects {
		if id, name, ok := locate(o.key); ok && name == descriptionName {
			second := startOf(id).Unix()
			idsBySecond[second] = append(idsBySecond[second], id)
		}
	}
	for _, second := range slices.Backward(slices.Sorted(maps.Keys(idsBySecond))) {
		var candidates []Backup
		for _, id := range idsBySecond[second] {
			b, err := c.Get(ctx, instanceID, id)
			if err != nil {
				return Backup{}, err
			}
			if b.Reason != BeforeRestore {
				candidates = append(candidates, b)
			}
		}
		if len(candidates) > 0 {
			return slices.MinFunc(candidates, newestFirst), nil
		}
	}
	return Backup{}, fmt.Errorf("%w: %q has none", ErrNotFound, instanceID)
}

// Get returns one backup, or ErrNotFound. It always asks the store.
func (c *Catalog) Get(ctx context.Context, instanceID, backupID string) (Backup, error) {
	folder, err := backupFolder(instanceID, backupID)
	if err != nil {
		return Backup{}, err
	}
	text, err := c.getText(ctx, folder+descriptionName)
	if errors.Is(err, errNoObject) {
		err = ErrNotFound
	}
	if err != nil {
		return Backup{}, about(instanceID, backupID, err)
	}
	b, err := parseDescription(text, instanceID, backupID)
	return b, about(instanceID, backupID, err)
}

// about says which backup an error is about.
func about(instanceID, backupID string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("backup %s of %q: %w", backupID, instanceID, err)
}
