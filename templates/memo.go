package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
)

// A contentID changes whenever the content of a file or directory does. File
// systems that know one, as git's snapshots do, give it as FileInfo.Sys.
type contentID = [20]byte

// A memo keeps, for each path, what its latest content was parsed into.
type memo[T any] struct {
	entries sync.Map // path to memoEntry[T]
}

type memoEntry[T any] struct {
	id    contentID
	value T
	err   error
}

// An unreadable error is about the content of one file, not about the repository.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

// load returns what compute makes of a path, calling it only when the content
// has changed. found is false when the path does not exist.
func (m *memo[T]) load(fsys fs.FS, path string, compute func(fs.FileInfo) (T, error)) (value T, found bool, err error) {
	info, err := fs.Stat(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		m.entries.Delete(path)
		return value, false, nil
	} else if err != nil {
		return value, false, err
	}
	id, known := info.Sys().(contentID)
	if stored, ok := m.entries.Load(path); ok && known {
		if entry := stored.(memoEntry[T]); entry.id == id {
			return entry.value, true, entry.err
		}
	}
	value, err = compute(info)
	if known && (err == nil || errors.As(err, &unreadable{})) {
		m.entries.Store(path, memoEntry[T]{id, value, err})
	}
	return value, true, err
}

// parse is load for a file. Errors of parse come back as unreadable.
func (m *memo[T]) parse(fsys fs.FS, path string, parse func([]byte) (T, error)) (T, bool, error) {
	return m.load(fsys, path, func(info fs.FileInfo) (value T, err error) {
		if !info.Mode().IsRegular() {
			return value, unreadable{fmt.Errorf("%s is a directory or a submodule: remove it", path)}
		}
		data, err := fs.ReadFile(fsys, path)
		if err != nil {
			return value, err
		}
		if value, err = parse(data); err != nil {
			return value, unreadable{fmt.Errorf("%s: %w", path, err)}
		}
		return value, nil
	})
}

// last returns the value last computed for a path.
func (m *memo[T]) last(path string) (value T) {
	if stored, ok := m.entries.Load(path); ok {
		return stored.(memoEntry[T]).value
	}
	return value
}

func exists(fsys fs.FS, path string) (bool, error) {
	_, err := fs.Lstat(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// list is fs.ReadDir, with no entries for a directory that does not exist.
func list(fsys fs.FS, dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(fsys, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
