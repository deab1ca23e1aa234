package secret

import (
	"context"
	"sync"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/record"
)

// Vaults has the Vault of each of a fleet's directors.
type Vaults struct {
	fleet *fleet.Fleet
	all   map[*fleet.Director]*Vault
}

// NewVaults returns those of a fleet.
func NewVaults(f *fleet.Fleet) *Vaults {
	vaults := &Vaults{fleet: f, all: map[*fleet.Director]*Vault{}}
	for _, d := range f.Directors {
		vaults.all[d] = &Vault{CredHub: d.CredHub, Director: d, Log: f.Log}
	}
	return vaults
}

// Of returns the vault of an instance's director. The error is as for Fleet.DirectorOf.
func (vs *Vaults) Of(rec *record.Record) (*Vault, error) { return vs.named(rec.DirectorName()) }

func (vs *Vaults) named(director string) (*Vault, error) {
	d, err := vs.fleet.DirectorNamed(director)
	return vs.all[d], err
}

// Run sweeps and purges each CredHub apart from the others, until ctx ends.
func (vs *Vaults) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, v := range vs.all {
		if v.CredHub != nil {
			running.Go(func() { v.Sweep(ctx, vs.fleet) })
		}
		if v.CredHub != nil || v.Director.DeleteConfigs != nil {
			running.Go(func() { v.PurgeDeleted(ctx, vs.fleet) })
		}
	}
	running.Wait()
}

// Open is Vault.Open at the instance's director.
func (vs *Vaults) Open(ctx context.Context, rec *record.Record, values record.Values) (record.Values, error) {
	v, err := vs.Of(rec)
	if err != nil {
		return values, err
	}
	return v.Open(ctx, rec, values)
}

// Purge is Vault.Purge at the instance's director.
func (vs *Vaults) Purge(ctx context.Context, rec *record.Record) error {
	v, err := vs.Of(rec)
	if err != nil {
		return err
	}
	return v.Purge(ctx, vs.fleet, rec)
}

// Quotable is Vault.Quotable at the instance's director.
func (vs *Vaults) Quotable(ctx context.Context, view fleet.View, rec *record.Record, text string) string {
	v, err := vs.Of(rec)
	if err != nil {
		return leftOut(vs.fleet.Log, rec, err)
	}
	return v.Quotable(ctx, view, rec, text)
}

// Showable is Vault.Showable at the instance's director.
func (vs *Vaults) Showable(ctx context.Context, view fleet.View, rec *record.Record, result string) string {
	v, err := vs.Of(rec)
	if err != nil {
		return leftOut(vs.fleet.Log, rec, err)
	}
	return v.Showable(ctx, view, rec, result)
}
