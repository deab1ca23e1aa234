package check

import (
	"fmt"

	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/templates/service"
)

// lossesBetween returns what a reviewer must know of a change of manifest. Either is nil if it does
// not render. For the next one that is an error of its own, or the model is COA's.
func lossesBetween(svc *service.Service, before, after []byte) disks.Losses {
	if svc.Disposable || after == nil {
		return nil
	}
	if before == nil {
		return disks.Losses{disks.CannotTell("the present manifest does not render")}
	}
	return disks.Compare(before, after, disks.Facts{}).Except(func(l disks.Loss) bool { return l.Unchanged })
}

// noteDisks says which requests the care for a service's data refuses.
func (c *examination) noteDisks(svc *service.Service) {
	if svc.Disposable || svc.Hosted() {
		return
	}
	for _, plan := range svc.Catalog.Plans {
		c.planDisks(svc, c.manifests[plan.ID])
	}
	for n := range svc.Catalog.Plans {
		from := &svc.Catalog.Plans[n]
		for _, to := range svc.Targets(from.ID) {
			c.planChange(svc, from, to)
		}
	}
}

// planDisks judges a plan's manifest, which is nil if it does not render.
func (c *examination) planDisks(svc *service.Service, manifest []byte) {
	const lift = "`disposable: true` lifts that"
	if manifest == nil && c.deployer.RendersForItself() {
		c.notef(svc, "only COA can render its model, so an instance with a disk is refused a change of plan that supported_upgrades_from_to does not list, "+
			"a new pinned version, and a change of a parameter that is used outside properties and is not only_increase; "+lift)
	}
	if manifest == nil || !disks.MayHoldData(manifest) {
		return
	}
	c.notef(svc, "it has persistent disks, so a tenant's update that could lose data is refused; "+lift)
	if disks.HasNamed(manifest) {
		c.notef(svc, "it has named disks, so `epoq render` for another CI needs director in the configuration, with an admin's scope")
	}
	unresolved := disks.Compare(manifest, manifest, disks.Facts{})
	if len(unresolved) > 0 && c.deployer.RendersForItself() {
		note(&c.Warnings, fmt.Errorf("%s: every update is refused, since %s, which COA does not check; put the values into a vars file", svc.Name, unresolved))
	} else if len(unresolved) > 0 {
		c.notef(svc, "%s, so its pipeline needs credhub and director in the configuration", unresolved)
	}
}

// planChange notes a change of plan that the catalog offers, and that is refused for what it may lose.
func (c *examination) planChange(svc *service.Service, from, to *service.Plan) {
	if c.manifests[from.ID] == nil {
		return
	}
	lost := lossesBetween(svc, c.manifests[from.ID], c.manifests[to.ID])
	change := fmt.Sprintf("%s: a tenant's change of the plan %s to %s", svc.Name, from.Name, to.Name)
	listed := svc.ListsPlanChange(from.ID, to.ID)
	if never := lost.Except(lost.Listable().Contains).Without(disks.Unresolved); len(never) > 0 {
		list := &c.Notes
		if listed {
			list = &c.Warnings
		}
		note(list, fmt.Errorf("%s is refused, since %s; only `disposable: true` allows that", change, never))
		return
	}
	if listed || len(lost) == 0 {
		return
	}
	verdict := "is refused"
	if len(lost.Without(disks.UnknownSize, disks.Unresolved)) == 0 {
		verdict = "is refused unless the director shows that it is safe"
	}
	note(&c.Notes, fmt.Errorf("%s %s, since %s; listing it under supported_upgrades_from_to allows fewer nodes or a smaller disk", change, verdict, lost))
}
