package gittest

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/gitstore/memgit"
)

// ServeQuickly is Serve, but it runs no program for most of gitstore's requests. Git still answers for
// a repository that has a pre-receive hook, and when the client is git. A test needs Serve if it
// removes that hook, reads what the hook prints, or relies on another hook or on git's configuration.
func ServeQuickly(root string) http.Handler {
	return &quickHost{root: root, git: Serve(root)}
}

type quickHost struct {
	root        string
	git         http.Handler
	directories sync.Map // of *memgit.Directory, by path
}

func (h *quickHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	path := filepath.Join(h.root, name)
	isGit := strings.HasPrefix(r.UserAgent(), "git/")
	if isGit || !exists(path, "HEAD") || exists(path, "hooks/pre-receive") {
		h.git.ServeHTTP(w, r)
		return
	}
	directory, _ := h.directories.LoadOrStore(path, memgit.NewDirectory(path))
	directory.(*memgit.Directory).ServeHTTP(w, r)
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}
