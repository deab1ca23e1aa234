package instances

import (
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// chooseDirector returns where a PUT would put its instance, or why it could go nowhere. That is
// decided before the request's secrets are named, and counts only if the PUT turns out to be a create.
func chooseDirector(v fleet.View, i lifecycle.Instance, svc *service.Service, req lifecycle.Request) (string, error) {
	p := lifecycle.Placement{Service: svc, Plan: svc.Plan(req.PlanID), Earlier: i.Record, Directors: v.Directors(), Loads: v.Loads}
	if p.Plan == nil {
		return "", lifecycle.UnknownPlan(svc, req.PlanID)
	}
	if id, _ := req.Parameters[service.ParentKey].(string); svc.Parent != nil && record.ValidID(id) {
		parent, err := v.Parent(&record.Record{Parent: record.Parent{InstanceID: id}})
		if err != nil {
			return "", err
		}
		p.Parent = parent.Record // attach refuses one that is absent
	}
	return p.Choose()
}
