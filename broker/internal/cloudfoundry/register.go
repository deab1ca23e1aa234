package cloudfoundry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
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
	if err != nil {
		return done, err
	}
	staysPut := existing != nil && sameAddress(existing.URL, address)
	if !staysPut {
		if err := p.refuseTwin(ctx, address); err != nil {
			return done, err
		}
	}
	wanted := cloudcontroller.Broker{URL: address, Authentication: cloudcontroller.Basic(p.Username, p.Password), Metadata: annotated(served)}
	done = Registered{BrokerName: p.BrokerName, Created: existing == nil}
	switch {
	case existing == nil:
		wanted.Name = p.BrokerName
		done.Warnings, err = p.Client.CreateBroker(ctx, wanted)
	case !staysPut && !move:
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

// refuseTwin refuses an address that a broker has already. Cloud Controller would
// offer every service twice, and `cf create-service` could not choose.
func (p Platform) refuseTwin(ctx context.Context, address string) error {
	brokers, err := p.Client.GlobalBrokers(ctx)
	if err != nil {
		return err
	}
	for _, other := range brokers {
		if sameAddress(other.URL, address) {
			return fmt.Errorf("%s is registered already, as the broker %q, and a second registration would offer every service twice. Set cloud_foundry.%s.broker_name to that name, or give it the name %q with `cf rename-service-broker`", address, other.Name, p.Name, p.BrokerName)
		}
	}
	return nil
}

// sameAddress ignores the case of a host, a default port and slashes at the end.
func sameAddress(a, b string) bool { return normalAddress(a) == normalAddress(b) }

func normalAddress(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort) + strings.TrimRight(u.Path, "/")
}
