package check

import (
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/operators/manifests"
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

// staleVariables says why the pipeline would refuse to deploy one manifest over another, for their variables' options.
func staleVariables(before, after []byte) (reasons []string) {
	generated, beforeErr := manifests.ReadDeclarations(before)
	wanted, afterErr := manifests.ReadDeclarations(after)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return []string{"the variables cannot be compared: " + err.Error()}
	}
	for _, stale := range wanted.StaleAfter(generated) {
		reasons = append(reasons, "the pipeline refuses the change, as "+stale.String())
	}
	return reasons
}

// noteDisks says which requests the care for a service's data refuses.
func (c serviceCheck) noteDisks() {
	if c.svc.Disposable {
		return
	}
	for _, plan := range c.svc.Catalog.Plans {
		c.planDisks(c.manifests[plan.ID])
	}
	for n := range c.svc.Catalog.Plans {
		from := &c.svc.Catalog.Plans[n]
		for _, to := range c.svc.Targets(from.ID) {
			c.planChange(from, to)
		}
	}
}

// planDisks judges a plan's manifest, which is nil if it does not render.
func (c serviceCheck) planDisks(manifest []byte) {
	const lift = "`disposable: true` lifts that"
	if manifest == nil && c.deployer.RendersForItself() {
		c.notef("only COA can render its model, so an instance with a disk is refused a change of plan that supported_upgrades_from_to does not list, " +
			"a new pinned version, and a change of a parameter that is used outside properties and is not only_increase; " + lift)
	}
	if manifest == nil || !disks.MayHoldData(manifest) {
		return
	}
	c.notef("it has persistent disks, so a tenant's update that could lose data is refused; " + lift)
	if disks.HasNamed(manifest) {
		c.notef("it has named disks, so `epoq render` for another CI needs director in the configuration, with an admin's scope")
	}
	unresolved := disks.Compare(manifest, manifest, disks.Facts{})
	if len(unresolved) > 0 && c.deployer.RendersForItself() {
		note(&c.Warnings, fmt.Errorf("%s: every update is refused, since %s, which COA does not check; put the values into a vars file", c.svc.Name, unresolved))
	} else if len(unresolved) > 0 {
		c.notef("%s, so its pipeline needs credhub and director in the configuration", unresolved)
	}
}

// planChange notes a change of plan that the catalog offers, and that is refused for what it may lose.
func (c serviceCheck) planChange(from, to *service.Plan) {
	if c.manifests[from.ID] == nil {
		return
	}
	lost := lossesBetween(c.svc, c.manifests[from.ID], c.manifests[to.ID])
	change := fmt.Sprintf("%s: a tenant's change of the plan %s to %s", c.svc.Name, from.Name, to.Name)
	listed := c.svc.ListsPlanChange(from.ID, to.ID)
	listable := lost.Listable(c.deployer.AlwaysChecksDirector())
	if never := lost.Except(listable.Contains).Without(disks.Unresolved); len(never) > 0 {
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
