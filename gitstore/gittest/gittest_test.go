package gittest_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/gittest"
)

type remote struct {
	*testing.T
	host *gittest.Host
	url  string
}

// onEveryHost checks that the quick hosts do what real git does.
func onEveryHost(t *testing.T, test func(remote)) {
	for name, newHost := range map[string]func(testing.TB, ...string) *gittest.Host{"in memory": gittest.InMemory, "on disk": gittest.OnDisk, "real": gittest.Real} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := newHost(t, "r.git")
			server := httptest.NewServer(host)
			t.Cleanup(server.Close)
			test(remote{t, host, server.URL + "/r.git"})
		})
	}
}

func (r remote) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r remote) equal(what, got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (r remote) git(args ...string) string {
	r.Helper()
	out, err := r.host.Git("r.git", args...)
	r.must(err)
	return strings.TrimSpace(out)
}

func (r remote) open(options gitstore.Options) *gitstore.Store {
	options.URL = r.url
	store, err := gitstore.New(options)
	r.must(err)
	return store
}

func (r remote) add(store *gitstore.Store, path string) error {
	change := gitstore.Change{Message: "Add " + path}
	change.Write(path, []byte(path), 0o644)
	_, err := store.Update(r.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
	return err
}

// served returns the tip of main that a new client is given.
func (r remote) served() string {
	r.Helper()
	snapshot, err := r.open(gitstore.Options{}).Refresh(r.Context())
	r.must(err)
	return snapshot.Commit()
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	onEveryHost(t, func(r remote) {
		var writers sync.WaitGroup
		for n := range 4 {
			store := r.open(gitstore.Options{})
			writers.Go(func() {
				if err := r.add(store, fmt.Sprint("dir/", n)); err != nil {
					r.Error(err)
				}
			})
		}
		writers.Wait()
		r.equal("files", r.git("ls-tree", "-r", "--name-only", "main"), "dir/0\ndir/1\ndir/2\ndir/3")
		r.equal("commits", r.git("rev-list", "--count", "main"), "4")
		r.git("fsck", "--strict")
	})
}

func TestBranchesAreApart(t *testing.T) {
	onEveryHost(t, func(r remote) {
		r.must(r.add(r.open(gitstore.Options{}), "a"))
		r.must(r.add(r.open(gitstore.Options{Branch: "team/other", StartFrom: "main"}), "b"))
		r.equal("main", r.git("ls-tree", "--name-only", "main"), "a")
		r.equal("the other", r.git("ls-tree", "--name-only", "team/other"), "a\nb")
	})
}

func TestTheNextPollSeesWhatTheGitProgramDid(t *testing.T) {
	onEveryHost(t, func(r remote) {
		empty, store := r.served(), r.open(gitstore.Options{})
		r.must(r.add(store, "a"))
		first := r.served()
		r.must(r.add(store, "b"))
		r.equal("the tip", r.served(), r.git("rev-parse", "main"))
		r.git("update-ref", "refs/heads/main", first)
		r.equal("the restored tip", r.served(), first)
		r.git("update-ref", "-d", "refs/heads/main")
		r.equal("the tip of a deleted branch", r.served(), empty)
	})
}

func TestAQuickHostOnDiskSharesItsRepositoryWithTheGitProgram(t *testing.T) {
	host := gittest.OnDisk(t, "r.git")
	server := httptest.NewServer(host)
	t.Cleanup(server.Close)
	r := remote{t, host, server.URL + "/r.git"}
	store := r.open(gitstore.Options{})
	r.must(r.add(store, "a"))

	r.git("read-tree", "main")
	r.git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("5", 40)+",submodule")
	commit := r.git("-c", "user.name=Test", "-c", "user.email=test@localhost", "commit-tree", "-p", "main", "-m", "By git", r.git("write-tree"))
	r.git("update-ref", "refs/heads/main", commit)
	r.git("gc", "--prune=now")
	r.equal("git's commit, on a packed branch", r.served(), commit)

	r.must(r.add(store, "b"))
	r.equal("files", r.git("ls-tree", "--name-only", "main"), "a\nb\nsubmodule")
	r.git("fsck", "--strict")

	host.PreReceive("r.git", "#!/bin/sh\nexit 1\n")
	if err := r.add(store, "c"); !strings.Contains(fmt.Sprint(err), "hook declined") {
		t.Errorf("got %v, want the hook's refusal", err)
	}
}
