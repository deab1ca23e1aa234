// Package broker turns Open Service Broker requests into desired state in git,
// and finishes the work that it has accepted. Replicas share nothing but git.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/trust"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// Options configure a Broker.
type Options struct {
	// Templates and Secrets must be the same Store when they are the same branch.
	Templates, Secrets *gitstore.Store
	// Models holds the service files and models. Nil means Templates.
	Models *gitstore.Store
	Reader *templates.Reader

	// Platform lists the logins that may use the OSB API, and Operator those
	// that may use the console and its API. Neither opens the other's routes.
	Platform, Operator []Login
	// HookSecret opens POST /hooks/git. Without it there is no such route.
	HookSecret string
	// COA says that the pipeline is COA, which renders for itself and deletes on approval.
	COA bool
	// ReadOnly refuses every change, with ReadOnlyMessage if that is set.
	ReadOnly        bool
	ReadOnlyMessage string

	// NestedBrokers are the logins of the services' nested brokers, by service name.
	NestedBrokers map[string]NestedLogin
	CredHub       *CredHub

	Logger *slog.Logger // nil discards
}

// A Login is a pair for HTTP basic authentication.
type Login struct {
	Username, Password string
}

// A NestedLogin opens the brokers inside one service's deployments.
type NestedLogin struct {
	Username, Password string
	CACert             string // PEM; empty means the system's roots
	SkipTLSVerify      bool
	Proxy              string // a URL; empty means the environment's
}

// CredHub says where the director keeps its variables.
type CredHub struct {
	URL, CACert          string
	Client, ClientSecret string
	// DirectorName starts the path of every variable of the director's.
	DirectorName string
}

// A Broker serves the OSB API. The caller keeps its Stores fresh with
// Store.Watch, and calls Run for as long as it serves.
type Broker struct {
	options Options
	reader  *templates.Reader
	rules   params.Rules
	log     *slog.Logger
	now     func() time.Time
	started time.Time

	handler http.Handler
	metrics metrics
	nested  map[string]*nested.Client
	credhub *credhub.Client

	jobs   jobs
	proven proven
	polls  atomic.Pointer[pollCache]
	// reported holds, by instance id, the failure that a fresh read has confirmed.
	reported sync.Map
	// announced is the catalog whose problems have been logged.
	announced atomic.Pointer[templates.Catalog]
}

// New returns a broker. It starts nothing and does not use the network.
func New(options Options) (*Broker, error) {
	if options.Templates == nil || options.Secrets == nil || options.Reader == nil {
		return nil, errors.New("a broker needs Templates, Secrets and a Reader")
	}
	for _, login := range slices.Concat(options.Platform, options.Operator) {
		if login.Username == "" || login.Password == "" {
			return nil, errors.New("auth: a login needs a username and a password")
		}
	}
	options.Models = cmp.Or(options.Models, options.Templates)
	b := &Broker{
		options: options,
		reader:  options.Reader,
		rules:   params.Rules{COA: options.COA},
		log:     cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		now:     time.Now,
		started: time.Now(),
		nested:  map[string]*nested.Client{},
		jobs:    newJobs(),
	}
	var err error
	for service, login := range options.NestedBrokers {
		route := trust.Route{CACert: login.CACert, SkipVerify: login.SkipTLSVerify, Proxy: login.Proxy}
		if b.nested[service], err = nested.New(login.Username, login.Password, route); err != nil {
			return nil, fmt.Errorf("nested_brokers.%s.%w", service, err)
		}
	}
	if c := options.CredHub; c != nil {
		if b.credhub, err = credhub.New(c.URL, c.CACert, c.Client, c.ClientSecret); err != nil {
			return nil, fmt.Errorf("credhub.%w", err)
		}
	}
	b.metrics = b.newMetrics()
	b.handler = b.routes()
	return b, nil
}

// ServeHTTP serves the OSB API under /v2/, the console under /ui/ and /api/v1/,
// and /healthz, /readyz, /metrics and /hooks/git.
func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) { b.handler.ServeHTTP(w, r) }
