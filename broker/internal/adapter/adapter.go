// Package adapter runs the service adapters of Cloud Foundry's on-demand broker, for
// create-binding and delete-binding, and gathers what they are given.
package adapter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
)

// MaxTimeout leaves time to store the credentials, or to undo the binding, in the 60 s that platforms wait.
const MaxTimeout = 30 * time.Second

// The exit codes that have a meaning.
const (
	NotImplemented = 10
	NotFound       = 41
	NeedsApp       = 42
	Exists         = 49
)

// A Program is one adapter. It is safe for concurrent use, and must not be copied.
type Program struct {
	Command string            // an absolute path
	Env     map[string]string // besides the few variables that it inherits
	Timeout time.Duration     // for one run

	turns turns
}

// A Call is what an adapter is told of one binding.
type Call struct {
	Deployment
	BindingID string
	// Request is the body of the platform's request.
	Request map[string]any
}

// A Binding is what create-binding prints.
type Binding struct {
	Credentials     map[string]any `json:"credentials"`
	SyslogDrainURL  string         `json:"syslog_drain_url"`
	RouteServiceURL string         `json:"route_service_url"`
}

// ParseBinding reads a binding's JSON. Its error quotes nothing of it.
func ParseBinding(data []byte) (Binding, error) {
	var b Binding
	if params.Decode(data, &b) != nil {
		return Binding{}, errors.New("is not one JSON object whose credentials are an object")
	}
	if b.Credentials == nil && b.SyslogDrainURL == "" && b.RouteServiceURL == "" {
		return Binding{}, errors.New("has no credentials, syslog_drain_url or route_service_url")
	}
	if b.Credentials == nil {
		b.Credentials = map[string]any{}
	}
	return b, nil
}

// A Failure is a run that has not succeeded, and may have done part of its work.
// Any other error of a Program means that it has not started.
type Failure struct {
	// Code is the exit code. It is 0 or less if that says nothing, as after a timeout.
	Code int
	// Cause completes "the adapter ...", and quotes nothing that it printed.
	Cause string
	// Stdout is meant for the tenant and Stderr for the operator. Both may hold secrets.
	Stdout, Stderr string
}

func (f *Failure) Error() string { return "the adapter " + f.Cause }

// CreateBinding makes a binding. Most adapters cannot do that twice for one id.
func (p *Program) CreateBinding(ctx context.Context, call Call) (Binding, error) {
	printed, err := p.call(ctx, "create-binding", call)
	if err != nil {
		return Binding{}, err
	}
	binding, err := ParseBinding(printed)
	if err != nil { // its output may hold a password that nobody else knows, so none is kept
		return Binding{}, &Failure{Cause: fmt.Sprintf("exited with 0, but what it printed %v", err)}
	}
	return binding, nil
}

// DeleteBinding removes a binding, or finds that there is none.
func (p *Program) DeleteBinding(ctx context.Context, call Call) error {
	_, err := p.call(ctx, "delete-binding", call)
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Code == NotFound {
		return nil
	}
	return err
}

// call runs one call at a time on a deployment, as adapters expect, and any number on different ones.
func (p *Program) call(ctx context.Context, subcommand string, call Call) (stdout []byte, _ error) {
	input, err := call.encode(subcommand)
	if err != nil {
		return nil, err
	}
	done, err := p.turns.wait(ctx, call.Name)
	if err != nil {
		return nil, fmt.Errorf("the adapter is still at work on the deployment's other bindings: %w", err)
	}
	defer done()
	return p.run(ctx, subcommand, input)
}

// encode returns an adapter's standard input, in which every value is a string.
func (c Call) encode(subcommand string) ([]byte, error) {
	fields := map[string]string{"binding_id": c.BindingID, "manifest": string(c.Manifest), "dns_addresses": "{}"}
	for key, value := range map[string]any{"bosh_vms": c.IPs, "request_parameters": c.Request, "secrets": c.Secrets} {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("encoding the adapter's %s: %w", key, err)
		}
		fields[key] = string(text)
	}
	return json.Marshal(map[string]any{strings.ReplaceAll(subcommand, "-", "_"): fields})
}
