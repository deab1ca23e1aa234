// Package broker turns Open Service Broker requests into desired state in git,
// and finishes the work that it has accepted. Replicas share nothing but git.
package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/console"
	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/dashboard"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/metrics"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/osbapi"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/reconcile"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/repos"
)

// Options configure a Broker.
type Options struct {
	// Templates and Secrets must be the same Store when they are the same branch.
	Templates, Secrets *gitstore.Store
	// Models holds the service files and models. Nil means Templates.
	Models *gitstore.Store
	Reader *templates.Reader
	// PollInterval is how often the caller refreshes the Stores. The console warns of a reading that is a minute older.
	PollInterval time.Duration

	// Platform lists the logins that may use the OSB API, and Operator those
	// that may use the console and its API. Neither opens the other's routes.
	Platform, Operator []Login
	// HookSecret opens POST /hooks/git. Without it there is no such route.
	HookSecret string
	Deployer   Deployer
	// ReadOnly refuses every change, with ReadOnlyMessage if that is set.
	ReadOnly        bool
	ReadOnlyMessage string

	// NestedBrokers are the logins of the services' nested brokers, by service name.
	NestedBrokers map[string]NestedLogin
	// Adapters make the bindings of the services that name them. They need a director's IPs and Manifest.
	Adapters map[string]Adapter
	// Directors are by name. None means the default one, with no way to it.
	Directors map[string]*Director
	// PlatformCredHubs are those at which apps resolve references, by the name of their platform. They need no DirectorName.
	PlatformCredHubs map[string]CredHub
	// Backups is the store of backups, or nil.
	Backups *backups.Catalog
	// CloudFoundry has the Cloud Controllers of platforms, by name.
	CloudFoundry map[string]CloudFoundry
	// Dashboard may be nil. It needs ExternalURL, the address at which browsers reach the broker.
	Dashboard   *Dashboard
	ExternalURL string

	// Transport, if set, carries the requests to CredHubs, nested brokers and the dashboards' logins. Their CAs and proxies are then its business.
	Transport http.RoundTripper

	Logger *slog.Logger // nil discards
	// Now is the clock of decisions. Nil means time.Now.
	Now func() time.Time
}

// A Deployer is the kind of pipeline that deploys the instances. The zero value counts as External.
type Deployer = lifecycle.Deployer

// The deployers.
const (
	Builtin  = lifecycle.Builtin
	External = lifecycle.External
	COA      = lifecycle.COA
)

// A Login is a pair for HTTP basic authentication.
type Login = osbapi.Login

// A NestedLogin opens the brokers inside one service's deployments.
type NestedLogin struct {
	Username      string `yaml:"username"`
	Password      string `yaml:"password"`
	CACert        string `yaml:"ca_cert"` // PEM; empty means the system's roots
	SkipTLSVerify bool   `yaml:"skip_tls_verify"`
	Proxy         string `yaml:"proxy"` // a URL; empty means the environment's
}

// CredHub says how to reach one.
type CredHub struct {
	URL          string `yaml:"url"`
	CACert       string `yaml:"ca_cert"`
	Client       string `yaml:"client"`
	ClientSecret string `yaml:"client_secret"`
	// DirectorName starts the path of every variable of the director's.
	DirectorName string `yaml:"director_name"`
}

// client names the configuration's section in an error.
func (c CredHub) client(section string, route outbound.Route) (*credhub.Client, error) {
	route.CACert = c.CACert
	client, err := credhub.New(c.URL, c.Client, c.ClientSecret, route)
	return client, outbound.Under(section, err)
}

// A Broker serves the OSB API. The caller keeps its Stores fresh with
// Store.Watch, and calls Run for as long as it serves.
type Broker struct {
	// The operator's commands are methods of these.
	Instances *instances.Controller
	Rollouts  rollout.Controller
	Runs      runs.Runner
	Archive   archive.Archive
	Checker   check.Checker
	Doctor    doctor.Doctor

	fleet     *fleet.Fleet
	brokers   nested.Brokers
	vaults    *secret.Vaults
	loop      *reconcile.Loop
	platforms cloudfoundry.Platforms
	site      *dashboard.Site // nil without dashboards
	handler   http.Handler
}

// New returns a broker. It starts nothing and does not use the network. An error
// about one option has the method Option() (key, problem string).
func New(options Options) (*Broker, error) {
	if options.Templates == nil || options.Secrets == nil || options.Reader == nil {
		return nil, errors.New("a broker needs Templates, Secrets and a Reader")
	}
	for _, login := range slices.Concat(options.Platform, options.Operator) {
		if login.Username == "" || login.Password == "" {
			return nil, &outbound.OptionError{Key: "auth", Problem: "a login needs a username and a password"}
		}
	}
	f := &fleet.Fleet{
		Stores: repos.Stores{Templates: options.Templates, Secrets: options.Secrets, Models: cmp.Or(options.Models, options.Templates)},
		Reader: options.Reader, Log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), Now: options.Now,
		ReadOnly: options.ReadOnly, ReadOnlyMessage: options.ReadOnlyMessage,
		Platforms: osbapi.Platforms(options.Platform), Deployer: options.Deployer,
	}
	if f.Now == nil {
		f.Now = time.Now
	}
	b := &Broker{fleet: f, brokers: nested.Brokers{}}
	var err error
	for name, login := range options.NestedBrokers {
		route := outbound.Route{CACert: login.CACert, SkipVerify: login.SkipTLSVerify, Proxy: login.Proxy, Transport: options.Transport}
		if b.brokers[name], err = nested.New(login.Username, login.Password, route); err != nil {
			return nil, outbound.Under("nested_brokers."+name, err)
		}
	}
	if f.Directors, err = options.OpenDirectors(); err != nil {
		return nil, err
	}
	b.vaults = secret.NewVaults(f)
	servers := &deployed.Servers{}
	b.Archive = archive.Archive{Catalog: options.Backups, Fleet: f, Vaults: b.vaults, Servers: servers}
	b.Runs = runs.Runner{Fleet: f, Archive: b.Archive}
	binder := binding.Binder{Fleet: f, Brokers: b.brokers, Vaults: b.vaults, Servers: servers, UnderWay: &outbound.Calls{}, PlatformCredHubs: map[string]*credhub.Client{}}
	if binder.Adapters, err = adaptersOf(options); err != nil {
		return nil, err
	}
	for name, c := range options.PlatformCredHubs {
		if binder.PlatformCredHubs[name], err = c.client("cloud_foundry."+name+".credhub", outbound.Route{Transport: options.Transport}); err != nil {
			return nil, err
		}
	}
	if b.platforms, err = keptInStep(f, options); err != nil {
		return nil, err
	}
	b.loop = reconcile.New(f, b.brokers, b.vaults, servers, b.Archive)
	b.Instances = &instances.Controller{Fleet: f, Loop: b.loop, Brokers: b.brokers, Archive: b.Archive, Vaults: b.vaults}
	b.Rollouts = rollout.Controller{Fleet: f, Instances: b.Instances}
	b.Checker = check.Checker{Fleet: f, Backups: options.Backups, Bindings: binder, CloudFoundry: b.platforms}
	b.Doctor = doctor.Doctor{Fleet: f, Controller: b.Instances, Loop: b.loop, Platforms: b.platforms, Checker: b.Checker, Backups: &archive.Previews{Archive: b.Archive}}
	dashboards, err := b.openDashboards(options)
	if err != nil {
		return nil, err
	}
	measures := metrics.New(f, b.platforms)
	api := &osbapi.API{
		Fleet: f, Instances: b.Instances, Bindings: binder, Runs: b.Runs, Brokers: b.brokers, Rules: params.Rules{COA: options.Deployer.RendersForItself()},
		Platform: options.Platform, Operator: options.Operator, HookSecret: options.HookSecret, CloudFoundry: b.platforms,
		Console: console.New(b.Doctor, options.PollInterval), Dashboards: dashboards, Metrics: measures, Count: measures.Count,
	}
	b.handler = api.Router()
	return b, nil
}

// ServeHTTP serves the OSB API under /v2/, the console under /ui/ and /api/v1/,
// the tenants' dashboards under /dashboard/, and /healthz, /readyz, /metrics and /hooks/git.
func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) { b.handler.ServeHTTP(w, r) }

// Run finishes whatever the records say is unfinished, until ctx ends. It keeps
// nothing that git does not, so any replica may run it and any may be killed.
func (b *Broker) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	b.fleet.StartServing()
	ctx = fleet.As(ctx, fleet.Caller{}) // not whoever has started the process
	running.Go(func() { reconcile.WatchRecords(ctx, b.fleet) })
	for _, director := range b.fleet.Directors {
		running.Go(func() { reconcile.WatchClock(ctx, b.fleet, director) })
	}
	running.Go(func() { b.Doctor.WatchRestores(ctx) })
	running.Go(func() { b.Checker.LogConfiguration(ctx) })
	if !b.fleet.ReadOnly {
		running.Go(func() { b.Rollouts.Run(fleet.As(ctx, fleet.Caller{Loop: "rollout"})) })
		running.Go(func() { b.Runs.RunSchedules(fleet.As(ctx, fleet.Caller{Loop: "schedule"})) })
		running.Go(func() { b.Instances.FollowModels(ctx) })
		running.Go(func() { b.vaults.Run(ctx) })
		running.Go(func() { b.Instances.RunDrills(fleet.As(ctx, fleet.Caller{Loop: "drill"})) })
		for _, platform := range b.platforms {
			running.Go(func() { platform.Run(ctx) })
		}
		running.Go(func() { b.platforms.NameOwners(ctx, b.fleet) })
		if b.site != nil {
			running.Go(func() { b.site.Run(ctx) })
		}
	}
	if !b.fleet.ReadOnly && slices.ContainsFunc(b.fleet.Directors, func(d *fleet.Director) bool { return d.CredHub != nil }) {
		running.Go(func() { b.Checker.Bindings.Run(ctx) })
	}
	b.loop.Run(ctx)
}
