package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A draft is a rollout that has been tried on a view, and not yet written.
type draft struct {
	*progress
	plan Plan
	// follows is the id of the rollout whose place it takes, if there is one.
	follows completion.Epoq
	// freezes are the models that its instances will need, as they were tried.
	freezes map[string]templates.Edits
}

// These follow the words "no instance of NAME".
var (
	errNoneInScope = errors.New("has the given plan, organization, space and director")
	errNoneCanMove = errors.New("can move, so its rollout does not start")
)

func noneCanMove(plan Plan) error {
	first := plan.LeftBehind[0]
	return fmt.Errorf("no instance of %s %w; the first is %s: %s", plan.Service, errNoneCanMove, first.InstanceID, first.Reason)
}

// newDraft renders every instance, which takes too long to do inside a commit.
func (c Controller) newDraft(ctx context.Context, v fleet.View, svc *service.Service, r record.Rollout, req Request) (d draft, err error) {
	last, current, err := progressOf(v, svc.Name)
	if err != nil {
		return d, err
	}
	list, err := v.List()
	if err != nil {
		return d, err
	}
	r = newRecord(r, last, v.Now)
	var occupied error
	if current != nil {
		occupied, d.follows = current.makeWayFor(r, svc, v.Now), current.ID
		r.FailedBefore = current.Failed
		r.FailedVersions = lifecycle.RefusedVersions(current.Rollout, list.Instances, v.Now)
		r.Unanswered = current.allUnanswered(list.Instances, v.Now)
	}
	if occupied != nil && !req.DryRun {
		return d, occupied
	}
	covered := slices.DeleteFunc(list.Instances, func(i lifecycle.Instance) bool { return !covers(&r, accountOf(&i, v.Now)) })
	if len(covered) == 0 && r.Scope.PlanID+r.Scope.Organization+r.Scope.Space+r.Scope.Director != "" {
		return d, fmt.Errorf("no instance of %s %w", svc.Name, errNoneInScope)
	}
	if current != nil {
		r.FailedCanaries = current.unprovenCanaries(v, &r, covered)
	}
	if len(r.FailedCanaries) > 0 {
		r.Resumed = r.Started
	}
	addHealth(v, r, covered)
	d.progress, d.freezes = observe(r, covered, v.Now, list.UnreadableOf(r.Service)...), map[string]templates.Edits{}
	d.plan = Plan{Service: r.Service, Redeploy: r.Redeploy, Recreate: r.Recreate, Policy: r.Policy, Moves: []Move{}, Warnings: c.warnings(v, svc, d.progress, list)}
	if occupied != nil {
		d.plan.Warnings = append(d.plan.Warnings, occupied.Error())
	}
	for _, id := range r.FailedCanaries {
		d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf("the canary %s has failed at this version, so no other instance moves until it is seen healthy", id))
	}
	for n := range covered {
		d.nameIfOutOfReach(svc, accountOf(&covered[n], v.Now), v.Now)
	}
	if err := c.tryMoves(ctx, v, svc, &d, req); err != nil {
		return d, err
	}
	d.UpdateState(v.Now)
	status := statusOf(v, d.progress)
	d.Total, d.plan.Version, d.plan.LeftBehind = status.Counts.Total+len(r.FailedCanaries), status.Version, status.LeftBehind
	d.plan.Names = namesOf(v, status.LeftBehind)
	switch {
	case len(d.plan.Moves) == 0 && len(d.plan.LeftBehind) > 0:
		// Nothing is frozen, so a model that is at fault can be fixed under the same version.
		return d, noneCanMove(d.plan)
	case len(d.plan.Moves) == 0 && !r.Automatic:
		d.Total = 0
	case d.State == record.RolloutStopped && !r.Automatic:
		return d, fmt.Errorf("no instance of %s that would move is in the canary organization %q", svc.Name, r.Policy.CanaryOrganization)
	}
	return d, nil
}

const progressInterval = 2 * time.Second

const variablesWarning = "some disks depend on variables in CredHub, which the pipeline judges before each deploy; --allow-destructive skips that"

// tryMoves fills in a draft's moves, and leaves behind the instances that could not make theirs.
func (c Controller) tryMoves(ctx context.Context, v fleet.View, svc *service.Service, d *draft, req Request) error {
	var canaries, others []Move
	differences, differ := map[string][]string{}, render.Differ{View: v, Service: svc}
	turns := d.turns(svc, v.Now)
	d.Waiting = nil
	said := c.Fleet.Now()
	for n, turn := range turns {
		if err := ctx.Err(); err != nil {
			return err
		}
		if now := c.Fleet.Now(); req.Progress != nil && now.Sub(said) >= progressInterval {
			said = now
			fmt.Fprintf(req.Progress, "Tried %d of %d instances.\n", n, len(turns))
		}
		id := turn.InstanceID
		from, step, err := c.tryMove(v, svc, d.Rollout, turn)
		if err != nil {
			reason, _ := lifecycle.Reason(err)
			d.Leave(id, reason)
			continue
		}
		d.Waiting = append(d.Waiting, turn.waiter)
		if len(step.LeftToPipeline) > 0 && !slices.Contains(d.plan.Warnings, variablesWarning) {
			d.plan.Warnings = append(d.plan.Warnings, variablesWarning)
		}
		to := step.Record.Desired
		if _, known := d.freezes[to.Frozen]; !known {
			var edits templates.Edits
			if err := v.Reader.Freeze(&edits, v.Templates, v.Models, svc, to); err != nil {
				return err
			}
			d.freezes[to.Frozen] = edits
		}
		move := Move{InstanceID: id, Name: to.Name, PlanID: to.PlanID, Plan: svc.PlanName(to.PlanID), From: from.Version, To: to.Version, Busy: turn.busy, Destructive: step.Losses.String()}
		if before := step.Record.Last().PreUpgrade; before != nil {
			move.PreUpgrade = strings.Join(before.Errands, ", ")
		}
		if turn.opens.After(v.Now) {
			move.NotBefore = turn.opens
		}
		if req.DryRun {
			differences[id] = differ.Difference(step.Record, from)
		}
		move.Canary = turn.canary && len(d.Canaries)+len(canaries) < d.Policy.Canaries
		if move.Canary {
			canaries = append(canaries, move)
		} else {
			others = append(others, move)
		}
	}
	d.plan.Moves = append(append(d.plan.Moves, canaries...), others...)
	if req.DryRun {
		d.plan.group(differences)
	}
	return nil
}

// tryMove returns an instance's applied values, and a step that is rendered but
// not made. A busy instance is tried as if its operation had succeeded.
func (c Controller) tryMove(v fleet.View, svc *service.Service, r record.Rollout, turn turn) (from record.Values, s trial, err error) {
	if turn.refusal != nil {
		return from, s, turn.refusal
	}
	i, err := v.InstanceWithValues(turn.InstanceID)
	if err != nil {
		return from, s, err
	}
	i = new(secret.Sealer).Instance(i, svc) // or the difference could show a secret
	if turn.busy && !turn.failed {
		from = i.Running(v.Now)
		i = i.AsIfReady()
		if !r.Redeploy && !r.Target.Above(i.Record.Desired) {
			s.Record = i.Record // its tenant is upgrading it
			return from, s, nil
		}
	}
	if s, err = c.tryStep(v, r, i, svc); err == nil {
		_, err = c.Instances.Place(v, i, s.Record, svc)
	}
	return i.Running(v.Now), s, err
}
