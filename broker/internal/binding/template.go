package binding

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// ErrNoCredHub is why a service that needs CredHub has no bindings without it.
var ErrNoCredHub = errors.New("the service's credentials need CredHub: add credhub to the configuration")

// bindTimeout bounds all that one binding asks of git and CredHub.
const bindTimeout = 40 * time.Second

// A template gives every binding the same credentials, from the service's file.
type template struct{ target }

func (t template) bind(ctx context.Context, req Request) (Answer, error) {
	if err := t.Fleet.Writable(); err != nil {
		return Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	credentials, err := t.credentials(ctx)
	if err != nil {
		return Answer{}, err
	}
	binding, existed, err := t.commitRecord(ctx, req, t.refuseUnknown(req.Parameters))
	if err != nil {
		return Answer{}, err
	}
	credentials, err = t.handOut(ctx, binding, credentials)
	return Answer{Credentials: credentials, Existed: existed}, err
}

// refuseUnknown refuses a parameter that the binding's schema does not name, since a template reads none.
func (t template) refuseUnknown(parameters map[string]any) error {
	schemas, _ := t.service.SchemasFor(t.Running(t.view.Now))
	if err := schemas.Binding.Create.Intake().Check(parameters); err != nil {
		return lifecycle.Invalid(err)
	}
	return nil
}

func (t template) unbind(ctx context.Context) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	return Answer{}, t.removeRecord(ctx)
}

func (t template) fetch(ctx context.Context) (Answer, error) {
	switch binding, err := t.recorded(lifecycle.NotFound); {
	case err != nil:
		return Answer{}, err
	case binding.CredHubRef != "":
		return Answer{Credentials: reference(binding)}, nil
	case t.service == nil || t.service.Credentials == nil:
		return Answer{}, lifecycle.UpstreamError{Cause: fmt.Errorf("the service %s is broken or gone, or has no credentials any more", t.Record.Service)}
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	credentials, err := t.credentials(ctx)
	return Answer{Credentials: credentials}, err
}

// poll has nothing to wait for: these bindings are made and removed at once.
func (t template) poll(context.Context, string) (Answer, error) {
	_, err := t.recorded(lifecycle.Gone)
	return Answer{State: domain.Succeeded}, err
}

// credentials fills the template, and refuses if a failed deploy may have left some machines with
// others. CredHub is asked only for names under the instance's own deployment.
func (t template) credentials(ctx context.Context) (map[string]any, error) {
	running := t.Running(t.view.Now)
	supplied, err := t.supplied(running)
	if err != nil {
		return nil, lifecycle.SetupError{Cause: err}
	}
	if len(FromCredHub(t.service, supplied)) > 0 && t.Vault.CredHub == nil {
		return nil, lifecycle.SetupError{Cause: ErrNoCredHub}
	}
	credentials, err := t.fill(ctx, running, supplied)
	if err != nil {
		return nil, err
	}
	for _, attempt := range t.MayRun(t.view.Now) {
		if sameSecrets(attempt, running) {
			continue
		}
		other, err := t.fill(ctx, attempt, supplied)
		if err != nil {
			return nil, err
		}
		if !reflect.DeepEqual(other, credentials) {
			return nil, beingChanged()
		}
	}
	return credentials, nil
}

func sameSecrets(a, b record.Values) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.Secrets())), slices.Sorted(slices.Values(b.Secrets())))
}

func beingChanged() error {
	return lifecycle.Refuse(lifecycle.OperationRunning, "The instance's credentials are being changed, and which of them work is not known. Try again once an update of it has succeeded.")
}

func (t template) fill(ctx context.Context, values record.Values, supplied map[string]any) (map[string]any, error) {
	values, err := t.Vault.Open(ctx, t.Record, values)
	if err != nil {
		return nil, err
	}
	// A template that is not frozen may be newer than the instance's parameters.
	schemas, _ := t.service.SchemasFor(values)
	values.Parameters = schemas.Instance.Create.Fill(values.Parameters)
	deployed := t.Vault.VariablesOf(t.Instance, t.view.Now)
	read := maps.Clone(supplied)
	var failure error
	credentials, err := service.Fill(t.service.Credentials, t.Record, values, func(name string) (any, error) {
		if _, known := read[name]; !known {
			read[name], failure = deployed.Running(ctx, name)
		}
		return read[name], failure
	})
	switch {
	case failure != nil:
		return nil, t.refusalFor(failure)
	case err != nil:
		return nil, lifecycle.SetupError{Cause: fmt.Errorf("the credentials of the service %s: %w", t.service.Name, err)}
	}
	return credentials, nil
}

// refusalFor returns what a tenant is told of a variable that cannot be read. Its cause names paths, and is logged.
func (t template) refusalFor(cause error) error {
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
	t.Fleet.Log.Error("a binding's credentials cannot be told", "instance_id", t.Record.InstanceID, "error", cause, "advice", advice)
	return lifecycle.Refuse(lifecycle.NotPossible, "%s, so new credentials might not work. Apps that are bound are not affected. Ask the service's operator to run `epoq doctor`.", why)
}
