package fleet

import (
	"cmp"
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Dashboards say where Epoq's own dashboards are. The zero value has none.
type Dashboards struct {
	// URL is the broker's, as browsers reach it, with no slash at its end.
	URL string
	// ClientPrefix starts the id of each service's UAA client.
	ClientPrefix, ClientSecret string
	// Platforms are those whose users can log in, in order.
	Platforms []string
}

// The dashboards' routes start with DashboardPath. No instance's page is at CallbackPath.
const (
	DashboardPath = "/dashboard/"
	CallbackPath  = DashboardPath + "sso/callback"
)

// Serves reports whether a platform's instances of a service, which may be nil, have a dashboard.
func (d Dashboards) Serves(svc *service.Service, platform string) bool {
	return svc != nil && svc.HasDashboard && slices.Contains(d.Platforms, platform)
}

// ClientOf returns the dashboard_client of the service with a name. Cloud Controller wants another id for each.
func (d Dashboards) ClientOf(name string) service.DashboardClient {
	return service.DashboardClient{ID: d.ClientPrefix + "-" + name, Secret: d.ClientSecret, RedirectURI: d.URL + CallbackPath}
}

// DashboardOf returns the dashboard_url of an instance with the given values, or "".
func (v View) DashboardOf(svc *service.Service, rec *record.Record, values record.Values) string {
	if d := v.fleet.Dashboards; d.Serves(svc, cmp.Or(v.Caller.Platform, v.ServedTo(rec))) {
		return d.URL + DashboardPath + rec.InstanceID
	}
	return svc.Dashboard(rec, values)
}
