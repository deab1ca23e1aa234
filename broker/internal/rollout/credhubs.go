package rollout

import (
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A step whose secrets must be stored first holds up its commit. So once a director's CredHub
// has failed one, that director's instances are passed over for a while, and the others' move.

var errCredHubFailed = lifecycle.Refuse(lifecycle.OperationRunning, "its director's CredHub has just failed")

// credHubFailures has when that last happened to this replica, by director.
type credHubFailures map[string]time.Time

func (f credHubFailures) isRecent(director string, now time.Time) bool {
	at, failed := f[director]
	return failed && now.Sub(at).Abs() < stallAfter
}

// A pendingStep wraps the secret.ErrPending of a step on a director.
type pendingStep struct {
	error
	director string
}

func (p pendingStep) Unwrap() error { return p.error }

func (q *queue) noteCredHubFailure(director string, now time.Time) {
	if q.credHubs == nil {
		q.credHubs = credHubFailures{}
	}
	q.credHubs[director] = now
}
