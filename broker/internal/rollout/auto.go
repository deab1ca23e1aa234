package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// dueAutoUpgrade returns the rollout that auto_upgrade should start, or nil. One is due when a
// service's version has risen above all its rollouts', and its latest has made room.
func dueAutoUpgrade(v fleet.View, svc *service.Service) *record.Rollout {
	if svc == nil || svc.AutoUpgrade == nil {
		return nil
	}
	last, err := v.Reader.Rollout(v.Templates, svc.Name)
	if err != nil {
		return nil
	}
	r := &record.Rollout{Service: svc.Name, Automatic: true, Target: newVersions(svc, last), Policy: svc.AutoUpgrade.Policy()}
	switch {
	case len(r.Target.Versions) == 0:
		return afterHolds(v, svc, last, r)
	case last == nil || (&progress{Rollout: *last}).Replaceable() == nil:
		return r
	}
	if _, current, _ := progressOf(v, svc.Name); current != nil && current.ReplaceableByAutoUpgrade(svc, v.Now) {
		r.Replaced = current.stillAwaited()
		return r
	}
	return nil
}

// stillAwaited returns p and the rollouts that it has replaced, as far as an instance still waits for their versions.
func (p *progress) stillAwaited() []record.ReplacedRollout {
	if p.Policy.Deadline == 0 {
		return nil
	}
	all := append(slices.Clone(p.Replaced), record.ReplacedRollout{Started: p.Started, Versions: p.Target.Versions})
	return slices.DeleteFunc(all, func(r record.ReplacedRollout) bool {
		return !slices.ContainsFunc(p.Waiting, func(w *waiter) bool { return r.Above(&w.from) })
	})
}

// afterHolds makes r the rest of an automatic rollout that has finished without its held or
// unhealthy instances, once one of those could go. It returns nil until then.
func afterHolds(v fleet.View, svc *service.Service, last, r *record.Rollout) *record.Rollout {
	if last == nil || !last.Automatic || last.State != record.RolloutFinished {
		return nil
	}
	rest, choice, due := *last, &record.InstanceChoice{}, false
	// A version that the catalog no longer has may have been withdrawn.
	rest.Target = svc.Target()
	maps.DeleteFunc(rest.Target.Versions, func(plan, version string) bool { return last.Target.Versions[plan] != version })
	for reason, ids := range last.LeftBehind {
		if reason != unhealthyReason && !strings.HasPrefix(reason, lifecycle.HeldPrefix) {
			continue
		}
		for _, id := range ids {
			if i, _ := v.Instance(id); i.Record != nil { // doctor names one that cannot be read
				a := accountOf(new(v.WithHealth(i)), v.Now)
				standing := standingOf(&rest, a)
				if standing == waiting || standing == held {
					choice.Only = append(choice.Only, id)
				}
				due = due || standing == waiting && a.Health().State != assess.IsUnhealthy
			}
		}
	}
	if !due {
		return nil
	}
	slices.Sort(choice.Only)
	r.Target, r.Scope.Instances = rest.Target, choice
	if len(last.Canaries) > 0 || last.Policy.CanaryOrganization == "" { // that organization has had its turn
		r.Policy.CanaryOrganization = ""
	}
	return r
}

// AutoUpgrade starts the rollout that is due, unless another replica does first.
// Its record is written even with no instance to move, so that the version counts
// as seen and an instance that is rolled back later stays so.
func (c Controller) AutoUpgrade(ctx context.Context, name string) error {
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return err
	}
	svc := v.ServiceNamed(name)
	r := dueAutoUpgrade(v, svc)
	if r == nil {
		return nil
	}
	d, err := c.newDraft(ctx, v, svc, *r, Request{})
	if err == nil {
		err = c.commitDrafts(ctx, d)
	}
	switch {
	case errors.Is(err, errOtherRollout):
		return nil
	case err != nil:
		return fmt.Errorf("auto_upgrade: %w", err)
	}
	c.Fleet.Log.Info("auto_upgrade started a rollout", "service", name, "rollout", d.ID.String(), "instances", d.Total, "left_behind", len(d.plan.LeftBehind))
	return nil
}
