package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Request asks for a rollout of a service to the versions in its catalog.
type Request struct {
	Service string // the service file's name
	// Scope may give a plan's name in place of its id.
	Scope  record.RolloutScope
	Policy record.RolloutPolicy
	// Redeploy deploys each instance's own values again, in place of an upgrade.
	Redeploy bool
	// Recreate is Redeploy, and replaces every machine.
	Recreate bool
	// DryRun writes nothing, and fills in the plan's Differences.
	DryRun bool
	// Progress, if set, gets a line every few seconds while the instances are tried.
	Progress io.Writer
}

// Start tries every instance's upgrade without making it, and then writes
// the rollout's record, which any running broker advances. It writes nothing if
// no instance can move. The plan is of use even with an error.
func (c Controller) Start(ctx context.Context, req Request) (Plan, error) {
	plans, err := c.StartTogether(ctx, Services{Names: []string{req.Service}}, req)
	if len(plans) == 0 {
		return Plan{}, err
	}
	return plans[0], err
}

// StartTogether is Start for several services, in one commit. Their rollouts share
// MaxInFlight. A service of which no instance can move, or get its change, is named in the
// error, and the others start. Any other error starts none. The plans are of use even with an error.
func (c Controller) StartTogether(ctx context.Context, services Services, req Request) (plans []Plan, _ error) {
	if key, err := req.Policy.Check(); err != nil {
		return nil, fmt.Errorf("%s %w", key, err)
	}
	switch {
	case c.Fleet.ReadOnly && !req.DryRun:
		return nil, fleet.ErrReadOnly
	case req.Recreate && !c.Fleet.Deployer.RunsUpgradeTasks():
		return nil, instances.ErrNotUnderCOA
	}
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	parts, err := divide(v, services, req)
	if err != nil {
		return nil, err
	}
	var starting []draft
	var stuck, outOfScope []error
	for _, part := range parts {
		if part.passedOver != "" {
			plans = append(plans, Plan{Service: part.service.Name, Policy: req.Policy, Moves: []Move{}, LeftBehind: []record.RolloutStep{}, Warnings: []string{part.passedOver}})
			stuck = append(stuck, unreached(v, part.service, part.rollout))
			continue
		}
		d, err := c.newDraft(ctx, v, part.service, part.rollout, req)
		switch {
		case errors.Is(err, errNoneInScope):
			outOfScope = append(outOfScope, err)
			continue
		case errors.Is(err, errNoneCanMove):
			stuck = append(stuck, err)
		case err != nil:
			return []Plan{d.plan}, fmt.Errorf("nothing was started: %w", err)
		case d.Total > 0:
			starting = append(starting, d)
		default:
			stuck = append(stuck, unreached(v, part.service, part.rollout))
		}
		plans = append(plans, d.plan)
	}
	if !slices.ContainsFunc(plans, func(p Plan) bool { return p.Version != "" || p.Redeploy }) {
		if len(outOfScope) > 0 {
			return nil, errors.Join(outOfScope...)
		}
		stuck = append(stuck, whyPassedOver(parts)...)
	}
	if services.All {
		orphans, err := withoutServiceFile(v, req)
		if err != nil {
			return nil, err
		}
		for _, plan := range orphans {
			plans, stuck = append(plans, plan), append(stuck, noneCanMove(plan))
		}
	}
	if len(starting) > 0 && !req.DryRun {
		if err := c.commitDrafts(ctx, starting...); err != nil {
			return plans, err
		}
		for _, d := range starting {
			plans[slices.IndexFunc(plans, func(p Plan) bool { return p.Service == d.Service })].ID = d.ID.String()
		}
	}
	return plans, errors.Join(stuck...)
}

func whyPassedOver(parts []part) (reasons []error) {
	for _, part := range parts {
		if part.passedOver != "" {
			reasons = append(reasons, errors.New(part.passedOver))
		}
	}
	return reasons
}

var errOtherRollout = errors.New("another rollout of the service has started or resumed meanwhile")

// commitDrafts writes drafts that were tried on one view, with the models that they were
// tried on. Freezing those now is what lets a rollout keep its version when the catalog moves on.
func (c Controller) commitDrafts(ctx context.Context, drafts ...draft) error {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	return c.Fleet.Commit(ctx, fleet.Once(new(record.Rollout), isLatest, func(v fleet.View) (record.Rollout, gitstore.Change, error) {
		change, err := startChange(v, drafts)
		return drafts[0].Rollout, change, err
	}))
}

// isLatest reports whether r is its service's rollout in a view.
func isLatest(v fleet.View, r record.Rollout) bool {
	last, _ := v.Reader.Rollout(v.Templates, r.Service) // startChange returns the error
	return last != nil && last.ID == r.ID && last.Started.Equal(r.Started)
}

func startChange(v fleet.View, drafts []draft) (change gitstore.Change, _ error) {
	var together []string
	if len(drafts) > 1 {
		for _, d := range drafts {
			together = append(together, d.Service)
		}
	}
	starts := make([]gitstore.Change, len(drafts))
	for n, d := range drafts {
		_, current, err := progressOf(v, d.Service)
		if err != nil {
			return change, err
		}
		if current != nil && (current.ID != d.follows || current.makeWayFor(d.Rollout, v.ServiceNamed(d.Service), v.Now) != nil) {
			return change, fmt.Errorf("%s: %w", d.Service, errOtherRollout)
		}
		d.Together = together
		if err := addRollout(&starts[n], d.unfrozen(v), nil, d.Rollout, "start"); err != nil {
			return change, err
		}
		fleet.ChangesTrailer.AddTo(&starts[n], changesOf(d.Rollout)...)
	}
	return fleet.Together("Start the rollouts of "+strings.Join(together, ", "), starts), nil
}

// changesOf says what a rollout sets out to do, for the log.
func changesOf(r record.Rollout) (changes []string) {
	switch {
	case r.Recreate:
		return []string{"recreate"}
	case r.Redeploy:
		return []string{"redeploy"}
	}
	for _, version := range slices.Compact(slices.Sorted(maps.Values(r.Target.Versions))) {
		changes = append(changes, "version="+version)
	}
	return changes
}

// unfrozen returns the edits that freeze those of a draft's models for which no tenant has been first.
func (d draft) unfrozen(v fleet.View) templates.Edits {
	edits := templates.Edits{Write: map[string]templates.File{}}
	for name, freeze := range d.freezes {
		if !v.Reader.IsFrozen(v.Templates, name) {
			edits.Remove = append(edits.Remove, freeze.Remove...)
			maps.Copy(edits.Write, freeze.Write)
		}
	}
	return edits
}
