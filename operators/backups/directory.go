package backups

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

const unfinishedPrefix = ".unfinished-"

// directory is a store on a file system. It never makes its root: a volume that is not mounted
// must neither look empty nor have the local disk filled in its place.
type directory struct{ root string }

func openDirectory(location *url.URL, options StoreOptions) (store, error) {
	if location.Host != "" || !path.IsAbs(location.Path) {
		return nil, badOption("store.url", "must have a directory's whole path, after three slashes: file:///var/backups")
	}
	if options != (StoreOptions{URL: options.URL}) {
		return nil, badOption("store", "is a directory, and so takes no endpoint, region, access_key, secret_key or ca_cert")
	}
	return directory{root: filepath.Clean(location.Path)}, nil
}

func (d directory) path(key string) string { return filepath.Join(d.root, filepath.FromSlash(key)) }

func (d directory) reach(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := os.Stat(d.root)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the directory %s does not exist: create or mount it", ErrUnreachable, d.root)
	}
	if err != nil {
		return fileError(err)
	}
	if !info.IsDir() {
		return fmt.Errorf("%w: %s is not a directory", ErrUnreachable, d.root)
	}
	return nil
}

func (d directory) put(ctx context.Context, key string, write func(io.Writer) error) (err error) {
	if err := d.reach(ctx); err != nil {
		return err
	}
	file, err := d.createBeside(key)
	if err != nil {
		return fileError(err)
	}
	written := file.Name()
	defer func() {
		if err != nil {
			_ = file.Close()
			_ = os.Remove(written) // Discard removes what this cannot
			d.removeEmptyFolders(key)
		}
	}()
	if err := write(storedFile{ctx, file}); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return fileError(err)
	}
	if err := os.Rename(written, d.path(key)); err != nil {
		return fileError(err)
	}
	written = d.path(key)
	return fileError(d.syncFolders(key))
}

// createBeside tries again if a removal takes the folder, while it is still empty.
func (d directory) createBeside(key string) (file *os.File, err error) {
	folder := d.path(path.Dir(key))
	for range 10 {
		if err = os.MkdirAll(folder, 0o700); err == nil {
			file, err = os.CreateTemp(folder, unfinishedPrefix)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return file, err
}

// syncFolders makes every name on the way to key outlast a power cut.
func (d directory) syncFolders(key string) error {
	for key != "." {
		key = path.Dir(key)
		if err := syncDirectory(d.path(key)); err != nil {
			return err
		}
	}
	return nil
}

func syncDirectory(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d directory) get(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := d.reach(ctx); err != nil {
		return nil, err
	}
	file, err := os.Open(d.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoObject
	}
	if err != nil {
		return nil, fileError(err)
	}
	return storedFile{ctx, file}, nil
}

func (d directory) folders(ctx context.Context) ([]string, error) {
	if err := d.reach(ctx); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(d.root)
	var names []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, fileError(err)
}

func (d directory) list(ctx context.Context, folder string) ([]object, error) {
	return d.walk(ctx, folder, false)
}

func (d directory) unfinished(ctx context.Context, folder string) ([]object, error) {
	return d.walk(ctx, folder, true)
}

func (d directory) walk(ctx context.Context, folder string, unfinished bool) ([]object, error) {
	if err := d.reach(ctx); err != nil {
		return nil, err
	}
	var found []object
	var failures []error
	note := func(err error) {
		if !errors.Is(err, fs.ErrNotExist) { // never there, or removed meanwhile
			failures = append(failures, fileError(err))
		}
	}
	files := os.DirFS(d.root)
	err := fs.WalkDir(files, path.Clean(folder), func(key string, entry fs.DirEntry, err error) error {
		if err != nil {
			note(err)
			return nil
		}
		if entry.IsDir() || strings.HasPrefix(entry.Name(), unfinishedPrefix) != unfinished {
			return nil
		}
		if info, err := fs.Stat(files, key); err != nil {
			note(err)
		} else {
			found = append(found, object{key: key, size: info.Size(), modified: info.ModTime()})
		}
		return ctx.Err()
	})
	return found, errors.Join(append(failures, err)...)
}

func (d directory) remove(ctx context.Context, o object) error {
	if err := d.reach(ctx); err != nil {
		return err
	}
	err := os.Remove(d.path(o.key))
	if err == nil {
		// After a power cut, a description must not come back without the parts that went after it.
		err = syncDirectory(d.path(path.Dir(o.key)))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fileError(err)
	}
	d.removeEmptyFolders(o.key)
	return nil
}

func (d directory) removeEmptyFolders(key string) {
	for folder := path.Dir(key); folder != "."; folder = path.Dir(folder) {
		if syscall.Rmdir(d.path(folder)) != nil {
			return
		}
	}
}

// storedFile ends with its context, and gives its errors their kinds.
type storedFile struct {
	ctx  context.Context
	file *os.File
}

func (f storedFile) Write(data []byte) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.file.Write(data)
	return n, fileError(err)
}

func (f storedFile) Read(data []byte) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.file.Read(data)
	return n, fileError(err)
}

func (f storedFile) Close() error { return f.file.Close() }

func fileError(err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return err
	}
	switch errno {
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return fmt.Errorf("%w: %w", ErrFull, err)
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT, syscall.ENOTCONN, syscall.EHOSTDOWN:
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return err
}
