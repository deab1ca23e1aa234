package extension

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// Forward passes a request on to the instance's nested broker, if the extension's
// document allows it. accept and identity are the only headers that pass.
func (t Target) Forward(ctx context.Context, brokers nested.Brokers, request openapi.Request, accept, identity string) (nested.Answer, error) {
	broker, call, err := t.prepare(ctx, brokers, request)
	if err != nil {
		return nested.Answer{}, err
	}
	call.Accept, call.Identity = accept, identity
	answer, err := broker.Forward(ctx, call)
	if err != nil {
		return nested.Answer{}, lifecycle.UpstreamError{Cause: err}
	}
	return answer, nil
}

// Check returns the error with which Forward would send nothing. It does not use the network.
func (t Target) Check(ctx context.Context, brokers nested.Brokers, request openapi.Request) error {
	_, _, err := t.prepare(ctx, brokers, request)
	return err
}

func (t Target) prepare(ctx context.Context, brokers nested.Brokers, request openapi.Request) (broker nested.Instance, call nested.Forwarded, _ error) {
	if err := lifecycle.Bind(t.State(t.View.Now)); err != nil {
		return broker, call, t.View.UnlessStale(err)
	}
	if !t.Record.HasNestedBroker() {
		return broker, call, lifecycle.Refuse(lifecycle.NotFound, "The instance is older than this extension. Upgrade it first.")
	}
	document, err := Document(t.View.Models, t.Service, t.Extension)
	if err != nil {
		return broker, call, err
	}
	path, body, err := document.Admit(ctx, request)
	if err != nil {
		return broker, call, err
	}
	if request.Method != http.MethodGet {
		if err := t.excludeRuns(); err != nil {
			return broker, call, err
		}
	}
	broker, err = brokers.For(t.View, t.Record)
	if err != nil {
		return broker, call, lifecycle.UpstreamError{Cause: err}
	}
	// The service file was checked for this, but it may have changed since the instance was made.
	base, own := t.Extension.Proxy.PathOf(t.Record.InstanceID)
	if t.Record.Hosted() && !own {
		return broker, call, fmt.Errorf("%s: the proxy of %s would act on the parent of %s: put ((instance_id)) in its path", t.Service.Name, t.Extension.Name(), t.Record.InstanceID)
	}
	return broker, nested.Forwarded{Method: request.Method, Target: base + path, Body: body, ContentType: request.ContentType}, nil
}

// excludeRuns refuses a call that may change data, such as a restore, while the
// instance, its parent or a child has a run, such as a backup.
func (t Target) excludeRuns() error {
	v, id := t.View, t.Record.InstanceID
	family, err := v.Family(t.Record)
	if err != nil {
		return err
	}
	for _, member := range family {
		if v.Stale != nil && mayHaveRuns(v.ServiceOf(member)) {
			return v.Stale
		}
		run, err := v.ActiveRun(member.InstanceID)
		if err != nil {
			return err
		}
		if run != nil {
			return run.Busy(id)
		}
	}
	return nil
}

// mayHaveRuns is true of nil, a service that is not known.
func mayHaveRuns(svc *service.Service) bool {
	return svc == nil || slices.ContainsFunc(svc.Extensions, func(e service.Extension) bool { return e.Proxy == nil })
}

// Call is Forward for an operator. address is a path and query as in a URL, and body is JSON or empty.
func (t Target) Call(ctx context.Context, brokers nested.Brokers, method, address string, body []byte) (nested.Answer, error) {
	path, query, _ := strings.Cut(strings.TrimPrefix(address, "/"), "?")
	request := openapi.Request{Method: method, Steps: openapi.Steps(path, true), Query: query, Body: body}
	if len(body) > 0 {
		request.ContentType = "application/json"
	}
	return t.Forward(ctx, brokers, request, "", "")
}
