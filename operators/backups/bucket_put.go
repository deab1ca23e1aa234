package backups

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// S3 calls the pieces of a multipart upload parts. Here they are chunks, as a backup has parts of its own.
const (
	maxChunks      = 10_000
	chunksInFlight = 2
	abortTimeout   = 30 * time.Second
)

// chunkSize grows, because S3 takes only maxChunks and the length is not known beforehand. Three chunks
// are in memory: 48 MiB for an object of up to 62 GiB, and 768 MiB for the largest, of 1,000 GiB.
// The client's own way is to hold chunks of the largest size from the start.
func chunkSize(number int) int {
	switch {
	case number <= 4000:
		return 16 << 20
	case number <= 7000:
		return 64 << 20
	}
	return 256 << 20
}

func (b *bucket) put(ctx context.Context, key string, write func(io.Writer) error) error {
	w := &chunkWriter{bucket: b, key: key, spare: make(chan []byte, chunksInFlight+1)}
	sending, stop := context.WithCancel(ctx)
	defer stop()
	w.senders, w.ctx = errgroup.WithContext(sending)
	w.senders.SetLimit(chunksInFlight)

	err := write(w)
	if err == nil {
		err = w.finish(ctx)
	}
	if err != nil && w.uploadID != "" {
		stop()
		_ = w.senders.Wait()
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = b.remove(cleanup, object{key: key, uploadID: w.uploadID}) // Discard removes what this cannot
	}
	return err
}

// chunkWriter sends an object in one request if it fits one chunk, and else as a multipart upload.
type chunkWriter struct {
	bucket *bucket
	key    string

	ctx      context.Context // ends when a chunk fails
	senders  *errgroup.Group
	uploadID string
	sent     []*minio.CompletePart
	filling  []byte
	spare    chan []byte
}

func (w *chunkWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		if w.ctx.Err() != nil {
			return written, cmp.Or(w.senders.Wait(), w.ctx.Err())
		}
		room := w.bucket.chunkSize(len(w.sent)+1) - len(w.filling)
		if room == 0 {
			if err := w.send(); err != nil {
				return written, err
			}
			w.filling = w.emptyChunk()
			continue
		}
		n := min(room, len(data)-written)
		w.filling = append(w.filling, data[written:written+n]...)
		written += n
	}
	return written, nil
}

func (w *chunkWriter) emptyChunk() []byte {
	size := w.bucket.chunkSize(len(w.sent) + 1)
	select {
	case chunk := <-w.spare:
		if cap(chunk) >= size {
			return chunk[:0]
		}
	default:
	}
	return make([]byte, 0, size)
}

// send starts sending the chunk that was being filled. It waits while chunksInFlight are on their way.
func (w *chunkWriter) send() (err error) {
	b := w.bucket
	if len(w.sent) == maxChunks {
		return fmt.Errorf("%w: an object in S3 can take 1,000 GiB", ErrFull)
	}
	if w.uploadID == "" {
		if w.uploadID, err = b.client.NewMultipartUpload(w.ctx, b.name, b.prefix+w.key, minio.PutObjectOptions{}); err != nil {
			return b.explain(w.ctx, err)
		}
	}
	chunk, receipt := w.filling, &minio.CompletePart{PartNumber: len(w.sent) + 1}
	w.sent = append(w.sent, receipt)
	w.senders.Go(func() error {
		options := minio.PutObjectPartOptions{Md5Base64: contentMD5(chunk), DisableContentSha256: true}
		stored, err := b.client.PutObjectPart(w.ctx, b.name, b.prefix+w.key, w.uploadID, receipt.PartNumber, bytes.NewReader(chunk), int64(len(chunk)), options)
		if err != nil {
			return b.explain(w.ctx, err)
		}
		receipt.ETag = stored.ETag
		w.spare <- chunk
		return nil
	})
	return nil
}

func (w *chunkWriter) finish(ctx context.Context) error {
	b := w.bucket
	if w.uploadID == "" {
		options := minio.PutObjectOptions{DisableContentSha256: true}
		_, err := b.client.PutObject(ctx, b.name, b.prefix+w.key, bytes.NewReader(w.filling), int64(len(w.filling)), contentMD5(w.filling), "", options)
		return b.explain(ctx, err)
	}
	if err := w.send(); err != nil {
		return err
	}
	if err := w.senders.Wait(); err != nil {
		return err
	}
	receipts := make([]minio.CompletePart, len(w.sent))
	for i, receipt := range w.sent {
		receipts[i] = *receipt
	}
	_, err := b.client.CompleteMultipartUpload(ctx, b.name, b.prefix+w.key, w.uploadID, receipts, minio.PutObjectOptions{})
	return b.explain(ctx, err)
}

// contentMD5 is the one check of a request's body that every S3 server makes.
func contentMD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}
