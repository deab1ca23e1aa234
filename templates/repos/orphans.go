package repos

import (
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Orphans returns, in order, those of the named deployments that have the prefix
// of a service in the catalog and belong to no instance: no readable record
// names them, and COAB did not make them.
func (v View) Orphans(reader *templates.Reader, catalog *service.Catalog, names []string) []string {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return catalog.Owner(name) == nil })
	if len(names) == 0 {
		return nil
	}
	// Another broker's service may have the same prefix, so the records of all services count.
	recorded := reader.Recorded(v.Templates)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		if recorded[name] {
			return true
		}
		// An instance that came from COAB has no record until its first change.
		vars, err := reader.COABVars(v.Templates, name)
		return vars != nil || err != nil
	})
}

// Unadopted returns, in order, those of the named deployments that have the on-demand broker's
// prefix, are none of the Orphans, and have no record. One may have been adopted, and have lost it.
func (v View) Unadopted(reader *templates.Reader, catalog *service.Catalog, names []string) []string {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !strings.HasPrefix(name, record.OnDemandPrefix) || catalog.Owner(name) != nil
	})
	if len(names) == 0 {
		return nil
	}
	recorded := reader.Recorded(v.Templates)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return recorded[name] })
}
