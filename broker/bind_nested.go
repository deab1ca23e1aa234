package broker

import (
	"context"
	"errors"
	"net/http"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/nested"
)

// passOn sends a request about a binding to the nested broker, and turns a
// refusal of that broker's into the same refusal of ours.
func (b *Broker) passOn(ctx context.Context, t target, send func(nested.Binding) (nested.Reply, error)) (nested.Reply, error) {
	instance, err := b.nestedClient(t.view, t.Record)
	if err != nil {
		return nested.Reply{}, upstreamError{err} // not 400, which would fail a poll's operation
	}
	reply, err := send(nested.Binding{
		Instance: instance,
		ID:       t.bindingID,
		Identity: exchangeOf(ctx).request.Header.Get(identityHeader),
		Async:    acceptsIncomplete(ctx),
	})
	// A 401 is about our login, and the platform would take it for its own.
	var refused *nested.RefusedError
	if errors.As(err, &refused) && refused.Status != http.StatusUnauthorized {
		return reply, &lifecycle.Refusal{Status: refused.Status, Key: refused.Key, Description: refused.Description}
	} else if err != nil {
		return reply, upstreamError{err}
	}
	return reply, nil
}

func (b *Broker) bindNested(ctx context.Context, t target) (domain.Binding, error) {
	reply, err := b.passOn(ctx, t, func(binding nested.Binding) (nested.Reply, error) {
		return binding.Create(ctx, exchangeOf(ctx).body.raw)
	})
	return domain.Binding{
		IsAsync:         reply.Status == http.StatusAccepted,
		AlreadyExists:   reply.Status == http.StatusOK,
		OperationData:   reply.Operation,
		Credentials:     reply.Credentials,
		SyslogDrainURL:  reply.SyslogDrainURL,
		RouteServiceURL: reply.RouteServiceURL,
		VolumeMounts:    reply.VolumeMounts,
		Endpoints:       reply.Endpoints,
		Metadata:        reply.Metadata,
	}, err
}

func (b *Broker) unbindNested(ctx context.Context, t target) (domain.UnbindSpec, error) {
	reply, err := b.passOn(ctx, t, func(binding nested.Binding) (nested.Reply, error) { return binding.Delete(ctx) })
	return domain.UnbindSpec{IsAsync: reply.Status == http.StatusAccepted, OperationData: reply.Operation}, err
}

func (b *Broker) fetchNested(ctx context.Context, t target) (domain.GetBindingSpec, error) {
	reply, err := b.passOn(ctx, t, func(binding nested.Binding) (nested.Reply, error) { return binding.Fetch(ctx) })
	return domain.GetBindingSpec{
		Credentials:     reply.Credentials,
		SyslogDrainURL:  reply.SyslogDrainURL,
		RouteServiceURL: reply.RouteServiceURL,
		VolumeMounts:    reply.VolumeMounts,
		Endpoints:       reply.Endpoints,
		Metadata:        reply.Metadata,
		Parameters:      reply.Parameters,
	}, err
}

func (b *Broker) pollNested(ctx context.Context, t target, operation string) (domain.LastOperation, error) {
	reply, err := b.passOn(ctx, t, func(binding nested.Binding) (nested.Reply, error) { return binding.Poll(ctx, operation) })
	return domain.LastOperation{State: reply.State, Description: reply.Description}, err
}
