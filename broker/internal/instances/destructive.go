package instances

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Risk is what a change may lose of an instance's data.
type Risk struct {
	// Losses stop the change, unless somebody allows them.
	Losses disks.Losses
	// LeftToPipeline depend on values in CredHub, which the check before the deploy judges.
	LeftToPipeline disks.Losses
}

// RiskOf judges a change against all the values that may be in force.
func (c *Controller) RiskOf(change render.Change) (risk Risk) {
	for _, from := range change.Instance.InForce(change.View.Now) {
		for _, loss := range c.losses(change, from) {
			if c.pipelineJudges(loss) {
				risk.LeftToPipeline = append(risk.LeftToPipeline, loss)
			} else {
				risk.Losses = append(risk.Losses, loss)
			}
		}
	}
	return risk
}

func (c *Controller) losses(change render.Change, from record.Values) disks.Losses {
	if change.Service.Disposable || change.Instance.Record.Hosted() {
		return nil
	}
	lost, err := c.renders.Losses(change, from)
	if err == nil {
		return lost
	}
	if c.Fleet.Deployer.RendersForItself() {
		return change.LossesUnrendered(from)
	}
	return disks.Losses{disks.CannotTell("%v", err)}
}

// pipelineJudges reports whether a loss is one that the pipeline will resolve. Another CI may
// do without Epoq's check, so it is left only the variables that the change does not touch.
func (c *Controller) pipelineJudges(loss disks.Loss) bool {
	if loss.Kind != disks.Unresolved || !c.Fleet.Deployer.MayCheckDirector() {
		return false
	}
	return loss.Unchanged || c.Fleet.Deployer.AlwaysChecksDirector()
}

// keepingDisks returns an instance whose next change goes on from a failed attempt,
// if taking that back could lose a disk. Nobody has asked for that loss.
func (c *Controller) keepingDisks(v fleet.View, i lifecycle.Instance, svc *service.Service) lifecycle.Instance {
	if i.Record == nil {
		return i
	}
	for _, attempt := range slices.Backward(i.MayRun(v.Now)) {
		start := i.Start(svc, v.Now)
		if start.PlanID == attempt.PlanID && params.Equal(start.Parameters, attempt.Parameters) {
			break
		}
		lost := c.losses(render.Change{View: v, Service: svc, Instance: i, To: start}, attempt)
		if slices.ContainsFunc(lost, func(l disks.Loss) bool { return !l.Unchanged }) {
			i.Kept = attempt
			break
		}
	}
	return i
}

// A dataRefusal refuses a tenant's update that may lose data.
type dataRefusal struct {
	*lifecycle.Refusal
	lost disks.Losses
	of   *record.Record
}

func (r dataRefusal) Unwrap() error { return r.Refusal }

// guardData refuses a tenant's update that may lose data. What the operator has
// allowed by listing a change of plan goes on the operation, for the pipeline's check.
func (c *Controller) guardData(change render.Change, decision lifecycle.Decision, sent map[string]any) error {
	var refused disks.Losses
	allow := record.Allowances{OtherDiskType: change.Sizes != nil} // another CI may be unable to read the sizes
	for _, from := range change.Instance.InForce(change.View.Now) {
		lost := c.losses(change, from).Except(c.pipelineJudges)
		listed := c.listedLosses(change, from, sent)
		allow.SmallerDisk = allow.SmallerDisk || len(listed.Without(disks.FewerNodes, disks.UnknownZones)) > 0
		allow.FewerNodes = allow.FewerNodes || listed.Has(disks.FewerNodes)
		refused = append(refused, lost.Except(listed.Contains)...)
	}
	if len(refused) == 0 {
		decision.Allow(allow)
		return nil
	}
	if refused.Has(disks.Unknown) { // a model or a parameter that does not render is the better reason
		if _, err := c.Place(change.View, change.Instance, decision.Record, change.Service); err != nil {
			return err
		}
	}
	return dataRefusal{lost: refused, of: decision.Record, Refusal: lifecycle.Refuse(lifecycle.NotPossible,
		"The update could lose data, so nothing was changed: %s. If your plan or parameters ask for that, keep them as they are, "+
			"or create a new instance and move your data there. Otherwise only the service's operator can make this update.", refused.ForTenant())}
}

// listedLosses returns what a change of plan may lose because the service file lists it: nodes,
// or the size of a disk that is copied. What comes along gains nothing by that: neither a new
// version, nor a parameter, unless the new plan refuses its present value.
func (c *Controller) listedLosses(change render.Change, from record.Values, sent map[string]any) disks.Losses {
	if !change.Service.ListsPlanChange(from.PlanID, change.To.PlanID) {
		return nil
	}
	withoutPlan := change
	withoutPlan.To.PlanID, withoutPlan.To.Parameters = from.PlanID, params.Merge(change.To.Parameters, from.Parameters)
	if len(c.losses(withoutPlan, from).Except(c.pipelineJudges)) > 0 {
		return nil
	}
	schemas, _ := change.Service.SchemasFor(change.To) // a plan that is listed is in the catalog
	unsent := schemas.Instance.Create.Fill(from.Parameters)
	change.To.Parameters = maps.Clone(change.To.Parameters)
	for key := range sent {
		if value, has := unsent[key]; has && schemas.Instance.Create.ValidatePart(map[string]any{key: value}) == nil {
			change.To.Parameters[key] = value
		}
	}
	return c.losses(change, from).Listable(c.Fleet.Deployer.AlwaysChecksDirector())
}

// acceptGuarded accepts a tenant's update. If that is refused for a disk type of unknown
// size, it reads the cloud config and decides again: no decision may wait for the director.
func (c *Controller) acceptGuarded(ctx context.Context, req lifecycle.Request, decider func(sizes map[string]int64) Decider) (Accepted, error) {
	accepted, err := c.acceptChange(ctx, req, decider(nil))
	if refusal, refused := errors.AsType[dataRefusal](err); refused && refusal.lost.Has(disks.UnknownSize) {
		if sizes := c.diskSizes(ctx, refusal.of); len(sizes) > 0 {
			accepted, err = c.acceptChange(ctx, req, decider(sizes))
		}
	}
	if refusal, refused := errors.AsType[dataRefusal](err); refused {
		c.Fleet.Log.Warn("a tenant's update is refused, since it could lose data", "instance", req.InstanceID,
			"loss", refusal.lost.WithoutValues().String(), "advice", "supported_upgrades_from_to allows a change of plan fewer nodes or a smaller disk; disposable: true allows everything")
	}
	return accepted, err
}

// diskSizes returns none if they cannot be read, and then the refusal stands.
func (c *Controller) diskSizes(ctx context.Context, rec *record.Record) map[string]int64 {
	director, err := c.Fleet.DirectorOf(rec)
	if err != nil || director.DiskSizes == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	sizes, err := director.DiskSizes(ctx)
	if err != nil {
		c.Fleet.Log.Warn("the sizes of the disk types cannot be read", "error", err)
	}
	return sizes
}
