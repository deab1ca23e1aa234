package broker

import (
	"context"
	"net/http"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates"
)

// A target is the binding that a request names, and its instance.
type target struct {
	lifecycle.Instance
	bindingID string
	service   *templates.Service // nil when that is broken or gone
	view      view
}

func (b *Broker) target(ctx context.Context, id, bindingID string, allows func(lifecycle.State) error) (target, error) {
	v, i, err := b.lookUp(ctx, id, allows)
	if err != nil {
		return target{view: v, Instance: i}, err
	}
	return target{Instance: i, bindingID: bindingID, service: b.serviceOf(v, i.Record), view: v}, nil
}

func (o osb) Bind(ctx context.Context, id, bindingID string, details domain.BindDetails, _ bool) (domain.Binding, error) {
	binding, err := o.bind(ctx, id, bindingID, details)
	return binding, failure(ctx, err)
}

func (b *Broker) bind(ctx context.Context, id, bindingID string, details domain.BindDetails) (domain.Binding, error) {
	parameters, err := params.Parse(details.RawParameters)
	if err != nil {
		return domain.Binding{}, lifecycle.Invalid(err)
	}
	if _, err := parseContext(details.RawContext); err != nil {
		return domain.Binding{}, err
	}
	t, stateErr := b.target(ctx, id, bindingID, lifecycle.Bind)
	if t.view.models == nil {
		return domain.Binding{}, stateErr
	}
	// Ids that the catalog lacks are wrong whatever the instance's state.
	service, err := b.service(t.view, details.ServiceID)
	switch {
	case err != nil:
		return domain.Binding{}, err
	case service.Plan(details.PlanID) == nil && !t.HasPlan(details.PlanID):
		return domain.Binding{}, lifecycle.UnknownPlan(service, details.PlanID)
	case stateErr != nil:
		return domain.Binding{}, stateErr
	case details.ServiceID != t.Record.ServiceID:
		return domain.Binding{}, lifecycle.OtherService()
	}
	t.service = service
	planID := t.Current(t.view.now).PlanID
	if !service.Bindable(planID) {
		return domain.Binding{}, lifecycle.Refuse(http.StatusBadRequest, "The instance's plan is not bindable.")
	}
	if plan := service.Plan(planID); plan != nil {
		schema := plan.Schemas.Binding.Create
		if err := schema.Validate(schema.Fill(parameters)); err != nil {
			return domain.Binding{}, lifecycle.Invalid(err)
		}
	}
	switch {
	case t.Record.HasNestedBroker():
		return b.bindNested(ctx, t)
	case service.Credentials != nil:
		return b.bindTemplate(ctx, t, details, parameters)
	case service.NestedBroker != nil:
		return domain.Binding{}, lifecycle.Refuse(http.StatusBadRequest, "The instance is older than the service's support for bindings. Upgrade it first.")
	}
	return domain.Binding{}, lifecycle.Refuse(http.StatusBadRequest, "The service has no way to make bindings: its operator must add nested_broker or credentials to it.")
}

func (o osb) Unbind(ctx context.Context, id, bindingID string, _ domain.UnbindDetails, _ bool) (spec domain.UnbindSpec, err error) {
	t, err := o.target(ctx, id, bindingID, lifecycle.Unbind)
	if err == nil && t.Record.HasNestedBroker() {
		spec, err = o.unbindNested(ctx, t)
	} else if err == nil {
		err = o.unbindTemplate(ctx, t)
	}
	return spec, failure(ctx, err)
}

func (o osb) GetBinding(ctx context.Context, id, bindingID string, _ domain.FetchBindingDetails) (spec domain.GetBindingSpec, err error) {
	t, err := o.target(ctx, id, bindingID, lifecycle.FetchBinding)
	if err == nil && t.Record.HasNestedBroker() {
		spec, err = o.fetchNested(ctx, t)
	} else if err == nil {
		spec.Credentials, err = o.fetchTemplate(ctx, t)
	}
	return spec, failure(ctx, err)
}

func (o osb) LastBindingOperation(ctx context.Context, id, bindingID string, details domain.PollDetails) (last domain.LastOperation, err error) {
	t, err := o.target(ctx, id, bindingID, lifecycle.PollBinding)
	if err == nil && t.Record.HasNestedBroker() {
		last, err = o.pollNested(ctx, t, details.OperationData)
	} else if err == nil { // these bindings are made and removed at once
		last.State = domain.Succeeded
		_, err = o.recorded(t, http.StatusGone)
	}
	return last, failure(ctx, err)
}
