package bump

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// A draft is a working copy with edits that are only in memory. It notes which files are read.
type draft struct {
	fs.FS
	// These go by a file's own path, whichever links lead to it.
	edited map[string][]byte
	read   map[string]bool
}

func newDraft(checkout fs.FS) draft { return draft{checkout, map[string][]byte{}, map[string]bool{}} }

// with returns a draft in which one more file is edited.
func (d draft) with(file string, data []byte) draft {
	d.edited = maps.Clone(d.edited)
	d.edited[file] = data
	return d
}

func (d draft) Stat(name string) (fs.FileInfo, error)  { return fs.Stat(d.FS, name) }
func (d draft) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(d.FS, name) }
func (d draft) ReadLink(name string) (string, error)   { return fs.ReadLink(d.FS, name) }

func (d draft) ReadFile(name string) ([]byte, error) {
	file, err := d.resolve(name)
	if err != nil {
		return nil, err
	}
	d.read[file] = true
	if data, isEdited := d.edited[file]; isEdited {
		return bytes.Clone(data), nil
	}
	return fs.ReadFile(d.FS, file)
}

const maxLinks = 40

// resolve returns the path of a file with no link in it.
func (d draft) resolve(name string) (resolved string, _ error) {
	links := 0
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		resolved, rest = path.Join(resolved, rest[0]), rest[1:]
		info, err := d.Lstat(resolved)
		if err != nil {
			return "", err
		}
		if info.Mode().Type() != fs.ModeSymlink {
			continue
		}
		target, err := d.ReadLink(resolved)
		if err != nil {
			return "", err
		}
		if links++; links > maxLinks || path.IsAbs(target) {
			return "", &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
		}
		resolved, rest = path.Dir(resolved), append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// Write saves the edited files in the working copy, all or none. Each keeps its permissions.
func (r Result) Write(checkout *os.Root) error {
	files := slices.Sorted(maps.Keys(r.edited))
	staged := func(file string) string { return path.Join(path.Dir(file), "."+path.Base(file)+".epoq-bump") }
	defer func() {
		for _, file := range files {
			_ = checkout.Remove(staged(file)) // it is gone if all went well
		}
	}()
	originals := map[string][]byte{}
	for _, file := range files {
		info, err := checkout.Stat(file)
		if err == nil {
			originals[file], err = checkout.ReadFile(file)
		}
		if err == nil {
			err = checkout.WriteFile(staged(file), r.edited[file], 0o600)
		}
		if err == nil {
			err = checkout.Chmod(staged(file), info.Mode().Perm())
		}
		if err != nil {
			return fmt.Errorf("nothing was changed, since %s cannot be written: %w", file, err)
		}
	}
	for n, file := range files {
		err := checkout.Rename(staged(file), file)
		if err == nil {
			continue
		}
		for _, done := range files[:n] {
			err = errors.Join(err, checkout.WriteFile(done, originals[done], 0o600))
		}
		return fmt.Errorf("%s cannot be replaced, so the other files were put back: %w", file, err)
	}
	return nil
}
