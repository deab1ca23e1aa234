package binding

import (
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// A nestedBroker keeps its own bindings. Git gets a note of each, so that operators see
// what is bound. No answer waits long for a note to be written, or fails without one.
type nestedBroker struct{ target }

const noteTimeout = 5 * time.Second

// A note is what git shows of a binding. But for unbound, it is the record's Pending.
type note string

const (
	unbound       note = "unbound"
	bindPending   note = "bind"
	bound         note = ""
	unbindPending note = "unbind"
)

// A revision returns the note that follows from a successful answer.
type revision func(was note, reply nested.Reply) note

func (n nestedBroker) bind(ctx context.Context, req Request) (Answer, error) {
	return n.passOn(ctx, afterBind, func(b nested.Binding) (nested.Reply, error) {
		reply, err := b.Create(ctx, req.Body)
		if nested.MayLandLate(err) {
			n.noteUnanswered(context.WithoutCancel(ctx))
		}
		return reply, err
	})
}

// noteUnanswered notes a bind that may still take effect, and would then undo the platform's unbind.
func (n nestedBroker) noteUnanswered(ctx context.Context) {
	if n.Fleet.ReadOnly {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	err := n.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		stored, err := n.recordIn(v)
		if err != nil || stored != nil && stored.Request != "" {
			return gitstore.Change{}, err
		}
		file := n.newRecord()
		file.Pending = record.Binds
		if stored != nil {
			file = *stored
		}
		file.Since = v.Now.UTC()
		var edits templates.Edits
		err = edits.PutBinding(&file)
		return n.change(edits, "note a binding of", &file), err
	})
	if err != nil {
		n.Fleet.Log.Warn("a bind that a nested broker has not answered was not noted, so it may outlive its unbind", "instance", n.InstanceID, "binding", n.BindingID, "error", err)
	}
}

// refuseWhileBinding refuses an unbind while an unanswered bind may still land. Platforms try again.
func (n nestedBroker) refuseWhileBinding() error {
	stored, err := n.recordIn(n.View)
	if err != nil || stored == nil {
		return err
	}
	if n.View.Now.Sub(stored.Since).Abs() < lifecycle.LateCall {
		return lifecycle.Refuse(lifecycle.OperationRunning, "The instance's broker may still be making this binding. Try again in a few minutes.")
	}
	return nil
}

func afterBind(_ note, reply nested.Reply) note {
	if reply.Pending {
		return bindPending
	}
	return bound
}

func (n nestedBroker) unbind(ctx context.Context) (Answer, error) {
	if err := n.refuseWhileBinding(); err != nil {
		return Answer{}, err
	}
	return n.passOn(ctx, afterUnbind, func(b nested.Binding) (nested.Reply, error) { return b.Delete(ctx) })
}

func afterUnbind(was note, reply nested.Reply) note {
	if reply.Pending && was != unbound {
		return unbindPending
	}
	return unbound
}

func (n nestedBroker) fetch(ctx context.Context) (Answer, error) {
	return n.passOn(ctx, afterFetch, func(b nested.Binding) (nested.Reply, error) { return b.Fetch(ctx) })
}

func afterFetch(was note, _ nested.Reply) note {
	if was == unbindPending {
		return unbindPending
	}
	return bound
}

func (n nestedBroker) poll(ctx context.Context, operation string) (Answer, error) {
	return n.passOn(ctx, afterPoll, func(b nested.Binding) (nested.Reply, error) { return b.Poll(ctx, operation) })
}

func afterPoll(was note, reply nested.Reply) note {
	switch {
	case reply.State == domain.InProgress, was == bound, was == unbound:
		return was
	case reply.State == domain.Succeeded && was == bindPending, reply.State != domain.Succeeded && was == unbindPending:
		return bound
	}
	return unbound
}

// passOn sends a request about the binding to the nested broker, and notes what the answer shows.
func (n nestedBroker) passOn(ctx context.Context, revise revision, send func(nested.Binding) (nested.Reply, error)) (Answer, error) {
	instance, err := n.Brokers.For(n.View, n.Record)
	if err != nil {
		return Answer{}, lifecycle.UpstreamError{Cause: err} // a SetupError would fail a poll's operation
	}
	reply, err := send(nested.Binding{Instance: instance, ID: n.BindingID, Identity: n.Identity, Async: n.Async})
	if err == nil {
		n.updateNote(ctx, func(was note) note { return revise(was, reply) })
		reply.Description = n.Vault.Quotable(ctx, n.View, n.Record, reply.Description)
		return reply, nil
	}
	if nested.IsGone(err) {
		n.updateNote(ctx, func(note) note { return unbound })
	}
	// The platform would take a refusal of our login for one of its own.
	if refused, ok := errors.AsType[*nested.RefusedError](err); ok && !refused.AboutLogin() {
		refused.Description = n.Vault.Quotable(ctx, n.View, n.Record, refused.Description)
		return Answer{}, refused
	}
	return Answer{}, lifecycle.UpstreamError{Cause: err}
}

// updateNote commits the next note, if that is news.
func (n nestedBroker) updateNote(ctx context.Context, next func(was note) note) {
	change, err := n.noteChange(n.View, next)
	if err == nil && (change.Message == "" || n.Fleet.ReadOnly) {
		return
	}
	if err = errors.Join(err, n.View.Stale); err == nil {
		ctx, cancel := context.WithTimeout(ctx, noteTimeout)
		defer cancel()
		err = n.Fleet.CommitOnCachedSecrets(ctx, func(v fleet.View) (gitstore.Change, error) { return n.noteChange(v, next) })
	}
	if err != nil {
		n.Fleet.Log.Warn("a nested broker's binding was not noted, so the instance's list of bindings is out of date", "instance", n.InstanceID, "binding", n.BindingID, "error", err)
	}
}

func (n nestedBroker) noteChange(v fleet.View, next func(was note) note) (gitstore.Change, error) {
	stored, err := n.recordIn(v)
	if err != nil {
		return gitstore.Change{}, err
	}
	file, was := n.newRecord(), unbound
	if stored != nil {
		file, was = *stored, note(stored.Pending)
	}
	var edits templates.Edits
	switch now := next(was); {
	case now == was, file.Request != "": // one with a Request is a template's, and no note
		return gitstore.Change{}, nil
	case now == unbound:
		edits.RemoveBinding(n.InstanceID, n.BindingID)
		return n.change(edits, "note a binding of", nil), nil
	default:
		file.Pending = record.Pending(now)
		err = edits.PutBinding(&file)
	}
	return n.change(edits, "note a binding of", &file), err
}
