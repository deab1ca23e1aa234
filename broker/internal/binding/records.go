package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// A binding that Epoq makes itself has a record in git. That is committed before anything else is
// made for the binding, and removed last, so that an unbind on any replica finds all that is left.

func (t target) newRecord() record.Binding {
	return record.Binding{BindingID: t.BindingID, InstanceID: t.InstanceID, Created: t.View.Now.UTC().Truncate(time.Second)}
}

// change returns a commit that leaves the binding with a record, or with nil none.
func (t target) change(edits templates.Edits, verb string, left *record.Binding) gitstore.Change {
	state := fleet.Bound
	switch {
	case left == nil:
		state = fleet.Unbound
	case left.Pending == record.Binds:
		state = fleet.Binding
	case left.Pending == record.Unbinds:
		state = fleet.Unbinding
	}
	change := fleet.Change(edits, t.Record, verb)
	fleet.BindingTrailer.AddTo(&change, t.BindingID, string(state))
	return change
}

// recordIn returns the binding's record, or nil.
func (t target) recordIn(v fleet.View) (*record.Binding, error) {
	return v.Reader.Binding(v.Templates, t.InstanceID, t.BindingID)
}

// sameIn is recordIn, and returns nil too for a later binding of the same id.
func (t target) sameIn(v fleet.View, binding *record.Binding) (*record.Binding, error) {
	stored, err := t.recordIn(v)
	if stored == nil || stored.Secret != binding.Secret {
		return nil, err
	}
	return stored, err
}

// recorded returns the binding's record, or a refusal of the given kind.
func (t target) recorded(missing lifecycle.Kind) (*record.Binding, error) {
	binding, err := t.recordIn(t.View)
	if binding != nil || err != nil {
		return binding, err
	}
	return nil, t.View.UnlessStale(lifecycle.Refuse(missing, "The binding does not exist."))
}

// recordFor returns the record that a request asks for.
func (t target) recordFor(req Request) (*record.Binding, error) {
	binding := t.newRecord()
	public := params.WithoutSecrets(req.Parameters, t.Service.BindingSecretPaths(req.Parameters)) // a digest would confirm a guess
	binding.Request = params.Digest(public, req.PlanID, req.App, req.Route, req.Client)
	switch {
	case !t.Service.CredHubRef:
		return &binding, nil
	case req.App != "":
		binding.Actor = "mtls-app:" + req.App
	case req.Client != "":
		binding.Actor = "uaa-client:" + req.Client
	default: // with nobody to grant access to, a reference would be of no use
		return &binding, nil
	}
	// CredHub ignores case in names, so the binding's id is there as a digest.
	binding.CredHubRef = fmt.Sprintf("/c/epoq/%s/%s/credentials", t.Record.Deployment, params.Digest(nil, t.BindingID))
	binding.CredHub = t.View.Caller.Platform
	if t.PlatformCredHubs[binding.CredHub] == nil {
		return nil, lifecycle.Refuse(lifecycle.InvalidRequest,
			"The service hands out credentials through the platform's CredHub, and the broker has none for this platform. Nothing was changed. Ask the service's operator to add cloud_foundry.%s.credhub to its configuration.", binding.CredHub)
	}
	return &binding, nil
}

// commitRecord records a binding, or finds that the same request has. refusal, unless it is nil, stops only a new one.
func (t target) commitRecord(ctx context.Context, wanted *record.Binding, refusal error) (binding *record.Binding, existed bool, _ error) {
	err := t.Fleet.Commit(ctx, func(v fleet.View) (none gitstore.Change, _ error) {
		i, err := v.Instance(t.InstanceID)
		if err != nil {
			return none, err
		}
		if err := lifecycle.Bind(i.KnownState(v.Now)); err != nil {
			return none, err
		}
		binding, err = t.recordIn(v)
		switch existed = binding != nil; {
		case err != nil:
			return none, err
		case existed && binding.Request != wanted.Request:
			return none, lifecycle.Refuse(lifecycle.Conflict, "A binding with this id exists already, and is not what this request asks for.")
		case existed:
			return none, nil
		case refusal != nil:
			return none, refusal
		}
		binding = wanted
		var edits templates.Edits
		err = edits.PutBinding(binding)
		return t.change(edits, "bind", binding), err
	})
	return binding, existed, err
}

// handOut returns what the platform gets: the credentials, or a reference to a copy that only the app may read.
func (t target) handOut(ctx context.Context, binding *record.Binding, credentials map[string]any) (map[string]any, error) {
	if binding.CredHubRef == "" {
		return credentials, nil
	}
	hub, err := t.credHubOf(binding)
	if err == nil {
		err = hub.Share(ctx, binding.CredHubRef, credentials, binding.Actor)
	}
	if err != nil {
		return nil, lifecycle.UpstreamError{Cause: err}
	}
	return reference(binding), nil
}

func reference(binding *record.Binding) map[string]any {
	return map[string]any{"credhub-ref": binding.CredHubRef}
}

// credHubOf returns the CredHub that has a binding's copy of the credentials.
func (t target) credHubOf(binding *record.Binding) (*credhub.Client, error) {
	switch {
	case t.PlatformCredHubs[binding.CredHub] != nil:
		return t.PlatformCredHubs[binding.CredHub], nil
	case binding.CredHub != "":
		return nil, fmt.Errorf("the binding is in the platform's CredHub: add cloud_foundry.%s.credhub to the configuration", binding.CredHub)
	case t.Vault.CredHub == nil:
		return nil, errors.New("the binding is in the director's CredHub: add credhub to the configuration")
	}
	return t.Vault.CredHub, nil // where earlier releases put it, if its platform had none
}

// toRemove returns the record of a binding that is to be removed, or why it cannot be.
func (t target) toRemove(ctx context.Context) (*record.Binding, error) {
	binding, err := t.recorded(lifecycle.Gone)
	if lifecycle.Is(err, lifecycle.Gone) && !t.Fleet.ReadOnly {
		return nil, cmp.Or(t.confirmGone(ctx), err)
	}
	return binding, cmp.Or(err, t.Fleet.Writable())
}

// removeRecord undoes handOut, and then commitRecord.
func (t target) removeRecord(ctx context.Context, binding *record.Binding) error {
	if binding.CredHubRef != "" {
		hub, err := t.credHubOf(binding)
		if err == nil {
			err = hub.Withdraw(ctx, binding.CredHubRef, binding.Actor)
		}
		if err != nil {
			return lifecycle.UpstreamError{Cause: err}
		}
	}
	return t.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		if stored, err := t.sameIn(v, binding); stored == nil {
			return gitstore.Change{}, err
		}
		var edits templates.Edits
		edits.RemoveBinding(t.InstanceID, t.BindingID)
		return t.change(edits, "unbind", nil), nil
	})
}

// confirmGone keeps the push of a bind that timed out from landing after the platform's clean-up.
func (t target) confirmGone(ctx context.Context) error {
	return t.Fleet.Fence(ctx, "Confirm that a binding is gone from instance id="+t.InstanceID, func(v fleet.View) error {
		binding, err := t.recordIn(v)
		if binding != nil {
			return lifecycle.Refuse(lifecycle.OperationRunning, "The binding has just been made. Try again.")
		}
		return err
	})
}
