package gitstore

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestSnapshotIsAFileSystem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.store()
	must(t, fstest.TestFS(refresh(t, s)))

	// Git sorts the directory "a" between "a.yml" and "a0".
	f.commit("main", file("a.yml", "1"), file("a/b/c", "2"), file("a0", ""), file("a-", "3"), file("é", "4"),
		file("big", strings.Repeat("0123456789", 300)), modify("100755", "run", "#!/bin/sh"), link("a/link", "../a.yml"))
	must(t, fstest.TestFS(refresh(t, s), "a.yml", "a/b/c", "a0", "a-", "é", "big", "run", "a/link"))
	must(t, fstest.TestFS(update(t, s, put("a/new", "5")), "a.yml", "a/new"))

	for path, mode := range map[string]fs.FileMode{".": modeDir, "a/b": modeDir, "big": 0o644, "run": 0o755, "a/link": modeLink} {
		info, err := s.Snapshot().Lstat(path)
		must(t, err)
		id := info.Sys().([20]byte)
		equal(t, "id of "+path, hex.EncodeToString(id[:]), f.git("rev-parse", "main:"+strings.TrimPrefix(path, ".")))
		equal(t, "mode of "+path, info.Mode(), mode)
	}
}

func TestLinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", file("model/deep/file", "content"), file("model/sibling", "content"), file("etc/passwd", "inside"),
		link("i/file", "../model/deep/file"), link("i/chain", "./file"), link("i/dir", "../model//deep/"), link("i/root", ".."),
		link("i/physical", "dir/../sibling"), link("i/dangling", "nothing"), link("i/escaping", "../../etc/passwd"),
		link("i/absolute", "/etc/passwd"), link("i/loop", "loop"), link("i/slash", "file/"))
	s := refresh(t, f.store())

	for _, path := range []string{"i/file", "i/chain", "i/dir/file", "i/physical", "i/root/i/root/i/chain"} {
		equal(t, path, read(t, s, path), "content")
		info, err := s.Stat(path)
		must(t, err)
		equal(t, "name and size", fmt.Sprint(info.Name(), info.Size()), path[strings.LastIndex(path, "/")+1:]+"7")
	}
	entries, err := s.ReadDir("i/dir")
	must(t, err)
	equal(t, "entries through a link", fmt.Sprint(len(entries), entries[0].Name()), "1file")

	for _, path := range []string{"i/dangling", "i/escaping", "i/absolute", "i/loop", "i/slash"} {
		_, statErr := s.Stat(path)
		_, readErr := s.ReadFile(path)
		_, openErr := s.Open(path)
		_, dirErr := s.ReadDir(path)
		for _, err := range []error{statErr, readErr, openErr, dirErr} {
			equal(t, path+" is absent", errors.Is(err, fs.ErrNotExist), true)
		}
		info, err := s.Lstat(path)
		must(t, err)
		equal(t, "type of "+path, info.Mode().Type(), fs.ModeSymlink)
	}
	target, err := s.ReadLink("i/escaping")
	must(t, err)
	equal(t, "target", target, "../../etc/passwd")
	_, err = s.ReadLink("model/sibling")
	equal(t, "reading a file as a link is invalid", errors.Is(err, fs.ErrInvalid), true)
	_, err = s.Stat("model/sibling/below")
	equal(t, "a path through a file is absent", errors.Is(err, fs.ErrNotExist), true)
}

func TestOddEntriesAreUntouched(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", link("dir/dangling", "../nowhere"), "M 160000 "+strings.Repeat("ab", 20)+" dir/sub\n", file("dir/old", "x"))
	snapshot := update(t, f.store(), func(*Snapshot) (Change, error) {
		c := Change{Message: "Replace a file"}
		c.Write("dir/new", []byte("y"), 0o644)
		c.Remove("dir/old")
		c.Remove("dir/sub/inside")
		return c, nil
	})
	equal(t, "difference", f.git("diff", "--name-status", "main^", "main"), "A\tdir/new\nD\tdir/old")
	f.wantHistory(2)

	info, err := snapshot.Stat("dir/sub")
	must(t, err)
	equal(t, "mode of a submodule", info.Mode(), fs.ModeIrregular)
	if _, err := snapshot.ReadFile("dir/sub"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a submodule: %v", err)
	}
}

func TestMalformedTreeHidesNoFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.git("config", "receive.fsckObjects", "false")
	blob, err := hex.DecodeString(f.gitWith("x", "hash-object", "-w", "--stdin"))
	must(t, err)
	tree := "100644 ..\x00" + string(blob)
	for i := 99; i >= 0; i-- { // in the wrong order, and with a mode from git's early days
		tree += fmt.Sprintf("100664 file%02d\x00%s", i, blob)
	}
	id := f.gitWith(tree, "hash-object", "-w", "-t", "tree", "--literally", "--stdin")
	f.git("update-ref", "refs/heads/main", f.git("commit-tree", "-m", "Odd", id))

	s, other := f.store(), f.store()
	refresh(t, other)
	for _, snapshot := range []*Snapshot{refresh(t, s), update(t, s, put("new", "x")), refresh(t, other)} {
		entries, err := snapshot.ReadDir(".")
		must(t, err)
		equal(t, "first entry", entries[0].Name(), "file00")
		for i := range 100 {
			equal(t, "file", read(t, snapshot, fmt.Sprintf("file%02d", i)), "x")
		}
	}
}

func TestStatAllocatesNothing(t *testing.T) {
	f := newFixture(t)
	f.commit("main", wideTree(100)...)
	s, path := refresh(t, f.store()), instanceDir(42)+"/vars.yml"
	equal(t, "allocations", testing.AllocsPerRun(1000, func() {
		if _, err := s.Stat(path); err != nil {
			t.Error(err)
		}
	}), 0)
}
