package gitstore

import (
	"bytes"
	"crypto/sha1"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/klauspost/compress/zlib" // twice as fast as the standard library's on a record
)

type objectID = plumbing.Hash

func hashObject(kind plumbing.ObjectType, data []byte) (id objectID) {
	h := objectHash(kind, len(data))
	h.Write(data)
	h.Sum(id[:0])
	return id
}

// objectHash returns a hash that gives an object's id once its content is written.
func objectHash(kind plumbing.ObjectType, size int) hash.Hash {
	h := sha1.New()
	h.Write([]byte(kind.String() + " " + strconv.Itoa(size) + "\x00"))
	return h
}

// An object is an immutable blob or tree. A tree points at its children, so
// whoever holds one holds all of its content, and the garbage collector drops
// what no snapshot reaches.
type object struct {
	id   objectID
	kind plumbing.ObjectType

	omitted  bool     // a blob whose content is not held; see maxFileSize
	resorted bool     // a malformed tree: its entries do not encode to its id
	entries  []*entry // of a tree, in git's order

	size    int     // of the encoded tree or the blob's content
	content payload // of a blob: its bytes, or a delta if it has a base
	base    *object

	// lastEntry is the latest entry made for this object. Thousands of instances
	// hold the same files under the same names, and so share their entries.
	lastEntry atomic.Pointer[entry]
}

// bytes returns a copy of the object's content as git hashes it.
func (o *object) bytes() ([]byte, error) { return o.appendTo(nil) }

func (o *object) appendTo(dst []byte) ([]byte, error) {
	if o.kind == plumbing.TreeObject {
		return appendEntries(dst, o.entries), nil
	}
	if o.omitted {
		return nil, errOmitted
	}
	var chain []*object
	for ; o.base != nil; o = o.base {
		chain = append(chain, o)
	}
	if len(chain) == 0 {
		return o.content.appendTo(dst)
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	var err error
	if s.data, err = o.content.appendTo(s.data[:0]); err != nil {
		return nil, err
	}
	for _, step := range slices.Backward(chain) {
		if s.delta, err = step.content.appendTo(s.delta[:0]); err != nil {
			return nil, err
		}
		if s.spare, err = applyDelta(s.spare[:0], s.data, s.delta); err != nil {
			return nil, err
		}
		s.data, s.spare = s.spare, s.data
	}
	return append(dst, s.data...), nil
}

// A scratch has the buffers in which a chain of deltas is applied.
type scratch struct{ data, spare, delta []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// maxPlain is the size up to which content is kept uncompressed. Link targets,
// which are read all the time, fit. Those who read a record keep what it means.
const maxPlain = 512

// maxPlainDelta is the same for a delta from the remote. A file may be at the end of
// 50 of those, and to start inflating one takes longer than to apply it.
const maxPlainDelta = 1024

// maxDiffed bounds the time that a fetch spends on making a delta of one blob.
const maxDiffed = 1 << 20

// A payload is a run of bytes, which may be held as a zlib stream.
type payload struct {
	data       string
	size       int32 // at most maxFileSize
	compressed bool
}

func newPayload(data []byte) payload {
	if len(data) <= maxPlain {
		return payload{string(data), int32(len(data)), false}
	}
	var packed bytes.Buffer
	deflate(&packed, data)
	return payload{packed.String(), int32(len(data)), true}
}

// compact returns a blob's content, and its base if that content is a delta.
// similar may be nil, and is usually the file's previous version. If that is a
// delta, the new one is made against the same whole blob, so a fleet's manifests
// stay small as they are rewritten and no version keeps the previous one in memory.
func compact(data []byte, similar *object) (content payload, base *object) {
	if similar == nil || similar.base == nil || len(data) <= maxPlain || len(data) > maxDiffed {
		return newPayload(data), nil
	}
	for base = similar.base; base.base != nil; {
		base = base.base
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	var err error
	if s.data, err = base.appendTo(s.data[:0]); err == nil {
		// A larger delta would save little on the compressed whole.
		if delta := packfile.DiffDelta(s.data, data); len(delta) < len(data)/4 {
			return newPayload(delta), base
		}
	}
	return newPayload(data), nil
}

func (p payload) appendTo(dst []byte) ([]byte, error) {
	size := int(p.size)
	if !p.compressed {
		return append(dst, p.data...), nil
	}
	var err error
	z, ok := inflaters.Get().(io.Reader)
	if ok {
		err = z.(zlib.Resetter).Reset(strings.NewReader(p.data), nil)
	} else {
		z, err = zlib.NewReader(strings.NewReader(p.data))
	}
	if err != nil {
		return nil, err
	}
	defer inflaters.Put(z)
	dst = slices.Grow(dst, size)[:len(dst)+size]
	_, err = io.ReadFull(z, dst[len(dst)-size:])
	return dst, err
}

var (
	inflaters sync.Pool
	deflaters = sync.Pool{New: func() any {
		z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // fails only for a wrong level
		return z
	}}
)

func deflate(dst *bytes.Buffer, data []byte) {
	z := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(z)
	z.Reset(dst)
	_, _ = z.Write(data) // a bytes.Buffer does not fail
	_ = z.Close()
}
