package templates

import (
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// FrozenVersions returns the versions of a service that are frozen, the highest first.
func (r *Reader) FrozenVersions(templates fs.FS, svc *service.Service) (versions []string, _ error) {
	entries, err := repofs.List(templates, frozenDir+"/"+svc.Name)
	for _, entry := range entries {
		if record.CompareVersions(entry.Name(), "") > 0 { // what was frozen with no version has none
			versions = append(versions, entry.Name())
		}
	}
	slices.SortStableFunc(versions, func(a, b string) int { return record.CompareVersions(b, a) })
	return versions, err
}
