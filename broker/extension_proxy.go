package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/templates"
)

// documentOf returns an extension's OpenAPI document.
func documentOf(models fs.FS, service *templates.Service, e *templates.Extension) (*openapi.Document, error) {
	if e.Proxy == nil {
		return openapi.Parse(openapi.Runs)
	}
	var document *openapi.Document
	data, err := fs.ReadFile(models, e.Proxy.OpenAPI)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("does not exist; its path starts at the top of the templates repository")
	} else if err == nil {
		document, err = openapi.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the extension %s: %s %w", service.Name, e.Name(), e.Proxy.OpenAPI, err)
	}
	return document, nil
}

// extensions notes the OpenAPI documents of a service that are missing or invalid.
func (c *checker) extensions(service *templates.Service) {
	for n := range service.Extensions {
		if _, err := documentOf(c.models, service, &service.Extensions[n]); err != nil {
			note(&c.Errors, err)
		}
	}
}

// forward passes a request on to the instance's nested broker, if the extension's
// document allows it. Of header, only Accept and the originating identity pass.
func (b *Broker) forward(ctx context.Context, a addressee, request openapi.Request, header http.Header) (nested.Answer, error) {
	if err := lifecycle.Bind(a.State(a.view.now)); err != nil {
		return nested.Answer{}, a.view.unless(err)
	}
	if !a.Record.HasNestedBroker() {
		return nested.Answer{}, lifecycle.Refuse(http.StatusNotFound, "The instance is older than this extension. Upgrade it first.")
	}
	document, err := documentOf(a.view.models, a.service, a.extension)
	if err != nil {
		return nested.Answer{}, err
	}
	target, body, err := document.Admit(ctx, request)
	if err != nil {
		return nested.Answer{}, err
	}
	broker, err := b.nestedClient(a.view, a.Record)
	if err != nil {
		return nested.Answer{}, upstreamError{err}
	}
	// The service file was checked for this, but it may have changed since the instance was made.
	base, own := a.extension.Proxy.PathOf(a.Record.InstanceID)
	if a.Record.Hosted() && !own {
		return nested.Answer{}, fmt.Errorf("%s: the proxy of %s would act on the parent of %s: put ((instance_id)) in its path", a.service.Name, a.extension.Name(), a.Record.InstanceID)
	}
	answer, err := broker.Forward(ctx, nested.Forwarded{
		Method: request.Method, Target: base + target, Body: body,
		ContentType: request.ContentType, Accept: header.Get("Accept"), Identity: header.Get(identityHeader),
	})
	if err != nil {
		return nested.Answer{}, upstreamError{err}
	}
	return answer, nil
}

func writeAnswer(w http.ResponseWriter, answer nested.Answer) {
	header := w.Header()
	if header["Content-Type"] = nil; answer.ContentType != "" { // nil keeps net/http from guessing
		header.Set("Content-Type", answer.ContentType)
	}
	if answer.RetryAfter != "" {
		header.Set("Retry-After", answer.RetryAfter)
	}
	// The body is from a tenant's machine, and must not act as a page of the broker's.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(answer.Status)
	_, _ = w.Write(answer.Body) // fails only when the client has gone
}
