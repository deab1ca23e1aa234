package memgit

import (
	"bytes"
	"compress/zlib"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// OnDisk writes the repository to dir as a bare one, and calls use, which may
// run the git program there. Requests wait meanwhile. Branches that use has moved
// or deleted are then so in memory too, but objects that it has added are not read.
// A later call with the same dir writes only the objects that are new.
func (r *Repository) OnDisk(dir string, use func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := errors.Join(r.writeObjects(dir), r.writeRefs(dir)); err != nil {
		return err
	}
	if err := use(); err != nil {
		return err
	}
	return r.readRefs(dir)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

func (r *Repository) writeObjects(dir string) error {
	var loose bytes.Buffer
	z, err := zlib.NewWriterLevel(&loose, zlib.NoCompression)
	if err != nil {
		return err
	}
	for id, o := range r.objects {
		if o.writtenTo == dir {
			continue
		}
		loose.Reset()
		z.Reset(&loose)
		_, err := z.Write(append([]byte(o.header()), o.data...))
		if err = errors.Join(err, z.Close()); err != nil {
			return err
		}
		name := id.String()
		if err := writeFile(filepath.Join(dir, "objects", name[:2], name[2:]), loose.Bytes()); err != nil {
			return err
		}
		o.writtenTo = dir
	}
	return os.MkdirAll(filepath.Join(dir, "objects"), 0o755)
}

func (r *Repository) writeRefs(dir string) error {
	refs := filepath.Join(dir, "refs")
	if err := errors.Join(os.RemoveAll(refs), os.MkdirAll(refs, 0o755)); err != nil {
		return err
	}
	for ref, id := range r.refs {
		if err := writeFile(filepath.Join(dir, ref), []byte(id.String()+"\n")); err != nil {
			return err
		}
	}
	return writeFile(filepath.Join(dir, "HEAD"), []byte("ref: "+mainRef+"\n"))
}

func (r *Repository) readRefs(dir string) error {
	clear(r.refs)
	return fs.WalkDir(os.DirFS(dir), "refs", func(ref string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, ref))
		if err != nil {
			return err
		}
		id, err := parseID(strings.TrimSpace(string(text)))
		if err != nil {
			return err
		}
		if r.objects[id] == nil {
			return errors.New(ref + " is at a commit that was never pushed: such a test needs real git")
		}
		r.setRef(ref, id)
		return nil
	})
}
