package cloudfoundry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/outbound"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A Registered says what Register has done.
type Registered struct {
	BrokerName string
	Created    bool
	// Hidden are the services with a plan that only admins can see.
	Hidden   []string
	Warnings string // Cloud Controller's
}

// Register makes the broker's registration, or gives the one that exists the platform's first login.
// It succeeds only once Cloud Controller holds git's catalog. move allows a change of address.
func (p Platform) Register(ctx context.Context, address string, move bool) (done Registered, err error) {
	address = strings.TrimSuffix(address, "/")
	if outbound.Scheme(address) == "" {
		return done, errors.New("the broker's address must be a URL with no login or query, such as https://epoq.example.com")
	}
	v, err := p.Fleet.Fresh(ctx)
	if err != nil {
		return done, err
	}
	served, err := v.Offerings(p.Name)
	if err != nil {
		return done, lifecycle.Explain(err)
	}
	existing, err := p.Client.Broker(ctx, p.BrokerName)
	wanted := cloudcontroller.Broker{URL: address, Authentication: cloudcontroller.Basic(p.Username, p.Password), Metadata: annotated(served)}
	done = Registered{BrokerName: p.BrokerName, Created: existing == nil}
	switch {
	case err != nil:
		return done, err
	case existing == nil:
		wanted.Name = p.BrokerName
		done.Warnings, err = p.Client.CreateBroker(ctx, wanted)
	case strings.TrimSuffix(existing.URL, "/") != address && !move:
		return done, fmt.Errorf("a broker named %s is registered at %s. If that is this broker, or one that it takes over, pass --force to move it and all its instances to %s; if not, set another broker_name", p.BrokerName, existing.URL, address)
	default:
		// A running broker may be having the catalog read just now.
		for tries := 1; ; tries++ {
			done.Warnings, err = p.Client.UpdateBroker(ctx, existing.GUID, wanted)
			if !cloudcontroller.IsBusy(err) || !background.Sleep(ctx, background.Backoff(tries, background.LongestRetry)) {
				break
			}
		}
	}
	if err != nil {
		return done, err
	}
	held, err := p.registration(ctx)
	if err != nil {
		return done, err
	}
	if found := differences(served, held.offerings); len(found) > 0 {
		return done, fmt.Errorf("it is registered, but the broker at %s served another catalog than git has: %s", address, summary(found))
	}
	for _, offering := range held.offerings {
		if slices.ContainsFunc(offering.Plans, func(plan cloudcontroller.Plan) bool { return plan.Available && plan.Visibility == "admin" }) {
			done.Hidden = append(done.Hidden, offering.Name)
		}
	}
	return done, nil
}
