// Package gitserver serves bare repositories over git's smart HTTP protocol by
// running the git program. It checks no credentials, so it suits demos and
// tests on loopback and nothing else.
package gitserver

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Init creates a bare repository in dir whose default branch is main and which
// checks every object it receives. The user's git configuration has no effect
// on it. An existing repository keeps its content.
func Init(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return fmt.Errorf("create a git repository: %w", err)
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--bare", "--template=", "--initial-branch=main", dir},
		{"config", "--file", filepath.Join(dir, "config"), "receive.fsckObjects", "true"},
	} {
		if out, err := Command(context.Background(), args...).CombinedOutput(); err != nil {
			return fmt.Errorf("create a git repository in %s: %w: %s", dir, err, bytes.TrimSpace(out))
		}
	}
	if err := os.MkdirAll(filepath.Join(dir, "hooks"), 0o755); err != nil {
		return fmt.Errorf("create a git repository in %s: %w", dir, err)
	}
	return nil
}

// Handler serves fetches and pushes for each bare repository under root, at
// the URL path that equals its path below root.
func Handler(root string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, service := route(r)
		dir, err := filepath.Abs(filepath.Join(root, name))
		if err != nil || !filepath.IsLocal(name) || (service != "upload-pack" && service != "receive-pack") {
			http.NotFound(w, r)
			return
		}
		if _, err := os.Stat(filepath.Join(dir, "HEAD")); err != nil {
			http.Error(w, "no such repository", http.StatusNotFound)
			return
		}
		w.Header().Set("Cache-Control", "no-cache")
		if r.Method == http.MethodGet {
			advertise(w, r, service, dir)
		} else {
			serveRequest(w, r, service, dir)
		}
	})
}

// route returns the repository and the git subcommand that a request names.
func route(r *http.Request) (name, service string) {
	path := strings.TrimPrefix(r.URL.Path, "/")
	if name, ok := strings.CutSuffix(path, "/info/refs"); ok && r.Method == http.MethodGet {
		return name, strings.TrimPrefix(r.URL.Query().Get("service"), "git-")
	}
	if i := strings.LastIndex(path, "/git-"); i >= 0 && r.Method == http.MethodPost {
		return path[:i], path[i+len("/git-"):]
	}
	return "", ""
}

func advertise(w http.ResponseWriter, r *http.Request, service, dir string) {
	refs, err := serve(r, service, "--advertise-refs", dir).Output()
	if err != nil {
		http.Error(w, fmt.Sprintf("git %s: %v", service, err), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/x-git-"+service+"-advertisement")
	banner := "# service=git-" + service + "\n"
	fmt.Fprintf(w, "%04x%s0000%s", len(banner)+4, banner, refs)
}

func serveRequest(w http.ResponseWriter, r *http.Request, service, dir string) {
	// net/http stops reading a request once the reply has begun, and git may
	// reply early, so the request is read first.
	request, err := readBody(r)
	if err != nil {
		http.Error(w, "read the request: "+err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-git-"+service+"-result")
	reply := &flushingWriter{w: w}
	cmd := serve(r, service, dir)
	cmd.Stdin, cmd.Stdout = bytes.NewReader(request), reply
	if err := cmd.Run(); err != nil && !reply.begun {
		http.Error(w, fmt.Sprintf("git %s: %v", service, err), http.StatusInternalServerError)
	}
}

func readBody(r *http.Request) ([]byte, error) {
	if !strings.HasSuffix(r.Header.Get("Content-Encoding"), "gzip") {
		return io.ReadAll(r.Body)
	}
	body, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(body)
}

// flushingWriter passes on git's progress and keep-alive packets as they come.
type flushingWriter struct {
	w     http.ResponseWriter
	begun bool
}

func (f *flushingWriter) Write(p []byte) (int, error) {
	f.begun = true
	n, err := f.w.Write(p)
	_ = http.NewResponseController(f.w).Flush() // a wrapped writer need not support it
	return n, err
}

func serve(r *http.Request, service string, args ...string) *exec.Cmd {
	cmd := Command(r.Context(), append([]string{service, "--stateless-rpc"}, args...)...)
	if protocol := r.Header.Get("Git-Protocol"); protocol != "" {
		cmd.Env = append(cmd.Env, "GIT_PROTOCOL="+protocol)
	}
	return cmd
}

// Command prepares a git command that reads no configuration but the repository's, and
// reaches a server on loopback without a proxy.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_EXEC_PATH=")
	})
	cmd.Env = append(cmd.Env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "no_proxy=127.0.0.1,::1")
	// SIGTERM lets git remove its lock files, which SIGKILL would leave behind.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Second
	return cmd
}
