package backups

import (
	"context"
	"fmt"
	"io"

	"github.com/minio/minio-go/v7"
)

func (b *bucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	r := &resumingReader{ctx: ctx, bucket: b, key: b.prefix + key}
	if err := r.connect(); err != nil {
		return nil, err
	}
	return r, nil
}

// resumingReader goes on where a connection was cut, as long as each connection brings something.
// Servers cut idle ones, and a restore stops reading while the database builds an index.
type resumingReader struct {
	ctx    context.Context
	bucket *bucket
	key    string

	body        io.ReadCloser
	offset      int64
	connectedAt int64 // the offset at which body started
}

func (r *resumingReader) connect() error {
	var options minio.GetObjectOptions
	if r.offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	}
	body, _, _, err := r.bucket.client.GetObject(r.ctx, r.bucket.name, r.key, options)
	if isGone(err) {
		return errNoObject
	}
	if err != nil {
		return r.bucket.explain(r.ctx, err)
	}
	r.body, r.connectedAt = body, r.offset
	return nil
}

func (r *resumingReader) Read(data []byte) (int, error) {
	n, err := r.body.Read(data)
	r.offset += int64(n)
	if err == nil || err == io.EOF { // a wrapped EOF is a failure
		return n, err
	}
	if r.offset == r.connectedAt {
		return n, r.bucket.explain(r.ctx, err)
	}
	_ = r.body.Close()
	return n, r.connect()
}

func (r *resumingReader) Close() error { return r.body.Close() }
