package inspect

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

// noteDefaults says what the defaults that protect data mean for a service.
func (c *checker) noteDefaults(svc *service.Service) {
	if svc.Disposable || svc.Hosted() {
		return
	}
	for n := range svc.Catalog.Plans {
		from := &svc.Catalog.Plans[n]
		for _, to := range svc.Targets(from.ID) {
			c.planChange(svc, from, to)
		}
	}
}

// planChange notes a change of plan that the catalog offers, and that is refused for what it may lose.
func (c *checker) planChange(svc *service.Service, from, to *service.Plan) {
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
