// Package binding makes, fetches and removes bindings: at an instance's nested
// broker, or from its service's credentials template.
package binding

import (
	"cmp"
	"context"
	"errors"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/secret"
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

// An Answer has the fields of any successful answer about a binding.
type Answer struct {
	nested.Reply
	Existed, Pending bool
}

// A target is the binding that a request names, and its instance.
type target struct {
	lifecycle.Instance
	Ref
	service *service.Service // for its plan and version; nil when that is broken or gone
	view    fleet.View
}

func (b Binder) lookUp(ctx context.Context, ref Ref, allows func(lifecycle.State) error) (target, error) {
	v, i, err := b.Fleet.LookUp(ctx, ref.InstanceID, allows)
	if err != nil {
		return target{Instance: i, Ref: ref, view: v}, err
	}
	return targetOf(v, i, ref), nil
}

func targetOf(v fleet.View, i lifecycle.Instance, ref Ref) target {
	t := target{Instance: i, Ref: ref, view: v}
	if svc := v.ServiceOf(i.Record); svc != nil {
		var frozen bool
		t.service, frozen = svc.For(i.Running(v.Now))
		if frozen { // the record's terms are the desired version's, which may have failed to deploy
			t.Record = new(*i.Record)
			t.Record.Terms.NestedBroker = *cmp.Or(t.service.NestedBroker, &record.NestedBroker{})
		}
	}
	return t
}

// Bind makes a binding, or finds that it exists.
func (b Binder) Bind(ctx context.Context, req Request) (Answer, error) {
	t, stateErr := b.lookUp(ctx, req.Ref, lifecycle.Bind)
	if t.view.Models == nil {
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
	current := t.Running(t.view.Now)
	own, _ := svc.For(current)
	if !own.Bindable(current.PlanID) {
		return Answer{}, lifecycle.Refuse(lifecycle.InvalidRequest, "The instance's plan is not bindable.")
	}
	if plan := own.Plan(current.PlanID); plan != nil {
		schema := plan.Schemas.Binding.Create
		if err := schema.Validate(schema.Fill(req.Parameters)); err != nil {
			return Answer{}, lifecycle.Invalid(err)
		}
	}
	switch {
	case t.Record.HasNestedBroker():
		return b.passOn(ctx, t, bind, func(binding nested.Binding) (nested.Reply, error) { return binding.Create(ctx, req.Body) })
	case own.Credentials != nil:
		t.service = own
		return b.bindTemplate(ctx, t, req)
	case svc.NestedBroker != nil, svc.Describe().Settings[current.PlanID].Credentials != nil:
		return Answer{}, lifecycle.Refuse(lifecycle.InvalidRequest, "The instance is older than the service's support for bindings. Upgrade it first.")
	}
	return Answer{}, lifecycle.Refuse(lifecycle.InvalidRequest, "The service has no way to make bindings: its operator must add nested_broker or credentials to it.")
}

// Unbind removes a binding.
func (b Binder) Unbind(ctx context.Context, ref Ref) (Answer, error) {
	switch t, err := b.lookUp(ctx, ref, lifecycle.Unbind); {
	case err != nil:
		return Answer{}, err
	case t.Record.HasNestedBroker():
		return b.passOn(ctx, t, unbind, func(binding nested.Binding) (nested.Reply, error) { return binding.Delete(ctx) })
	default:
		return Answer{}, b.unbindTemplate(ctx, t)
	}
}

// Fetch returns a binding.
func (b Binder) Fetch(ctx context.Context, ref Ref) (Answer, error) {
	switch t, err := b.lookUp(ctx, ref, lifecycle.FetchBinding); {
	case err != nil:
		return Answer{}, err
	case t.Record.HasNestedBroker():
		return b.passOn(ctx, t, fetch, func(binding nested.Binding) (nested.Reply, error) { return binding.Fetch(ctx) })
	default:
		credentials, err := b.fetchTemplate(ctx, t)
		return Answer{Reply: nested.Reply{Credentials: credentials}}, err
	}
}

// Poll returns the state of an operation on a binding.
func (b Binder) Poll(ctx context.Context, ref Ref, operation string) (Answer, error) {
	switch t, err := b.lookUp(ctx, ref, lifecycle.PollBinding); {
	case err != nil:
		return Answer{}, err
	case t.Record.HasNestedBroker():
		return b.passOn(ctx, t, poll, func(binding nested.Binding) (nested.Reply, error) { return binding.Poll(ctx, operation) })
	default: // these bindings are made and removed at once
		_, err := t.recorded(lifecycle.Gone)
		return Answer{Reply: nested.Reply{State: domain.Succeeded}}, err
	}
}

// passOn sends a request about a binding to the nested broker.
func (b Binder) passOn(ctx context.Context, t target, asked verb, send func(nested.Binding) (nested.Reply, error)) (Answer, error) {
	instance, err := b.Brokers.For(t.view, t.Record)
	if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err} // a SetupError would fail a poll's operation
	}
	reply, err := send(nested.Binding{Instance: instance, ID: t.BindingID, Identity: t.Identity, Async: t.Async})
	b.note(ctx, t, asked, reply, err)
	// The platform would take a refusal of our login for one of its own.
	if refused, ok := errors.AsType[*nested.RefusedError](err); ok && !refused.AboutLogin() {
		refused.Description = b.Vault.Quotable(ctx, t.view, t.Record, refused.Description)
		return Answer{}, refused
	} else if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err}
	}
	reply.Description = b.Vault.Quotable(ctx, t.view, t.Record, reply.Description)
	return Answer{reply, reply.Existed(), reply.Pending()}, nil
}
