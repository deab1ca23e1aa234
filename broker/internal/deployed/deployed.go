// Package deployed fills the templates of a service file with the values that an
// instance's machines have, and with those finds the way into its database.
package deployed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// ErrNoCredHub is why a service that needs CredHub has no bindings without it.
var ErrNoCredHub = errors.New("the service's credentials need CredHub: add credhub to the configuration")

// An Instance is one that has a record, with where its values come from.
type Instance struct {
	lifecycle.Instance
	View  fleet.View
	Vault *secret.Vault
	// Service is as of the plan and version that the instance runs. It is nil when its file is broken or gone.
	Service *service.Service
	// Frozen says that Service is that version's own, and no stand-in for it.
	Frozen bool
}

// Of returns an instance of a view, which must have its values.
func Of(v fleet.View, vault *secret.Vault, i lifecycle.Instance) Instance {
	found := Instance{Instance: i, View: v, Vault: vault}
	if svc := v.ServiceOf(i.Record); svc != nil {
		found.Service, found.Frozen = svc.For(i.Running(v.Now))
	}
	return found
}

// Fill fills one of the service's templates. more, which may be nil, has further variables. It refuses if a failed
// deploy may have left some machines with other values. CredHub is asked only for names under the instance's own deployment.
func (i Instance) Fill(ctx context.Context, template, more map[string]any) (map[string]any, error) {
	running := i.Running(i.View.Now)
	supplied, err := i.supplied(running)
	if err != nil {
		return nil, lifecycle.SetupError{Cause: err}
	}
	if len(FromCredHub(i.Service, supplied)) > 0 && i.Vault.CredHub == nil {
		return nil, lifecycle.SetupError{Cause: ErrNoCredHub}
	}
	maps.Copy(supplied, more)
	filled, err := i.fillWith(ctx, template, running, supplied)
	if err != nil {
		return nil, err
	}
	for _, attempt := range i.MayRun(i.View.Now) {
		if sameSecrets(attempt, running) {
			continue
		}
		other, err := i.fillWith(ctx, template, attempt, supplied)
		if err != nil {
			return nil, err
		}
		if !reflect.DeepEqual(other, filled) {
			return nil, errBeingChanged
		}
	}
	return filled, nil
}

func sameSecrets(a, b record.Values) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.Secrets())), slices.Sorted(slices.Values(b.Secrets())))
}

var errBeingChanged = lifecycle.Refuse(lifecycle.OperationRunning, "The instance's credentials are being changed, and which of them work is not known. Try again once an update of it has succeeded.")

func (i Instance) fillWith(ctx context.Context, template map[string]any, values record.Values, supplied map[string]any) (map[string]any, error) {
	values, err := i.Vault.Open(ctx, i.Record, values)
	if err != nil {
		return nil, err
	}
	// A template that is not frozen may be newer than the instance's parameters.
	schemas, _ := i.Service.SchemasFor(values)
	values.Parameters = schemas.Instance.Create.Fill(values.Parameters)
	variables := i.Vault.VariablesOf(i.Instance, i.View.Now)
	read := maps.Clone(supplied)
	var failure error
	filled, err := service.Fill(template, i.Record, values, func(name string) (any, error) {
		if _, known := read[name]; !known {
			read[name], failure = variables.Running(ctx, name)
		}
		return read[name], failure
	})
	switch {
	case failure != nil:
		return nil, i.refusalFor(failure)
	case err != nil:
		return nil, lifecycle.SetupError{Cause: fmt.Errorf("the bindings of the service %s: %w", i.Service.Name, err)}
	}
	return filled, nil
}

// refusalFor returns what a tenant is told of a variable that cannot be read. Its cause names paths, and is logged.
func (i Instance) refusalFor(cause error) error {
	var why string
	switch {
	case errors.Is(cause, secret.ErrUncertain):
		return errBeingChanged
	case errors.Is(cause, secret.ErrScope):
		why = "The broker lacks the scope to ask the director which password the instance has"
	case errors.Is(cause, secret.ErrNoDirector):
		why = "The instance's password has been changed, and the broker has no director to ask which one is deployed"
	case errors.Is(cause, secret.ErrLost):
		why = "CredHub does not have the version of the password that the instance was deployed with"
	default:
		return lifecycle.UpstreamError{Cause: cause}
	}
	i.Vault.Log.Error("a binding's credentials cannot be told: run `epoq doctor`", "instance_id", i.Record.InstanceID, "error", cause)
	return lifecycle.Refuse(lifecycle.NotPossible, "%s, so new credentials might not work. Apps that are bound are not affected. Ask the service's operator to run `epoq doctor`.", why)
}
