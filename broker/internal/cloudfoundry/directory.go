package cloudfoundry

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// A Directory looks up one service's instances at every Cloud Controller, whether or not git has them.
type Directory struct {
	platforms Platforms
	// plans has the catalog ids of the service's plans, by platform and GUID.
	plans map[string]map[string]string
}

// An Entry is what a Cloud Controller has of an instance.
type Entry struct {
	Platform, Name, Organization, Space string
	// PlanID is the catalog's. It is empty for an instance of another service, or of another registration.
	PlanID string
	// Busy says that it waits for an operation to end.
	Busy bool
}

// DirectoryOf reads each platform's registration, which must exist.
func (all Platforms) DirectoryOf(ctx context.Context, serviceID string) (Directory, error) {
	d := Directory{all, map[string]map[string]string{}}
	for name, p := range all {
		if known, err := p.Client.Broker(ctx, p.BrokerName); err == nil && known == nil {
			return d, fmt.Errorf("the Cloud Controller of %s shows no broker named %s: set cloud_foundry.%[1]s.broker_name to the name under which the instances' broker is registered", name, p.BrokerName)
		}
		held, err := p.registration(ctx)
		if err != nil {
			return d, fmt.Errorf("the Cloud Controller of %s: %w", name, err)
		}
		d.plans[name] = map[string]string{}
		for _, offering := range held.offerings {
			if offering.Catalog.ID != serviceID {
				continue
			}
			for _, plan := range offering.Plans {
				d.plans[name][plan.GUID] = plan.Catalog.ID
			}
		}
	}
	return d, nil
}

// IDs returns those of all the service's instances.
func (d Directory) IDs(ctx context.Context) (ids []string, _ error) {
	for name, p := range d.platforms {
		instances, err := p.Client.InstancesOf(ctx, slices.Sorted(maps.Keys(d.plans[name])))
		if err != nil {
			return nil, fmt.Errorf("the Cloud Controller of %s: %w", name, err)
		}
		ids = slices.AppendSeq(ids, maps.Keys(instances))
	}
	return ids, nil
}

// Find returns nil if no Cloud Controller has an id. It fails if any does not answer, or several have it.
func (d Directory) Find(ctx context.Context, id string) (found *Entry, _ error) {
	for _, name := range slices.Sorted(maps.Keys(d.platforms)) {
		entry, err := d.findAt(ctx, d.platforms[name], id)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the Cloud Controller of %s: %w", name, err)
		case entry != nil && found != nil:
			return nil, fmt.Errorf("the Cloud Controllers of both %s and %s have its id", found.Platform, name)
		case entry != nil:
			found = entry
		}
	}
	return found, nil
}

func (d Directory) findAt(ctx context.Context, p Platform, id string) (*Entry, error) {
	instances, err := p.Client.Instances(ctx, []string{id})
	known, has := instances[id]
	if !has {
		return nil, err
	}
	entry := &Entry{Platform: p.Name, Name: known.Name, Space: known.SpaceGUID(), PlanID: d.plans[p.Name][known.PlanGUID()], Busy: known.Busy()}
	entry.Organization, err = p.Client.OrganizationOf(ctx, entry.Space)
	return entry, err
}
