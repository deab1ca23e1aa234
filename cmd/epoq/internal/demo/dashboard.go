package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
)

// dashboardConfig is the part of epoq.yml that turns the dashboards on.
func (s *environment) dashboardConfig() string {
	return fmt.Sprintf("external_url: %s\ndashboard:\n  client: epoq-dashboard\n  client_secret: %q\n  session_keys: [%q]\n", s.brokerURL, rand.Text(), rand.Text()+rand.Text())
}

// offerDashboards gives two services dashboards and windows, and their extensions to tenants.
func (s *environment) offerDashboards(ctx context.Context) error {
	s.heading("The operator turns on the dashboards")
	edit := strings.NewReplacer("\ncatalog:\n", "\ndashboard: true\nmaintenance_windows: true\n\ncatalog:\n", "\n  path: /", "\n  tenants: true\n  path: /")
	return s.commit(ctx, "Give tenants dashboards", func(clone string) error {
		return editFiles(clone, edit, "services/redis.yml", "services/mysql-cluster.yml")
	})
}

// dashboardLinks lists the links that Cloud Controller was given, as `cf service` prints them.
func (s *environment) dashboardLinks(instances ...*instance) (string, error) {
	var links strings.Builder
	for _, i := range instances {
		known, _ := s.cf.Instance(i.id)
		if known.DashboardURL == "" {
			return "", fmt.Errorf("%s should have a dashboard in Cloud Controller", i.name)
		}
		fmt.Fprintf(&links, "  %-8s %s\n", i.name, known.DashboardURL)
	}
	return links.String(), nil
}
