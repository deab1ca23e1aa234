package fleet

import (
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// Offerings returns the catalog that a platform is served, or a refusal while it would lack a service.
func (v View) Offerings(platform string) ([]service.Offering, error) {
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	if catalog.Incomplete {
		return nil, lifecycle.Refuse(lifecycle.Unavailable, "A service file is broken or missing, and a catalog without it would withdraw that service. The broker's operator can run `epoq check` to see why.")
	}
	offerings := []service.Offering{}
	for _, svc := range catalog.Services {
		if offering := v.Reader.WithVersions(v.Templates, svc).OfferedTo(platform).Offering(); len(offering.Plans) > 0 {
			if dashboards := v.fleet.Dashboards; dashboards.Serves(svc, platform) {
				offering.DashboardClient = new(dashboards.ClientOf(svc.Name))
			}
			offerings = append(offerings, offering)
		}
	}
	return offerings, nil
}
