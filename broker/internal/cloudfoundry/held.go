package cloudfoundry

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/templates/service"
)

// Catalogs returns the names and ids that each Cloud Controller holds, by platform.
// Unlike git, it still has the plans that have left the catalog and have instances.
func (all Platforms) Catalogs(ctx context.Context) (held map[string][]service.Offering, unread []error) {
	held = map[string][]service.Offering{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		r, err := all[name].registration(ctx)
		if err != nil {
			unread = append(unread, fmt.Errorf("the catalog was not compared with the Cloud Controller of %s: %w", name, err))
			continue
		}
		held[name] = namesOf(r.offerings)
	}
	return held, unread
}

func namesOf(offerings []cloudcontroller.Offering) (named []service.Offering) {
	for _, o := range offerings {
		offering := service.Offering{ID: o.Catalog.ID, Name: o.Name}
		for _, p := range o.Plans {
			offering.Plans = append(offering.Plans, service.Plan{ID: p.Catalog.ID, Name: p.Name})
		}
		named = append(named, offering)
	}
	return named
}
