package check

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Diff compares a working copy with the remote, and tries it on every instance. It writes nothing.
func (k Checker) Diff(ctx context.Context, checkout fs.FS, rollouts rollout.Controller) (Preview, error) {
	live, err := k.Fleet.Fresh(ctx)
	if err != nil {
		return Preview{}, err
	}
	next := live.Trying(checkout)
	p, err := compare(sourceOf(live), sourceOf(next), true)
	if err != nil {
		return p, err
	}
	catalog, err := next.Reader.Catalog(next.Models)
	if err != nil {
		return p, err
	}
	conflicts, _, err := k.catalogConflicts(ctx, live, catalog) // check warns of a Cloud Controller that cannot be read
	if err != nil {
		return p, err
	}
	note(&p.Errors, conflicts...)
	instances, _, err := running(live) // stranded names the unreadable
	if err != nil {
		return p, err
	}
	stranded, err := k.stranded(live, next)
	if err != nil {
		return p, err
	}
	p.LeftBehind = append(p.LeftBehind, stranded...)
	t := fleetTrial{Preview: &p, live: live, next: next, affected: map[string]Affected{}, stranded: map[string]bool{}}
	for _, group := range p.LeftBehind {
		for _, i := range group.Instances {
			t.stranded[i.InstanceID] = true
		}
	}
	for _, i := range instances {
		t.affected[i.Record.InstanceID] = Affected{i.Record.InstanceID, i.Running(live.Now).Name}
		svc := next.ServiceOf(i.Record)
		if svc == nil {
			continue
		}
		t.tryChangedOverrides(i, t.withAllSecrets(svc))
		if i.Record.Desired.Linked != "" {
			t.tryLinked(i, t.withAllSecrets(svc))
		}
	}
	for _, change := range slices.Clone(p.Services) {
		if svc := next.ServiceNamed(change.Service); svc != nil {
			plan, err := rollouts.Preview(ctx, next, t.withAllSecrets(svc))
			if err != nil {
				return p, fmt.Errorf("trying the upgrade of %s: %w", svc.Name, err)
			}
			t.addUpgrades(plan, svc)
		}
	}
	return p, nil
}

// A fleetTrial adds the instances to a preview.
type fleetTrial struct {
	*Preview
	live, next fleet.View
	affected   map[string]Affected // by id
	stranded   map[string]bool
}

// withAllSecrets also hides the parameters that are secret today, and that the change would make plain.
func (t fleetTrial) withAllSecrets(svc *service.Service) *service.Service {
	today, _ := t.live.Service(svc.Catalog.ID) // a new service has none, and no instances
	return svc.WithSecretsOf(today)
}

// tryLinked compares the manifests of an instance that follows the live model.
func (t fleetTrial) tryLinked(i lifecycle.Instance, svc *service.Service) {
	i = new(secret.Sealer).Instance(i, svc) // or the difference could show a secret
	rec, instance := i.Record, t.affected[i.Record.InstanceID]
	before, after := render.SideOf(t.live, svc, rec), render.SideOf(t.next, svc, rec)
	if before.Err != nil || after.Err != nil {
		return // stranded names a model that is gone
	}
	if maps.EqualFunc(render.Files(before.Model, rec), render.Files(after.Model, rec), bytes.Equal) {
		return
	}
	was, wasErr := before.Manifest()
	is, isErr := after.Manifest()
	if wasErr == nil && isErr != nil {
		addTo(&t.LeftBehind, svc.Name, "linked instances no longer render: "+isErr.Error(), instance)
		return
	}
	for _, loss := range lossesBetween(svc, was, is) {
		addTo(&t.Destructive, svc.Name, "at once, "+loss.String(), instance)
	}
	for _, reason := range staleVariables(was, is) {
		addTo(&t.LeftBehind, svc.Name, reason, instance)
	}
	if lines := render.Between(before, after); len(lines) > 0 {
		t.addDifference(svc.Name, true, lines, instance)
	}
}

func (t fleetTrial) addUpgrades(plan rollout.Plan, svc *service.Service) {
	for _, move := range plan.Moves {
		instance := Affected{move.InstanceID, move.Name}
		if move.Destructive != "" {
			addTo(&t.Destructive, svc.Name, move.Destructive+"; a rollout leaves them behind without --allow-destructive", instance)
		}
		// A linked instance has the new model before its upgrade.
		if lines := plan.Differences[move.Difference-1]; len(lines) > 0 || svc.Layout == record.Pinned {
			t.addDifference(svc.Name, false, lines, instance)
		}
	}
	for _, step := range plan.LeftBehind {
		if !t.stranded[step.InstanceID] {
			addTo(&t.LeftBehind, svc.Name, step.Reason, Affected{step.InstanceID, t.affected[step.InstanceID].Name})
		}
	}
}

func (t fleetTrial) addDifference(svc string, atOnce bool, lines []string, instance Affected) {
	n := slices.IndexFunc(t.Services, func(change ServiceChange) bool { return change.Service == svc })
	if n < 0 {
		n, t.Services = len(t.Services), append(t.Services, ServiceChange{svc, []string{}, []string{}, []PlanChange{}, nil})
	}
	changes := &t.Services[n].Instances
	same := slices.IndexFunc(*changes, func(other InstanceChange) bool {
		return other.AtOnce == atOnce && slices.Equal(other.Difference, lines)
	})
	if same < 0 {
		same, *changes = len(*changes), append(*changes, InstanceChange{AtOnce: atOnce, Difference: lines})
	}
	(*changes)[same].Instances = append((*changes)[same].Instances, instance)
}
