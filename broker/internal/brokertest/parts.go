package brokertest

import (
	"cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/broker/internal/reconcile"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/templates/repos"
)

// parts let a test take one step at a time. They share the stores, the reader,
// the log and the clock of a replica's broker, and nothing else of its memory.
type parts struct {
	Fleet   *fleet.Fleet
	Brokers nested.Brokers

	loop   *reconcile.Loop
	vaults *secret.Vaults
}

func (w *World) newParts(options broker.Options) parts {
	w.T.Helper()
	f := &fleet.Fleet{
		Stores: repos.Stores{Templates: options.Templates, Secrets: options.Secrets, Models: cmp.Or(options.Models, options.Templates)},
		Reader: options.Reader, Log: options.Logger, Now: options.Now,
		ReadOnly: options.ReadOnly, ReadOnlyMessage: options.ReadOnlyMessage, Deployer: options.Deployer,
	}
	brokers := nested.Brokers{}
	for name, login := range options.NestedBrokers {
		route := outbound.Route{CACert: login.CACert, SkipVerify: login.SkipTLSVerify, Proxy: login.Proxy}
		client, err := nested.New(login.Username, login.Password, route)
		w.Must(err)
		brokers[name] = client
	}
	var err error
	f.Directors, err = options.OpenDirectors()
	w.Must(err)
	vaults := secret.NewVaults(f)
	backups := archive.Archive{Catalog: options.Backups, Fleet: f, Vaults: vaults, Servers: &deployed.Servers{}}
	return parts{Fleet: f, Brokers: brokers, loop: reconcile.New(f, brokers, vaults, backups.Servers, backups), vaults: vaults}
}

// Loop returns a loop that takes only the steps that a test gives it.
func (r *Replica) Loop() *reconcile.Loop { return r.loop }

// Runner returns what starts runs and finds the scheduled ones that are due.
func (r *Replica) Runner() runs.Runner { return runs.Runner{Fleet: r.Fleet} }

// Rollouts returns a controller that advances a rollout only when told to.
func (r *Replica) Rollouts() rollout.Controller {
	desk := &instances.Controller{Fleet: r.Fleet, Loop: r.loop, Brokers: r.Brokers, Vaults: r.vaults}
	return rollout.Controller{Fleet: r.Fleet, Instances: desk}
}
