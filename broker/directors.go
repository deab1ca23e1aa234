package broker

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// DefaultDirector is the name of the director that has the instances whose record names no other.
const DefaultDirector = record.DefaultDirector

// DirectorCalls are what the broker may ask of a director. Any may be nil.
type DirectorCalls = fleet.DirectorCalls

// A Director is one that instances may be on.
type Director struct {
	DirectorCalls
	// Closed keeps its instances, and takes no new one.
	Closed bool
	// MaxInstances limits its deployments. Nil means no limit.
	MaxInstances *int

	// Parallel is how many instances its pipeline works on at once.
	Parallel int
	// CredHub may be nil. CredHubKey is its section of the configuration, for errors. Empty means credhub.
	CredHub    *CredHub
	CredHubKey string
	// DialCredHub makes the connections to its CredHub and to that one's UAA. It may be nil too.
	DialCredHub func(ctx context.Context, network, address string) (net.Conn, error)
}

// Director returns the director of a name, which it adds if there is none.
func (o *Options) Director(name string) *Director {
	if o.Directors == nil {
		o.Directors = map[string]*Director{}
	}
	if o.Directors[name] == nil {
		o.Directors[name] = &Director{}
	}
	return o.Directors[name]
}

// OpenDirectors returns the directors as a fleet has them. It does not use the network.
func (o *Options) OpenDirectors() (opened []*fleet.Director, err error) {
	directors := o.Directors
	if len(directors) == 0 {
		directors = map[string]*Director{DefaultDirector: {}}
	}
	for _, name := range slices.Sorted(maps.Keys(directors)) {
		given := directors[name]
		d := &fleet.Director{Director: lifecycle.Director{Name: name, Closed: given.Closed, MaxInstances: given.MaxInstances}, DirectorCalls: given.DirectorCalls, Parallel: cmp.Or(given.Parallel, lifecycle.DefaultParallel)}
		if c := given.CredHub; c != nil {
			d.CredHubName = c.DirectorName
			if d.CredHub, err = c.client(cmp.Or(given.CredHubKey, "credhub"), outbound.Route{Dial: given.DialCredHub, Transport: o.Transport}); err != nil {
				return nil, err
			}
		}
		opened = append(opened, d)
	}
	return opened, nil
}

// DirectorOf reads git afresh, and returns the name of an instance's director. It fails if the configuration lacks that.
func (b *Broker) DirectorOf(ctx context.Context, id string) (string, error) {
	v, err := b.fleet.Fresh(ctx)
	if err != nil {
		return "", err
	}
	rec, err := v.Reader.Record(v.Templates, id)
	if err != nil {
		return "", err
	}
	_, err = b.fleet.DirectorOf(rec)
	return rec.DirectorName(), err
}
