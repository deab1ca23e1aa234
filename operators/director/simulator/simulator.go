package simulator

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

// Options shapes a simulated director. The zero value is an empty director with
// basic authentication whose tasks take no time.
type Options struct {
	// Name is the director's name; the default is "simulator".
	Name string
	// UUID identifies the director; the default is a random one.
	UUID string
	// Scopes are the client's, with either kind of login; the default is bosh.admin.
	Scopes []string
	// UAA makes the director ask for tokens. CredHub always does.
	UAA bool
	// ClientSecret is the client's; the default is a random one.
	ClientSecret string
	// LegacyUAA is UAA's compatibility mode: it URL-decodes a client's Basic
	// credentials only if the request says that they are encoded.
	LegacyUAA bool
	// TokenLifetime defaults to an hour.
	TokenLifetime time.Duration
	// TaskDuration is how long a successful task runs.
	TaskDuration time.Duration
	// LockTimeout is how long a task waits for its deployment's lock before it
	// fails. The default is 100 ms, where a real director waits 10 s.
	LockTimeout time.Duration
	// CancelDelay is how long a running task carries on after it is cancelled. It
	// can end "done" in that time.
	CancelDelay time.Duration
	// TaskTimeout is how long after its submission a cancelled task that no worker
	// has taken becomes "timeout". The default is a real director's 180 s.
	TaskTimeout time.Duration
	// Workers is the number of tasks that run at once; the default is 3.
	Workers int
	// Stemcells and Releases are on the director from the start.
	Stemcells []Stemcell
	Releases  []Release
	// VMTypes and Networks are the names in the cloud config. A deploy that uses
	// another fails. An empty list allows every name.
	VMTypes, Networks []string
	// DiskTypes has the size in MB of each disk type in the cloud config. A deploy
	// that uses another fails. An empty map allows every name.
	DiskTypes map[string]int
	// Tarballs says what an upload finds at a URL. For any other URL the name
	// and version are guessed from it, and any checksum passes.
	Tarballs map[string]Tarball
	// AsyncBroker makes the nested brokers answer 202 and finish on the second poll.
	AsyncBroker bool
	// Serve, if set, is given each server's handler and returns its https URL.
	// The simulator then listens on no port, and has no CACert.
	Serve func(Point, http.Handler) string
}

// Director is a running simulation. It is safe for concurrent use.
type Director struct {
	options                      Options
	clientSecret, brokerPassword string
	ca                           certificate
	urls                         map[Point]string
	servers                      []*http.Server

	ctx     context.Context // ends on Close
	stop    context.CancelFunc
	running sync.WaitGroup

	mu               sync.Mutex
	clock            func() time.Time
	addresses        func(deployment, group string, index int) []string
	scopes           []string
	busyWorkers      int
	queue            []*task
	tasks            []*task // the id is the index plus one
	instant          []*task // those that are done at once; the id is the index plus firstInstantID
	deployments      map[string]*deployment
	orphans          []orphan
	cloudConfigs     []cloudConfig // every version, oldest first
	locks            map[string]*task
	stemcells        []Stemcell
	releases         []Release
	tokens           map[string]time.Time // to the expiry
	credentials      map[string]Credential
	permissions      []Permission
	deletesForbidden bool // in CredHub
	faults           []*fault
	requests         []*Request
	machines         machines
}

// The parts of a simulation share a Director's state, and its lock.
type (
	// A directorAPI answers the director's routes.
	directorAPI struct {
		*Director
		access
		worker
	}
	// An access judges the client's scopes.
	access struct{ *Director }
	// A worker runs tasks.
	worker struct{ *Director }

	credHubAPI struct{ *Director }
	uaaAPI     struct{ *Director }
)

// Start runs a simulation on free loopback ports until [Director.Close].
func Start(o Options) (*Director, error) {
	if o.Workers < 0 {
		return nil, fmt.Errorf("start the simulator: Workers is %d, so no task would run", o.Workers)
	}
	o.Name = cmp.Or(o.Name, "simulator")
	o.UUID = cmp.Or(o.UUID, uuid.NewString())
	o.TaskTimeout = cmp.Or(o.TaskTimeout, 180*time.Second)
	o.TokenLifetime = cmp.Or(o.TokenLifetime, time.Hour)
	o.LockTimeout = cmp.Or(o.LockTimeout, 100*time.Millisecond)
	o.Workers = cmp.Or(o.Workers, 3)
	d := &Director{
		options: o, clock: time.Now, clientSecret: cmp.Or(o.ClientSecret, rand.Text()), brokerPassword: rand.Text(),
		urls:         map[Point]string{},
		deployments:  map[string]*deployment{},
		cloudConfigs: []cloudConfig{firstCloudConfig(o.DiskTypes)},
		locks:        map[string]*task{},
		stemcells:    slices.Clone(o.Stemcells),
		releases:     slices.Clone(o.Releases),
		tokens:       map[string]time.Time{},
		credentials:  map[string]Credential{},
	}
	d.SetScopes(o.Scopes...)
	d.ctx, d.stop = context.WithCancel(context.Background())
	if err := d.listen(); err != nil {
		d.Close()
		return nil, fmt.Errorf("start the simulator: %w", err)
	}
	return d, nil
}

func (d *Director) handlers() map[Point]http.Handler {
	return map[Point]http.Handler{
		DirectorRequest: directorAPI{d, access{d}, worker{d}}.directorRoutes(),
		UAARequest:      uaaAPI{d}.uaaRoutes(),
		CredHubRequest:  credHubAPI{d}.credHubRoutes(),
		BrokerRequest:   d.brokerRoutes(),
	}
}

func (d *Director) listen() (err error) {
	if serve := d.options.Serve; serve != nil {
		for point, routes := range d.handlers() {
			d.urls[point] = serve(point, d.withFaults(point, routes))
		}
		return nil
	}
	if d.ca, err = issue(nil, true, "Simulated director CA"); err != nil {
		return err
	}
	leaf, err := issue(&d.ca, false, "localhost", "localhost", "127.0.0.1")
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.parsed.Raw}, PrivateKey: leaf.key}}}

	// Handlers read d.urls, so none may run before it is complete.
	d.mu.Lock()
	defer d.mu.Unlock()
	for point, routes := range d.handlers() {
		listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
		if err != nil {
			return err
		}
		server := &http.Server{
			Handler:           d.withFaults(point, routes),
			ReadHeaderTimeout: time.Minute,
			ErrorLog:          log.New(io.Discard, "", 0), // tests cause failed handshakes on purpose
			BaseContext:       func(net.Listener) context.Context { return d.ctx },
		}
		d.urls[point] = "https://" + listener.Addr().String()
		d.servers = append(d.servers, server)
		d.running.Go(func() { _ = server.Serve(listener) })
	}
	return nil
}

// Close stops the servers and every task. What the simulation holds can still
// be inspected.
func (d *Director) Close() {
	d.mu.Lock()
	d.stop() // under the lock, so that no task starts once we are waiting
	d.mu.Unlock()
	for _, server := range d.servers {
		_ = server.Close()
	}
	d.running.Wait()
	d.locked(d.closeMachines)
}

// URL is the director's address.
func (d *Director) URL() string { return d.urls[DirectorRequest] }

// CredHubURL is CredHub's address.
func (d *Director) CredHubURL() string { return d.urls[CredHubRequest] }

// BrokerURL is the base of the nested brokers' addresses. The broker inside a
// deployment is at BrokerURL() + "/" + its name. It offers the services "cache",
// "queue" and "mysql", each with the plan ids "<service>-shared" and "<service>-dedicated".
// It answers 502 without the deployment, and 503 until a deploy has succeeded.
//
// For proxies it has GET /admin/backups and POST /admin/restores with a backup_id, also under
// /admin/schemas/<instance>. They move no data. An errand with "backup" in its name adds a backup.
func (d *Director) BrokerURL() string { return d.urls[BrokerRequest] }

// CACert is the PEM certificate that signs those of all the servers.
func (d *Director) CACert() string { return d.ca.pem }

// Name is the director's name.
func (d *Director) Name() string { return d.options.Name }

// UUID identifies the director.
func (d *Director) UUID() string { return d.options.UUID }

// SetClock sets the clock that dates the director's answers, and nothing else.
// now must not call the simulator.
func (d *Director) SetClock(now func() time.Time) {
	d.locked(func() { d.clock = now })
}

// Client is the user or UAA client for the director and for CredHub.
func (d *Director) Client() string { return "admin" }

// ClientSecret goes with [Director.Client].
func (d *Director) ClientSecret() string { return d.clientSecret }

// BrokerUsername is the user of every nested broker.
func (d *Director) BrokerUsername() string { return "broker" }

// BrokerPassword goes with [Director.BrokerUsername].
func (d *Director) BrokerPassword() string { return d.brokerPassword }
