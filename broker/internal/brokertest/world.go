// Package brokertest is the harness of the broker's tests: git over HTTP, a
// clock, replicas of the broker, and stand-ins for the platform and the pipeline.
// It imports package broker, so only external test packages can use it.
//
// Git is in memory, where a test can still read the history with the git program, and move
// a branch back. One that needs more, such as a hook, uses [NewWorldOnRealGit].
package brokertest

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/gittest"
	"github.com/epoq-broker/epoq/templates"
)

// The names of the repositories, and of the fixture's files that tests edit.
const (
	TemplatesRepo = "templates.git"
	SecretsRepo   = "secrets.git"
	ServiceFile   = "services/db.yml"
	ModelFile     = "coab-depls/db/template/db.yml"
)

// A World is two repositories behind git over HTTP, a clock, and whatever
// replicas a test starts on them.
type World struct {
	T    *testing.T
	Host *gittest.Host
	URL  string

	// The test's own way into the repositories, which no fault touches.
	Templates, Secrets *gitstore.Store
	secretsRepo        string
	Reader             *templates.Reader

	Intercept *atomic.Pointer[Interceptor]
	skew      *atomic.Int64
	Log       *LogBuffer
}

// NewWorld makes the test parallel, and returns a world that holds the fixture. Its git is in memory.
func NewWorld(t *testing.T) *World { return NewWorldWith(t, SecretsRepo) }

// NewWorldOnRealGit is for a test of hooks, or of anything else that only the git program does.
func NewWorldOnRealGit(t *testing.T) *World {
	return newWorld(t, gittest.Real(t, TemplatesRepo, SecretsRepo), SecretsRepo)
}

// NewWorldWith keeps the secrets in the named repository, which may be the templates'.
func NewWorldWith(t *testing.T, secrets string) *World {
	return newWorld(t, gittest.InMemory(t, TemplatesRepo, SecretsRepo), secrets)
}

func newWorld(t *testing.T, git *gittest.Host, secrets string) *World {
	t.Helper()
	t.Parallel()
	w := &World{
		T: t, Host: git, secretsRepo: secrets, Reader: templates.NewReader("coab-depls", nil),
		Intercept: &atomic.Pointer[Interceptor]{}, skew: &atomic.Int64{}, Log: &LogBuffer{},
	}
	direct := httptest.NewServer(git)
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if intercept := w.Intercept.Load(); intercept != nil && *intercept != nil {
			(*intercept)(rw, r, git)
		} else {
			git.ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		direct.Close()
		if t.Failed() {
			t.Logf("the brokers' log:\n%s", w.Log)
		}
	})
	w.URL = server.URL
	w.Templates, w.Secrets = w.stores(direct.URL)

	change := gitstore.Change{Message: "Add the service"}
	w.Must(AddFixture(&change))
	w.Push(w.Templates, change)
	return w
}

// in returns the same world for a subtest.
func (w *World) in(t *testing.T) *World {
	sub := *w
	sub.T = t
	return &sub
}

func (w *World) stores(url string) (templates, secrets *gitstore.Store) {
	open := func(name string) *gitstore.Store {
		store, err := gitstore.New(gitstore.Options{URL: url + "/" + name})
		w.Must(err)
		return store
	}
	templates = open(TemplatesRepo)
	if w.secretsRepo == TemplatesRepo {
		return templates, templates
	}
	return templates, open(w.secretsRepo)
}

// Now is the time on the replicas' clock.
func (w *World) Now() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

// Pass moves the replicas' clock on.
func (w *World) Pass(d time.Duration) { w.skew.Add(int64(d)) }
