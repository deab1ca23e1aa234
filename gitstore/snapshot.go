package gitstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// maxLinks bounds the symbolic links that one lookup follows, as Linux does.
const maxLinks = 40

var (
	errLinkLoop  = fmt.Errorf("too many symbolic links: %w", fs.ErrNotExist)
	errIsDir     = errors.New("is a directory")
	errNotDir    = errors.New("not a directory")
	errSubmodule = errors.New("is a submodule")
)

// A Snapshot is the files of one commit. It is immutable, safe for concurrent
// use and valid for as long as it is held. All of it is in memory, so
// fs.ErrNotExist always means that the commit has no such file. Only the content
// of a file over 32 MiB is left out, and reading that is another error.
//
// Open, ReadFile, ReadDir and Stat follow symbolic links within the
// repository; one that dangles, loops or leads outside is fs.ErrNotExist. A
// submodule has the mode fs.ModeIrregular and cannot be read. The Sys method
// of a fs.FileInfo returns the git object id as a [20]byte.
//
// Git LFS and SHA-256 repositories are not supported.
type Snapshot struct {
	id       objectID // zero when there is no commit
	parents  []objectID
	root     *entry
	onBranch bool // false while the Store's branch does not exist
	fetched  time.Time
}

var _ interface {
	fs.ReadFileFS
	fs.ReadDirFS
	fs.StatFS
	fs.ReadLinkFS
} = (*Snapshot)(nil)

func rootEntry(tree *object) *entry { return newEntry(".", modeDir, tree) }

// Commit returns the id of the commit, in hexadecimal. While the branch does
// not exist it is that of Options.StartFrom, or else "".
func (s *Snapshot) Commit() string {
	if s.id.IsZero() {
		return ""
	}
	return s.id.String()
}

// Fetched returns when this process finished fetching the newest commit in the
// snapshot that it did not make itself. Its own commits, pushed or pending,
// have the value of their parent.
func (s *Snapshot) Fetched() time.Time { return s.fetched }

// Stat describes a file, following symbolic links.
func (s *Snapshot) Stat(name string) (fs.FileInfo, error) {
	e, err := s.lookup("stat", name, true)
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Lstat describes a file, or the symbolic link itself if name is one.
func (s *Snapshot) Lstat(name string) (fs.FileInfo, error) {
	e, err := s.lookup("lstat", name, false)
	if err != nil {
		return nil, err
	}
	return e, nil
}

// ReadLink returns the target of a symbolic link.
func (s *Snapshot) ReadLink(name string) (string, error) {
	e, err := s.lookup("readlink", name, false)
	if err != nil {
		return "", err
	}
	if e.mode != modeLink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	target, err := e.read(name)
	return string(target), err
}

// ReadFile returns a file's content, which the caller may modify.
func (s *Snapshot) ReadFile(name string) ([]byte, error) {
	e, err := s.lookup("open", name, true)
	if err != nil {
		return nil, err
	}
	return e.read(name)
}

// ReadDir returns a directory's entries, sorted by name.
func (s *Snapshot) ReadDir(name string) ([]fs.DirEntry, error) {
	e, err := s.lookup("open", name, true)
	if err != nil {
		return nil, err
	}
	if !e.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: errNotDir}
	}
	return e.list(), nil
}

// Open opens a file or a directory.
func (s *Snapshot) Open(name string) (fs.File, error) {
	e, err := s.lookup("open", name, true)
	if err != nil {
		return nil, err
	}
	if e.IsDir() {
		return &openDir{info: e, path: name, unread: e.list()}, nil
	}
	data, err := e.read(name)
	if err != nil {
		return nil, err
	}
	return &openFile{Reader: bytes.NewReader(data), info: e}, nil
}

func (s *Snapshot) lookup(op, name string, follow bool) (*entry, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	e, err := s.walk(name, follow)
	if err != nil {
		return nil, &fs.PathError{Op: op, Path: name, Err: err}
	}
	if base := path.Base(name); e.name != base { // reached through a link
		renamed := *e
		renamed.name = base
		return &renamed, nil
	}
	return e, nil
}

// walk finds name. It follows the links on the way, and a last one if follow.
func (s *Snapshot) walk(name string, follow bool) (*entry, error) {
	trail := append(make([]*entry, 0, 16), s.root)
	links := 0
	for more := true; more; {
		var part string
		part, name, more = strings.Cut(name, "/")
		dir := trail[len(trail)-1]
		switch {
		case !dir.IsDir(), part == ".." && len(trail) == 1:
			return nil, fs.ErrNotExist
		case part == "..":
			trail = trail[:len(trail)-1]
			continue
		case part == "" || part == ".":
			continue
		}
		e := dir.object.child(part)
		if e == nil {
			return nil, fs.ErrNotExist
		}
		if e.mode != modeLink || !more && !follow {
			trail = append(trail, e)
			continue
		}
		links++
		if links > maxLinks {
			return nil, errLinkLoop
		}
		target, err := e.object.bytes()
		if err != nil {
			return nil, err
		}
		if len(target) == 0 || target[0] == '/' {
			return nil, fs.ErrNotExist
		}
		if more {
			name = string(target) + "/" + name
		} else {
			name, more = string(target), true
		}
	}
	return trail[len(trail)-1], nil
}

func (e *entry) read(name string) (data []byte, err error) {
	switch e.mode {
	case modeDir:
		err = errIsDir
	case modeSubmodule:
		err = errSubmodule
	default:
		data, err = e.object.bytes()
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	if data == nil {
		data = []byte{} // callers may take nil for an absent file
	}
	return data, nil
}

func (e *entry) list() []fs.DirEntry {
	list := make([]fs.DirEntry, 0, len(e.object.entries))
	for _, child := range e.object.entries {
		// A name such as "..", which only a malformed tree has, would make a
		// directory walk loop for ever.
		if child.name != "." && fs.ValidPath(child.name) && !strings.Contains(child.name, "/") {
			list = append(list, child)
		}
	}
	slices.SortFunc(list, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return list
}

type openFile struct {
	*bytes.Reader
	info *entry
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *openFile) Close() error               { return nil }

type openDir struct {
	info   *entry
	path   string
	unread []fs.DirEntry
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.path, Err: errIsDir}
}

func (d *openDir) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.unread) {
		n = len(d.unread)
	}
	list := d.unread[:n:n]
	d.unread = d.unread[n:]
	return list, nil
}
