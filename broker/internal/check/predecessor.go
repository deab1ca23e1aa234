package check

import (
	"context"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// catalogConflicts finds what a Cloud Foundry would refuse in a catalog because of the one
// that it has. That is what its Cloud Controller shows or, with none to ask, what live has.
func (k Checker) catalogConflicts(ctx context.Context, live fleet.View, next *service.Catalog) (faults, unread []error, _ error) {
	list, err := live.List()
	if err != nil {
		return nil, nil, err
	}
	inUse := func(serviceID string) bool {
		return len(list.Unreadable) > 0 || slices.ContainsFunc(list.Instances, func(i lifecycle.Instance) bool {
			return i.Record.ServiceID == serviceID && i.State(live.Now) != lifecycle.Deleted
		})
	}
	held, unread := k.CloudFoundry.Catalogs(ctx)
	for _, platform := range slices.Sorted(maps.Keys(held)) {
		faults = append(faults, next.ConflictsWith(service.Predecessor{Offerings: held[platform], Platform: platform, InUse: inUse})...)
	}
	if len(held) > 0 && len(unread) == 0 {
		return faults, nil, nil
	}
	before, err := live.Reader.Catalog(live.Models)
	if err != nil {
		return nil, nil, err
	}
	return append(faults, next.ConflictsWith(predecessorOf(before, inUse))...), unread, nil
}

func predecessorOf(catalog *service.Catalog, inUse func(serviceID string) bool) service.Predecessor {
	before := service.Predecessor{InUse: inUse}
	for _, svc := range catalog.Services {
		before.Offerings = append(before.Offerings, svc.Catalog)
	}
	return before
}
