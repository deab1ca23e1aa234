package gitserver

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func run(t *testing.T, dir, stdin string, args ...string) string {
	t.Helper()
	cmd := Command(t.Context(), append([]string{"-c", "user.name=A", "-c", "user.email=a@example.com"}, args...)...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestInitIgnoresTheUsersConfiguration(t *testing.T) {
	home := t.TempDir()
	config := filepath.Join(home, ".gitconfig")
	if err := os.WriteFile(config, []byte("not a configuration ["), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_DIR", filepath.Join(home, "elsewhere"))
	dir := filepath.Join(t.TempDir(), "new", "repo.git")
	for range 2 {
		if err := Init(dir); err != nil {
			t.Fatal(err)
		}
	}
	got := run(t, dir, "", "symbolic-ref", "HEAD") + " " + run(t, dir, "", "config", "receive.fsckObjects")
	if got != "refs/heads/main true" {
		t.Errorf("got %q", got)
	}
}

func TestGitClientsPushAndClone(t *testing.T) {
	root, work := t.TempDir(), t.TempDir()
	if err := Init(filepath.Join(root, "team", "repo.git")); err != nil {
		t.Fatal(err)
	}
	var gzipped, chunked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		gzipped.CompareAndSwap(false, r.Header.Get("Content-Encoding") == "gzip")
		chunked.CompareAndSwap(false, r.ContentLength < 0)
		Handler(root).ServeHTTP(w, r)
	}))
	defer server.Close()
	url := server.URL + "/team/repo.git"

	// A big push is sent in chunks, and a request for many branches compressed.
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	var script strings.Builder
	for i := range 40 {
		fmt.Fprintf(&script, "commit refs/heads/b%d\ncommitter A <a@example.com> %d +0000\ndata 0\n", i, 1700000000+i)
	}
	fmt.Fprintf(&script, "M 100644 inline noise\ndata %d\n%s\n", len(noise), noise)
	run(t, work, "", "init", "--quiet", "--bare")
	run(t, work, script.String(), "fast-import", "--quiet")
	run(t, work, "", "push", "--quiet", "--all", url)

	for _, version := range []string{"0", "2"} {
		clone := t.TempDir()
		run(t, clone, "", "-c", "protocol.version="+version, "clone", "--quiet", "--bare", url, ".")
		if got, want := run(t, clone, "", "for-each-ref"), run(t, work, "", "for-each-ref"); got != want {
			t.Errorf("protocol %s cloned\n%s\nwant\n%s", version, got, want)
		}
	}
	if !gzipped.Load() || !chunked.Load() {
		t.Errorf("git sent gzip: %v, chunks: %v; want both", gzipped.Load(), chunked.Load())
	}
}

func TestOnlyRepositoriesUnderRootAreServed(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"outside.git", "root/repo.git"} {
		if err := Init(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	for request, want := range map[string]int{
		"GET /repo.git/info/refs?service=git-upload-pack":       http.StatusOK,
		"GET /missing.git/info/refs?service=git-upload-pack":    http.StatusNotFound,
		"GET /../outside.git/info/refs?service=git-upload-pack": http.StatusNotFound,
		"GET /repo.git/info/refs?service=git-status":            http.StatusNotFound,
		"GET /repo.git/config":                                  http.StatusNotFound,
		"GET /repo.git/git-receive-pack":                        http.StatusNotFound,
		"POST /repo.git/git-status":                             http.StatusNotFound,
	} {
		method, target, _ := strings.Cut(request, " ")
		recorder := httptest.NewRecorder()
		Handler(filepath.Join(dir, "root")).ServeHTTP(recorder, httptest.NewRequest(method, target, nil))
		if recorder.Code != want {
			t.Errorf("%s: got %d, want %d", request, recorder.Code, want)
		}
	}
}
