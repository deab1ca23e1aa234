package gitstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"
)

// A Change is the edits and the message of one commit. The zero Change, and
// any that leaves the files as they are, makes no commit unless Always is set.
type Change struct {
	Message string
	Always  bool // commit even when the tree stays the same

	edits []edit
}

type edit struct {
	path   string
	data   []byte
	mode   fs.FileMode
	remove bool
}

// Write creates or replaces a file, and the directories above it. The mode is
// 0o644, 0o755, or fs.ModeSymlink with the target as data. Edits apply in
// order and follow no links. Update fails if git would not accept the path, if
// a file is in the way of one of its directories, if it is a directory, or if
// data is over 32 MiB.
func (c *Change) Write(path string, data []byte, mode fs.FileMode) {
	c.edits = append(c.edits, edit{path: path, data: bytes.Clone(data), mode: mode})
}

// Remove deletes a file or a whole directory, if it exists. Directories that
// are left empty vanish.
func (c *Change) Remove(path string) {
	c.edits = append(c.edits, edit{path: path, remove: true})
}

// Add appends the edits of another change.
func (c *Change) Add(other Change) { c.edits = append(c.edits, other.edits...) }

// A commit is one of ours that the remote has yet to accept.
type commit struct {
	text       []byte
	parentTree *object // nil without a parent
	snapshot   *Snapshot
}

// commit applies c to parent. It returns nil if there is nothing to commit.
func (c *Change) commit(parent *Snapshot, x *index, by author, now time.Time) (*commit, error) {
	root := &draft{base: parent.root.object}
	for _, e := range c.edits {
		if err := e.apply(root, x); err != nil {
			return nil, err
		}
	}
	tree := root.build(x)
	if tree.id == parent.root.object.id && !c.Always {
		return nil, nil
	}
	if strings.Contains(c.Message, "\x00") {
		return nil, errors.New("commit: the message contains a NUL byte")
	}

	next := &commit{snapshot: &Snapshot{root: rootEntry(tree), onBranch: true, fetched: parent.fetched}}
	text := fmt.Appendf(nil, "tree %s\n", tree.id)
	if !parent.id.IsZero() {
		text = fmt.Appendf(text, "parent %s\n", parent.id)
		next.parentTree, next.snapshot.parents = parent.root.object, []objectID{parent.id}
	}
	// Without the nonce, two replicas that make the same change in the same
	// second make the same commit, and both would take it for their own.
	text = fmt.Appendf(text, "author %[1]s %[2]d +0000\ncommitter %[1]s %[2]d +0000\nnonce %[3]s\n\n%[4]s\n",
		by.identity, now.Unix(), rand.Text(), strings.TrimRight(c.Message, "\n"))
	var err error
	if next.text, err = by.sign(text); err != nil {
		return nil, err
	}
	next.snapshot.id = hashObject(plumbing.CommitObject, next.text)
	return next, nil
}

func (e edit) apply(root *draft, x *index) error {
	names, err := splitPath(e.path)
	if e.remove {
		if err != nil {
			return &fs.PathError{Op: "remove", Path: e.path, Err: err}
		}
		root.remove(names)
		return nil
	}
	if err == nil {
		err = e.write(root, names, x)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: e.path, Err: err}
	}
	return nil
}

func (e edit) write(root *draft, names []string, x *index) error {
	name, mode := names[len(names)-1], modeFile
	switch {
	case len(e.data) > maxFileSize:
		return errTooLarge
	case e.mode.Type() == fs.ModeSymlink:
		if len(e.data) == 0 || bytes.IndexByte(e.data, 0) >= 0 {
			return fmt.Errorf("%w: the link's target is empty or contains a NUL byte", fs.ErrInvalid)
		}
		if isAliasOf(name, ".gitmodules", "gitmod~1") {
			return fmt.Errorf("%w: git does not allow .gitmodules to be a link", fs.ErrInvalid)
		}
		mode = modeLink
	case !e.mode.IsRegular():
		return fmt.Errorf("%w: git cannot store the mode %v", fs.ErrInvalid, e.mode)
	case e.mode&0o100 != 0:
		mode = modeExecutable
	}
	return root.write(names, newEntry(name, mode, x.blob(e.data)))
}

// splitPath refuses the paths that git fsck does. Many servers accept them,
// after which nobody can check the branch out.
func splitPath(path string) ([]string, error) {
	if !fs.ValidPath(path) || path == "." || strings.Contains(path, "\x00") {
		return nil, fmt.Errorf(`%w: a path is UTF-8 names joined by slashes, with no NUL and none empty, "." or ".."`, fs.ErrInvalid)
	}
	names := strings.Split(path, "/")
	if len(names) > maxTreeDepth {
		return nil, fmt.Errorf("%w: more than %d directories deep", fs.ErrInvalid, maxTreeDepth)
	}
	for _, name := range names {
		if isAliasOf(name, ".git", "git~1") {
			return nil, fmt.Errorf("%w: git reserves the name %q", fs.ErrInvalid, name)
		}
	}
	return names, nil
}

// isAliasOf reports whether macOS or Windows treats name as the file long, whose
// 8.3 name is short.
func isAliasOf(name, long, short string) bool {
	if !mayBeAlias(name) {
		return false
	}
	name = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
			return -1 // HFS+ ignores these
		}
		return r
	}, name)
	for part := range strings.SplitSeq(name, `\`) {
		part, _, _ = strings.Cut(part, ":") // an NTFS stream
		part = strings.TrimRight(part, ". ")
		if strings.EqualFold(part, long) || strings.EqualFold(part, short) {
			return true
		}
	}
	return false
}

// mayBeAlias rules out most names at a glance: git's own start with a dot or a g,
// after a backslash or after characters that are not ASCII.
func mayBeAlias(name string) bool {
	first := name[0]
	return first == '.' || first == 'g' || first == 'G' || first >= utf8.RuneSelf || strings.Contains(name, `\`)
}
