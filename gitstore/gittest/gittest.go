// Package gittest gives a test its git repositories: in memory, which is quick,
// or served by the git program, for what only that does.
package gittest

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/epoq-broker/epoq/gitstore/gitserver"
	"github.com/epoq-broker/epoq/gitstore/memgit"
)

// A Host serves each of its repositories at the path that is its name.
type Host struct {
	http.Handler
	t        testing.TB
	dir      string
	inMemory map[string]*memgit.Repository
}

// InMemory returns a host with empty repositories, whose requests run no program.
func InMemory(t testing.TB, names ...string) *Host {
	mux := http.NewServeMux()
	h := &Host{Handler: mux, t: t, dir: t.TempDir(), inMemory: map[string]*memgit.Repository{}}
	for _, name := range names {
		h.inMemory[name] = &memgit.Repository{}
	}
	for name, repository := range h.inMemory {
		mux.Handle("/"+name+"/", repository)
	}
	return h
}

// Real returns a host with empty repositories, which the git program serves.
func Real(t testing.TB, names ...string) *Host {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		if err := gitserver.Init(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return &Host{Handler: Serve(dir), t: t, dir: dir}
}

// OnDisk is Real, served by ServeQuickly.
func OnDisk(t testing.TB, names ...string) *Host {
	t.Helper()
	h := Real(t, names...)
	h.Handler = ServeQuickly(h.dir)
	return h
}

// Git runs the git program in a repository, and returns its standard output.
// In a repository in memory it can read all, and move or delete branches.
func (h *Host) Git(name string, args ...string) (string, error) {
	dir := filepath.Join(h.dir, name)
	var stdout, stderr bytes.Buffer
	git := exec.Command("git", append([]string{"-C", dir}, args...)...)
	git.Stdout, git.Stderr = &stdout, &stderr
	var err error
	if repository := h.inMemory[name]; repository != nil {
		err = repository.OnDisk(dir, git.Run)
	} else {
		err = git.Run()
	}
	if err != nil {
		return "", fmt.Errorf("git %q in %s: %w: %s%s", args, name, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// PreReceive gives a repository of a Real host a hook that judges each push.
func (h *Host) PreReceive(name, script string) (remove func()) {
	h.t.Helper()
	if h.inMemory != nil {
		h.t.Fatal("a hook needs real git")
	}
	hook := filepath.Join(h.dir, name, "hooks", "pre-receive")
	if err := os.WriteFile(hook, []byte(script), 0o755); err != nil {
		h.t.Fatal(err)
	}
	return func() {
		if err := os.Remove(hook); err != nil {
			h.t.Error(err)
		}
	}
}
