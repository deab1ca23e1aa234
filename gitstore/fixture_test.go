package gitstore

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

// A fixture is a bare repository behind real git on loopback.
type fixture struct {
	t       testing.TB
	dir     string
	url     string
	backend http.Handler
	fault   atomic.Pointer[http.HandlerFunc]

	checks, fetches, pushes atomic.Int64
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	root := t.TempDir()
	f := &fixture{t: t, dir: filepath.Join(root, "repo.git"), backend: gitserver.Handler(root)}
	must(t, gitserver.Init(f.dir))
	server := httptest.NewServer(f)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	f.url = server.URL + "/repo.git"
	return f
}

func isCheck(r *http.Request) bool { return r.URL.Query().Get("service") == uploadPack }
func isFetch(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, uploadPack) }
func isPush(r *http.Request) bool  { return strings.HasSuffix(r.URL.Path, receivePack) }
func always(*http.Request) bool    { return true }

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case isCheck(r):
		f.checks.Add(1)
	case isFetch(r):
		f.fetches.Add(1)
	case isPush(r):
		f.pushes.Add(1)
	}
	if fault := f.fault.Load(); fault != nil {
		(*fault)(w, r)
		return
	}
	f.backend.ServeHTTP(w, r)
}

// intercept hands the requests that match to fault, until heal.
func (f *fixture) intercept(match func(*http.Request) bool, fault http.HandlerFunc) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if match(r) {
			fault(w, r)
		} else {
			f.backend.ServeHTTP(w, r)
		}
	})
	f.fault.Store(&handler)
}

func (f *fixture) heal() { f.fault.Store(nil) }

// once matches only the first request that match does.
func once(match func(*http.Request) bool) func(*http.Request) bool {
	var used atomic.Bool
	return func(r *http.Request) bool { return match(r) && !used.Swap(true) }
}

// reply runs a request through git and returns the reply without sending it.
func (f *fixture) reply(r *http.Request) []byte {
	recorder := httptest.NewRecorder()
	f.backend.ServeHTTP(recorder, r)
	return recorder.Body.Bytes()
}

// holdReply lets git answer the next request that matches, closes held, and
// sends the answer on release.
func (f *fixture) holdReply(match func(*http.Request) bool) (held <-chan struct{}, release func()) {
	answered, released := make(chan struct{}), make(chan struct{})
	f.intercept(once(match), func(w http.ResponseWriter, r *http.Request) {
		reply := f.reply(r)
		close(answered)
		select {
		case <-released:
			_, _ = w.Write(reply)
		case <-r.Context().Done():
		}
	})
	return answered, func() { close(released) }
}

func (f *fixture) store(options ...func(*Options)) *Store {
	f.t.Helper()
	o := Options{URL: f.url}
	for _, set := range options {
		set(&o)
	}
	s, err := New(o)
	must(f.t, err)
	return s
}

func (f *fixture) git(args ...string) string {
	f.t.Helper()
	return f.gitWith("", args...)
}

func (f *fixture) gitWith(stdin string, args ...string) string {
	f.t.Helper()
	cmd := exec.Command("git", append([]string{"--git-dir", f.dir, "-c", "user.name=Operator", "-c", "user.email=op@example.com"}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("git %v: %v\n%s%s", args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// commit has git itself make a commit on branch from fast-import commands, and
// returns its id.
func (f *fixture) commit(branch string, commands ...string) string {
	f.t.Helper()
	script := "commit refs/heads/" + branch + "\ncommitter Operator <op@example.com> 1700000000 +0000\ndata 4\nedit\n"
	if tip := f.git("for-each-ref", "--format=%(objectname)", "refs/heads/"+branch); tip != "" {
		script += "from " + tip + "\n"
	}
	f.gitWith(script+strings.Join(commands, ""), "fast-import", "--quiet")
	return f.git("rev-parse", branch)
}

func modify(mode, path, content string) string {
	return "M " + mode + " inline " + strconv.Quote(path) + "\ndata " + strconv.Itoa(len(content)) + "\n" + content + "\n"
}

func file(path, content string) string { return modify("100644", path, content) }
func link(path, target string) string  { return modify("120000", path, target) }

func (f *fixture) preReceive(script string) {
	f.t.Helper()
	// A child process writes it, because one forked while this process had the
	// file open would make it "busy" and impossible to run.
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(f.dir, "hooks", "pre-receive"))
	cmd.Stdin = strings.NewReader("#!/bin/sh\n" + script + "\n")
	must(f.t, cmd.Run())
}

// wantHistory checks that main is sound, linear and has so many commits.
func (f *fixture) wantHistory(commits int) {
	f.t.Helper()
	f.git("fsck", "--strict", "--no-dangling")
	equal(f.t, "commits", f.git("rev-list", "--count", "--no-merges", "main"), strconv.Itoa(commits))
	equal(f.t, "merges", f.git("rev-list", "--merges", "main"), "")
}

func put(path, content string) func(*Snapshot) (Change, error) {
	return func(*Snapshot) (Change, error) {
		c := Change{Message: "Write " + path}
		c.Write(path, []byte(content), 0o644)
		return c, nil
	}
}

// increment is not idempotent, so it shows both lost and repeated commits.
func increment(s *Snapshot) (Change, error) {
	data, err := s.ReadFile("counter")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Change{}, err
	}
	n, _ := strconv.Atoi(string(data))
	return put("counter", strconv.Itoa(n+1))(s)
}

func update(t testing.TB, s *Store, decide func(*Snapshot) (Change, error)) *Snapshot {
	t.Helper()
	snapshot, err := s.Update(t.Context(), decide)
	must(t, err)
	return snapshot
}

func refresh(t testing.TB, s *Store) *Snapshot {
	t.Helper()
	snapshot, err := s.Refresh(t.Context())
	must(t, err)
	return snapshot
}

func read(t testing.TB, s *Snapshot, path string) string {
	t.Helper()
	data, err := s.ReadFile(path)
	must(t, err)
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantUnavailable(t testing.TB, err error, text string) {
	t.Helper()
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want ErrUnavailable with %q", err, text)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// async runs call on a goroutine of its own.
func async(call func() (*Snapshot, error)) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		snapshot, err := call()
		done <- outcome{snapshot, err}
	}()
	return done
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func (l *logBuffer) attach(o *Options) { o.Logger = slog.New(slog.NewTextHandler(l, nil)) }
