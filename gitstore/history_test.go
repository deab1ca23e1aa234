package gitstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMissingRepository(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, url := range []string{f.url + "x", f.dir + "x"} {
		s := f.store(func(o *Options) { o.URL = url })
		_, err := s.Update(t.Context(), increment)
		wantUnavailable(t, err, "the repository does not exist")
		if errors.Is(err, fs.ErrNotExist) || s.Snapshot() != nil {
			t.Errorf("%s passes for an absent file or an empty repository", url)
		}
	}
}

func TestDeletedBranch(t *testing.T) {
	t.Parallel()
	for _, others := range []bool{false, true} {
		f, s := started(t, func(o *Options) { o.StartFrom = "other" })
		before := s.Snapshot()
		if others {
			f.git("branch", "other", "main")
		}
		f.git("update-ref", "-d", "refs/heads/main")
		_, err := s.Update(t.Context(), increment)
		wantUnavailable(t, err, "has been deleted")
		_, err = s.Refresh(t.Context())
		wantUnavailable(t, err, "has been deleted")
		equal(t, "snapshot", s.Snapshot(), before)
		equal(t, "branch", f.git("for-each-ref", "refs/heads/main"), "")

		f.git("update-ref", "refs/heads/main", before.Commit())
		equal(t, "counter", read(t, update(t, s, increment), "counter"), "2")
	}
}

func TestRewindIsFollowedAndNotUndone(t *testing.T) {
	t.Parallel()
	var log logBuffer
	f, s := started(t, log.attach)
	update(t, s, put("mistake", "x"))
	f.git("update-ref", "refs/heads/main", "main^")
	update(t, s, increment)
	equal(t, "files", f.git("ls-tree", "--name-only", "main"), "counter")
	equal(t, "warnings", log.count("rewound"), 1)
	f.wantHistory(2)
}

func TestForcePushAndGC(t *testing.T) {
	t.Parallel()
	var log logBuffer
	f, s := started(t, log.attach)
	old := s.Snapshot()
	f.commit("fresh", file("counter", "40"))
	f.git("branch", "-M", "fresh", "main")
	f.git("gc", "--quiet", "--prune=now")
	equal(t, "counter", read(t, update(t, s, increment), "counter"), "41")
	equal(t, "counter in the old snapshot", read(t, old, "counter"), "1")
	equal(t, "warnings", log.count("force-pushed"), 1)
	f.wantHistory(2)
}

func TestForcePushBetweenAdvertisementAndFetch(t *testing.T) {
	t.Parallel()
	f, _ := started(t)
	f.intercept(once(isFetch), func(w http.ResponseWriter, r *http.Request) {
		f.commit("fresh", file("counter", "40"))
		f.git("branch", "-M", "fresh", "main")
		f.backend.ServeHTTP(w, r)
	})
	equal(t, "counter", read(t, refresh(t, f.store()), "counter"), "40")
}

// With bitmaps, a server that is not told where our history ends may leave out
// every object that the history has.
func TestRevertAfterGC(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", file("dir/a", "first"))
	f.commit("main", file("dir/a", "second"))
	s := f.store()
	have := refresh(t, s).Commit()
	f.commit("main", file("dir/a", "first"))
	f.git("repack", "-adbq")
	f.intercept(isFetch, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		equal(t, "names the end of its history", strings.Contains(string(body), "shallow "+have), true)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		f.backend.ServeHTTP(w, r)
	})
	equal(t, "file", read(t, refresh(t, s), "dir/a"), "first")
	equal(t, "fetches", f.fetches.Load(), 2)
}

func TestMissingObjectIsAnError(t *testing.T) {
	t.Parallel()
	for _, missing := range []string{"main", "main^{tree}", "main:dir", "main:dir/a"} {
		t.Run(missing, func(t *testing.T) {
			t.Parallel()
			f, s := started(t)
			before := s.Snapshot()
			tip := f.commit("main", file("dir/a", "a"))
			ids := f.git("rev-list", "--objects", "--no-object-names", "main") + "\n"
			ids = strings.Replace(ids, f.git("rev-parse", missing)+"\n", "", 1)
			name := filepath.Join(t.TempDir(), "partial")
			pack, err := os.ReadFile(name + "-" + f.gitWith(ids, "pack-objects", "-q", name) + ".pack")
			must(t, err)
			partial := func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, packet("shallow "+tip), "0000", packet("NAK\n"), packet("\x01"+string(pack)), "0000")
			}

			f.intercept(isFetch, partial)
			_, err = s.Refresh(t.Context())
			wantUnavailable(t, err, "is missing")
			equal(t, "passes for an absent file", errors.Is(err, fs.ErrNotExist), false)
			equal(t, "snapshot", s.Snapshot(), before)

			f.intercept(once(isFetch), partial)
			equal(t, "file after the fallback to a whole fetch", read(t, refresh(t, s), "dir/a"), "a")
		})
	}
}

func TestDamagedPackIsAnError(t *testing.T) {
	t.Parallel()
	for _, damage := range []func([]byte) []byte{
		func(reply []byte) []byte { return reply[:len(reply)-40] },
		func(reply []byte) []byte { reply[len(reply)-50] ^= 1; return reply },
	} {
		f, _ := started(t)
		f.intercept(isFetch, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(damage(f.reply(r))) })
		_, err := f.store().Refresh(t.Context())
		wantUnavailable(t, err, "fetch commit")
	}
}
