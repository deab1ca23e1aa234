package brokertest

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/templates"
)

// A Replica is a broker behind HTTP. Its methods play the platform.
type Replica struct {
	*World
	parts
	Broker  *broker.Broker
	Address string

	login broker.Login
}

// Two platforms' logins, which WithPlatforms gives a replica.
var (
	Paris = broker.Login{Name: "paris", Username: "cf", Password: "paris-secret"}
	Tokyo = broker.Login{Name: "tokyo", Username: "cf", Password: "tokyo-secret"}
)

// WithPlatforms adds the logins Paris and Tokyo.
func WithPlatforms(o *broker.Options) { o.Platform = append(o.Platform, Paris, Tokyo) }

// As returns the same replica, with another platform's login for its requests.
func (r *Replica) As(login broker.Login) *Replica {
	other := *r
	other.login = login
	return &other
}

// In returns the same replica for a subtest.
func (r *Replica) In(t *testing.T) *Replica {
	sub := *r
	sub.World = r.in(t)
	return &sub
}

// Sync does what the passing of a poll interval would.
func (r *Replica) Sync() {
	r.T.Helper()
	_, err := r.Fleet.Fresh(r.T.Context())
	r.Must(err)
}

// Idle starts a replica with no background loop. No replica watches git, so
// each knows only what its requests and Sync have fetched.
func (w *World) Idle(configure ...func(*broker.Options)) *Replica {
	w.T.Helper()
	options := broker.Options{
		Reader:   templates.NewReader("coab-depls", nil),
		Platform: []broker.Login{{Username: "cf", Password: "new-secret"}, {Username: "cf", Password: "old-secret"}},
		Now:      w.Now,
		Logger:   slog.New(slog.NewTextHandler(w.Log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	options.Director(broker.DefaultDirector).Clock = func(context.Context) (time.Time, error) { return w.Now(), nil }
	options.Templates, options.Secrets = w.stores(w.URL)
	for _, change := range configure {
		change(&options)
	}
	b, err := broker.New(options)
	w.Must(err)
	server := httptest.NewServer(b)
	w.T.Cleanup(server.Close)
	return &Replica{World: w, parts: w.newParts(options), Broker: b, Address: server.URL, login: broker.Login{Username: "cf", Password: "new-secret"}}
}

// Replica starts a replica with its background loop.
func (w *World) Replica(configure ...func(*broker.Options)) *Replica {
	w.T.Helper()
	r := w.Idle(configure...)
	r.Run()
	return r
}

// Run starts the replica's background loop, until the test ends.
func (r *Replica) Run() {
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() { r.Broker.Run(ctx) })
	r.T.Cleanup(func() {
		cancel()
		loop.Wait()
	})
}
