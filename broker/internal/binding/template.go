package binding

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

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
	wanted, err := t.recordFor(req)
	if err != nil {
		return Answer{}, err
	}
	binding, existed, err := t.commitRecord(ctx, wanted, t.refuseUnknown(req.Parameters))
	if err != nil {
		return Answer{}, err
	}
	credentials, err = t.handOut(ctx, binding, credentials)
	return Answer{Credentials: credentials, Existed: existed}, err
}

// refuseUnknown refuses a parameter that the binding's schema does not name, since a template reads none.
func (t template) refuseUnknown(parameters map[string]any) error {
	schemas, _ := t.Service.SchemasFor(t.Running(t.View.Now))
	if err := schemas.Binding.Create.Intake().Check(parameters); err != nil {
		return lifecycle.Invalid(err)
	}
	return nil
}

func (t template) unbind(ctx context.Context) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	binding, err := t.toRemove(ctx)
	if err != nil {
		return Answer{}, err
	}
	return Answer{}, t.removeRecord(ctx, binding)
}

func (t template) fetch(ctx context.Context) (Answer, error) {
	switch binding, err := t.recorded(lifecycle.NotFound); {
	case err != nil:
		return Answer{}, err
	case binding.CredHubRef != "":
		return Answer{Credentials: reference(binding)}, nil
	case t.Service == nil || t.Service.Credentials == nil && t.Service.Database == nil:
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

// credentials fills the template. Once the instance has users, that is the one from before its upgrade, which the binding was made from.
func (t template) credentials(ctx context.Context) (map[string]any, error) {
	if t.Service.Database == nil {
		return t.Fill(ctx, t.Service.Credentials, nil)
	}
	for _, deploy := range slices.Backward(t.History(t.View.Now)) {
		values := deploy.Values
		values.PlanID = t.Running(t.View.Now).PlanID
		if t.Service, _ = t.View.ServiceOf(t.Record).For(values); t.Service.Database == nil && t.Service.Credentials != nil {
			return t.Fill(ctx, t.Service.Credentials, nil)
		}
	}
	return nil, lifecycle.Refuse(lifecycle.NotPossible, "The binding is from a version whose credentials the broker no longer knows. An app that has them is not affected. A new binding gets a user of its own.")
}
