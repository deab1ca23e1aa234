// Package memgit is a git remote in memory, for tests. It speaks as much of the
// smart HTTP protocol as gitstore uses, and a Repository runs no program.
package memgit

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
)

// An ID names an object. The zero ID is the tip of an empty repository.
type ID [sha1.Size]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

func parseID(text string) (id ID, err error) {
	data, err := hex.DecodeString(text)
	if err != nil || len(data) != len(id) {
		return id, fmt.Errorf("%q is not an object's id", text)
	}
	return ID(data), nil
}

// The kinds of object, as a pack numbers them.
const (
	commit = 1 + iota
	tree
	blob
)

// submoduleMode marks an entry of a tree that names a commit of another repository.
const submoduleMode = "160000"

var kindNames = map[byte]string{commit: "commit", tree: "tree", blob: "blob"}

type object struct {
	id        ID // once it is stored
	kind      byte
	data      []byte
	packed    []byte        // as it came in a pack, and goes out in others
	entries   map[string]ID // of a tree
	writtenTo string        // the directory of the last OnDisk
}

func (o *object) header() string { return fmt.Sprintf("%s %d\x00", kindNames[o.kind], len(o.data)) }

// A Repository is safe for concurrent use. Its zero value is empty.
type Repository struct {
	// Received, if set, is called with each object of each push, also of one that is then refused.
	Received func(data []byte)
	// Moved, if set, is called when a push has moved a branch, with its last commit's subject.
	Moved func(subject string)

	// save, if set, is called before a push moves a branch, and may refuse that.
	save func(ref string, old, next ID, objects []*object) error

	mu      sync.Mutex
	refs    map[string]ID
	objects map[ID]*object
}

// Tip returns where main is.
func (r *Repository) Tip() ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refs[mainRef]
}

// Restore puts main back at an earlier tip.
func (r *Repository) Restore(tip ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setRef(mainRef, tip)
}

func (r *Repository) setRef(ref string, id ID) {
	if id == (ID{}) {
		delete(r.refs, ref)
		return
	}
	if r.refs == nil {
		r.refs = map[string]ID{}
	}
	r.refs[ref] = id
}

func (r *Repository) store(o *object) {
	hash := sha1.New()
	hash.Write([]byte(o.header()))
	hash.Write(o.data)
	if o.kind == tree {
		o.entries = map[string]ID{}
		for rest := o.data; len(rest) > 0; rest = rest[sha1.Size:] {
			var mode, name []byte
			mode, rest, _ = bytes.Cut(rest, []byte(" "))
			name, rest, _ = bytes.Cut(rest, []byte{0})
			if string(mode) != submoduleMode {
				o.entries[string(name)] = ID(rest)
			}
		}
	}
	if r.objects == nil {
		r.objects = map[ID]*object{}
	}
	o.id = ID(hash.Sum(nil))
	r.objects[o.id] = o
}

// root returns the tree of a commit, or zero if there is no such commit.
func (r *Repository) root(of ID) (id ID) {
	if o := r.objects[of]; o != nil {
		id, _ = parseID(string(o.data[len("tree "):][:2*sha1.Size]))
	}
	return id
}

func (r *Repository) entries(id ID) map[string]ID {
	if o := r.objects[id]; o != nil {
		return o.entries
	}
	return nil
}

// walk visits each object at or below id that differs from what base has at its path.
// It visits a missing object as nil.
func (r *Repository) walk(path string, id, base ID, visit func(path string, o *object)) {
	if id == base {
		return
	}
	visit(path, r.objects[id])
	for name, child := range r.entries(id) {
		if before := r.entries(base)[name]; before != child {
			r.walk(path+"/"+name, child, before, visit)
		}
	}
}

// Differences returns the paths at which two commits differ, in any order and perhaps twice.
func (r *Repository) Differences(a, b ID) (paths []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	note := func(path string, _ *object) { paths = append(paths, path) }
	r.walk("", r.root(a), r.root(b), note)
	r.walk("", r.root(b), r.root(a), note)
	return paths
}

// Has reports whether main has a path.
func (r *Repository) Has(path string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := r.root(r.refs[mainRef])
	for name := range strings.SplitSeq(path, "/") {
		id = r.entries(id)[name]
	}
	return id != ID{}
}
