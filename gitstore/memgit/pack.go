package memgit

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

const packStart = "PACK\x00\x00\x00\x02"

var inflaters sync.Pool

// readPack reads a pack that has no deltas.
func readPack(pack []byte) (objects []*object, err error) {
	rest, ok := bytes.CutPrefix(pack, []byte(packStart))
	if !ok || len(rest) < 4+sha1.Size {
		return nil, errors.New("the push has no pack")
	}
	in := bytes.NewReader(rest[4:])
	for range binary.BigEndian.Uint32(rest) {
		start := len(pack) - in.Len()
		first, _ := in.ReadByte() // at the end of the pack it is of no kind
		o, size := &object{kind: first >> 4 & 7}, uint64(first&0x0f)
		if kindNames[o.kind] == "" {
			return nil, errors.New("the pack has a delta or a tag, or ends early")
		}
		if first&0x80 != 0 {
			more, _ := binary.ReadUvarint(in) // inflating fails next
			size |= more << 4
		}
		if o.data, err = inflate(in, size); err != nil {
			return nil, err
		}
		o.packed = pack[start : len(pack)-in.Len()]
		objects = append(objects, o)
	}
	return objects, nil
}

func inflate(in *bytes.Reader, size uint64) (_ []byte, err error) {
	z, ok := inflaters.Get().(io.Reader)
	if ok {
		err = z.(zlib.Resetter).Reset(in, nil)
	} else {
		z, err = zlib.NewReader(in)
	}
	if err != nil {
		return nil, err
	}
	defer inflaters.Put(z)
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = data.ReadFrom(z)
	return data.Bytes(), err
}

func writePack(objects []*object) []byte {
	pack := binary.BigEndian.AppendUint32([]byte(packStart), uint32(len(objects)))
	for _, o := range objects {
		pack = append(pack, o.packed...)
	}
	sum := sha1.Sum(pack)
	return append(pack, sum[:]...)
}
