package service

import (
	"slices"
	"strings"
)

// Cloud Foundry strips the names of services and plans, and compares them without regard
// to case. One name or id that it cannot save makes it refuse the whole catalog.

// longestName is the width of its columns for names and ids.
const longestName = 255

func sameName(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }

// names finds those of a service that Cloud Foundry would change or refuse.
func (c *checker) names() {
	c.nameAndID(c.Catalog.Name, c.Catalog.ID, "catalog")
	for i, plan := range c.Catalog.Plans {
		c.nameAndID(plan.Name, plan.ID, planKey(i))
		for j, earlier := range c.Catalog.Plans[:i] {
			c.require(!sameName(plan.Name, earlier.Name), planKey(i)+".name", "is the same to Cloud Foundry as %q, the name of %s; give each plan its own", earlier.Name, planKey(j))
		}
	}
}

func (c *checker) nameAndID(name, id, key string) {
	c.require(name == strings.TrimSpace(name), key+".name", "%q has a space at its start or end, which Cloud Foundry drops; remove it", name)
	c.atMost(name, longestName, key+".name")
	c.atMost(id, longestName, key+".id")
}

// A Predecessor is the catalog that a Cloud Foundry has read last.
type Predecessor struct {
	Offerings []Offering
	// Platform is empty if any may have read it.
	Platform string
	// InUse reports whether the service with an id may have instances.
	InUse func(serviceID string) bool
}

// ConflictsWith finds what a Cloud Foundry refuses only because of the catalog that it has already.
func (c *Catalog) ConflictsWith(before Predecessor) (faults []error) {
	for _, s := range c.Services {
		offered := s.OfferedTo(before.Platform).Catalog.Plans
		if len(offered) == 0 {
			continue
		}
		check := checker{Service: s}
		for _, old := range before.Offerings {
			check.serviceNameAfter(old, before)
			if old.ID == s.Catalog.ID {
				check.planNamesAfter(old, offered)
			} else {
				check.planIDsAfter(old, offered)
			}
		}
		faults = append(faults, check.errs...)
	}
	return faults
}

func (c *checker) serviceNameAfter(old Offering, before Predecessor) {
	if !sameName(old.Name, c.Catalog.Name) {
		return
	}
	c.require(strings.TrimSpace(old.Name) == strings.TrimSpace(c.Catalog.Name), "catalog.name",
		"differs only in case from %q, so Cloud Foundry would refuse the whole catalog; keep that name, or let it read another one in between", old.Name)
	c.require(old.ID == c.Catalog.ID || !before.InUse(old.ID), "catalog.name",
		"belongs to the service with the id %s while that has instances, so Cloud Foundry would refuse the whole catalog; keep that id, or choose another name", old.ID)
}

func (c *checker) planIDsAfter(old Offering, offered []Plan) {
	for _, plan := range offered {
		c.require(indexOfPlan(old.Plans, plan.ID) < 0, c.keyOf(plan)+".id",
			"belongs to a plan of the service with the id %s, so Cloud Foundry would refuse the whole catalog; keep catalog.id, or give the plan a new id too", old.ID)
	}
}

// planNamesAfter saves the plans as Cloud Foundry does: those that it has, in the
// catalog's order, and then the new ones. Only then does it remove any.
func (c *checker) planNamesAfter(old Offering, offered []Plan) {
	isNew := func(p Plan) bool { return indexOfPlan(old.Plans, p.ID) < 0 }
	kept := slices.DeleteFunc(slices.Clone(offered), isNew)
	added := slices.DeleteFunc(slices.Clone(offered), func(p Plan) bool { return !isNew(p) })
	unsaved := slices.Clone(old.Plans)
	for _, plan := range slices.Concat(kept, added) {
		unsaved = slices.DeleteFunc(unsaved, func(p Plan) bool { return p.ID == plan.ID })
		for _, holder := range unsaved {
			c.require(!sameName(holder.Name, plan.Name), c.keyOf(plan)+".name",
				"still belongs to the plan with the id %s, so Cloud Foundry would refuse the whole catalog; keep that id, or first let it read a catalog in which that plan has another name", holder.ID)
		}
	}
}

func (c *checker) keyOf(plan Plan) string { return planKey(indexOfPlan(c.Catalog.Plans, plan.ID)) }

func indexOfPlan(plans []Plan, id string) int {
	return slices.IndexFunc(plans, func(p Plan) bool { return p.ID == id })
}
