package repofs

import (
	"errors"
	"io/fs"
	"sync"
)

// A contentID changes whenever the content of a file or directory does. File
// systems that know one, as git's snapshots do, give it as FileInfo.Sys.
type contentID = [20]byte

// A Memo keeps, for each path, what its latest content was parsed into.
type Memo[T any] struct {
	mu      sync.RWMutex
	entries map[string]*memoEntry[T]
}

type memoEntry[T any] struct {
	id    contentID
	value T
	err   error
}

// Load returns what compute makes of a path, calling it only when the content
// has changed. found is false when the path does not exist.
func (m *Memo[T]) Load(fsys fs.FS, path string, compute func(fs.FileInfo) (T, error)) (value T, found bool, err error) {
	info, err := fs.Stat(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		m.Forget(path)
		return value, false, nil
	} else if err != nil {
		return value, false, err
	}
	id, known := info.Sys().(contentID)
	if entry := m.entry(path); entry != nil && known && entry.id == id {
		return entry.value, true, entry.err
	}
	value, err = compute(info)
	if known && (err == nil || IsFileError(err)) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.entries == nil {
			m.entries = map[string]*memoEntry[T]{}
		}
		m.entries[path] = &memoEntry[T]{id, value, err}
	}
	return value, true, err
}

// Parse is Load for a file. An error of parse comes back as a FileError.
func (m *Memo[T]) Parse(fsys fs.FS, path string, parse func([]byte) (T, error)) (T, bool, error) {
	return m.Load(fsys, path, func(info fs.FileInfo) (value T, err error) {
		if !info.Mode().IsRegular() {
			return value, &FileError{path, errNotAFile}
		}
		data, err := fs.ReadFile(fsys, path)
		if err != nil {
			return value, err
		}
		if value, err = parse(data); err != nil {
			return value, &FileError{path, err}
		}
		return value, nil
	})
}

// Shards is Load for each directory in root, as ShardedName makes them. The error is as for ReadAll.
func (m *Memo[T]) Shards(fsys fs.FS, root string, read func(dir string) (T, error)) (shards []T, _ error) {
	dirs, err := List(fsys, root)
	errs := []error{err}
	for _, entry := range dirs {
		if !entry.IsDir() {
			continue
		}
		dir := root + "/" + entry.Name()
		shard, _, err := m.Load(fsys, dir, func(fs.FileInfo) (T, error) { return read(dir) })
		shards, errs = append(shards, shard), append(errs, err)
	}
	return shards, errors.Join(errs...)
}

func (m *Memo[T]) entry(path string) *memoEntry[T] {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.entries[path]
}

// Last returns the value last computed for a path.
func (m *Memo[T]) Last(path string) (value T) {
	if entry := m.entry(path); entry != nil {
		return entry.value
	}
	return value
}

// Forget drops what is kept for a path.
func (m *Memo[T]) Forget(path string) {
	if m.entry(path) != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.entries, path)
	}
}
