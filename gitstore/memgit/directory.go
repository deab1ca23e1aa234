package memgit

import (
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

// A Directory serves a bare repository on disk, which the git program may read and change at any
// time. It runs git only to read a commit that it has not seen, and ignores hooks and configuration.
type Directory struct {
	path string

	mu     sync.Mutex // one request at a time, so that the branches in memory stay as that one read them
	memory Repository
}

// NewDirectory serves the bare repository at path.
func NewDirectory(path string) *Directory {
	d := &Directory{path: path}
	d.memory.save = d.save
	return d
}

// ServeHTTP answers at any path.
func (d *Directory) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	serve(w, req, func(reply io.Writer, body []byte) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if err := d.load(req.Context()); err != nil {
			return err
		}
		return d.memory.answer(reply, req, body)
	})
}

// load makes the branches in memory those on disk.
func (d *Directory) load(ctx context.Context) error {
	branches, err := d.branches()
	if err != nil {
		return err
	}
	for ref, tip := range branches {
		if d.memory.objects[tip] != nil {
			continue
		}
		git := gitserver.Command(ctx, "-C", d.path, "pack-objects", "--quiet", "--revs", "--stdout", "--window=0", "--no-reuse-delta")
		git.Stdin = strings.NewReader(fmt.Sprintf("--shallow %s\n%[1]s\n", tip))
		pack, err := git.Output()
		if err != nil {
			return fmt.Errorf("reading %s of %s: %w", ref, d.path, err)
		}
		objects, err := readPack(pack)
		if err != nil {
			return err
		}
		for _, o := range objects {
			d.memory.store(o)
		}
	}
	d.memory.refs = branches
	return nil
}

// branches reads the loose ones before the packed ones, as git does, and so misses none that is being packed.
func (d *Directory) branches() (map[string]ID, error) {
	branches, dir := map[string]ID{}, os.DirFS(d.path)
	err := fs.WalkDir(dir, "refs/heads", func(ref string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(ref, ".lock") {
			return unlessMissing(err)
		}
		text, err := fs.ReadFile(dir, ref)
		if err != nil {
			return unlessMissing(err)
		}
		branches[ref], err = parseID(strings.TrimSpace(string(text)))
		return err
	})
	if err != nil {
		return nil, err
	}
	packed, err := fs.ReadFile(dir, "packed-refs")
	if err != nil {
		return branches, unlessMissing(err)
	}
	for line := range strings.Lines(string(packed)) {
		id, ref, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, isLoose := branches[ref]; isLoose || !strings.HasPrefix(ref, "refs/heads/") {
			continue
		}
		if branches[ref], err = parseID(id); err != nil {
			return nil, err
		}
	}
	return branches, nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// save writes a push to disk, under the lock that git takes to move a branch.
func (d *Directory) save(ref string, old, next ID, objects []*object) error {
	if err := d.savePack(objects); err != nil {
		return err
	}
	path := filepath.Join(d.path, ref)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return errLostRace
	}
	_, err = fmt.Fprintln(lock, next)
	branches, readErr := d.branches()
	if err := errors.Join(err, lock.Close(), readErr); err != nil {
		return errors.Join(err, os.Remove(lock.Name()))
	}
	if branches[ref] != old {
		return errors.Join(errLostRace, os.Remove(lock.Name()))
	}
	return os.Rename(lock.Name(), path)
}

// savePack writes the index last and whole, since git finds a pack by that.
func (d *Directory) savePack(objects []*object) error {
	pack := writePack(objects)
	sum := pack[len(pack)-sha1.Size:]
	name := filepath.Join(d.path, "objects", "pack", fmt.Sprintf("pack-%x", sum))
	if _, err := os.Stat(name + ".idx"); err == nil { // the same push again
		return nil
	}
	if err := errors.Join(writeFile(name+".pack", pack), writeFile(name+".new", index(objects, sum))); err != nil {
		return err
	}
	return os.Rename(name+".new", name+".idx")
}

// index returns the index, in version 1, of the pack that writePack makes of stored objects.
func index(objects []*object, packSum []byte) []byte {
	offsets, offset := map[*object]uint32{}, uint32(len(packStart)+4)
	var byFirstByte [256]uint32
	for _, o := range objects {
		offsets[o] = offset
		offset += uint32(len(o.packed))
		byFirstByte[o.id[0]]++
	}
	var data []byte
	var total uint32
	for _, count := range byFirstByte {
		total += count
		data = binary.BigEndian.AppendUint32(data, total)
	}
	byID := func(a, b *object) int { return bytes.Compare(a.id[:], b.id[:]) }
	for _, o := range slices.SortedFunc(slices.Values(objects), byID) {
		data = binary.BigEndian.AppendUint32(data, offsets[o])
		data = append(data, o.id[:]...)
	}
	data = append(data, packSum...)
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}
