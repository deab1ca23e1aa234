package gitstore

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// exercise reads and writes an empty repository through two stores.
func exercise(t *testing.T, f *fixture, options ...func(*Options)) {
	t.Helper()
	a, b := f.store(options...), f.store(options...)
	if a.Snapshot() != nil || !a.Confirmed().IsZero() {
		t.Error("a new store has a snapshot")
	}
	equal(t, "commit of an empty remote", refresh(t, a).Commit(), "")

	big := strings.Repeat("instance_groups: []\n", 5000)
	first := update(t, a, put("dir/big.yml", big))
	equal(t, "commit", first.Commit(), f.git("rev-parse", "main"))
	equal(t, "snapshot", a.Snapshot(), first)
	equal(t, "file read by the other", read(t, refresh(t, b), "dir/big.yml") == big, true)

	update(t, b, increment)
	update(t, a, increment) // on a stale snapshot at first
	f.commit("main", file("dir/big.yml", big+"more\n"))
	last := refresh(t, b)
	equal(t, "counter", read(t, last, "counter"), "2")
	equal(t, "edited file", read(t, last, "dir/big.yml") == big+"more\n", true)
	equal(t, "file in the old snapshot", read(t, first, "dir/big.yml") == big, true)
	f.wantHistory(4)

	f.preReceive("echo frozen until Monday; exit 1")
	_, err := b.Update(t.Context(), increment)
	wantUnavailable(t, err, "frozen until Monday")
}

func TestRemotes(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*fixture) string{
		"http":           func(f *fixture) string { return f.url },
		"trailing slash": func(f *fixture) string { return f.url + "/" },
		"path":           func(f *fixture) string { return f.dir },
		"file":           func(f *fixture) string { return "file://" + f.dir },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			exercise(t, f, func(o *Options) { o.URL = url(f) })
		})
	}
}

func TestContendingReplicasLoseNothing(t *testing.T) {
	t.Parallel()
	const replicas, callers, rounds = 3, 8, 5
	f := newFixture(t)
	var wg sync.WaitGroup
	var seen sync.Map
	for i := range replicas {
		s := f.store(func(o *Options) {
			if i == 0 {
				o.URL = f.dir
			}
		})
		for range callers {
			wg.Go(func() {
				for range rounds {
					snapshot, err := s.Update(t.Context(), increment)
					if err != nil {
						t.Error(err)
						return
					}
					n, _ := snapshot.ReadFile("counter")
					if _, twice := seen.LoadOrStore(string(n), true); twice {
						t.Errorf("two callers were told that they counted to %s", n)
					}
				}
			})
		}
	}
	wg.Wait()
	equal(t, "counter", f.git("show", "main:counter"), fmt.Sprint(replicas*callers*rounds))
	f.wantHistory(replicas * callers * rounds)
}

func TestOptions(t *testing.T) {
	t.Parallel()
	signer, key := newKey(t)
	known := "example.com " + string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
	const url = "https://u:s3cret@example.com/r.git"
	for _, tc := range []struct {
		options Options
		want    string // in the error; empty for none
	}{
		{Options{URL: url}, ""},
		{Options{URL: "relative/path.git", Branch: "feature/x"}, ""},
		{Options{URL: "git@example.com:team/r.git", SSHKey: key, KnownHosts: known}, ""},
		{Options{URL: "ssh://example.com/~/r.git", SSHKey: key, KnownHosts: known}, ""},
		{Options{}, "url is missing"},
		{Options{URL: "https://u:s3cret%@example.com/r.git"}, "malformed"},
		{Options{URL: "https://u:s3cret/x@example.com/r.git"}, "malformed"},
		{Options{URL: "https:///r.git"}, "needs a host"},
		{Options{URL: "https://example.com/r.git?token=s3cret"}, "query"},
		{Options{URL: "git://u:s3cret@example.com/r.git"}, `scheme "git"`},
		{Options{URL: "file://relative/r.git"}, "absolute path"},
		{Options{URL: url, Branch: "a..b"}, "not a valid name"},
		{Options{URL: url, StartFrom: "a b"}, "not a valid name"},
		{Options{URL: url, AuthorName: "A <a>"}, "author"},
		{Options{URL: url, Timeout: -1}, "timeout"},
		{Options{URL: url, CACert: "/etc/ca.pem"}, "PEM"},
		{Options{URL: "git@example.com:r.git", SSHKey: key}, "known hosts"},
		{Options{URL: "git@example.com:r.git", KnownHosts: known}, "private key"},
		{Options{URL: "git@example.com:r.git", SSHKey: "s3cret", KnownHosts: known}, "PEM private key"},
		{Options{URL: "git@example.com:r.git", SSHKey: key, KnownHosts: "not a host key"}, "ssh-keyscan"},
		{Options{URL: "git@example.org:r.git", SSHKey: key, KnownHosts: known}, "no key for example.org"},
	} {
		_, err := New(tc.options)
		if text := fmt.Sprint(err); (err == nil) != (tc.want == "") || !strings.Contains(text, tc.want) || strings.Contains(text, "s3cret") {
			t.Errorf("%s: got the error %v, want %q", tc.options.URL, err, tc.want)
		}
	}
}

func TestLocalRemoteIgnoresTheEnvironmentOfAHook(t *testing.T) {
	f := newFixture(t)
	t.Setenv("GIT_DIR", t.TempDir())
	t.Setenv("GIT_OBJECT_DIRECTORY", t.TempDir())
	t.Setenv("GIT_PROTOCOL", "version=2")
	update(t, f.store(func(o *Options) { o.URL = f.dir }), increment)
	f.wantHistory(1)
}
