package foundation

import (
	"fmt"
	"slices"
	"strings"
)

// checkNames refuses a catalog whose names or ids collide, with each other or with what a broker
// has already. Names are stripped and ignore case, and what has left the catalog is removed last.
func (f *Foundation) checkNames(b *broker, services []catalogOffering) error {
	for n, service := range services {
		if slices.ContainsFunc(services[:n], func(earlier catalogOffering) bool { return earlier.Name == service.Name }) {
			return fmt.Errorf("service names must be unique within a broker: %s", service.Name)
		}
		if err := f.checkPlans(b, service); err != nil {
			return err
		}
	}
	for _, old := range f.offerings {
		if old.broker != b || !slices.ContainsFunc(services, func(s catalogOffering) bool { return strings.EqualFold(s.Name, old.Name) }) {
			continue
		}
		n := slices.IndexFunc(services, func(s catalogOffering) bool { return s.Name == old.Name })
		if n < 0 { // the real one finds the old service without regard to case, and then looks for its exact name
			return fmt.Errorf("an unknown error occurred with the service %s", old.Name)
		}
		inUse := find(f.instances, func(i *instance) bool { return i.plan.offering == old }) != nil
		if services[n].ID != old.ID && inUse {
			return fmt.Errorf("service names must be unique within a broker: %s already exists", old.Name)
		}
	}
	return nil
}

// checkPlans tries saving a service's plans one by one: those that exist, and then the new ones.
func (f *Foundation) checkPlans(b *broker, service catalogOffering) error {
	names := map[string]string{} // by id
	for _, p := range f.plans {
		if p.offering.broker != b {
			continue
		}
		if p.offering.ID == service.ID {
			names[p.ID] = p.Name
		} else if slices.ContainsFunc(service.Plans, func(entry catalogPlan) bool { return entry.ID == p.ID }) {
			return fmt.Errorf("plan ids must be unique: %s is that of an existing plan of %s", p.ID, p.offering.Name)
		}
	}
	var existing, added []catalogPlan
	for _, entry := range service.Plans {
		if _, exists := names[entry.ID]; exists {
			existing = append(existing, entry)
		} else {
			added = append(added, entry)
		}
	}
	for _, entry := range slices.Concat(existing, added) {
		wanted := strings.TrimSpace(entry.Name)
		for id, name := range names {
			if id != entry.ID && strings.EqualFold(name, wanted) {
				return fmt.Errorf("plan names must be unique within a service: %s already has a plan named %s", service.Name, wanted)
			}
		}
		names[entry.ID] = wanted
	}
	return nil
}
