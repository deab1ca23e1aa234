package datasafety

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/memgit"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/pipeline"
	"github.com/epoq-broker/epoq/templates"
)

const root, deployment = "coab-depls", "d_a"

// A network carries requests to handlers by their host, one at a time, with no socket.
type network struct {
	mu    sync.Mutex
	hosts map[string]http.Handler
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	reply := httptest.NewRecorder()
	if r.Body == nil {
		r = r.Clone(r.Context())
		r.Body = http.NoBody
	}
	n.hosts[r.URL.Hostname()].ServeHTTP(reply, r)
	res := reply.Result()
	res.Request = r
	return res, nil
}

// A site is a broker with its built-in pipeline, git in memory and a simulated director.
type site struct {
	t         *testing.T
	templates *gitstore.Store
	director  *simulator.Director
	broker    *broker.Broker
	pipeline  *pipeline.Pipeline
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// newSite must be called in a bubble of testing/synctest.
func newSite(t *testing.T) *site {
	s, net := &site{t: t}, &network{hosts: map[string]http.Handler{}}
	store := func(host string) *gitstore.Store {
		net.hosts[host] = &memgit.Repository{}
		store, err := gitstore.New(gitstore.Options{URL: "https://" + host + "/r.git", Transport: net})
		s.must(err)
		return store
	}
	s.templates = store("templates.invalid")
	secrets, reader := store("secrets.invalid"), templates.NewReader(root, nil)

	bosh, err := simulator.Start(simulator.Options{
		DiskTypes: diskTypes, Stemcells: []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1"}},
		Releases: []simulator.Release{{Name: "db", Version: "1"}, {Name: "db", Version: "2"}, {Name: "db", Version: "3"}},
		Serve: func(server simulator.Point, handler http.Handler) string {
			net.hosts[string(server)+".invalid"] = handler
			return "https://" + string(server) + ".invalid"
		},
	})
	s.must(err)
	s.director = bosh
	t.Cleanup(func() {
		bosh.Close()
		time.Sleep(time.Hour) // for the timers that are still set
	})
	client, err := director.New(director.Options{URL: bosh.URL(), Client: bosh.Client(), ClientSecret: bosh.ClientSecret(), Transport: net})
	s.must(err)
	s.broker, err = broker.New(broker.Options{
		Templates: s.templates, Secrets: secrets, Reader: reader, Platform: []broker.Login{{Username: "cf", Password: "password"}},
		Directors: map[string]*broker.Director{broker.DefaultDirector: {
			CredHub:       &broker.CredHub{URL: bosh.CredHubURL(), Client: bosh.Client(), ClientSecret: bosh.ClientSecret(), DirectorName: bosh.Name()},
			DirectorCalls: broker.DirectorCalls{Variables: client.Variables, DiskSizes: client.DiskSizes},
		}},
		Deployer: broker.Builtin, Transport: net,
	})
	s.must(err)
	s.pipeline = pipeline.New(pipeline.Options{Templates: s.templates, Secrets: secrets, Reader: reader, Director: client, Redactor: s.broker, Variables: s.broker})
	return s
}

func (s *site) commit(files map[string]string) {
	change := gitstore.Change{Message: "Release"}
	for path, text := range files {
		change.Write(path, []byte(text), 0o644)
	}
	_, err := s.templates.Update(s.t.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
	s.must(err)
}

// send makes a tenant's request, and has the pipeline do what comes of it. failure is the pipeline's.
func (s *site) send(method string, r request) (status int, answer string, failure error) {
	body, err := json.Marshal(r)
	s.must(err)
	req := httptest.NewRequest(method, "/v2/service_instances/a?accepts_incomplete=true", bytes.NewReader(body))
	req.SetBasicAuth("cf", "password")
	req.Header.Set("X-Broker-API-Version", "2.17")
	reply := httptest.NewRecorder()
	s.broker.ServeHTTP(reply, req)
	time.Sleep(time.Second)

	ctx, cancel := context.WithTimeout(s.t.Context(), time.Hour)
	defer cancel()
	return reply.Code, string(body) + " -> " + reply.Body.String(), s.pipeline.Once(ctx)
}
