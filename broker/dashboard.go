package broker

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/internal/dashboard"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/broker/internal/sso"
)

// Dashboard turns on the tenants' dashboards, for the platforms in Options.CloudFoundry.
type Dashboard struct {
	// Client starts the id of each service's UAA client.
	Client       string `yaml:"client"`
	ClientSecret string `yaml:"client_secret"`
	// SessionKeys must be the same on every replica. The first seals cookies, and any opens them.
	SessionKeys []string `yaml:"session_keys"`
}

var clientPrefix = regexp.MustCompile(`^[\w.-]{1,100}$`)

// openDashboards tells the fleet of the dashboards, and returns their handler, or nil.
func (b *Broker) openDashboards(options Options) (http.Handler, error) {
	d := options.Dashboard
	if d == nil {
		return nil, nil
	}
	address := strings.TrimSuffix(options.ExternalURL, "/")
	switch u, err := url.Parse(address); {
	case err != nil || !outbound.Private(address) || address != u.Scheme+"://"+u.Host:
		return nil, &outbound.OptionError{Key: "external_url", Problem: "is needed for the dashboard, as https and with no path, such as https://epoq.example.com"}
	case !clientPrefix.MatchString(d.Client):
		return nil, &outbound.OptionError{Key: "dashboard.client", Problem: `must be 1 to 100 letters, digits, "-", "_" and ".", such as epoq-dashboard`}
	case d.ClientSecret == "":
		return nil, &outbound.OptionError{Key: "dashboard.client_secret", Problem: "is required"}
	case len(options.CloudFoundry) == 0:
		return nil, &outbound.OptionError{Key: "dashboard", Problem: "needs a Cloud Controller to ask who may see an instance: add cloud_foundry.NAME.api"}
	}
	gate, err := sso.New(address, d.SessionKeys, b.fleet.Now)
	if err != nil {
		return nil, outbound.Under("dashboard", err)
	}
	b.fleet.Dashboards = fleet.Dashboards{URL: address, ClientPrefix: d.Client, ClientSecret: d.ClientSecret, Platforms: slices.Sorted(maps.Keys(options.CloudFoundry))}
	gate.ClientOf = func(service string) cloudcontroller.DashboardClient {
		return cloudcontroller.DashboardClient(b.fleet.Dashboards.ClientOf(service))
	}
	gate.Controllers = map[string]*cloudcontroller.Client{}
	for name, cf := range options.CloudFoundry {
		route := outbound.Route{CACert: cf.CACert, Transport: options.Transport}
		if gate.Controllers[name], err = cloudcontroller.NewOver(route, cf.API, "", ""); err != nil {
			return nil, outbound.Under("cloud_foundry."+name, err)
		}
	}
	b.site = &dashboard.Site{Fleet: b.fleet, Gate: gate, Instances: b.Instances, Runs: b.Runs, Brokers: b.brokers, Vaults: b.vaults, Backups: b.Doctor.Backups}
	return b.site.Handler()
}
