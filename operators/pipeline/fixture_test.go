package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/gittest"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
)

const (
	root      = "coab-depls"
	modelPath = root + "/redis/template/redis.yml"

	serviceFile = `model: redis
alias: r
layout: linked
catalog:
  id: redis-service
  name: redis
  description: Redis
  bindable: false
  plans: [{id: small, name: small, description: One node}]
`
	model = `name: ((deployment_name))
stemcells: [{alias: default, os: ubuntu-jammy, version: "1.720"}]
releases: [{name: redis, version: "16.0.0"}]
instance_groups:
- name: redis
  instances: 1
  jobs:
  - {name: redis, release: redis, properties: ((parameters))}
  - {name: smoke, release: redis}
  - {name: warm, release: redis}
  - {name: backup, release: redis}
`
)

// shortLease is for tests that sit a lease out. On a busy machine a push can
// outlast a third of it and cost another claim, so the others keep the real one.
const shortLease = 3 * time.Second

// brisk is timing for tests.
var brisk = timing{
	lease: 15 * time.Second, poll: 100 * time.Millisecond, stage: time.Hour, backoff: 20 * time.Millisecond,
	patience: 20 * time.Second, stale: 200 * time.Millisecond, stall: time.Hour, rescan: time.Second,
}

// A site is two repositories and a director.
type site struct {
	testing.TB
	host               *gittest.Host
	urls               addresses
	sim                *simulator.Director
	reader             *templates.Reader
	templates, secrets *gitstore.Store
	log                transcript
	lease              time.Duration // of its workers, unless zero
	// onRequest sees each request to git first, and reports whether it has answered.
	onRequest atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// addresses are all that a worker needs, in this process or another.
type addresses struct {
	Templates, Secrets string
	Director           struct{ URL, CACert, Client, ClientSecret string }
}

func newSite(t *testing.T) *site { return newSiteWith(t, "secrets.git") }

func newSiteWith(t *testing.T, secretsRepo string) *site {
	t.Parallel()
	return openSite(t, gittest.InMemory, secretsRepo)
}

// newSiteOnRealGit is for a test of hooks, or of anything else that only the git program does.
func newSiteOnRealGit(t *testing.T) *site {
	t.Parallel()
	return openSite(t, gittest.Real, "secrets.git")
}

func openSite(t testing.TB, newHost func(testing.TB, ...string) *gittest.Host, secretsRepo string) *site {
	s := &site{TB: t, host: newHost(t, "templates.git", secretsRepo), reader: templates.NewReader(root, nil)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook := s.onRequest.Load(); hook == nil || !(*hook)(w, r) {
			s.host.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	var err error
	s.sim, err = simulator.Start(simulator.Options{
		Workers:   10,
		Stemcells: []simulator.Stemcell{{Name: "bosh-warden-ubuntu-jammy", OS: "ubuntu-jammy", Version: "1.720"}},
		Releases:  []simulator.Release{{Name: "redis", Version: "16.0.0"}},
	})
	s.must(err)
	t.Cleanup(s.sim.Close)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log:\n%s", s.log.String())
		}
	})
	s.urls = addresses{Templates: server.URL + "/templates.git", Secrets: server.URL + "/" + secretsRepo}
	d := &s.urls.Director
	d.URL, d.CACert, d.Client, d.ClientSecret = s.sim.URL(), s.sim.CACert(), s.sim.Client(), s.sim.ClientSecret()
	own := s.worker()
	s.templates, s.secrets = own.source.Stores.Templates, own.source.Stores.Secrets
	s.write(s.templates, "services/redis.yml", serviceFile, modelPath, model)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (a addresses) worker(log *slog.Logger) (*Pipeline, error) {
	o := Options{Reader: templates.NewReader(root, nil), Logger: log, Redactor: passwords{}}
	var errs [3]error
	o.Templates, errs[0] = gitstore.New(gitstore.Options{URL: a.Templates})
	o.Secrets = o.Templates
	if a.Secrets != a.Templates {
		o.Secrets, errs[1] = gitstore.New(gitstore.Options{URL: a.Secrets})
	}
	o.Director, errs[2] = director.New(director.Options{URL: a.Director.URL, CACert: a.Director.CACert, Client: a.Director.Client, ClientSecret: a.Director.ClientSecret})
	p := New(o)
	p.timing = brisk
	return p, errors.Join(errs[:]...)
}

// worker returns a pipeline that shares no memory with any other.
func (s *site) worker() *Pipeline {
	p, err := s.urls.worker(slog.New(slog.NewTextHandler(&s.log, nil)))
	s.must(err)
	if s.lease != 0 {
		p.timing.lease = s.lease
	}
	return p
}

func watchAndRun(ctx context.Context, p *Pipeline) {
	var wg sync.WaitGroup
	wg.Go(func() { p.source.Stores.Templates.Watch(ctx, 200*time.Millisecond) })
	wg.Go(func() { p.source.Stores.Secrets.Watch(ctx, 200*time.Millisecond) })
	p.Run(ctx)
	wg.Wait()
}

// run keeps a pipeline running until stop is called or the test ends.
func (s *site) run(p *Pipeline) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { watchAndRun(ctx, p) })
	stop = func() { cancel(); wg.Wait() }
	s.Cleanup(stop)
	return stop
}

func (s *site) onceWith(p *Pipeline) error {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	err := p.Once(ctx)
	if ctx.Err() != nil {
		s.Fatalf("Once did not end by itself: %v", err)
	}
	return err
}

func (s *site) once() error { s.Helper(); return s.onceWith(s.worker()) }

func (s *site) tip(store *gitstore.Store) *gitstore.Snapshot {
	s.Helper()
	snapshot, err := store.Refresh(s.Context())
	s.must(err)
	return snapshot
}

// write commits pairs of path and content. An empty content removes the path.
func (s *site) write(store *gitstore.Store, pairs ...string) {
	s.Helper()
	edits := templates.Edits{Write: map[string]templates.File{}}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] == "" {
			edits.Remove = append(edits.Remove, pair[0])
		} else {
			edits.Write[pair[0]] = templates.File{Data: []byte(pair[1]), Mode: 0o644}
		}
	}
	s.commit(store, edits)
}

func (s *site) commit(store *gitstore.Store, all ...templates.Edits) {
	s.Helper()
	change := gitstore.Change{Message: "broker", Always: true}
	for _, edits := range all {
		for _, path := range edits.Remove {
			change.Remove(path)
		}
		for path, file := range edits.Write {
			change.Write(path, file.Data, file.Mode)
		}
	}
	_, err := store.Update(s.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
	s.must(err)
}

func (s *site) git(repo string, args ...string) string {
	s.Helper()
	out, err := s.host.Git(repo, args...)
	s.must(err)
	return strings.TrimSpace(out)
}

// history returns the subjects of the pipeline's commits, oldest first.
func (s *site) history() []string {
	subjects := strings.Split(s.git("secrets.git", "log", "--reverse", "--format=%s", "main"), "\n")
	return slices.DeleteFunc(subjects, func(subject string) bool { return subject == "broker" })
}

func (s *site) actual(id string) completion.Actual {
	s.Helper()
	actual, err := s.reader.Actual(s.tip(s.secrets), "r_"+id)
	s.must(errors.Join(err, actual.Unreadable))
	return actual
}

func (s *site) secret(path string) string {
	s.Helper()
	data, err := s.tip(s.secrets).ReadFile(path)
	s.must(err)
	return string(data)
}

func (s *site) await(what string, condition func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("still waiting for %s; tasks: %v", what, s.tasks())
		}
	}
}

func (s *site) awaitReport(id string, epoq completion.Epoq, state completion.State) (actual completion.Actual) {
	s.Helper()
	s.await(fmt.Sprintf("%s at %s to be %s", id, epoq, state), func() bool {
		actual = s.actual(id)
		return actual.Report.Says(epoq, state)
	})
	return actual
}

// tasks describes all that was ever submitted, as "deploy done" or "errand smoke processing".
func (s *site) tasks() (tasks []string) {
	for _, task := range s.sim.Tasks() {
		tasks = append(tasks, strings.Join(strings.Fields(string(task.Kind)+" "+task.Errand+" "+task.State), " "))
	}
	return tasks
}

func (s *site) awaitTask(task string) {
	s.Helper()
	s.await(task, func() bool { return slices.Contains(s.tasks(), task) })
}

func (s *site) wantTasks(want ...string) { s.Helper(); s.equal("tasks", s.tasks(), want) }

func (s *site) equal(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b completion.Epoq) bool { return a == b })); diff != "" {
		s.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *site) contains(what string, got any, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			s.Fatalf("%s lacks %q: %v", what, part, got)
		}
	}
}

func (s *site) lacks(what string, got any, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if strings.Contains(fmt.Sprint(got), part) {
			s.Fatalf("%s has %q: %v", what, part, got)
		}
	}
}

// A transcript is a log that goroutines may write and read.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
