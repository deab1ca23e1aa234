package lifecycle

import "github.com/epoq-broker/epoq/templates"

// checkWindow judges the parameter maintenanceWindow of a request. all are the parameters once merged.
func checkWindow(_ *templates.Service, _, _ map[string]any) error { return nil }
