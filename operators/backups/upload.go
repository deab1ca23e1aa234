package backups

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// zstdWindow bounds the memory of compressing a part, and of reading it.
const zstdWindow = 4 << 20

// Upload is a backup that is being written. It does not exist until Commit.
type Upload struct {
	catalog *Catalog
	backup  Backup
	// mark is in the names of this upload's objects. A worker that has lost its claim and goes on
	// writing cannot then replace the objects of the one that took over.
	mark string

	mu      sync.Mutex
	stored  map[string]Part
	writing map[string]bool
	failed  map[string]bool
}

// Begin starts the backup b, whose Parts and Finished are left to Put and Commit. It makes no request.
func (c *Catalog) Begin(b Backup) *Upload {
	return &Upload{
		catalog: c, backup: b, mark: strings.ToLower(rand.Text()[:6]),
		stored: map[string]Part{}, writing: map[string]bool{}, failed: map[string]bool{},
	}
}

// Put stores what write writes as one part. It is safe for concurrent use. If write fails, or writes
// nothing (ErrEmpty), no object is left, and Commit refuses unless that part is put again.
// If the store fails, so does the writer, and Put returns the store's error whatever write makes of it.
func (u *Upload) Put(ctx context.Context, part Part, write func(io.Writer) error) error {
	if err := u.reserve(part.Name); err != nil {
		return err
	}
	part, err := u.put(ctx, part, write)

	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.writing, part.Name)
	if err != nil {
		u.failed[part.Name] = true
		return fmt.Errorf("storing %s: %w", part.Name, err)
	}
	delete(u.failed, part.Name)
	u.stored[part.Name] = part
	return nil
}

func (u *Upload) reserve(name string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, stored := u.stored[name]; stored || u.writing[name] {
		u.failed[name] = true
		return fmt.Errorf("two parts of the backup have the name %q", name)
	}
	u.writing[name] = true
	return nil
}

func (u *Upload) put(ctx context.Context, part Part, write func(io.Writer) error) (Part, error) {
	folder, err := backupFolder(u.backup.InstanceID, u.backup.ID)
	if err != nil {
		return part, err
	}
	if !isFileName(part.Name) {
		return part, fmt.Errorf("%q cannot be the name of a file", part.Name)
	}
	part.Object = escape(part.Name) + "." + u.mark + partSuffix
	err = u.catalog.store.put(ctx, folder+part.Object, func(object io.Writer) error {
		stored := newTallyWriter(object)
		var plain tally
		err := u.catalog.keys.encrypt(stored, func(encrypted io.Writer) (err error) {
			plain, err = compress(encrypted, write)
			return err
		})
		if err := cmp.Or(stored.failure, err); err != nil {
			return err
		}
		if plain.size == 0 {
			return ErrEmpty
		}
		part.Size, part.SHA256 = plain.size, plain.sum()
		part.StoredSize, part.StoredSHA256 = stored.size, stored.sum()
		return nil
	})
	return part, err
}

// compress returns the tally of what write wrote.
func compress(to io.Writer, write func(io.Writer) error) (tally, error) {
	// The default level would save a twentieth of the space, for 40% more of a processor that also serves
	// requests. The encoder's own checksum would repeat what age and SHA-256 prove.
	encoder, err := zstd.NewWriter(to,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(zstdWindow), zstd.WithEncoderConcurrency(2), zstd.WithEncoderCRC(false))
	if err != nil {
		return tally{}, err
	}
	defer encoder.Reset(io.Discard) // waits for its goroutines, which write to the store
	plain := newTallyWriter(encoder)
	if err := write(plain); err != nil {
		return tally{}, err
	}
	return plain.tally, cmp.Or(plain.failure, encoder.Close())
}

// Commit writes the description, and so makes the backup exist. After an error it may be called again.
// If another upload with the same id was committed first, the error is ErrExists.
func (u *Upload) Commit(ctx context.Context, finished time.Time) (Backup, error) {
	b, err := u.describe(finished)
	if err == nil {
		b, err = u.catalog.commit(ctx, b)
	}
	return b, about(u.backup.InstanceID, u.backup.ID, err)
}

func (u *Upload) describe(finished time.Time) (Backup, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	missing := slices.AppendSeq(slices.Collect(maps.Keys(u.failed)), maps.Keys(u.writing))
	if len(missing) > 0 {
		return Backup{}, fmt.Errorf("its part %s was not stored", slices.Min(missing))
	}
	if len(u.stored) == 0 {
		return Backup{}, ErrEmpty
	}
	b := u.backup
	b.Started, b.Finished = b.Started.UTC(), finished.UTC()
	b.Parts = slices.SortedFunc(maps.Values(u.stored), func(a, b Part) int { return cmp.Compare(a.Name, b.Name) })
	return b, nil
}

func (c *Catalog) commit(ctx context.Context, b Backup) (Backup, error) {
	folder, err := backupFolder(b.InstanceID, b.ID)
	if err != nil {
		return Backup{}, err
	}
	objects, err := c.store.list(ctx, folder)
	if err != nil {
		return Backup{}, err
	}
	if hasDescription(objects) {
		return c.committedBefore(ctx, b)
	}
	if err := holdsParts(objects, b); err != nil {
		return Backup{}, err
	}
	text, err := marshalDescription(b)
	if err != nil {
		return Backup{}, err
	}
	if err := c.putText(ctx, folder+descriptionName, text); err != nil {
		return Backup{}, err
	}
	if err := c.withdrawIfDiscarded(ctx, folder, b); err != nil {
		return Backup{}, err
	}
	return b, nil
}

// committedBefore returns the stored backup if it is b: the reply to an earlier Commit was lost.
func (c *Catalog) committedBefore(ctx context.Context, b Backup) (Backup, error) {
	stored, err := c.Get(ctx, b.InstanceID, b.ID)
	if err != nil {
		return Backup{}, err
	}
	if !slices.Equal(stored.Parts, b.Parts) {
		return Backup{}, ErrExists
	}
	return stored, nil
}

// withdrawIfDiscarded removes the description of b if a part is gone. A store has no locks, so a Commit
// and another worker's Discard can cross. Each calls this last, and so one of them sees what the other did.
func (c *Catalog) withdrawIfDiscarded(ctx context.Context, folder string, b Backup) error {
	objects, err := c.store.list(ctx, folder)
	if err != nil {
		return err
	}
	if err := holdsParts(objects, b); err != nil {
		return errors.Join(err, c.store.remove(ctx, object{key: folder + descriptionName}))
	}
	return nil
}

func hasDescription(objects []object) bool {
	return slices.ContainsFunc(objects, func(o object) bool { return strings.HasSuffix(o.key, "/"+descriptionName) })
}

// holdsParts checks the objects of a backup's folder against its description.
func holdsParts(objects []object, b Backup) error {
	sizes := map[string]int64{}
	for _, o := range objects {
		if _, name, ok := locate(o.key); ok {
			sizes[name] = o.size
		}
	}
	for _, part := range b.Parts {
		if size := sizes[part.Object]; size != part.StoredSize {
			return fmt.Errorf("%w: the store has %d of the %d bytes of %s", ErrDamaged, size, part.StoredSize, part.Name)
		}
	}
	return nil
}
