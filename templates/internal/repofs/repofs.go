// Package repofs names the files of a repository, reads them through fs.FS, and parses
// each version of a file once.
package repofs

import (
	"errors"
	"io/fs"
	"strings"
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

// ReadAll returns what read makes of each JSON file in a directory, unless that is nil. Those
// that cannot be read are left out and named in the error, so use the result in any case.
func ReadAll[T any](fsys fs.FS, dir string, read func(path string) (*T, error)) (all []*T, _ error) {
	files, err := List(fsys, dir)
	errs := []error{err}
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		value, err := read(dir + "/" + file.Name())
		if err != nil {
			errs = append(errs, err)
		} else if value != nil {
			all = append(all, value)
		}
	}
	return all, errors.Join(errs...)
}
