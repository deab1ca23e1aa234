// Package binding makes, fetches and removes bindings. A Binder makes the checks that
// all of them need, and hands the request to the instance's provider.
package binding

import (
	"cmp"
	"context"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Binder answers the requests about bindings. Besides refusals, its methods
// return a *nested.RefusedError where a nested broker has refused the request.
type Binder struct {
	Fleet   *fleet.Fleet
	Brokers nested.Brokers
	Vault   *secret.Vault
	// PlatformCredHubs are those at which apps resolve references, by the name of their platform.
	PlatformCredHubs map[string]*credhub.Client
}

// A Ref names a binding, as one of the platform's requests does.
type Ref struct {
	InstanceID, BindingID string
	Identity              string // the request's originating identity
	Async                 bool   // the platform accepts an incomplete answer
}

// A Request asks for a binding.
type Request struct {
	Ref
	ServiceID, PlanID string
	Parameters        map[string]any
	// Who the credentials are for.
	App, Route, Client string
	// Body is the request as sent, for a nested broker.
	Body []byte
}

// An Answer has the fields of any successful answer, which are the same as from a nested broker.
type Answer = nested.Reply

// A provider is one way to make bindings. Its value stands for the one binding that a request names.
// One whose bindings Epoq itself must remember keeps them with the methods in records.go.
type provider interface {
	// bind and unbind may be repeated, also on another replica.
	bind(ctx context.Context, req Request) (Answer, error)
	unbind(ctx context.Context) (Answer, error)
	fetch(ctx context.Context) (Answer, error)
	poll(ctx context.Context, operation string) (Answer, error)
}

// provider is the only place that chooses. The template also stands for a service
// that is broken or has changed, since its bindings must still be removed.
func (t target) provider() provider {
	if t.Record.HasNestedBroker() {
		return nestedBroker{t}
	}
	return template{t}
}

// A target is the binding that a request names, its instance, and what a provider may call.
type target struct {
	Binder
	lifecycle.Instance
	Ref
	service *service.Service // for its plan and version; nil when that is broken or gone
	view    fleet.View
}

func (b Binder) lookUp(ctx context.Context, ref Ref, allows func(lifecycle.State) error) (target, error) {
	v, i, err := b.Fleet.LookUp(ctx, ref.InstanceID, allows)
	if err != nil {
		return target{Instance: i, view: v}, err
	}
	return b.targetOf(v, i, ref), nil
}

func (b Binder) targetOf(v fleet.View, i lifecycle.Instance, ref Ref) target {
	t := target{Binder: b, Instance: i, Ref: ref, view: v}
	if svc := v.ServiceOf(i.Record); svc != nil {
		var frozen bool
		t.service, frozen = svc.For(i.Running(v.Now))
		if frozen { // the record's settings are the desired version's, which may have failed to deploy
			t.Record = new(*i.Record)
			t.Record.Settings.NestedBroker = *cmp.Or(t.service.NestedBroker, &record.NestedBroker{})
		}
	}
	return t
}

// Bind makes a binding, or finds that it exists.
func (b Binder) Bind(ctx context.Context, req Request) (Answer, error) {
	t, stateErr := b.lookUp(ctx, req.Ref, lifecycle.Bind)
	if t.view.Models == nil { // git cannot be read
		return Answer{}, stateErr
	}
	// Ids that the catalog lacks are wrong whatever the instance's state.
	svc, err := t.view.Service(req.ServiceID)
	switch {
	case err != nil:
		return Answer{}, err
	case svc.Plan(req.PlanID) == nil && !t.HasPlan(req.PlanID):
		return Answer{}, lifecycle.UnknownPlan(svc, req.PlanID)
	case stateErr != nil:
		return Answer{}, stateErr
	case req.ServiceID != t.Record.ServiceID:
		return Answer{}, lifecycle.OtherService()
	}
	if t.service, err = t.bindable(svc, req.Parameters); err != nil {
		return Answer{}, err
	}
	return t.provider().bind(ctx, req)
}

// bindable returns the service as of the plan and version that the instance runs, if that allows a binding with the parameters.
func (t target) bindable(svc *service.Service, parameters map[string]any) (*service.Service, error) {
	current := t.Running(t.view.Now)
	own, _ := svc.For(current)
	if !own.Bindable(current.PlanID) {
		return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The instance's plan is not bindable.")
	}
	if plan := own.Plan(current.PlanID); plan != nil {
		schema := plan.Schemas.Binding.Create
		if err := schema.Validate(schema.Fill(parameters)); err != nil {
			return nil, lifecycle.Invalid(err)
		}
	}
	if t.Record.HasNestedBroker() || own.Credentials != nil {
		return own, nil
	}
	if svc.NestedBroker != nil || svc.Describe().Settings[current.PlanID].Credentials != nil {
		return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The instance is older than the service's support for bindings. Upgrade it first.")
	}
	return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The service has no way to make bindings: its operator must add nested_broker or credentials to it.")
}

// Unbind removes a binding.
func (b Binder) Unbind(ctx context.Context, ref Ref) (Answer, error) {
	t, err := b.lookUp(ctx, ref, lifecycle.Unbind)
	if err != nil {
		return Answer{}, err
	}
	return t.provider().unbind(ctx)
}

// Fetch returns a binding.
func (b Binder) Fetch(ctx context.Context, ref Ref) (Answer, error) {
	t, err := b.lookUp(ctx, ref, lifecycle.FetchBinding)
	if err != nil {
		return Answer{}, err
	}
	return t.provider().fetch(ctx)
}

// Poll returns the state of an operation on a binding.
func (b Binder) Poll(ctx context.Context, ref Ref, operation string) (Answer, error) {
	t, err := b.lookUp(ctx, ref, lifecycle.PollBinding)
	if err != nil {
		return Answer{}, err
	}
	return t.provider().poll(ctx, operation)
}
