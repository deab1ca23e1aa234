package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/epoq-broker/epoq/gitstore/gitserver"
)

// A lab is what the measures share: a work directory, the git server that
// serves it, and the fleets built so far. That server is git itself behind smart
// HTTP. It checks every object that it receives, and never runs git gc.
type lab struct {
	options
	dir         string
	server      *httptest.Server
	gitRequests atomic.Int64
	pushed      sync.Map    // by a repository's URL, an *atomic.Int64 of bytes
	farAway     atomic.Bool // each git request takes 100 to 300 ms longer
	distant     atomic.Bool // each round trip to git takes distance
	progress    io.Writer
	began       time.Time

	seedSnapshot seedSnapshot
	fleets       map[int]site // by size; only ever copied
	sites        int
}

func openLab(o options, progress io.Writer) (*lab, error) {
	dir, err := os.MkdirTemp("", "epoq-bench-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	l := &lab{options: o, dir: dir, progress: progress, began: time.Now(), fleets: map[int]site{}}
	repositories := gitserver.Handler(dir)
	l.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.gitRequests.Add(1)
		if path, isPush := strings.CutSuffix(r.URL.Path, "/git-receive-pack"); isPush {
			r.Body = countedBody{r.Body, l.bytesPushed("http://" + r.Host + path)}
		}
		if l.farAway.Load() {
			time.Sleep(100*time.Millisecond + rand.N(200*time.Millisecond))
		}
		if trips := roundTrips(r); l.distant.Load() {
			time.Sleep(time.Duration(trips) * distance)
		}
		repositories.ServeHTTP(w, r)
	}))
	l.server.Config.ConnContext = withConnection
	l.server.Start()
	return l, nil
}

func (l *lab) bytesPushed(url string) *atomic.Int64 {
	count, _ := l.pushed.LoadOrStore(url, new(atomic.Int64))
	return count.(*atomic.Int64)
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

func (l *lab) close() error {
	l.server.Close()
	if l.keep {
		l.say("keeping %s", l.dir)
		return nil
	}
	defer l.say("done")
	return os.RemoveAll(l.dir)
}

func (l *lab) say(format string, args ...any) {
	fmt.Fprintf(l.progress, "%4.0f s  %s\n", time.Since(l.began).Seconds(), fmt.Sprintf(format, args...))
}

// settleDisk is called after a clone is made or removed. The kernel would
// otherwise write that out during the samples, and git reads again every file
// that dates from the same second as its index.
func (l *lab) settleDisk() {
	if !l.skipDiskWaits {
		syscall.Sync()
		time.Sleep(time.Second)
	}
}

// A site is the broker's or the baseline's pair of repositories, and a directory for its own files.
type site struct {
	dir                string
	templates, secrets repository
	// pipeline is that part of the configuration. Without it the benchmark plays the pipeline.
	pipeline string
}

// newSite names a site that does not exist yet.
func (l *lab) newSite(purpose string) site {
	l.sites++
	name := fmt.Sprintf("%02d-%s", l.sites, purpose)
	at := func(repo string) repository {
		return repository{dir: filepath.Join(l.dir, name, repo), url: l.server.URL + "/" + name + "/" + repo}
	}
	return site{dir: filepath.Join(l.dir, name), templates: at("templates.git"), secrets: at("secrets.git")}
}

// copySite copies the repositories of a site byte for byte.
func (l *lab) copySite(from site, purpose string) (site, error) {
	to := l.newSite(purpose)
	return to, errors.Join(
		os.CopyFS(to.templates.dir, os.DirFS(from.templates.dir)),
		os.CopyFS(to.secrets.dir, os.DirFS(from.secrets.dir)))
}
