package cloudfoundry_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// A site is a simulated Cloud Foundry that notes its requests.
type site struct {
	*foundation.Foundation
	before atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]

	mu       sync.Mutex
	requests []string
}

func newSite(t *testing.T) *site {
	s := &site{}
	s.Foundation = foundation.Start(foundation.Options{PageSize: 2, Intercept: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
		if before := s.before.Load(); before == nil || !(*before)(w, r) {
			next.ServeHTTP(w, r)
		}
	}})
	t.Cleanup(s.Close)
	return s
}

// count counts the requests that start with a text.
func (s *site) count(start string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count("\n"+strings.Join(s.requests, "\n"), "\n"+start)
}

// fail answers the requests that start with a text with 503.
func (s *site) fail(start string) {
	s.before.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		matches := strings.HasPrefix(r.Method+" "+r.URL.Path, start)
		if matches {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return matches
	}))
}

func (s *site) as(platform string) func(*broker.Options) {
	return func(o *broker.Options) {
		if o.CloudFoundry == nil {
			o.CloudFoundry = map[string]broker.CloudFoundry{}
		}
		o.CloudFoundry[platform] = broker.CloudFoundry{API: s.URL(), CACert: s.CACert(), Client: s.Client(), ClientSecret: s.ClientSecret()}
	}
}

// A lab is a replica that is registered with a site, and whose loops do not run yet.
type lab struct {
	*brokertest.Replica
	cf *site
}

func newLab(t *testing.T) lab {
	w, cf := brokertest.NewWorld(t), newSite(t)
	l := lab{w.Idle(cf.as("default")), cf}
	l.register("default", l.Address)
	return l
}

func (l lab) register(platform, address string) {
	l.T.Helper()
	_, err := l.Broker.Register(l.T.Context(), platform, address, true)
	l.Must(err)
}

// deploying plays the pipeline for the operation that a tenant's command starts.
func (l lab) deploying(id string, command func() error) {
	l.T.Helper()
	before, done := l.Record(id), make(chan error)
	go func() { done <- command() }()
	l.Eventually("the operation is accepted", func() bool {
		rec := l.Record(id)
		return rec != nil && (before == nil || rec.Last().Epoq != before.Last().Epoq)
	})
	l.Deploy(id)
	l.Sync()
	l.Must(<-done)
}

func (l lab) create(ids ...string) {
	l.T.Helper()
	for _, id := range ids {
		l.deploying(id, func() error {
			return l.cf.Create(l.T.Context(), foundation.Instance{GUID: id, Name: "my-" + id, Offering: "db", Plan: "small"}, nil)
		})
	}
}

// upgrade begins an upgrade to 1.1.0 that Cloud Controller does not hear of.
func (l lab) upgrade(id string) {
	l.T.Helper()
	_, err := l.Broker.Instances.Upgrade(l.T.Context(), id, broker.RepairOptions{})
	l.Must(err)
}

// until lets time pass, a few seconds at a go, until a condition holds.
func (l lab) until(what string, condition func() bool) {
	l.T.Helper()
	l.Eventually(what, func() bool {
		l.Pass(time.Second)
		l.Sync()
		return condition()
	})
}

func (l lab) version(id string) string {
	known, _ := l.cf.Instance(id)
	return known.Version
}

func (l lab) logs(text string) func() bool {
	return func() bool { return strings.Contains(l.Log.String(), text) }
}

// findings returns the comparison's, one to a line.
func (l lab) findings() string {
	l.T.Helper()
	c, err := l.Broker.Doctor.CompareCloudFoundry(l.T.Context(), 0)
	l.Must(err)
	var lines strings.Builder
	for _, f := range c.Findings {
		lines.WriteString(f.InstanceID + " " + string(f.Kind) + ": " + f.String() + "\n")
	}
	return lines.String()
}

func (l lab) agrees() {
	l.T.Helper()
	if findings := l.findings(); findings != "" {
		l.T.Fatal(findings)
	}
}

func TestEveryChangeOfTheCatalogIsReadOnce(t *testing.T) {
	l := newLab(t)
	l.Set("public_parameters: [password]") // or the broker warns that it has no CredHub
	l.Run()
	for n, edit := range [][3]string{
		{"version: 1.0.0", "version: 1.1.0", "the plan small of db has version 1.0.0 and not version 1.1.0"},
		{"maximum: 100", "maximum: 9007199254740993", "the plan small of db differs in its schemas"},
		{"description: A database", "description: A base\n  tags: [sql]\n  metadata: {a: [1, 0.5]}", "the service db differs in its description, metadata, tags"},
		{"{id: medium, name: medium,", "{id: other, name: other,", "it lacks the plan other of db; it still offers the plan medium of db"},
		{"  bindable: true", "  bindable: true\n  dashboard_client: {id: a, secret: hunter2, redirect_uri: 'https://a.example.com'}", "dashboard clients"},
	} {
		l.Edit(brokertest.ServiceFile, edit[0], edit[1])
		l.until("the catalog is read again", l.logs(edit[2]))
		l.agrees()
		if asked := l.cf.count("PATCH"); asked != n+1 {
			t.Fatalf("%d changes made %d requests", n+1, asked)
		}
	}
	l.Lacks(l.Log.String(), "level=WARN", "hunter2", "new-secret", l.cf.ClientSecret())
}

func TestAReplicaWithAnOldCatalogDoesNotEndTheAsking(t *testing.T) {
	l := newLab(t)
	models := l.Branch("old")
	l.Write(models, "README", "This branch stays behind.")
	old := l.Idle(func(o *broker.Options) { o.Models = models })
	var target atomic.Pointer[string]
	target.Store(&old.Address)
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		address, _ := url.Parse(*target.Load())
		r.SetURL(address)
	}})
	t.Cleanup(balancer.Close)
	l.register("default", balancer.URL)
	l.Release("1.1.0", "1.20")
	_, err := l.Broker.Register(t.Context(), "default", balancer.URL, false)
	l.FailsWith(err, "served another catalog than git has", "version 1.0.0 and not version 1.1.0")

	start, before := l.Now(), l.cf.count("PATCH")
	l.Run()
	l.until("two minutes have passed", func() bool {
		l.Pass(2 * time.Second)
		return l.Now().Sub(start) > 2*time.Minute && l.cf.count("PATCH") >= before+2
	})
	if asked, most := l.cf.count("PATCH")-before, 6+int(l.Now().Sub(start)/(3*time.Minute)); asked > most {
		t.Errorf("asked %d times", asked)
	}
	l.Contains(l.Log.String(), "served it another")
	l.Contains(l.findings(), " cloud-foundry: The Cloud Controller of default has an old catalog")
	target.Store(&l.Address)
	l.Pass(10 * time.Minute)
	l.until("the new catalog is read", func() bool { return l.cf.Offers("db", "small", "1.1.0") })
}

func TestOnlyAnUpgradeThatHasHappenedIsTold(t *testing.T) {
	l := newLab(t)
	others := []string{"behind", "busy", "failed", "undone"}
	l.create(append(others, "done", "too")...)
	l.Release("1.1.0", "1.20")
	for _, id := range []string{"busy", "failed", "undone", "done", "too"} {
		l.upgrade(id)
	}
	l.Report("failed", completion.Failed, "no disk")
	for _, id := range []string{"undone", "done", "too"} {
		l.Deploy(id)
	}
	_, err := l.Broker.Instances.Rollback(t.Context(), "undone", broker.RepairOptions{})
	l.Must(err)
	l.Deploy("undone")
	_, err = l.Broker.Instances.Hold(t.Context(), "undone", "a slow query", time.Time{})
	l.Must(err)
	l.Contains(l.findings(), "done cloud-foundry: It has version 1.1.0, and the Cloud Controller of default has it, as \"my-done\", at version 1.0.0")

	operations := func() (n int) {
		for _, id := range append(others, "done", "too") {
			n += len(l.Record(id).Operations)
		}
		return n
	}
	before := operations()
	l.cf.fail("PATCH /v3/service_instances/too")
	l.Run()
	l.World.Replica(l.cf.as("default")).Sync()
	l.until("one is told, and one is not", func() bool {
		return l.version("done") == "1.1.0" && l.logs("was not told of an upgrade")()
	})
	l.cf.before.Store(nil)
	l.until("the other is told", func() bool { return l.version("too") == "1.1.0" })
	for _, id := range others {
		if known, _ := l.cf.Instance(id); !known.UpgradeAvailable || l.cf.count("PATCH /v3/service_instances/"+id) > 0 {
			t.Errorf("Cloud Controller was told of %+v", known)
		}
	}
	if operations() != before {
		t.Error("telling it began an operation")
	}
	l.agrees()

	l.Deploy("busy")
	l.until("it is told once it is done", func() bool { return l.version("busy") == "1.1.0" })
	l.deploying("behind", func() error { return l.cf.Upgrade(t.Context(), "behind") }) // a tenant's is no notice
}

func TestANoticeThatARollbackOvertakesUpgradesNothing(t *testing.T) {
	l := newLab(t)
	l.create("i1")
	l.Release("1.1.0", "1.20")
	l.upgrade("i1")
	l.Deploy("i1")
	release := make(chan struct{})
	l.cf.before.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/i1") {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return false
	}))
	l.Run()
	l.until("the notice is on its way", func() bool { return l.cf.count("PATCH /v3/service_instances/i1") > 0 })
	_, err := l.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{})
	l.Must(err)
	l.Deploy("i1")
	close(release)
	l.until("it is refused", l.logs("only reports upgrades that have happened"))
	if rec := l.Record("i1"); rec.Desired.Version != "1.0.0" || l.version("i1") != "1.0.0" {
		t.Errorf("git has %s, and Cloud Controller %s", rec.Desired.Version, l.version("i1"))
	}
}

func TestACloudControllerThatIsDownIsAskedSeldomAndHoldsUpNoOther(t *testing.T) {
	w, paris, tokyo := brokertest.NewWorld(t), newSite(t), newSite(t)
	l := lab{w.Idle(brokertest.WithPlatforms, paris.as("paris"), tokyo.as("tokyo")), tokyo}
	l.register("paris", l.Address)
	l.register("tokyo", l.Address)
	paris.fail("")
	start, before := l.Now(), paris.count("")
	l.Run()
	l.Release("1.1.0", "1.20")
	l.until("the other has the new catalog, a minute on", func() bool {
		return tokyo.Offers("db", "small", "1.1.0") && l.Now().Sub(start) > time.Minute
	})
	if asked := paris.count("") - before; asked == 0 || asked > 5+int(l.Now().Sub(start)/time.Minute) {
		t.Errorf("asked %d times", asked)
	}
	l.Contains(l.findings(), "The Cloud Controller of paris was not compared", "answered 503")
	metrics := func() string {
		recorder := httptest.NewRecorder()
		l.Broker.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return recorder.Body.String()
	}
	l.Contains(metrics(), `epoq_cloud_foundry_failing{platform="paris"} 1`, `epoq_cloud_foundry_failing{platform="tokyo"} 0`)
	paris.before.Store(nil)
	l.Pass(2 * time.Minute)
	l.until("it catches up", func() bool {
		return paris.Offers("db", "small", "1.1.0") && strings.Contains(metrics(), `failing{platform="paris"} 0`)
	})
}

func TestRegisterWaitsForAnotherUpdate(t *testing.T) {
	l := newLab(t)
	l.cf.before.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		first := r.Method == http.MethodPatch && l.cf.count("PATCH") == 1
		if first {
			http.Error(w, `{"errors":[{"detail":"Cannot update a broker when other operation is already in progress"}]}`, http.StatusUnprocessableEntity)
		}
		return first
	}))
	l.register("default", l.Address)
	if asked := l.cf.count("PATCH"); asked != 2 {
		t.Errorf("asked %d times", asked)
	}
}
