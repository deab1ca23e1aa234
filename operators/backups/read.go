package backups

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Read returns the data of one part. If its size or checksum is wrong, the reader ends with ErrDamaged
// in place of io.EOF. The data before that has been handed out, so a restore calls Verify first.
func (c *Catalog) Read(ctx context.Context, b Backup, part Part) (io.ReadCloser, error) {
	folder, err := backupFolder(b.InstanceID, b.ID)
	if err != nil {
		return nil, err
	}
	if !isFileName(part.Object) {
		return nil, about(b.InstanceID, b.ID, fmt.Errorf("it has no part %q", part.Name))
	}
	r := &partReader{backup: b, part: part}
	r.body, err = c.store.get(ctx, folder+part.Object)
	if errors.Is(err, errNoObject) {
		return nil, r.describe(fmt.Errorf("%w: the object is missing", ErrDamaged))
	}
	if err != nil {
		return nil, r.describe(err)
	}
	if err := r.open(c.keys); err != nil {
		_ = r.body.Close()
		return nil, r.describe(err)
	}
	return r, nil
}

// Verify reads a whole backup, and checks every part against the description.
func (c *Catalog) Verify(ctx context.Context, b Backup) error {
	if len(b.Parts) == 0 {
		return about(b.InstanceID, b.ID, ErrEmpty)
	}
	for _, part := range b.Parts {
		data, err := c.Read(ctx, b, part)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, data)
		_ = data.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

type partReader struct {
	backup        Backup
	part          Part
	body          io.ReadCloser
	stored, plain *tallyReader
	end           error
}

func (r *partReader) open(keys keyring) error {
	r.stored = newTallyReader(r.body)
	compressed, err := keys.decrypt(r.stored)
	if r.stored.failure != nil {
		return r.stored.failure
	}
	if errors.Is(err, ErrWrongKey) {
		// The key that opened the description also encrypted the parts.
		return fmt.Errorf("%w: the object is not encrypted with the description's key", ErrDamaged)
	}
	if err != nil {
		return err
	}
	// With a concurrency of one the decoder has no goroutines, and so needs no Close.
	decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
	r.plain = newTallyReader(decoder)
	return err
}

func (r *partReader) Read(data []byte) (int, error) {
	if r.end != nil {
		return 0, r.end
	}
	n, err := r.plain.Read(data)
	if err == nil && r.plain.size <= r.part.Size {
		return n, nil
	}
	if err := r.verdict(); err != nil {
		r.end = r.describe(err)
		return 0, r.end
	}
	r.end = io.EOF
	return n, r.end
}

// verdict judges a stream that has ended, or is longer than it should be.
func (r *partReader) verdict() error {
	if r.stored.failure != nil {
		return r.stored.failure
	}
	if r.plain.failure != nil {
		// Not wrapped: a caller might take a wrapped io.ErrUnexpectedEOF for the end of its own format.
		return fmt.Errorf("%w: %s", ErrDamaged, r.plain.failure.Error())
	}
	if r.plain.size != r.part.Size || r.plain.sum() != r.part.SHA256 {
		return fmt.Errorf("%w: the data does not have the size and checksum in the description", ErrDamaged)
	}
	if r.stored.size != r.part.StoredSize || r.stored.sum() != r.part.StoredSHA256 {
		return fmt.Errorf("%w: the object does not have the size and checksum in the description", ErrDamaged)
	}
	return nil
}

func (r *partReader) describe(err error) error {
	return about(r.backup.InstanceID, r.backup.ID, fmt.Errorf("reading %s: %w", r.part.Name, err))
}

func (r *partReader) Close() error { return r.body.Close() }
