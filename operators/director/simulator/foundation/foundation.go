// Package foundation is a simulated Cloud Foundry for the demo and for tests: the part
// of Cloud Controller's v3 API that concerns service brokers, its UAA, and a login for dashboards.
//
// It serves them on loopback, keeps all state in memory, and calls real
// brokers over OSB. It follows cloudfoundry/cloud_controller_ng at 3bbba90, but no test
// compares the two, and the UAA is unverified against a real one. It has these habits:
//
//   - A change answers 202, and its job may fail.
//   - No instance of a broker can be created while its catalog is read. A name or an id that a
//     departing plan still has fails the catalog, and so does a schema that is not of draft-04.
//   - An update locks its instance from when it is queued, against binds too. Name, plan and version
//     are saved only on success. Saving checks the quotas, so it can fail after the broker's success.
//   - After a 5xx or no answer to a create, it sends one DELETE.
//   - An instance whose delete was refused shows "delete failed", and still takes updates.
//
// It has one space, polls a broker every 25 ms, and knows no plan visibility, sharing or limits on a
// catalog's sizes. The login is plain HTTP with PKCE, and its tokens are no JWTs and do not expire.
package foundation

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

// Options shapes a simulated foundation.
type Options struct {
	// PageSize, unless it is 0, is the most that a page holds, whatever a request asks for.
	PageSize int
	// TokenLength is the least length of a user's token.
	TokenLength int
	// ClientSecret is the admin client's; the default is a random one.
	ClientSecret string
	// Intercept, unless it is nil, stands before every server, to count, hold or fail requests.
	Intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

// A Foundation is a running simulation. It is safe for concurrent use.
type Foundation struct {
	options         Options
	clientSecret    string
	api, uaa, login *httptest.Server

	ctx     context.Context // ends on Close
	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	tokens    map[string]string // to the id of the client or user
	codes     map[string]grant
	demoted   map[Role]Role
	jobs      map[string]*job
	brokers   []*broker
	offerings []*offering
	plans     []*plan
	instances []*instance

	organizationName, spaceName string
	organizationQuota           Quota
	spaceQuota                  *Quota
}

// An object is a piece of JSON.
type object = map[string]any

// Start runs a simulation on free loopback ports until [Foundation.Close].
func Start(o Options) *Foundation {
	f := &Foundation{options: o, clientSecret: cmp.Or(o.ClientSecret, rand.Text()), tokens: map[string]string{}, codes: map[string]grant{}, demoted: map[Role]Role{}, jobs: map[string]*job{}}
	f.organizationName, f.spaceName = "acme", "prod"
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.mu.Lock() // handlers read the addresses
	defer f.mu.Unlock()
	logins := http.NewServeMux()
	logins.HandleFunc("/oauth/authorize", f.authorize)
	f.api, f.uaa, f.login = f.serve(f.apiRoutes()), f.serve(f.uaaRoutes()), f.serve(logins)
	f.api.StartTLS()
	f.uaa.StartTLS()
	f.login.Start() // a browser would warn of the certificate
	return f
}

// serve returns a server, not yet started, that runs handlers one at a time, under the lock.
func (f *Foundation) serve(routes http.Handler) *httptest.Server {
	locked := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		routes.ServeHTTP(w, r)
	})
	server := httptest.NewUnstartedServer(locked)
	if intercept := f.options.Intercept; intercept != nil {
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, locked) })
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // tests cause failed handshakes on purpose
	return server
}

func (f *Foundation) apiRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"links": object{
			"self": object{"href": f.api.URL}, "cloud_controller_v3": object{"href": f.api.URL + "/v3"},
			"uaa": object{"href": f.uaa.URL}, "credhub": nil,
			// By another name, so that to a browser it is another site than the broker.
			"login": object{"href": strings.Replace(f.login.URL, "127.0.0.1", "localhost", 1)},
		}})
	})
	mux.HandleFunc("GET /v3/service_instances/{guid}/permissions", f.forUser(f.permissions))
	for route, handler := range map[string]http.HandlerFunc{
		"GET /v3/jobs/{guid}":                f.getJob,
		"GET /v3/service_brokers":            f.listBrokers,
		"POST /v3/service_brokers":           f.createBroker,
		"PATCH /v3/service_brokers/{guid}":   f.updateBroker,
		"GET /v3/service_offerings":          f.listOfferings,
		"GET /v3/service_plans":              f.listPlans,
		"GET /v3/service_instances":          f.listInstances,
		"PATCH /v3/service_instances/{guid}": f.patchInstance,
	} {
		mux.HandleFunc(route, f.forClient(handler))
	}
	for path, describe := range f.spaceRoutes() {
		mux.HandleFunc("GET "+path, f.forClient(serveObject(describe)))
	}
	return mux
}

// Close stops the servers and every job.
func (f *Foundation) Close() {
	f.mu.Lock()
	f.stop() // under the lock, so that no job starts once we are waiting
	f.mu.Unlock()
	for _, server := range []*httptest.Server{f.api, f.uaa, f.login} {
		server.CloseClientConnections()
		server.Close()
	}
	f.running.Wait()
}

// URL is Cloud Controller's address.
func (f *Foundation) URL() string { return f.api.URL }

// CACert is the PEM certificate of both servers.
func (f *Foundation) CACert() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.api.Certificate().Raw}))
}

// Client is a UAA client with the authority cloud_controller.admin.
func (f *Foundation) Client() string { return "epoq" }

// Auditor is a UAA client with the authority cloud_controller.global_auditor, which only reads.
func (f *Foundation) Auditor() string { return "auditor" }

// ClientSecret goes with either client.
func (f *Foundation) ClientSecret() string { return f.clientSecret }

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// A refusal is one of Cloud Controller's errors.
type refusal struct {
	status, code  int
	title, detail string
}

func (r *refusal) Error() string { return r.detail }

func (r *refusal) describe() []object {
	return []object{{"code": r.code, "title": "CF-" + r.title, "detail": r.detail}}
}

func (r *refusal) write(w http.ResponseWriter) { reply(w, r.status, object{"errors": r.describe()}) }

var invalidToken = &refusal{http.StatusUnauthorized, 1000, "InvalidAuthToken", "Invalid Auth Token"}

func unprocessable(detail string) *refusal {
	return &refusal{http.StatusUnprocessableEntity, 10008, "UnprocessableEntity", detail}
}

func notFound(what string) *refusal {
	return &refusal{http.StatusNotFound, 10010, "ResourceNotFound", what + " not found"}
}

// read decodes a request's body. If it returns false, it has written the refusal.
func read(w http.ResponseWriter, r *http.Request, into any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		unprocessable(err.Error()).write(w)
	}
	return err == nil
}

// find returns the first item that matches, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	for _, item := range items {
		if match(item) {
			return item
		}
	}
	return nil
}
