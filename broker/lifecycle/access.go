package lifecycle

import (
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// KnownState is the state that decides fetches and bindings. The platform knows nothing of an
// operator's operation and tries a bind only once, so during one the instance counts as ready.
func (i Instance) KnownState(now time.Time) State {
	if i.DeleteIsQueued() {
		return Deleting
	}
	state := i.State(now)
	if state != Updating {
		return state
	}
	last := i.Record.Last()
	if last.Origin == record.ByPlatform || last.Origin == record.ByUndelete { // before an undelete it was not ready
		return state
	}
	// A nested broker that this deploy brings, or builds anew, has no instance to bind yet.
	brokerIsNew := last.Nested && i.Record.Nested != record.Provisioned
	if brokerIsNew && (last.Allow.Missing || i.Actual.OnDirector() == last.Epoq) {
		return state
	}
	return Ready
}

// Fetch decides whether an instance in a state can be fetched.
func Fetch(state State) error {
	if state == Creating {
		return Missing(state)
	}
	return Bind(state)
}

// Bind decides whether an instance in a state can be bound.
func Bind(state State) error {
	switch state {
	case Absent, CreateFailed, Deleted:
		return Missing(state)
	case Creating, Updating, Deleting:
		return Busy(state)
	}
	return nil
}

// Unbind decides whether a binding of an instance in a state can be removed.
func Unbind(state State) error {
	if FetchBinding(state) != nil {
		return Refuse(Gone, "The binding does not exist.")
	}
	return Bind(state)
}

// FetchBinding decides whether an instance in a state can have bindings.
func FetchBinding(state State) error {
	switch state {
	case Absent, Creating, CreateFailed, Deleted:
		return Missing(state)
	}
	return nil
}

// PollBinding is FetchBinding for a poll, where 410 ends the platform's wait for an unbind.
func PollBinding(state State) error {
	if state == Deleted {
		return Unbind(state)
	}
	return FetchBinding(state)
}
