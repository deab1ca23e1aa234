package backups

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Download writes a backup's parts, decrypted, into dir, and returns the files' names. For a BBR backup,
// dir is then what `bbr restore` takes as its artifact path.
//
// It makes dir if need be, and replaces no file. Only the user can read what it makes. No file has
// its name until all have been verified, and after an error none is left.
func (c *Catalog) Download(ctx context.Context, b Backup, dir string) (names []string, err error) {
	for _, part := range b.Parts {
		names = append(names, part.Name)
	}
	if b.Method == BBR {
		names = append(names, bbrMetadataName)
	}
	if err := requireFree(dir, names); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	staging, err := os.MkdirTemp(dir, unfinishedPrefix)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(staging)) }()
	if err := c.stage(ctx, b, staging); err != nil {
		return nil, err
	}
	if err := requireFree(dir, names); err != nil { // a download can take hours
		return nil, err
	}
	for _, name := range names {
		if err := os.Rename(stagedPath(staging, name), filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return names, syncDirectory(dir)
}

func requireFree(dir string, names []string) error {
	for _, name := range names {
		if !isFileName(name) {
			return fmt.Errorf("%q cannot be the name of a file", name)
		}
		path := filepath.Join(dir, name)
		_, err := os.Lstat(path)
		if err == nil {
			return fmt.Errorf("%s exists, and a download replaces nothing: remove it, or choose another directory", path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// stagedPath marks the file's own name too, as it stays if the process is killed.
func stagedPath(staging, name string) string { return filepath.Join(staging, name+".partial") }

func (c *Catalog) stage(ctx context.Context, b Backup, staging string) error {
	metadata := newBBRMetadata(b)
	for _, part := range b.Parts {
		err := writePrivateFile(stagedPath(staging, part.Name), func(file io.Writer) error {
			data, err := c.Read(ctx, b, part)
			if err != nil {
				return err
			}
			defer func() { _ = data.Close() }()
			if b.Method == BBR {
				return metadata.add(part, io.TeeReader(data, file))
			}
			_, err = io.Copy(file, data)
			return err
		})
		if err != nil {
			return err
		}
	}
	if b.Method != BBR {
		return nil
	}
	return writePrivateFile(stagedPath(staging, bbrMetadataName), metadata.write)
}

func writePrivateFile(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := write(file); err != nil {
		_ = file.Close()
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
