package gitstore

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// maxFileSize is the size above which a file's content is omitted. Such a file
// is listed and carried through commits, but cannot be read.
// Nor can one that the host sends as a delta of it. It costs no memory, but each start
// still transfers it, and an edit of it may cost a fetch of the whole tip.
const maxFileSize = 32 << 20

var (
	errTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB", maxFileSize>>20)
	errOmitted  = fmt.Errorf("%w, or git stores it as a change to one that is; remove that from the branch", errTooLarge)
)

// maxReadAhead is far more than go-git's scanner reads past the end of an object.
const maxReadAhead = 256 << 10

// skipLarge reads past an object that is over the limit, and keeps only a file's id.
func (u *unpacker) skipLarge(header *packfile.ObjectHeader, scanner *packfile.Scanner, raw *rawPack) error {
	if header.Type != plumbing.BlobObject && !header.Type.IsDelta() {
		return fmt.Errorf("a %s is larger than the limit of %d MiB", header.Type, maxFileSize>>20)
	}
	u.hasLarge = true
	h := objectHash(header.Type, int(header.Length))
	if _, _, err := scanner.NextObject(io.MultiWriter(h, discarding{raw})); err != nil {
		return err
	}
	if header.Type == plumbing.BlobObject {
		u.addOmitted(objectID(h.Sum(nil)), int(header.Length))
	}
	return nil
}

// discarding drops the pack's own bytes as an object's content is written to it.
type discarding struct{ raw *rawPack }

func (d discarding) Write(p []byte) (int, error) {
	d.raw.cut(d.raw.offset + int64(max(0, d.raw.buf.Len()-maxReadAhead)))
	return len(p), nil
}

// makesLarge reports whether a delta's result is over the limit.
func makesLarge(delta []byte) bool {
	_, n := binary.Uvarint(delta)
	size, _ := binary.Uvarint(delta[max(n, 0):])
	return size > maxFileSize
}

func (u *unpacker) addOmitted(id objectID, size int) *object {
	u.objects[id] = u.index.add(&object{id: id, kind: plumbing.BlobObject, size: size, omitted: true})
	return u.objects[id]
}

// missingFile stands in for a file that the pack seems to lack, or returns nil if
// it does lack it. A delta that involves a large file is not applied, so the id
// of its result is unknown, and each such delta accounts for one missing file.
// In a thin pack a delta may be unapplied for want of its base instead.
func (u *unpacker) missingFile(id objectID) *object {
	if u.thin || !u.hasLarge || u.unapplied == 0 {
		return nil
	}
	u.unapplied--
	return u.addOmitted(id, maxFileSize+1)
}
