package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// bindTimeout bounds all that one binding asks of git and CredHub.
const bindTimeout = 40 * time.Second

// bindTemplate records the binding before it stores anything in CredHub, so
// that whatever is stored there is found and removed by an unbind.
func (b Binder) bindTemplate(ctx context.Context, t target, req Request) (Answer, error) {
	if err := b.Fleet.Writable(); err != nil {
		return Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	credentials, err := b.credentials(ctx, t)
	if err != nil {
		return Answer{}, err
	}
	wanted := newBinding(t, req)
	if wanted.CredHubRef != "" && b.PlatformCredHubs[wanted.CredHub] == nil {
		return Answer{}, lifecycle.Refuse(lifecycle.InvalidRequest,
			"The service hands out credentials through the platform's CredHub, and the broker has none for this platform. Nothing was changed. Ask the service's operator to add cloud_foundry.%s.credhub to its configuration.", wanted.CredHub)
	}
	binding, existed, err := b.recordBinding(ctx, t, wanted, req.Parameters)
	if err != nil {
		return Answer{}, err
	}
	if binding.CredHubRef != "" {
		hub, err := b.credHubOf(binding)
		if err == nil {
			err = hub.Share(ctx, binding.CredHubRef, credentials, binding.Actor)
		}
		if err != nil {
			return Answer{}, lifecycle.UpstreamError{Cause: err}
		}
		credentials = reference(binding)
	}
	return Answer{Reply: nested.Reply{Credentials: credentials}, Existed: existed}, nil
}

// withoutSecrets returns a binding's parameters as they may go into a digest, which would confirm a guess.
func (t target) withoutSecrets(parameters map[string]any) map[string]any {
	return params.WithoutSecrets(parameters, t.service.BindingSecretPaths(parameters))
}

// credHubOf returns the CredHub that has a binding's copy of the credentials.
func (b Binder) credHubOf(binding *record.Binding) (*credhub.Client, error) {
	switch {
	case b.PlatformCredHubs[binding.CredHub] != nil:
		return b.PlatformCredHubs[binding.CredHub], nil
	case binding.CredHub != "":
		return nil, fmt.Errorf("the binding is in the platform's CredHub: add cloud_foundry.%s.credhub to the configuration", binding.CredHub)
	case b.Vault.CredHub == nil:
		return nil, errors.New("the binding is in the director's CredHub: add credhub to the configuration")
	}
	return b.Vault.CredHub, nil // where earlier releases put it, if its platform had none
}

func newBinding(t target, req Request) *record.Binding {
	binding := &record.Binding{
		BindingID:  t.BindingID,
		InstanceID: t.Record.InstanceID,
		Created:    t.view.Now.UTC().Truncate(time.Second),
		Request:    params.Digest(t.withoutSecrets(req.Parameters), req.PlanID, req.App, req.Route, req.Client),
	}
	switch {
	case !t.service.CredHubRef:
	case req.App != "":
		binding.Actor = "mtls-app:" + req.App
	case req.Client != "":
		binding.Actor = "uaa-client:" + req.Client
	}
	// With nobody to grant access to, a reference would be of no use.
	// CredHub ignores case in names, so the binding's id is there as a digest.
	if binding.Actor != "" {
		binding.CredHubRef = fmt.Sprintf("/c/epoq/%s/%s/credentials", t.Record.Deployment, params.Digest(nil, t.BindingID))
		binding.CredHub = t.view.Caller.Platform
	}
	return binding
}

func (b Binder) recordBinding(ctx context.Context, t target, wanted *record.Binding, parameters map[string]any) (binding *record.Binding, existed bool, err error) {
	err = b.Fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := v.Instance(wanted.InstanceID)
		if err == nil {
			err = lifecycle.Bind(i.KnownState(v.Now))
		}
		if err == nil {
			binding, err = v.Reader.Binding(v.Templates, wanted.InstanceID, wanted.BindingID)
		}
		existed = binding != nil
		switch {
		case err != nil:
			return gitstore.Change{}, err
		case existed && binding.Request != wanted.Request:
			return gitstore.Change{}, lifecycle.Refuse(lifecycle.Conflict, "A binding with this id exists already, and is not what this request asks for.")
		case existed:
			return gitstore.Change{}, nil
		}
		if err := t.refuseUnknown(parameters); err != nil {
			return gitstore.Change{}, err
		}
		binding = wanted
		var edits templates.Edits
		err = edits.PutBinding(binding)
		return fleet.Change(edits, t.Record, "bind"), err
	})
	return binding, existed, err
}

// refuseUnknown refuses a parameter that the binding's schema does not name, since a template reads none.
func (t target) refuseUnknown(parameters map[string]any) error {
	schemas, _ := t.service.SchemasFor(t.Running(t.view.Now))
	if err := schemas.Binding.Create.Intake().Check(parameters); err != nil {
		return lifecycle.Invalid(err)
	}
	return nil
}

func reference(binding *record.Binding) map[string]any {
	return map[string]any{"credhub-ref": binding.CredHubRef}
}

// recorded returns the target's binding, or a refusal of the given kind.
func (t target) recorded(missing lifecycle.Kind) (*record.Binding, error) {
	binding, err := t.view.Reader.Binding(t.view.Templates, t.Record.InstanceID, t.BindingID)
	if binding != nil || err != nil {
		return binding, err
	}
	return nil, t.view.UnlessStale(lifecycle.Refuse(missing, "The binding does not exist."))
}

func (b Binder) fetchTemplate(ctx context.Context, t target) (map[string]any, error) {
	switch binding, err := t.recorded(lifecycle.NotFound); {
	case err != nil:
		return nil, err
	case binding.CredHubRef != "":
		return reference(binding), nil
	case t.service == nil || t.service.Credentials == nil:
		return nil, lifecycle.UpstreamError{Cause: fmt.Errorf("the service %s is broken or gone, or has no credentials any more", t.Record.Service)}
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	return b.credentials(ctx, t)
}

func (b Binder) unbindTemplate(ctx context.Context, t target) error {
	binding, err := t.recorded(lifecycle.Gone)
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	if lifecycle.Is(err, lifecycle.Gone) && !b.Fleet.ReadOnly {
		return cmp.Or(b.confirmGone(ctx, t), err)
	}
	if err = cmp.Or(err, b.Fleet.Writable()); err != nil {
		return err
	}
	if binding.CredHubRef != "" {
		hub, err := b.credHubOf(binding)
		if err == nil {
			err = hub.Withdraw(ctx, binding.CredHubRef, binding.Actor)
		}
		if err != nil {
			return lifecycle.UpstreamError{Cause: err}
		}
	}
	var edits templates.Edits
	edits.RemoveBinding(t.Record.InstanceID, t.BindingID)
	return b.Fleet.CommitOnCachedSecrets(ctx, func(fleet.View) (gitstore.Change, error) { return fleet.Change(edits, t.Record, "unbind"), nil })
}

// confirmGone keeps the push of a bind that timed out from landing after the platform's clean-up.
func (b Binder) confirmGone(ctx context.Context, t target) error {
	return b.Fleet.Fence(ctx, "Confirm that a binding is gone from instance id="+t.Record.InstanceID, func(v fleet.View) error {
		binding, err := v.Reader.Binding(v.Templates, t.Record.InstanceID, t.BindingID)
		if binding != nil {
			return lifecycle.Refuse(lifecycle.OperationRunning, "The binding has just been made. Try again.")
		}
		return err
	})
}
