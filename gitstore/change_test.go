package gitstore

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestBadEditsAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", file("file", "x"), file("dir/file", "x"), link("link", "dir"))
	s := f.store()
	refuse := func(what string, edit func(*Change)) {
		_, err := s.Update(t.Context(), func(*Snapshot) (Change, error) {
			c := Change{Message: "Bad"}
			c.Write("harmless", nil, 0o644)
			edit(&c)
			return c, nil
		})
		if err == nil || errors.Is(err, ErrUnavailable) {
			t.Errorf("%q: got %v, want a refusal by the store itself", what, err)
		}
	}
	for _, path := range []string{
		"", ".", "..", "/a", "a/", "a//b", "a/../b", "a/./b", "a\x00b", "\xff",
		".git", "a/.git/config", ".GiT", ".git.", ".git ", "git~1", "GIT~1/x", ".git::$INDEX_ALLOCATION", `a\.git`, ".g\u200cit", "\u200c.git",
	} {
		refuse(path, func(c *Change) { c.Write(path, nil, 0o644) })
		refuse(path, func(c *Change) { c.Remove(path) })
	}
	for _, path := range []string{"file/below", "link/below", "dir", "harmless/below"} {
		refuse(path, func(c *Change) { c.Write(path, nil, 0o644) })
	}
	refuse("mode", func(c *Change) { c.Write("a", nil, fs.ModeDir) })
	refuse("empty link", func(c *Change) { c.Write("a", nil, fs.ModeSymlink) })
	refuse(".gitmodules", func(c *Change) { c.Write(".gitmodules", []byte("file"), fs.ModeSymlink) })
	refuse("message", func(c *Change) { c.Message = "a\x00b" })
	equal(t, "pushes", f.pushes.Load(), 0)

	update(t, s, addFiles(map[string]string{".gitignore": "", ".github/x": "", "a.git": "", "git~2": "", "a b\n": ""}))
	f.wantHistory(2)
}

func TestWriteCopiesItsData(t *testing.T) {
	t.Parallel()
	snapshot := update(t, newFixture(t).store(), func(*Snapshot) (c Change, _ error) {
		data := []byte("first")
		c.Write("a", data, 0o644)
		copy(data, "later")
		return c, nil
	})
	equal(t, "file", read(t, snapshot, "a"), "first")
}

// randomChange returns a Change, and the same edits as commands for git
// fast-import. It keeps files, the set of paths, up to date.
func randomChange(random *rand.Rand, files map[string]bool) (c Change, commands []string) {
	// These sort differently as files and as directories.
	names := []string{"a", "a.b", "a-", "a0", "ab", "b", "é", "z z", strings.Repeat("long", 40)}
	c = Change{Message: "Edit", Always: true}
	for range random.IntN(8) {
		var parts []string
		for range 1 + random.IntN(3) {
			parts = append(parts, names[random.IntN(len(names))])
		}
		path := strings.Join(parts, "/")
		below := func(other string, _ bool) bool { return strings.HasPrefix(other, path+"/") }
		if random.IntN(4) == 0 {
			c.Remove(path)
			if files[path] || slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(p string) bool { return below(p, true) }) {
				commands = append(commands, "D "+strconv.Quote(path)+"\n")
			}
			delete(files, path)
			maps.DeleteFunc(files, below)
			continue
		}
		// Fast-import replaces what is in the way; a Change must remove it first.
		for _, other := range slices.Sorted(maps.Keys(files)) {
			if below(other, true) || strings.HasPrefix(path, other+"/") {
				c.Remove(other)
				delete(files, other)
			}
		}
		content := strings.Repeat("line\n", 1000*random.IntN(2)) + fmt.Sprint(random.IntN(3))
		kind := random.IntN(3)
		c.Write(path, []byte(content), []fs.FileMode{0o644, 0o755, fs.ModeSymlink}[kind])
		commands = append(commands, modify([]string{"100644", "100755", "120000"}[kind], path, content))
		files[path] = true
	}
	return c, commands
}

func TestEditsMakeTheTreesThatGitMakes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			f, reference := newFixture(t), newFixture(t)
			// Git has two programs to take in a pack, and the seeds cover both.
			f.git("config", "receive.unpackLimit", []string{"1", "10000"}[seed%2])
			padding := map[string]string{} // makes two trees big enough for deltas
			var script strings.Builder
			const header = "commit refs/heads/main\ncommitter A <a@example.com> 1700000000 +0000\ndata 0\n"
			script.WriteString(header)
			files := map[string]bool{}
			for i := range 80 {
				path := fmt.Sprint([]string{"", "b/"}[i%2], "a", i, ".pad")
				padding[path], files[path] = "", true
				script.WriteString(file(path, ""))
			}
			s, reader := f.store(), f.store()
			update(t, s, addFiles(padding))

			commits := 1
			for range 6 {
				release := blockWriter(t, s)
				var results []<-chan outcome
				for range 1 + random.IntN(20) {
					change, commands := randomChange(random, files)
					script.WriteString(header + strings.Join(commands, ""))
					results = append(results, enqueue(t.Context(), t, s, func(*Snapshot) (Change, error) { return change, nil }))
					commits++
				}
				release()
				for _, result := range results {
					must(t, (<-result).err)
				}
				equal(t, "files as fetched", listing(t, refresh(t, reader)), listing(t, s.Snapshot()))
			}
			reference.gitWith(script.String(), "fast-import", "--quiet")
			equal(t, "trees", f.git("log", "--format=%T", "main"), reference.git("log", "--format=%T", "main"))
			equal(t, "files", strings.Count(listing(t, s.Snapshot()), "\n"), len(files))
			f.wantHistory(commits)
		})
	}
}

// listing has a line for each file that the snapshot shows and can find.
func listing(t *testing.T, s *Snapshot) string {
	t.Helper()
	var text strings.Builder
	must(t, fs.WalkDir(s, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		e, err := s.walk(path, false)
		if err != nil {
			return err
		}
		data, err := e.read(path)
		fmt.Fprintln(&text, path, e.mode, hashObject(e.object.kind, data))
		return err
	}))
	return text.String()
}

func TestBatchThatUndoesItself(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.git("config", "receive.unpackLimit", "1")
	f.commit("main", wideTree(100)...)
	s := f.store()
	release := blockWriter(t, s)
	var results []<-chan outcome
	for _, content := range slices.Repeat([]string{"other", "third", "7"}, commitsPerBase) {
		results = append(results, enqueue(t.Context(), t, s, put(instanceDir(7)+"/vars.yml", content)))
	}
	release()
	for _, result := range results {
		must(t, (<-result).err)
	}
	equal(t, "pushes", f.pushes.Load(), 1)
	f.wantHistory(1 + len(results))
}
