package binding

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/templates/record"
)

// ErrNoCredHub is why a service that needs CredHub has no bindings without it.
var ErrNoCredHub = errors.New("the service's credentials need CredHub: add credhub to the configuration")

// credentials fills the service's template. CredHub is asked only for names
// under the instance's own deployment.
func (b Binder) credentials(ctx context.Context, t target) (map[string]any, error) {
	current := t.Running(t.view.Now)
	supplied, err := t.supplied(current)
	if err != nil {
		return nil, lifecycle.SetupError{Cause: err}
	}
	if len(FromCredHub(t.service, supplied)) > 0 && b.Vault.CredHub == nil {
		return nil, lifecycle.SetupError{Cause: ErrNoCredHub}
	}
	running := t.Running(t.view.Now)
	credentials, err := b.fill(ctx, t, running, supplied)
	for _, attempt := range t.MayRun(t.view.Now) {
		if err != nil || slices.Equal(slices.Sorted(slices.Values(attempt.Secrets())), slices.Sorted(slices.Values(running.Secrets()))) {
			continue
		}
		var other map[string]any
		if other, err = b.fill(ctx, t, attempt, supplied); err == nil && !reflect.DeepEqual(other, credentials) {
			return nil, beingChanged()
		}
	}
	return credentials, err
}

func beingChanged() error {
	return lifecycle.Refuse(lifecycle.OperationRunning, "The instance's credentials are being changed, and which of them work is not known. Try again once an update of it has succeeded.")
}

func (b Binder) fill(ctx context.Context, t target, values record.Values, supplied map[string]any) (map[string]any, error) {
	values, err := b.Vault.Open(ctx, t.Record, values)
	if err != nil {
		return nil, err
	}
	// A template that is not frozen may be newer than the instance's parameters.
	schemas, _ := t.service.SchemasFor(values)
	values.Parameters = schemas.Instance.Create.Fill(values.Parameters)
	deployed := b.Vault.VariablesOf(t.Instance, t.view.Now)
	read := maps.Clone(supplied)
	var failure error
	credentials, err := t.service.FillCredentials(t.Record, values, func(name string) (any, error) {
		if _, known := read[name]; !known {
			read[name], failure = deployed.Running(ctx, name)
		}
		return read[name], failure
	})
	switch {
	case failure != nil:
		return nil, b.refusalFor(t, failure)
	case err != nil:
		return nil, lifecycle.SetupError{Cause: fmt.Errorf("the credentials of the service %s: %w", t.service.Name, err)}
	}
	return credentials, nil
}

// refusalFor returns what a tenant is told of a variable that cannot be read. Its cause names paths, and is logged.
func (b Binder) refusalFor(t target, cause error) error {
	var why string
	switch {
	case errors.Is(cause, secret.ErrUncertain):
		return beingChanged()
	case errors.Is(cause, secret.ErrScope):
		why = "The broker lacks the scope to ask the director which password the instance has"
	case errors.Is(cause, secret.ErrNoDirector):
		why = "The instance's password has been changed, and the broker has no director to ask which one is deployed"
	case errors.Is(cause, secret.ErrLost):
		why = "CredHub does not have the version of the password that the instance was deployed with"
	default:
		return lifecycle.UpstreamError{Cause: cause}
	}
	_, advice := remedy(cause, t.Record.InstanceID)
	b.Fleet.Log.Error("a binding's credentials cannot be told", "instance_id", t.Record.InstanceID, "error", cause, "advice", advice)
	return lifecycle.Refuse(lifecycle.NotPossible, "%s, so new credentials might not work. Apps that are bound are not affected. Ask the service's operator to run `epoq doctor`.", why)
}
