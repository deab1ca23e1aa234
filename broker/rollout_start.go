package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// A RolloutRequest asks for a rollout of a service to the versions in its catalog.
type RolloutRequest struct {
	Service string // the service file's name
	// Scope may give a plan's name in place of its id.
	Scope  templates.RolloutScope
	Policy templates.RolloutPolicy
	// Redeploy deploys each instance's own values again, in place of an upgrade.
	Redeploy bool
	// DryRun writes nothing, and fills in the plan's Differences.
	DryRun bool
}

// A RolloutPlan is what a rollout sets out to do.
type RolloutPlan struct {
	Service string `json:"service"`
	// ID is empty unless the rollout has started.
	ID       string                  `json:"id,omitempty"`
	Version  string                  `json:"version,omitempty"` // as in RolloutStatus
	Redeploy bool                    `json:"redeploy"`
	Policy   templates.RolloutPolicy `json:"policy"`
	// Moves are in the order in which they would start, if no instance were busy.
	Moves      []RolloutMove           `json:"moves"`
	LeftBehind []templates.RolloutStep `json:"left_behind"`
	// Differences are between manifests, a line each, for all the moves that share them.
	Differences [][]string `json:"differences,omitempty"`
	Warnings    []string   `json:"warnings"`
}

// A RolloutMove is one instance's place in a plan.
type RolloutMove struct {
	InstanceID string `json:"instance_id"`
	Name       string `json:"name,omitempty"`
	PlanID     string `json:"plan_id"`
	From       string `json:"from_version"`
	To         string `json:"to_version"`
	Canary     bool   `json:"canary"`
	Busy       bool   `json:"busy"`
	// NotBefore is set while the instance's window is closed.
	NotBefore time.Time `json:"not_before,omitzero"`
	// Difference counts from 1 in the plan's Differences. It is 0 outside a dry run.
	Difference int `json:"difference,omitempty"`
}

// StartRollout tries every instance's upgrade without making it, and then writes
// the rollout's record, which any running broker advances. It writes nothing if
// no instance can move. The plan is of use even with an error.
func (b *Broker) StartRollout(ctx context.Context, req RolloutRequest) (RolloutPlan, error) {
	if key, err := req.Policy.Check(); err != nil {
		return RolloutPlan{}, fmt.Errorf("%s %w", key, err)
	}
	if b.options.ReadOnly && !req.DryRun {
		return RolloutPlan{}, errReadOnly
	}
	v, err := b.fresh(ctx)
	if err != nil {
		return RolloutPlan{}, err
	}
	service := b.serviceNamed(v, req.Service)
	if service == nil {
		return RolloutPlan{}, b.unknownService(v, req.Service)
	}
	r, err := requested(req, service)
	if err != nil {
		return RolloutPlan{}, err
	}
	draft, err := b.draftRollout(ctx, v, service, r, req.DryRun)
	if err == nil && !req.DryRun && draft.Total > 0 {
		if err = b.commitRollout(ctx, draft); err == nil {
			draft.plan.ID = draft.ID.String()
		}
	}
	return draft.plan, err
}

var errReadOnly = errors.New("the configuration says read_only, so nothing can be changed with it")

func (b *Broker) unknownService(v view, name string) error {
	catalog, err := b.catalog(v)
	if err != nil {
		return err
	}
	var names []string
	for _, service := range catalog.Services {
		names = append(names, service.Name)
	}
	err = fmt.Errorf("no service file named %q is in force; the services are: %s", name, strings.Join(names, ", "))
	return errors.Join(err, errors.Join(catalog.Problems...))
}

func requested(req RolloutRequest, service *templates.Service) (templates.Rollout, error) {
	r := templates.Rollout{Service: service.Name, Scope: req.Scope, Policy: req.Policy, Redeploy: req.Redeploy}
	if service.Hosted() {
		return r, fmt.Errorf("the instances of %s have no deployments of their own: they live in their parents'", service.Name)
	}
	if asked := r.Scope.PlanID; asked != "" && service.Plan(asked) == nil {
		var names []string
		for _, plan := range service.Catalog.Plans {
			if names = append(names, plan.Name); plan.Name == asked {
				r.Scope.PlanID = plan.ID
			}
		}
		if !slices.Contains(names, asked) {
			return r, fmt.Errorf("%s has no plan %q; its plans are: %s", service.Name, asked, strings.Join(names, ", "))
		}
	}
	if r.Redeploy {
		return r, nil
	}
	r.Target = service.Target()
	maps.DeleteFunc(r.Target.Versions, func(plan, _ string) bool { return r.Scope.PlanID != "" && plan != r.Scope.PlanID })
	if len(r.Target.Versions) == 0 {
		return r, fmt.Errorf("%s has no version to move to: add maintenance_info.version to its service file", service.Name)
	}
	return r, nil
}

// A rolloutDraft is a rollout that has been tried on a view, and not yet written.
type rolloutDraft struct {
	*rollout.Progress
	plan RolloutPlan
	// follows is the rollout whose place it takes, or nil.
	follows *templates.Rollout
	// freezes are the models that its instances will need, as they were tried.
	freezes map[string]templates.Edits
}

// draftRollout renders every instance, which takes too long to do inside a commit.
func (b *Broker) draftRollout(ctx context.Context, v view, service *templates.Service, r templates.Rollout, dryRun bool) (d rolloutDraft, err error) {
	last, current, err := b.progress(v, service.Name)
	if err != nil {
		return d, err
	}
	var occupied error
	if current != nil && (!r.Automatic || !current.YieldsToRisen(service, v.now)) {
		if occupied = current.Yields(); occupied != nil && !dryRun {
			return d, occupied
		}
	}
	fleet, err := b.fleet(v)
	if err != nil {
		return d, err
	}
	r = rollout.Begin(r, last, v.now)
	fleet = slices.DeleteFunc(fleet, func(i lifecycle.Instance) bool { return !rollout.Covers(&r, &i, v.now) })
	if len(fleet) == 0 && r.Scope != (templates.RolloutScope{}) {
		return d, fmt.Errorf("no instance of %s has the given plan, organization and space", service.Name)
	}
	d = rolloutDraft{Progress: rollout.Observe(r, fleet, v.now), follows: last, freezes: map[string]templates.Edits{}}
	d.plan = RolloutPlan{Service: r.Service, Redeploy: r.Redeploy, Policy: r.Policy, Moves: []RolloutMove{}, Warnings: b.rolloutWarnings(v, service, d.Progress)}
	if occupied != nil {
		d.plan.Warnings = append(d.plan.Warnings, occupied.Error())
	}
	d.LeaveRetired(service, fleet, v.now)
	if err := b.tryMoves(ctx, v, service, &d, dryRun); err != nil {
		return d, err
	}
	d.Conclude(v.now)
	status := b.rolloutStatus(v, d.Progress)
	d.Total, d.plan.Version, d.plan.LeftBehind = status.Counts.Total, status.Version, status.LeftBehind
	switch {
	case len(d.plan.Moves) == 0 && len(d.plan.LeftBehind) > 0:
		// Nothing is frozen, so a model that is at fault can be mended under the same version.
		first := d.plan.LeftBehind[0]
		return d, fmt.Errorf("no instance of %s can move, so no rollout starts; the first is %s: %s", service.Name, first.InstanceID, first.Reason)
	case len(d.plan.Moves) == 0 && !r.Automatic:
		d.Total = 0
	case d.State == templates.RolloutStopped && !r.Automatic:
		return d, fmt.Errorf("no instance that would move is in the canary organization %q", r.Policy.CanaryOrganization)
	}
	return d, nil
}

// tryMoves fills in a draft's moves, and leaves behind the instances that could not make theirs.
func (b *Broker) tryMoves(ctx context.Context, v view, service *templates.Service, d *rolloutDraft, dryRun bool) error {
	var canaries, others []RolloutMove
	differences := map[string][]string{}
	turns := d.Turns(service, v.now)
	d.Waiting = nil
	for _, turn := range turns {
		if err := ctx.Err(); err != nil {
			return err
		}
		id := turn.Record.InstanceID
		from, record, err := b.tryMove(v, service, d.Rollout, turn)
		if err != nil {
			reason, _ := rollout.Reason(err)
			d.Leave(id, reason)
			continue
		}
		d.Waiting = append(d.Waiting, turn.Instance)
		to := record.Desired
		if _, known := d.freezes[to.Frozen]; !known {
			var edits templates.Edits
			if err := b.reader.Freeze(&edits, v.templates, v.models, service, to); err != nil {
				return err
			}
			d.freezes[to.Frozen] = edits
		}
		move := RolloutMove{InstanceID: id, Name: to.Name, PlanID: to.PlanID, From: from.Version, To: to.Version, Busy: turn.Busy}
		if turn.Opens.After(v.now) {
			move.NotBefore = turn.Opens
		}
		if dryRun {
			differences[id] = b.difference(v, service, record, from)
		}
		if move.Canary = turn.Canary && len(canaries) < d.Policy.Canaries; move.Canary {
			canaries = append(canaries, move)
		} else {
			others = append(others, move)
		}
	}
	d.plan.Moves = append(append(d.plan.Moves, canaries...), others...)
	if dryRun {
		d.plan.group(differences)
	}
	return nil
}

// tryMove returns an instance's values, and its record after a step that is
// rendered but not made. A busy instance is tried as if its operation had succeeded.
func (b *Broker) tryMove(v view, service *templates.Service, r templates.Rollout, turn rollout.Turn) (from templates.Values, _ *templates.Record, err error) {
	if err := turn.Refusal(); err != nil {
		return from, nil, err
	}
	i, err := b.instanceWithValues(v, turn.Record.InstanceID)
	if err != nil {
		return from, nil, err
	}
	if turn.Busy {
		from = i.Current(v.now)
		if i = i.AsIfReady(); !r.Redeploy && !r.Target.Above(i.Record.Desired) {
			return from, i.Record, nil // its tenant is upgrading it
		}
	}
	decision, err := rollout.Step(r, i, service, v.now)
	if err == nil {
		_, err = b.place(v, i, decision.Record, service)
	}
	return i.Current(v.now), decision.Record, err
}

var errOvertaken = errors.New("another rollout of the service has started or resumed meanwhile")

// commitRollout writes a draft, with the models that it was tried on. Freezing
// them now is what lets it keep its version when the catalog moves on.
func (b *Broker) commitRollout(ctx context.Context, d rolloutDraft) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	pushed := false
	return b.commitFresh(ctx, func(v view) (change gitstore.Change, err error) {
		last, current, err := b.progress(v, d.Service)
		switch {
		case err != nil:
			return change, err
		case last != nil && pushed && last.ID == d.ID && last.Started.Equal(d.Started):
			return change, nil // the reply to the push was lost
		case last != nil && (d.follows == nil || last.ID != d.follows.ID),
			last != nil && current.Yields() != nil && (!d.Automatic || !current.YieldsToRisen(b.serviceNamed(v, d.Service), v.now)):
			return change, errOvertaken
		}
		edits := templates.Edits{Write: map[string]templates.File{}}
		for name, freeze := range d.freezes {
			if !b.reader.IsFrozen(v.templates, name) { // a tenant may have been first
				edits.Remove = append(edits.Remove, freeze.Remove...)
				maps.Copy(edits.Write, freeze.Write)
			}
		}
		pushed = true
		err = addRollout(&change, edits, nil, d.Rollout, "start")
		return change, err
	})
}

func (b *Broker) rolloutWarnings(v view, service *templates.Service, p *rollout.Progress) []string {
	warnings := []string{}
	warn := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(warnings, text) {
			warnings = append(warnings, text)
		}
	}
	switch {
	case p.Redeploy:
	case service.Layout == templates.Linked:
		warn("%s is linked, so an edit of its model reaches every instance at once and this rollout only changes their version: staging and version rollback need `layout: pinned`", service.Name)
	case slices.ContainsFunc(p.Waiting, func(i *lifecycle.Instance) bool { return i.Record.Desired.Linked != "" }):
		warn("some instances are still linked: an edit of the model reaches them at once, and they cannot be rolled back to their present version; this upgrade makes them pinned")
	}
	if b.options.COA {
		warn("COA picks stemcell and release versions itself, from root-deployment.yml, and gives them to every instance at once: no rollout can stage those")
	}
	for _, plan := range slices.Sorted(maps.Keys(p.Target.Versions)) {
		values := service.AtVersion(templates.Values{PlanID: plan}, p.Target.Versions[plan])
		if edited, _ := b.reader.Edited(v.templates, v.models, service, values); len(edited) > 0 { // a model that cannot be read stops its instances
			warn("the model was edited after version %s was frozen, and the edits reach no instance until you raise maintenance_info.version: %s", values.Version, strings.Join(edited, ", "))
		}
	}
	if _, unreadable, _ := b.survey(v); unreadable != nil { // the caller has met any other error
		warn("instances that cannot be read are left out: %v", unreadable)
	}
	return warnings
}
