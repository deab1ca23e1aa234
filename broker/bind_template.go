package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// bindTimeout bounds all that one binding asks of git and CredHub.
const bindTimeout = 40 * time.Second

var errNoCredHub = errors.New("the service's credentials need CredHub: add credhub to the configuration")

// bindTemplate records the binding before it stores anything in CredHub, so
// that whatever is stored there is found and removed by an unbind.
func (b *Broker) bindTemplate(ctx context.Context, t target, details domain.BindDetails, parameters map[string]any) (domain.Binding, error) {
	if err := b.writable(); err != nil {
		return domain.Binding{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	credentials, err := b.credentials(ctx, t)
	if err != nil {
		return domain.Binding{}, err
	}
	binding, existed, err := b.recordBinding(ctx, t, newBinding(t, details, parameters))
	if err != nil {
		return domain.Binding{}, err
	}
	if binding.CredHubRef != "" {
		if b.credhub == nil {
			return domain.Binding{}, upstreamError{errNoCredHub}
		}
		if err := b.credhub.Share(ctx, binding.CredHubRef, credentials, binding.Actor); err != nil {
			return domain.Binding{}, upstreamError{err}
		}
		credentials = reference(binding)
	}
	return domain.Binding{AlreadyExists: existed, Credentials: credentials}, nil
}

func newBinding(t target, details domain.BindDetails, parameters map[string]any) *templates.Binding {
	resource := cmp.Or(details.BindResource, &domain.BindResource{})
	app := cmp.Or(resource.AppGuid, details.AppGUID)
	binding := &templates.Binding{
		BindingID:  t.bindingID,
		InstanceID: t.Record.InstanceID,
		Created:    t.view.now.UTC().Truncate(time.Second),
		Request:    params.Digest(parameters, details.PlanID, app, resource.Route, resource.CredentialClientID),
	}
	switch {
	case !t.service.CredHubRef:
	case app != "":
		binding.Actor = "mtls-app:" + app
	case resource.CredentialClientID != "":
		binding.Actor = "uaa-client:" + resource.CredentialClientID
	}
	// With nobody to grant access to, a reference would be of no use.
	// CredHub ignores case in names, so the binding's id is there as a digest.
	if binding.Actor != "" {
		binding.CredHubRef = fmt.Sprintf("/c/epoq/%s/%s/credentials", t.Record.Deployment, params.Digest(nil, t.bindingID))
	}
	return binding
}

func (b *Broker) recordBinding(ctx context.Context, t target, wanted *templates.Binding) (binding *templates.Binding, existed bool, err error) {
	err = b.commitFresh(ctx, func(v view) (gitstore.Change, error) {
		i, err := b.instance(v, wanted.InstanceID)
		if err == nil {
			err = lifecycle.Bind(i.State(v.now))
		}
		if err == nil {
			binding, err = b.reader.Binding(v.templates, wanted.InstanceID, wanted.BindingID)
		}
		switch existed = binding != nil; {
		case err != nil:
			return gitstore.Change{}, err
		case existed && binding.Request != wanted.Request:
			return gitstore.Change{}, lifecycle.Refuse(http.StatusConflict, "A binding with this id exists already, and is not what this request asks for.")
		case existed:
			return gitstore.Change{}, nil
		}
		binding = wanted
		var edits templates.Edits
		err = edits.PutBinding(binding)
		return changeOf(edits, t.Record, "bind"), err
	})
	return binding, existed, err
}

func reference(binding *templates.Binding) map[string]any {
	return map[string]any{"credhub-ref": binding.CredHubRef}
}

// credentials fills the service's template. CredHub is asked only for names
// under the instance's own deployment.
func (b *Broker) credentials(ctx context.Context, t target) (map[string]any, error) {
	if t.service.NeedsCredHub() && b.credhub == nil {
		return nil, setupError{errNoCredHub}
	}
	read := map[string]any{}
	credentials, err := t.service.FillCredentials(t.Record, t.Current(t.view.now), func(name string) (value any, err error) {
		if value, ok := read[name]; ok {
			return value, nil
		}
		if read[name], err = b.credhub.Get(ctx, "/"+b.options.CredHub.DirectorName+"/"+t.Record.Deployment+"/"+name); err != nil {
			return nil, upstreamError{err}
		}
		return read[name], nil
	})
	if err != nil && !errors.As(err, &upstreamError{}) {
		err = setupError{fmt.Errorf("the credentials of the service %s: %w", t.service.Name, err)}
	}
	return credentials, err
}

// recorded returns the target's binding, or a refusal with the given status.
func (b *Broker) recorded(t target, missing int) (*templates.Binding, error) {
	binding, err := b.reader.Binding(t.view.templates, t.Record.InstanceID, t.bindingID)
	if binding != nil || err != nil {
		return binding, err
	}
	return nil, t.view.unless(lifecycle.Refuse(missing, "The binding does not exist."))
}

func (b *Broker) fetchTemplate(ctx context.Context, t target) (map[string]any, error) {
	switch binding, err := b.recorded(t, http.StatusNotFound); {
	case err != nil:
		return nil, err
	case binding.CredHubRef != "":
		return reference(binding), nil
	case t.service == nil || t.service.Credentials == nil:
		return nil, upstreamError{fmt.Errorf("the service %s is broken or gone, or has no credentials any more", t.Record.Service)}
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	return b.credentials(ctx, t)
}

func (b *Broker) unbindTemplate(ctx context.Context, t target) error {
	binding, err := b.recorded(t, http.StatusGone)
	if err = cmp.Or(err, b.writable()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	if binding.CredHubRef != "" {
		if b.credhub == nil {
			return upstreamError{errNoCredHub}
		}
		if err := b.credhub.Withdraw(ctx, binding.CredHubRef, binding.Actor); err != nil {
			return upstreamError{err}
		}
	}
	var edits templates.Edits
	edits.RemoveBinding(t.Record.InstanceID, t.bindingID)
	return b.commit(ctx, t.view, func(view) (gitstore.Change, error) { return changeOf(edits, t.Record, "unbind"), nil })
}
