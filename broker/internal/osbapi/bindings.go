package osbapi

import (
	"cmp"
	"context"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

func refOf(ctx context.Context, id, bindingID string) binding.Ref {
	return binding.Ref{InstanceID: id, BindingID: bindingID, Identity: stateOf(ctx).request.Header.Get(identityHeader), Async: acceptsIncomplete(ctx)}
}

func (o osb) Bind(ctx context.Context, id, bindingID string, details domain.BindDetails, _ bool) (domain.Binding, error) {
	parameters, err := params.Parse(details.RawParameters)
	if err != nil {
		return domain.Binding{}, failure(ctx, lifecycle.Invalid(err))
	}
	if _, err := parseContext(details.RawContext); err != nil {
		return domain.Binding{}, failure(ctx, err)
	}
	resource := cmp.Or(details.BindResource, &domain.BindResource{})
	if err := checkNames("The app and the credential client", resource.AppGuid, details.AppGUID, resource.CredentialClientID); err != nil {
		return domain.Binding{}, failure(ctx, err)
	}
	answer, err := o.Bindings.Bind(ctx, binding.Request{
		Ref: refOf(ctx, id, bindingID), ServiceID: details.ServiceID, PlanID: details.PlanID, Parameters: parameters,
		App: cmp.Or(resource.AppGuid, details.AppGUID), Route: resource.Route, Client: resource.CredentialClientID,
		Body: stateOf(ctx).body.raw,
	})
	return domain.Binding{
		IsAsync:         answer.Pending,
		AlreadyExists:   answer.Existed,
		OperationData:   answer.Operation,
		Credentials:     answer.Credentials,
		SyslogDrainURL:  answer.SyslogDrainURL,
		RouteServiceURL: answer.RouteServiceURL,
		VolumeMounts:    answer.VolumeMounts,
		Endpoints:       answer.Endpoints,
		Metadata:        answer.Metadata,
	}, failure(ctx, err)
}

func (o osb) Unbind(ctx context.Context, id, bindingID string, _ domain.UnbindDetails, _ bool) (domain.UnbindSpec, error) {
	answer, err := o.Bindings.Unbind(ctx, refOf(ctx, id, bindingID))
	return domain.UnbindSpec{IsAsync: answer.Pending, OperationData: answer.Operation}, failure(ctx, err)
}

func (o osb) GetBinding(ctx context.Context, id, bindingID string, _ domain.FetchBindingDetails) (domain.GetBindingSpec, error) {
	answer, err := o.Bindings.Fetch(ctx, refOf(ctx, id, bindingID))
	return domain.GetBindingSpec{
		Credentials:     answer.Credentials,
		SyslogDrainURL:  answer.SyslogDrainURL,
		RouteServiceURL: answer.RouteServiceURL,
		VolumeMounts:    answer.VolumeMounts,
		Endpoints:       answer.Endpoints,
		Metadata:        answer.Metadata,
		Parameters:      answer.Parameters,
	}, failure(ctx, err)
}

func (o osb) LastBindingOperation(ctx context.Context, id, bindingID string, details domain.PollDetails) (domain.LastOperation, error) {
	answer, err := o.Bindings.Poll(ctx, refOf(ctx, id, bindingID), details.OperationData)
	return domain.LastOperation{State: answer.State, Description: answer.Description}, failure(ctx, err)
}
