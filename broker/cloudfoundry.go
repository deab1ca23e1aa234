package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
)

// CloudFoundry says how to reach a platform's Cloud Controller.
type CloudFoundry struct {
	API    string
	CACert string // PEM, for its UAA too; empty means the system's roots
	// Client is a UAA client that nobody else uses. Without one, Cloud Controller is not kept in step.
	Client, ClientSecret string
	// BrokerName is the name of this broker's registration. Empty means "epoq".
	BrokerName string
}

// A Registered says what Register has done.
type Registered = cloudfoundry.Registered

// keptInStep returns the platforms that have a client.
func keptInStep(f *fleet.Fleet, options Options) (cloudfoundry.Platforms, error) {
	platforms := cloudfoundry.Platforms{}
	for name, cf := range options.CloudFoundry {
		client, err := cloudcontroller.New(cf.API, cf.CACert, cf.Client, cf.ClientSecret)
		if err != nil {
			return nil, outbound.Under("cloud_foundry."+name, err)
		}
		p := cloudfoundry.Platform{Name: name, Fleet: f, Client: client, BrokerName: cmp.Or(cf.BrokerName, "epoq"), Failing: &atomic.Bool{}}
		if first := slices.Index(f.Platforms, name); first >= 0 { // a pipeline's configuration may have no logins
			p.Username, p.Password = options.Platform[first].Username, options.Platform[first].Password
		}
		if cf.Client != "" {
			platforms[name] = p
		}
	}
	return platforms, nil
}

// Register registers the broker at an address with a platform's Cloud Controller, or renews its
// registration, and waits until the catalog has been read. move allows a change of address.
func (b *Broker) Register(ctx context.Context, platform, address string, move bool) (Registered, error) {
	p, known := b.platforms[platform]
	if !known || p.Username == "" {
		return Registered{}, fmt.Errorf("the platform %s needs a login, and a client of its Cloud Controller", platform)
	}
	return p.Register(ctx, address, move)
}
