package gitstore

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"hash/adler32"

	"github.com/go-git/go-git/v5/plumbing"
)

// minDeltaTree is the size from which a tree is sent as a delta. Below it, the
// server's reading of the base costs more than the bytes saved.
const minDeltaTree = 1024

// commitsPerBase is how many commits in a row are packed against the same tree. With
// each against its parent, the server would apply a whole batch's deltas to read the
// last, in this push and in the next. With all against one, each would repeat the others.
const commitsPerBase = 8

// maxStored is the size up to which data is sent uncompressed. An instance's trees
// fit, which are mostly ids and would not shrink much.
const maxStored = 4096

// A packWriter builds the pack for one push.
type packWriter struct {
	buf   bytes.Buffer
	thin  bool
	count uint32
	sent  map[objectID]bool
}

// writePack packs commits, which follow one another, leaving out what an
// earlier one has at the same path. If thin, it sends big trees as deltas.
func writePack(commits []*commit, thin bool) ([]byte, error) {
	w := &packWriter{thin: thin, sent: map[objectID]bool{}}
	w.buf.WriteString("PACK\x00\x00\x00\x02\x00\x00\x00\x00")
	for n, c := range commits {
		w.header(plumbing.CommitObject, len(c.text))
		w.data(c.text)
		if err := w.tree(commits[n-n%commitsPerBase].parentTree, c.snapshot.root.object); err != nil {
			return nil, err
		}
	}
	binary.BigEndian.PutUint32(w.buf.Bytes()[8:], w.count)
	sum := sha1.Sum(w.buf.Bytes())
	return append(w.buf.Bytes(), sum[:]...), nil
}

// tree packs tree for a receiver that has base, which may be nil.
func (w *packWriter) tree(base, tree *object) error {
	if base != nil {
		// Never send a base: a change that is undone within the pack would
		// otherwise make two deltas that depend on each other.
		w.sent[base.id] = true
	}
	if w.sent[tree.id] {
		return nil
	}
	w.sent[tree.id] = true
	added, delta := tree.entries, []byte(nil)
	if base != nil {
		added, delta = diffTrees(base, tree)
	}
	if w.thin && base != nil && !base.resorted && tree.size >= minDeltaTree && len(delta) < tree.size {
		w.header(plumbing.REFDeltaObject, len(delta))
		w.buf.Write(base.id[:])
		w.data(delta)
	} else if err := w.whole(tree); err != nil {
		return err
	}
	for _, e := range added {
		var err error
		switch {
		case e.IsDir():
			err = w.tree(base.subtree(e.name), e.object)
		case e.object != nil && !w.sent[e.object.id]:
			w.sent[e.object.id] = true
			err = w.whole(e.object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *packWriter) whole(o *object) error {
	w.header(o.kind, o.size)
	if o.base == nil && o.content.compressed {
		w.buf.WriteString(o.content.data)
		return nil
	}
	data, err := o.bytes()
	w.data(data)
	return err
}

func (w *packWriter) header(kind plumbing.ObjectType, size int) {
	w.count++
	first := byte(kind)<<4 | byte(size&0x0f)
	size >>= 4
	if size == 0 {
		w.buf.WriteByte(first)
		return
	}
	w.buf.Write(binary.AppendUvarint(append(w.buf.AvailableBuffer(), first|0x80), uint64(size)))
}

// data writes a zlib stream. Short data goes into one stored block, as setting
// up a compressor for it would take longer than sending it.
func (w *packWriter) data(data []byte) {
	if len(data) > maxStored {
		deflate(&w.buf, data)
		return
	}
	b := append(w.buf.AvailableBuffer(), 0x78, 0x01, 0x01) // zlib header; final stored block
	b = binary.LittleEndian.AppendUint16(b, uint16(len(data)))
	b = binary.LittleEndian.AppendUint16(b, ^uint16(len(data)))
	w.buf.Write(binary.BigEndian.AppendUint32(append(b, data...), adler32.Checksum(data)))
}
