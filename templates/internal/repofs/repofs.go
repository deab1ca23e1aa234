// Package repofs names the files of a repository, reads them through fs.FS, and parses
// each version of a file once.
package repofs

import (
	"errors"
	"io/fs"
)

// A FileError is about one file, and not about the repository as a whole.
type FileError struct {
	Path string
	Err  error
}

var errNotAFile = errors.New("is a directory or a submodule: remove it")

func (e *FileError) Error() string {
	if errors.Is(e.Err, errNotAFile) {
		return e.Path + " " + e.Err.Error()
	}
	return e.Path + ": " + e.Err.Error()
}

func (e *FileError) Unwrap() error { return e.Err }

// IsFileError reports whether err is about one file.
func IsFileError(err error) bool { return errors.As(err, new(*FileError)) }

// Parse reads and parses a file. found is false when it does not exist. Any error is a FileError.
func Parse[T any](fsys fs.FS, path string, parse func([]byte) (T, error)) (value T, found bool, err error) {
	data, err := fs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err == nil {
		value, err = parse(data)
	}
	if err != nil {
		return *new(T), true, &FileError{path, err}
	}
	return value, true, nil
}

// Exists does not follow a link.
func Exists(fsys fs.FS, path string) (bool, error) {
	_, err := fs.Lstat(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// List is fs.ReadDir, with no entries for a directory that does not exist.
func List(fsys fs.FS, dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(fsys, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
