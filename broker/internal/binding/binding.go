// Package binding makes, fetches and removes bindings. A Binder makes the checks that
// all of them need, and hands the request to the instance's provider.
package binding

import (
	"cmp"
	"context"
	"errors"

	"github.com/epoq-broker/epoq/broker/internal/adapter"
	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/outbound"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Binder answers the requests about bindings. Besides refusals, its methods
// return a *nested.RefusedError where a nested broker has refused the request.
type Binder struct {
	Fleet    *fleet.Fleet
	Brokers  nested.Brokers
	Vaults   *secret.Vaults
	Servers  *deployed.Servers
	Adapters adapter.Set
	// UnderWay counts the binds and unbinds that wait for a database or an adapter.
	UnderWay *outbound.Calls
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
	// Body is the request as sent, for a nested broker or an adapter.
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

// provider is the only place that chooses. A binding that is on record stays with the way in which it was made,
// whatever version its instance has since. The template also stands for a service that is broken or has changed.
func (t target) provider() (provider, error) {
	stored, err := t.recordIn(t.View)
	switch {
	case stored != nil && stored.Secret != "":
		return made{t, t.makerOf(stored)}, nil
	case stored != nil && stored.Request != "":
		return template{t}, nil
	case t.Record.HasNestedBroker(): // whose answers rest on no note
		return nestedBroker{t}, nil
	case stored != nil:
		return template{t}, err
	}
	if p := t.providerOfNew(); p != nil {
		return p, err
	}
	return template{t}, err
}

// providerOfNew returns the way in which the instance makes a new binding, or nil if it has none.
// It goes by the instance, and not by its service alone, since a child's way comes from its parent.
func (t target) providerOfNew() provider {
	switch {
	case t.Record.HasNestedBroker():
		return nestedBroker{t}
	case t.HasDatabase():
		return made{t, &databaseUser{target: t}}
	case t.HasAdapter():
		return made{t, &adapterBinding{target: t}}
	case t.Service != nil && t.Service.Credentials != nil:
		return template{t}
	}
	return nil
}

// makerOf returns the maker of a binding that has a Secret.
func (t target) makerOf(binding *record.Binding) maker {
	if binding.Adapter != "" {
		return &adapterBinding{target: t}
	}
	return &databaseUser{target: t}
}

// A target is the binding that a request names, its instance, and what a provider may call.
type target struct {
	Binder
	deployed.Instance
	Ref
}

// lookUp returns the provider of a binding, if the instance's state allows the request.
func (b Binder) lookUp(ctx context.Context, ref Ref, allows func(lifecycle.State) error) (provider, error) {
	v, i, err := b.Fleet.LookUp(ctx, ref.InstanceID, allows)
	if err != nil {
		return nil, err
	}
	t, err := b.targetOf(v, i, ref)
	if err != nil {
		return nil, err
	}
	return t.provider()
}

func (b Binder) targetOf(v fleet.View, i lifecycle.Instance, ref Ref) (target, error) {
	vault, err := b.Vaults.Of(i.Record)
	if err != nil {
		return target{}, err
	}
	t := target{Binder: b, Instance: deployed.Of(v, vault, i), Ref: ref}
	if t.Frozen { // the record's settings are the desired version's, which may have failed to deploy
		t.Record = new(*i.Record)
		t.Record.Settings.NestedBroker = *cmp.Or(t.Service.NestedBroker, &record.NestedBroker{})
	}
	return t, nil
}

// Bind makes a binding, or finds that it exists.
func (b Binder) Bind(ctx context.Context, req Request) (Answer, error) {
	v, i, stateErr := b.Fleet.LookUp(ctx, req.InstanceID, lifecycle.Bind)
	if v.Models == nil { // git cannot be read
		return Answer{}, stateErr
	}
	// Ids that the catalog lacks are wrong whatever the instance's state.
	svc, err := v.Service(req.ServiceID)
	switch {
	case err != nil:
		return Answer{}, err
	case svc.Plan(req.PlanID) == nil && !i.HasPlan(req.PlanID):
		return Answer{}, lifecycle.UnknownPlan(svc, req.PlanID)
	case stateErr != nil:
		return Answer{}, stateErr
	case req.ServiceID != i.Record.ServiceID:
		return Answer{}, lifecycle.OtherService()
	}
	t, err := b.targetOf(v, i, req.Ref)
	if err != nil {
		return Answer{}, err
	}
	if err := t.admitsBind(svc, req.Parameters); err != nil {
		return Answer{}, err
	}
	p, err := t.provider()
	if err != nil {
		return Answer{}, err
	}
	return p.bind(ctx, req)
}

// admitsBind refuses a binding that the instance's plan and version do not allow. offered is the service as the catalog has it.
func (t target) admitsBind(offered *service.Service, parameters map[string]any) error {
	planID := t.Running(t.View.Now).PlanID
	if !t.Service.Bindable(planID) {
		return lifecycle.Refuse(lifecycle.InvalidRequest, "The instance's plan is not bindable.")
	}
	if plan := t.Service.Plan(planID); plan != nil {
		schema := plan.Schemas.Binding.Create
		if err := schema.Validate(schema.Fill(parameters)); err != nil {
			return lifecycle.Invalid(err)
		}
	}
	if t.providerOfNew() != nil {
		return nil
	}
	if newest, _ := offered.For(record.Values{PlanID: planID}); newest.HasBindings() {
		return lifecycle.Refuse(lifecycle.InvalidRequest, "The instance is older than the service's support for bindings. Upgrade it first.")
	}
	return lifecycle.Refuse(lifecycle.InvalidRequest, "The service has no way to make bindings: its operator must add database, adapter, nested_broker or credentials to it.")
}

// Unbind removes a binding.
func (b Binder) Unbind(ctx context.Context, ref Ref) (Answer, error) {
	v, i, stateErr := b.Fleet.LookUp(ctx, ref.InstanceID, lifecycle.Unbind)
	deleted := i.Record != nil && lifecycle.Is(stateErr, lifecycle.Gone)
	if stateErr != nil && !deleted {
		return Answer{}, stateErr
	}
	t, err := b.targetOf(v, i, ref)
	if err != nil {
		return Answer{}, err
	}
	earlier, err := t.mayBeEarlier()
	if err != nil {
		return Answer{}, err
	}
	if earlier {
		return Answer{}, cmp.Or(t.unbindEarlier(ctx), stateErr)
	}
	if deleted {
		return Answer{}, cmp.Or(t.unbindDeleted(ctx), stateErr)
	}
	p, err := t.provider()
	if err != nil {
		return Answer{}, err
	}
	return p.unbind(ctx)
}

// unbindDeleted revokes what a binding of a deleted instance has of its own, since that may be retained and
// brought back. The platform is told that the binding is gone as soon as git has that it must go.
func (t target) unbindDeleted(ctx context.Context) error {
	stored, err := t.recordIn(t.View)
	if stored == nil || stored.Secret == "" {
		return err
	}
	_, err = made{t, t.makerOf(stored)}.unbind(ctx)
	if errors.As(err, &unfinishedRemoval{}) {
		return nil
	}
	return err
}

// Fetch returns a binding.
func (b Binder) Fetch(ctx context.Context, ref Ref) (Answer, error) {
	p, err := b.lookUp(ctx, ref, lifecycle.FetchBinding)
	if err != nil {
		return Answer{}, err
	}
	return p.fetch(ctx)
}

// Poll returns the state of an operation on a binding.
func (b Binder) Poll(ctx context.Context, ref Ref, operation string) (Answer, error) {
	p, err := b.lookUp(ctx, ref, lifecycle.PollBinding)
	if err != nil {
		return Answer{}, err
	}
	return p.poll(ctx, operation)
}
