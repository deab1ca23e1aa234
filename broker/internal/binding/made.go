package binding

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"path"
	"time"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// A binding with something of its own, such as a user, goes through these commits:
//
//	bind:    pending "bind" → create → bound → activate → answer
//	unbind:  pending "unbind" → revoke → no record → answer
//
// So git knows of whatever may exist, and any replica finishes what stays pending. A slow bind
// that an unbind has overtaken finds that out at its second commit, before its user can log in.

// undoTimeout follows bindTimeout, and both fit in the 60 s that platforms wait.
const undoTimeout = 10 * time.Second

// maxUnderWay is how many binds and unbinds of one instance a replica works on.
const maxUnderWay = 64

// A maker makes the thing that a binding has of its own. Each method may be repeated, also by several replicas at once.
type maker interface {
	// prepare completes a new binding's record. It commits nothing, so it is where to refuse.
	prepare(ctx context.Context, req Request, binding *record.Binding) error
	// claimed reports whether another request may be at work on a record, and cannot be overtaken safely.
	claimed(stored *record.Binding, now time.Time) bool
	// create makes what the record names, or finds it. The answer's Credentials are an object.
	create(ctx context.Context, req Request, binding *record.Binding) (Answer, error)
	// activate lets it be used. After revoke it fails.
	activate(ctx context.Context, binding *record.Binding) error
	// isActive reports whether activate has succeeded, and revoke has not.
	isActive(ctx context.Context, binding *record.Binding) (bool, error)
	// recall returns what create has returned.
	recall(ctx context.Context, binding *record.Binding) (Answer, error)
	// revoke ends it, or as much of it as was made. The caller removes the record's Secret from CredHub.
	revoke(ctx context.Context, binding *record.Binding) error
}

// made is the provider of the bindings that have a maker.
type made struct {
	target
	maker maker
}

var (
	errBeingMade    = lifecycle.Refuse(lifecycle.OperationRunning, "An earlier request may still be making the binding. Try again in a minute.")
	errBeingRemoved = lifecycle.Refuse(lifecycle.OperationRunning, "The binding is being removed. Try again, or with another id.")
)

// newKey returns a name for a binding's own things that no earlier binding of its id has had.
func newKey() string {
	var key [10]byte
	rand.Read(key[:])
	return hex.EncodeToString(key[:])
}

func (m made) bind(ctx context.Context, req Request) (Answer, error) {
	if err := m.Fleet.Writable(); err != nil {
		return Answer{}, err
	}
	if m.Vault.CredHub == nil {
		return Answer{}, lifecycle.SetupError{Cause: deployed.ErrNoCredHub}
	}
	ctx, end, err := m.begin(ctx)
	if err != nil {
		return Answer{}, err
	}
	defer end()
	wanted, err := m.recordFor(req)
	if err != nil {
		return Answer{}, err
	}
	wanted.Secret, wanted.Pending, wanted.Since = "epoq_binding_"+newKey(), record.Binds, wanted.Created
	if wanted.CredHubRef != "" { // or a late undo of an earlier binding of this id would remove it
		wanted.CredHubRef = path.Join(path.Dir(wanted.CredHubRef), wanted.Secret, path.Base(wanted.CredHubRef))
	}
	if err := m.maker.prepare(ctx, req, wanted); err != nil {
		return Answer{}, err
	}
	binding, _, err := m.commitRecord(ctx, wanted, nil)
	if err != nil {
		return Answer{}, err
	}
	if binding.Pending == record.Unbinds || binding.Secret == "" { // the second: a template's bind of that id has just landed
		return Answer{}, errBeingRemoved
	}
	if m.maker.claimed(binding, m.Fleet.Now()) {
		return Answer{}, errBeingMade
	}
	answer, err := m.complete(ctx, req, binding)
	if err != nil {
		m.undo(ctx, binding, m.removeUnlessBound)
		return Answer{}, err
	}
	answer.Existed = binding.Pending == ""
	if err = m.maker.activate(ctx, binding); err != nil && !answer.Existed {
		m.undo(ctx, binding, m.remove)
	}
	return answer, err
}

// begin bounds a request's time, and refuses it if too many wait for the same instance or deployment.
func (m made) begin(ctx context.Context) (_ context.Context, end func(), _ error) {
	done, ok := m.UnderWay.Begin(m.Record.Host(), m.InstanceID, maxUnderWay)
	if !ok {
		return nil, nil, lifecycle.Refuse(lifecycle.OperationRunning, "The instance has too many binds and unbinds under way. Try again shortly.")
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	return ctx, func() {
		cancel()
		done()
	}, nil
}

// complete makes all that a binding has, and records it as bound.
func (m made) complete(ctx context.Context, req Request, binding *record.Binding) (Answer, error) {
	answer, err := m.maker.create(ctx, req, binding)
	if err != nil {
		return Answer{}, err
	}
	credentials, _ := answer.Credentials.(map[string]any)
	if answer.Credentials, err = m.handOut(ctx, binding, credentials); err != nil {
		return Answer{}, err
	}
	return answer, m.recordBound(ctx, binding)
}

func (m made) recordBound(ctx context.Context, binding *record.Binding) error {
	return m.setPending(ctx, binding, "", func(stored *record.Binding) error {
		if stored == nil || stored.Pending == record.Unbinds {
			return errBeingRemoved
		}
		return nil
	})
}

var errBound = errors.New("the binding is complete")

// undo removes a binding that has failed half way. If that fails too, Finish does it later.
func (m made) undo(ctx context.Context, binding *record.Binding, remove func(context.Context, *record.Binding) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	if err := remove(ctx, binding); err != nil {
		m.Fleet.Log.Warn("a bind that has failed is not undone yet, and will be", "instance_id", m.InstanceID, "binding", m.BindingID, "error", err)
	}
}

// removeUnlessBound leaves a binding that another request has completed.
func (m made) removeUnlessBound(ctx context.Context, binding *record.Binding) error {
	err := m.setPending(ctx, binding, record.Unbinds, func(stored *record.Binding) error {
		if stored != nil && stored.Pending == "" {
			return errBound
		}
		return nil
	})
	if errors.Is(err, errBound) {
		return nil
	}
	if err != nil {
		return err
	}
	return m.takeAway(ctx, binding)
}

func (m made) unbind(ctx context.Context) (Answer, error) {
	ctx, end, err := m.begin(ctx)
	if err != nil {
		return Answer{}, err
	}
	defer end()
	binding, err := m.toRemove(ctx)
	if err != nil {
		return Answer{}, err
	}
	return Answer{}, m.remove(ctx, binding)
}

// An unfinishedRemoval says that git has a binding as being removed, so Finish goes on with it.
type unfinishedRemoval struct{ lifecycle.UpstreamError }

func (e unfinishedRemoval) Unwrap() error { return e.UpstreamError }

// remove takes away all that a binding has.
func (m made) remove(ctx context.Context, binding *record.Binding) error {
	err := m.setPending(ctx, binding, record.Unbinds, func(stored *record.Binding) error {
		if stored != nil && m.maker.claimed(stored, m.Fleet.Now()) {
			return errBeingMade
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err = m.takeAway(ctx, binding); err == nil {
		return nil
	}
	upstream, _ := errors.AsType[lifecycle.UpstreamError](err) // any other answer would say that nothing was changed
	why := cmp.Or(upstream.Description, "The binding is not removed yet.")
	return unfinishedRemoval{lifecycle.UpstreamError{Cause: lifecycle.Explain(err), Description: why + " The broker goes on trying to revoke it."}}
}

// takeAway is for a binding that git has as being removed.
func (m made) takeAway(ctx context.Context, binding *record.Binding) error {
	if m.Vault.CredHub == nil {
		return deployed.ErrNoCredHub
	}
	gone, err := m.serverIsGone()
	if err == nil && !gone {
		err = m.maker.revoke(ctx, binding)
	}
	if err == nil {
		err = m.Vault.CredHub.Delete(ctx, m.secretPath(binding))
	}
	if err != nil {
		return err
	}
	return m.removeRecord(ctx, binding)
}

// serverIsGone reports whether what the binding has had went with its instance, or with that one's parent.
func (m made) serverIsGone() (bool, error) {
	if m.DeploymentIsGone() {
		return true, nil
	}
	host, err := m.Host()
	return err == nil && host.DeploymentIsGone(), err
}

// setPending commits a binding's state, if check agrees. That gets nil for a record that is gone, or is a later binding's.
func (m made) setPending(ctx context.Context, binding *record.Binding, pending record.Pending, check func(stored *record.Binding) error) error {
	return m.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (none gitstore.Change, _ error) {
		stored, err := m.sameIn(v, binding)
		if err = cmp.Or(err, check(stored)); err != nil || stored == nil || stored.Pending == pending {
			return none, err
		}
		next, verb := *stored, "record a binding of"
		next.Pending, next.Since = pending, time.Time{}
		if pending == record.Unbinds {
			next.Since, verb = v.Now.UTC().Truncate(time.Second), "begin to unbind"
		}
		var edits templates.Edits
		err = edits.PutBinding(&next)
		return m.change(edits, verb, &next), err
	})
}

// secretPath is where the director's CredHub has a binding's password or credentials.
func (t target) secretPath(binding *record.Binding) string {
	return t.Vault.Path(t.Record.Deployment, binding.Secret)
}

func (m made) fetch(ctx context.Context) (Answer, error) {
	binding, err := m.recorded(lifecycle.NotFound)
	switch {
	case err != nil:
		return Answer{}, err
	case binding.Pending != "":
		return Answer{}, m.View.UnlessStale(lifecycle.Refuse(lifecycle.NotFound, "The binding is being made or removed."))
	case m.Vault.CredHub == nil:
		return Answer{}, lifecycle.UpstreamError{Cause: deployed.ErrNoCredHub}
	}
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	answer, err := m.maker.recall(ctx, binding)
	if binding.CredHubRef != "" {
		answer.Credentials = reference(binding)
	}
	return answer, err
}

func (m made) poll(context.Context, string) (Answer, error) {
	binding, err := m.recorded(lifecycle.Gone)
	if err == nil && binding.Pending != "" {
		return Answer{State: domain.InProgress}, nil
	}
	return Answer{State: domain.Succeeded}, err
}
