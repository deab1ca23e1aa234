package backups

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
)

const (
	format = 1
	// maxText is far more than any description, and keeps another object in its place out of memory.
	maxText = 16 << 20
)

// description is a backup as it is stored.
type description struct {
	Format int `json:"format"`
	Backup
}

func marshalDescription(b Backup) ([]byte, error) {
	text, err := json.MarshalIndent(description{Format: format, Backup: b}, "", "  ")
	return append(text, '\n'), err
}

// parseDescription reads the description that was found in the place of instanceID and backupID.
func parseDescription(text []byte, instanceID, backupID string) (Backup, error) {
	var d description
	err := json.Unmarshal(text, &d)
	if d.Format > format {
		return Backup{}, fmt.Errorf("it has format %d: %w", d.Format, ErrNewerFormat)
	}
	if err != nil || d.Format != format {
		return Backup{}, fmt.Errorf("%w: %s is no description", ErrDamaged, descriptionName)
	}
	if d.InstanceID != instanceID || d.ID != backupID {
		return Backup{}, fmt.Errorf("%w: its description was copied or moved here from another backup", ErrDamaged)
	}
	if len(d.Parts) == 0 {
		return Backup{}, fmt.Errorf("%w: its description has no parts", ErrDamaged)
	}
	for _, part := range d.Parts {
		if !isFileName(part.Name) || !isFileName(part.Object) {
			return Backup{}, fmt.Errorf("%w: the part %q is outside the backup", ErrDamaged, part.Name)
		}
	}
	return d.Backup, nil
}

// putText stores a small object, encrypted and not compressed.
func (c *Catalog) putText(ctx context.Context, key string, text []byte) error {
	return c.store.put(ctx, key, func(stored io.Writer) error {
		return c.keys.encrypt(stored, func(plain io.Writer) error {
			_, err := plain.Write(text)
			return err
		})
	})
}

func (c *Catalog) getText(ctx context.Context, key string) ([]byte, error) {
	body, err := c.store.get(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	stored, err := io.ReadAll(io.LimitReader(body, maxText))
	if err != nil {
		return nil, err
	}
	plain, err := c.keys.decrypt(bytes.NewReader(stored))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(plain)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return text, nil
}

// maxCachedParts holds the cache to about 30 MB, which is enough for 2,500 instances with a dozen backups each.
const maxCachedParts = 30_000

// descriptionCache keeps descriptions by their object's key, size and time, so one that is replaced is
// read again. When full it drops any: a fleet is listed in rounds, so the least recent is the next needed.
type descriptionCache struct {
	mu      sync.Mutex
	backups map[cacheKey]Backup
	parts   int
}

type cacheKey struct {
	key            string
	size, modified int64
}

func cacheKeyOf(o object) cacheKey { return cacheKey{o.key, o.size, o.modified.UnixNano()} }

func (c *descriptionCache) get(o object) (Backup, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, ok := c.backups[cacheKeyOf(o)]
	b.Parts = slices.Clone(b.Parts)
	return b, ok
}

func (c *descriptionCache) put(o object, b Backup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backups == nil {
		c.backups = map[cacheKey]Backup{}
	}
	b.Parts = slices.Clone(b.Parts)
	c.parts += len(b.Parts) - len(c.backups[cacheKeyOf(o)].Parts)
	c.backups[cacheKeyOf(o)] = b
	for key, dropped := range c.backups {
		if c.parts <= maxCachedParts {
			return
		}
		delete(c.backups, key)
		c.parts -= len(dropped.Parts)
	}
}
