package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// A Repair is a deploy that an operator has asked for.
type Repair struct {
	InstanceID  string          `json:"instance_id"`
	Epoq        completion.Epoq `json:"epoq"`
	FromVersion string          `json:"from_version"`
	ToVersion   string          `json:"to_version"`
	FromPlanID  string          `json:"from_plan_id"`
	ToPlanID    string          `json:"to_plan_id"`
	// Parameters names the top-level parameters that change.
	Parameters []string `json:"changed_parameters"`
}

// Redeploy deploys an instance's values again, under a new epoq. A linked
// instance gets the links that its model needs now.
func (b *Broker) Redeploy(ctx context.Context, id string) (Repair, error) {
	repair, err := b.repair(ctx, id, func(v view, i lifecycle.Instance, service *templates.Service) (lifecycle.Decision, templates.Values, error) {
		decision, err := lifecycle.Redeploy(i, service, v.now)
		return decision, i.Current(v.now), err
	})
	if err != nil {
		return repair, fmt.Errorf("cannot redeploy instance %q: %w", id, err)
	}
	return repair, nil
}

// Rollback returns an instance to the values and the model version from before
// its last change, under a new epoq. force allows a change of plan that the service file refuses.
func (b *Broker) Rollback(ctx context.Context, id string, force bool) (Repair, error) {
	return b.rollBack(ctx, id, func(v view, i lifecycle.Instance, service *templates.Service) (lifecycle.Decision, templates.Values, error) {
		return lifecycle.Rollback(i, service, force, v.now)
	})
}

// RollbackVersion returns an instance to the model version from before its last
// upgrade, with the plan and parameters that it has now.
func (b *Broker) RollbackVersion(ctx context.Context, id string) (Repair, error) {
	return b.rollBack(ctx, id, func(v view, i lifecycle.Instance, service *templates.Service) (lifecycle.Decision, templates.Values, error) {
		return lifecycle.RollbackVersion(i, service, v.now)
	})
}

func (b *Broker) rollBack(ctx context.Context, id string, decide repairer) (Repair, error) {
	repair, err := b.repair(ctx, id, func(v view, i lifecycle.Instance, service *templates.Service) (lifecycle.Decision, templates.Values, error) {
		decision, from, err := decide(v, i, service)
		if err == nil && from.Version != decision.Record.Desired.Version {
			err = b.dropNewErrands(v, service, decision.Record)
		}
		return decision, from, err
	})
	if errors.Is(err, lifecycle.ErrRefusedPlanChange) {
		err = fmt.Errorf("%w; add --force to do it anyway", err)
	}
	if err != nil {
		return repair, fmt.Errorf("cannot roll back instance %q: %w", id, err)
	}
	return repair, nil
}

// dropNewErrands takes from a record the errands that its model never mentions.
// They came with a later version, and would fail every deploy of this one.
func (b *Broker) dropNewErrands(v view, service *templates.Service, record *templates.Record) error {
	model, err := b.reader.Model(v.templates, v.models, service, record.Desired)
	if err != nil {
		return err
	}
	text := bytes.Join(slices.Collect(maps.Values(model.Template())), []byte("\n"))
	for _, errands := range []*[]string{&record.Terms.Errands.PostDeploy, &record.Terms.Errands.PreDelete} {
		*errands = slices.DeleteFunc(slices.Clone(*errands), func(name string) bool { return !bytes.Contains(text, []byte(name)) })
	}
	return nil
}

// A repairer decides a repair of an instance that has a record, and returns the values that it leaves.
type repairer func(view, lifecycle.Instance, *templates.Service) (lifecycle.Decision, templates.Values, error)

func (b *Broker) repair(ctx context.Context, id string, decide repairer) (Repair, error) {
	if b.options.ReadOnly {
		return Repair{}, errReadOnly
	}
	var from templates.Values
	accepted, err := b.accept(ctx, id, func(v view, i lifecycle.Instance) (decision lifecycle.Decision, service *templates.Service, err error) {
		if i.Record == nil {
			return decision, nil, errors.New("there is no record of it")
		}
		if service, err = b.service(v, i.Record.ServiceID); err == nil {
			decision, from, err = decide(v, i, service)
		}
		return decision, service, err
	})
	if reason, refused := rollout.Reason(err); refused {
		err = errors.New(reason)
	}
	if err != nil {
		return Repair{}, err
	}
	to := accepted.Record.Desired
	repair := Repair{id, to.Epoq, from.Version, to.Version, from.PlanID, to.PlanID, []string{}}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(from.Parameters)), slices.Collect(maps.Keys(to.Parameters))) {
		if !reflect.DeepEqual(from.Parameters[key], to.Parameters[key]) && !slices.Contains(repair.Parameters, key) {
			repair.Parameters = append(repair.Parameters, key)
		}
	}
	slices.Sort(repair.Parameters)
	return repair, nil
}
