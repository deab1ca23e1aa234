package backups

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
)

// tally is the size and checksum of a stream, and its first failure. The layers above a stream
// wrap or replace its errors, so the cause is taken from here.
type tally struct {
	size    int64
	hash    hash.Hash
	failure error
}

func (t *tally) add(data []byte, err error) {
	t.size += int64(len(data))
	t.hash.Write(data)
	if t.failure == nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure
		t.failure = err
	}
}

func (t *tally) sum() string { return hex.EncodeToString(t.hash.Sum(nil)) }

type tallyWriter struct {
	tally
	to io.Writer
}

func newTallyWriter(to io.Writer) *tallyWriter { return &tallyWriter{tally{hash: sha256.New()}, to} }

func (w *tallyWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	w.add(data[:n], err)
	return n, err
}

type tallyReader struct {
	tally
	from io.Reader
}

func newTallyReader(from io.Reader) *tallyReader {
	return &tallyReader{tally{hash: sha256.New()}, from}
}

func (r *tallyReader) Read(data []byte) (int, error) {
	n, err := r.from.Read(data)
	r.add(data[:n], err)
	return n, err
}
