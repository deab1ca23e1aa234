package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A File is one to write. Its path is relative to the output directory.
type File struct {
	Path string `json:"path"`
	Data []byte `json:"-"`
}

// Unused is a key of another broker's configuration that an import's files do not reflect.
type Unused struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// WriteNew writes all the files under dir, or none. It overwrites nothing.
func WriteNew(dir string, files []File) (err error) {
	var made []string
	defer func() {
		for n := len(made) - 1; n >= 0 && err != nil; n-- {
			err = errors.Join(err, os.Remove(made[n]))
		}
	}()
	for _, file := range files {
		path := filepath.Join(dir, filepath.FromSlash(file.Path))
		if err := makeDirectory(filepath.Dir(path), &made); err != nil {
			return err
		}
		out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists already, so nothing was written: remove it, or choose another directory", path)
		} else if err != nil {
			return err
		}
		made = append(made, path)
		_, err = out.Write(file.Data)
		if err = errors.Join(err, out.Close()); err != nil {
			return err
		}
	}
	return nil
}

// makeDirectory is os.MkdirAll, and adds to made what was not there before.
func makeDirectory(dir string, made *[]string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	err := makeDirectory(filepath.Dir(dir), made)
	if err == nil {
		err = os.Mkdir(dir, 0o750)
	}
	if err == nil {
		*made = append(*made, dir)
	}
	return err
}
