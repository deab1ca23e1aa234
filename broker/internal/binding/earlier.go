package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/broker/internal/credhub"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// An adopted instance may have bindings that its earlier broker made. Only the platform
// knows of them, so it is the platform that asks again if an unbind fails.

// mayBeEarlier reports whether the binding has no record, and may be from before an adoption.
func (t target) mayBeEarlier() (bool, error) {
	if t.Record.Adoption == nil {
		return false, nil
	}
	stored, err := t.recordIn(t.View)
	if stored != nil || err != nil {
		return false, err
	}
	return true, t.View.Stale
}

// unbindEarlier revokes such a binding, and then removes the on-demand broker's copy of its credentials.
func (t target) unbindEarlier(ctx context.Context) error {
	if err := t.Fleet.Writable(); err != nil {
		return err
	}
	ctx, end, err := made{target: t}.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	platform := t.View.Caller.Platform
	hub := t.PlatformCredHubs[platform]
	if hub == nil && t.Record.Adoption.CredHubRef {
		return lifecycle.UpstreamError{Cause: fmt.Errorf("the binding is in the platform's CredHub: add cloud_foundry.%s.credhub to the configuration", platform)}
	}
	if err := t.confirmGone(ctx); err != nil {
		return err
	}
	if err := t.revokeEarlier(ctx); err != nil {
		return err
	}
	if hub == nil {
		return nil
	}
	if err := t.withdrawEarlier(ctx, hub); err != nil {
		return lifecycle.UpstreamError{Cause: err}
	}
	return nil
}

func (t target) revokeEarlier(ctx context.Context) error {
	name := t.Record.Adoption.Adapter
	if t.HasAdapter() {
		name = cmp.Or(name, t.Service.Adapter)
	}
	if name == "" || t.DeploymentIsGone() {
		return nil
	}
	return (&adapterBinding{target: t, mayExist: true}).revoke(ctx, &record.Binding{Adapter: name})
}

func (t target) withdrawEarlier(ctx context.Context, hub *credhub.Client) error {
	path := fmt.Sprintf("/c/%s/%s/%s/credentials", t.Record.ServiceID, t.InstanceID, t.BindingID)
	if !t.Record.Adoption.CredHubRef { // so the client need have no right to that path
		if _, err := hub.Get(ctx, path); errors.Is(err, credhub.ErrAbsent) {
			return nil
		}
	}
	return hub.Delete(ctx, path)
}
