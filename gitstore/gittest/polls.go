package gittest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

// Serve is gitserver.Handler, but it repeats git's last list of a repository's branches
// until they or its configuration change. So a poll that finds nothing new runs no program.
func Serve(root string) http.Handler {
	return &pollCache{git: gitserver.Handler(root), root: os.DirFS(root), answers: map[string]answer{}}
}

type pollCache struct {
	git  http.Handler
	root fs.FS

	mu      sync.Mutex
	answers map[string]answer // by request
}

// An answer holds for as long as its repository is in the same state.
type answer struct {
	state  string
	status int
	header http.Header
	body   []byte
}

func (c *pollCache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	repository, isPoll := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/"), "/info/refs")
	if !isPoll {
		c.git.ServeHTTP(w, r)
		return
	}
	state, err := c.state(repository)
	if err != nil { // there is no such repository, or git is replacing a file
		c.git.ServeHTTP(w, r)
		return
	}
	request := r.Method + " " + r.URL.String() + " " + r.Header.Get("Git-Protocol")
	c.mu.Lock()
	a := c.answers[request]
	c.mu.Unlock()
	if a.state != state {
		reply := httptest.NewRecorder()
		c.git.ServeHTTP(reply, r)
		a = answer{state: state, status: reply.Code, header: reply.Header(), body: reply.Body.Bytes()}
		c.keep(request, repository, a)
	}
	maps.Copy(w.Header(), a.header)
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // the client may have gone
}

// keep remembers a good answer, unless the repository changed while git gave it.
func (c *pollCache) keep(request, repository string, a answer) {
	if a.status != http.StatusOK {
		return
	}
	if now, err := c.state(repository); err != nil || now != a.state {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[request] = a
}

// state is the text of the files from which git makes its list.
func (c *pollCache) state(repository string) (string, error) {
	var text strings.Builder
	add := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(c.root, name)
		fmt.Fprintf(&text, "%s\x00%s\x00", name, data)
		return err
	}
	for _, name := range []string{"HEAD", "config", "refs"} {
		if err := fs.WalkDir(c.root, path.Join(repository, name), add); err != nil {
			return "", err
		}
	}
	packed, err := fs.ReadFile(c.root, path.Join(repository, "packed-refs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return text.String() + string(packed), nil
}
