package instances

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Repair is a deploy that an operator has asked for. Changes and Manifest may
// quote the tenant's parameters.
type Repair struct {
	InstanceID string `json:"instance_id"`
	// Epoq is zero unless the repair is committed.
	Epoq        completion.Epoq `json:"epoq"`
	FromVersion string          `json:"from_version"`
	ToVersion   string          `json:"to_version"`
	FromPlanID  string          `json:"from_plan_id"`
	ToPlanID    string          `json:"to_plan_id"`
	// Parameters names the top-level parameters that change.
	Parameters []string `json:"changed_parameters"`
	// Changes are all the values that change, on any machine.
	Changes []RepairChange `json:"changes"`
	// Manifest is the difference from the applied manifest, a line each.
	Manifest []string `json:"manifest_difference"`
	// NeedsForce says which rules it breaks and what it destroys.
	NeedsForce []string `json:"needs_force"`
	// Warnings say what could not be checked.
	Warnings []string `json:"warnings"`
	// Backup says that one is taken first.
	Backup bool `json:"backup,omitempty"`
	// PreUpgrade names the errands that must pass first. Recreate says that every machine is recreated.
	PreUpgrade []string `json:"pre_upgrade,omitempty"`
	Recreate   bool     `json:"recreate,omitempty"`
	// Held says that the instance has a hold, and UpToDate that an upgrade had nothing to do.
	Held     bool `json:"held,omitempty"`
	UpToDate bool `json:"up_to_date,omitempty"`
}

// A RepairChange is one value that a repair changes. Parameters are spelled as
// JSON, and a side that lacks the value is empty.
type RepairChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
	// Attempted says that From is of a failed deploy, which may be partly applied.
	Attempted bool `json:"attempted"`
}

// describe compares a record's desired values with all that may be in force.
func (c *Controller) describe(v fleet.View, i lifecycle.Instance, svc *service.Service, rec *record.Record) Repair {
	to := rec.Desired
	r := Repair{
		InstanceID: rec.InstanceID, FromVersion: to.Version, ToVersion: to.Version, FromPlanID: to.PlanID, ToPlanID: to.PlanID,
		Parameters: []string{}, Changes: []RepairChange{}, Warnings: []string{}, Held: rec.HoldAt(v.Now) != nil,
		Manifest:   []string{},
		NeedsForce: append([]string{}, lifecycle.Objections(i, svc, to, v.Now)...),
	}
	if !rec.Hosted() {
		r.Manifest = render.Difference(v, svc, rec, i.Running(v.Now))
	}
	r.Backup = rec.Last().AwaitsBackup()
	if errands := rec.Last().PreUpgrade; errands != nil {
		r.PreUpgrade = errands.Errands
	}
	r.Recreate = rec.Last().Recreate != ""
	for n, from := range i.InForce(v.Now) {
		if from.Version != to.Version {
			r.FromVersion = from.Version
		}
		if from.PlanID != to.PlanID {
			r.FromPlanID = from.PlanID
		}
		for _, key := range slices.Concat(slices.Collect(maps.Keys(from.Parameters)), slices.Collect(maps.Keys(to.Parameters))) {
			if !reflect.DeepEqual(from.Parameters[key], to.Parameters[key]) {
				r.Parameters = append(r.Parameters, key)
			}
		}
		for _, s := range describe.Differences(from, to, svc) {
			if !slices.ContainsFunc(r.Changes, func(c RepairChange) bool { return c.Name == s.Name && c.From == s.Deployed }) {
				r.Changes = append(r.Changes, RepairChange{s.Name, s.Deployed, s.Desired, n > 0})
			}
		}
	}
	slices.Sort(r.Parameters)
	r.Parameters = slices.Compact(r.Parameters)

	c.describeLosses(&r, render.Change{View: v, Service: svc, Instance: i, To: to})
	return r
}

// Losses returns what an operator's deploy of some values would take away, for which it needs Force.
func (c *Controller) Losses(v fleet.View, i lifecycle.Instance, to record.Values) []string {
	var r Repair
	c.describeLosses(&r, render.Change{View: v, Service: v.ServiceOf(i.Record), Instance: i, To: to})
	return r.NeedsForce
}

// describeLosses adds to a repair the files and the disks that it takes away.
func (c *Controller) describeLosses(r *Repair, change render.Change) {
	v, rec := change.View, change.Instance.Record
	if rec.Hosted() {
		return
	}
	if names := rec.Deletion.ByHand; names != "" {
		r.NeedsForce = append(r.NeedsForce, fmt.Sprintf("its delete took away files that were made by hand (%s): find them in git's history, and put what they do into %s/%s", names, templates.OverridesDir, rec.InstanceID))
	}
	edited, err := v.Reader.MadeByHand(v.Templates, rec)
	if len(edited) > 0 && rec.Desired.Frozen != "" {
		r.Warnings = append(r.Warnings, "it overwrites what was added or edited by hand: "+strings.Join(edited, ", "))
	}
	change.Edited = rec.Deletion.ByHand != "" || len(edited) > 0 || err != nil
	risk := c.RiskOf(change)

	// An undelete ends the retention's countdown, so it goes ahead where the pipeline will guard the disks.
	objections := &r.NeedsForce
	if c.Fleet.Deployer.MayCheckDirector() && rec.Last().Kind == record.Delete {
		objections = &r.Warnings
	}
	if len(risk.Losses) > 0 {
		*objections = append(*objections, "it is destructive: "+risk.Losses.String())
	}
	if len(risk.LeftToPipeline) > 0 {
		r.Warnings = append(r.Warnings, risk.LeftToPipeline.String()+", which the pipeline judges before it deploys; --force skips that")
	}
}
