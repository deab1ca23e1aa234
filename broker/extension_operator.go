package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
)

// The methods in this file do for an operator what the routes do for the platform.

// An Action is an extension that one instance has.
type Action struct {
	Name        string `json:"name"`
	ID          string `json:"id"`
	Description string `json:"description"`

	// An errand's action has these, with its recent runs, newest first.
	Errand   string `json:"errand,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	Runs     []Run  `json:"runs,omitzero"`

	// A proxy has Operations, each as "METHOD /path".
	Operations []string `json:"operations,omitempty"`
}

// Actions reads git afresh and returns an instance's extensions. The list is
// valid even when the error names a document or a report that cannot be read.
func (b *Broker) Actions(ctx context.Context, id string) ([]Action, error) {
	v, i, err := b.lookUp(ctx, id, hasExtensions)
	if err == nil {
		err = v.stale
	}
	if err != nil {
		return nil, aboutInstance(id, err)
	}
	service, err := b.service(v, i.Record.ServiceID)
	if err != nil {
		return nil, aboutInstance(id, err)
	}
	runs, err := b.runsOf(v, id)
	actions := []Action{}
	for n := range service.Extensions {
		e := &service.Extensions[n]
		if !service.Offers(e, i.Current(v.now).PlanID) {
			continue
		}
		action := Action{Name: e.Name(), ID: e.ID, Description: e.Description, Errand: e.Errand, Schedule: e.Schedule}
		if e.Proxy == nil {
			action.Runs = slices.DeleteFunc(slices.Clone(runs), func(run Run) bool { return run.Extension != action.Name })
		} else if document, unusable := documentOf(v.models, service, e); unusable != nil {
			err = errors.Join(err, unusable)
		} else {
			action.Operations = document.Operations()
		}
		actions = append(actions, action)
	}
	return actions, err
}

// StartRun asks for a run of an extension's errand.
func (b *Broker) StartRun(ctx context.Context, id, extension string) (Run, error) {
	run, err := b.startRun(ctx, order{instanceID: id, extension: extension})
	return run, aboutInstance(id, err)
}

// CancelRun cancels a run that no pipeline has claimed.
func (b *Broker) CancelRun(ctx context.Context, id, extension, runID string) (run Run, err error) {
	a, err := b.addressee(ctx, id, extension)
	if err == nil {
		run, err = b.cancelRun(ctx, a.view, id, extension, runID)
	}
	return run, aboutInstance(id, err)
}

// Forward calls an operation of a proxy extension, and returns the nested broker's
// answer. target is a path and query as in a URL, and body is JSON or empty.
func (b *Broker) Forward(ctx context.Context, id, extension, method, target string, body []byte) (status int, answer []byte, err error) {
	a, err := b.addressee(ctx, id, extension)
	if err != nil {
		return 0, nil, aboutInstance(id, err)
	}
	if a.extension.Proxy == nil {
		return 0, nil, fmt.Errorf("the extension %s runs an errand, which takes no request", extension)
	}
	path, query, _ := strings.Cut(strings.TrimPrefix(target, "/"), "?")
	request := openapi.Request{Method: method, Steps: stepsOf(path, true), Query: query, Body: body}
	if len(body) > 0 {
		request.ContentType = "application/json"
	}
	forwarded, err := b.forward(ctx, a, request, http.Header{})
	return forwarded.Status, forwarded.Body, aboutInstance(id, err)
}

// aboutInstance gives an operator the text of a refusal, which its Error leaves out.
func aboutInstance(id string, err error) error {
	if refusal, ok := errors.AsType[*lifecycle.Refusal](err); ok {
		return fmt.Errorf("instance %q: %s", id, refusal.Description)
	} else if err != nil {
		return fmt.Errorf("instance %q: %w", id, err)
	}
	return nil
}
