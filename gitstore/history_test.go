package gitstore

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestHistoryIsReadAsFarBackAsAsked(t *testing.T) {
	t.Parallel()
	const start, length = 1_700_000_000, firstDepth + 50
	f := newFixture(t)
	history := func(s *Store, since time.Time) History {
		t.Helper()
		h, err := s.History(t.Context(), since)
		must(t, err)
		return h
	}
	equal(t, "commits of an empty repository", len(history(f.store(), time.Time{}).Commits), 0)

	var script strings.Builder
	add := func(branch string, n, seconds int, more string) {
		message := fmt.Sprintf("commit %d\n\n%s", n, strings.Repeat("alike, so that git makes deltas of them\n", 5))
		fmt.Fprintf(&script, "commit refs/heads/%s\nmark :%d\ncommitter O <o@example.com> %d +0100\ndata %d\n%s%s", branch, n, start+seconds, len(message), message, more)
	}
	for n := 1; n < length-1; n++ {
		add("main", n, n, file("file", fmt.Sprint(n)))
	}
	// A person whose clock is slow has pulled and pushed, so the others are behind the second parent.
	add("theirs", length-1, 0, "from :1\n")
	add("main", length, 0, fmt.Sprintf("from :%d\nmerge :%d\n", length-1, length-2))
	f.gitWith(script.String(), "fast-import", "--quiet", "--force")
	f.git("repack", "-adfq")

	all := history(f.store(), time.Time{})
	equal(t, "commits", len(all.Commits), length)
	equal(t, "shallow", all.Shallow, false)
	equal(t, "the first", strings.HasPrefix(all.Commits[0].Message, "commit 1\n"), true)
	equal(t, "the last", all.Commits[length-1].ID, f.git("rev-parse", "main"))

	local := f.store(func(o *Options) { o.URL = f.dir }) // which is asked to leave out the files
	recent := history(local, time.Unix(start+11, 0))
	equal(t, "recent commits", len(recent.Commits), length-2-10)
	equal(t, "the first of those", recent.Commits[0].Time.Unix(), start+11)
	equal(t, "shallow", recent.Shallow, false)

	clone := filepath.Join(t.TempDir(), "clone.git")
	f.git("clone", "--quiet", "--bare", "--depth=5", "file://"+f.dir, clone)
	shallow := f.store(func(o *Options) { o.URL = clone })
	equal(t, "shallow for all", history(shallow, time.Time{}).Shallow, true)
	equal(t, "shallow for its last commits", history(shallow, time.Unix(start+length-3, 0)).Shallow, false)
}
