package simulation

import (
	"slices"
	"strings"
	"time"
)

// An instance is all that the platform, the operator and the director know of one.
// Nothing here is read from Epoq's records.
type instance struct {
	id, org, deployment string // a hosted child's deployment never exists
	offering            offering
	parent              *instance
	space               string
	requests            []*request
	inherited           bool // the on-demand broker has made it

	// What the platform believes.
	belief            belief
	plan, version     string
	name              string
	bindings, unbound []string
	unbinding         bool // it has asked to remove them

	// What the director has.
	director *bosh // nil before its first task
	present  bool
	saved    []savedState // the manifests that it has held
	reached  state        // the largest disk, count and release that any machine may have
	tasks    []*task
	touched  time.Duration            // when it was last changed by hand
	stopped  time.Duration            // until when its machines were last stopped
	read     map[string]time.Duration // when each machine last read its manifest

	owesScripts bool // the post-deploy scripts have not passed since its machines were last updated

	nested      nestedInstance
	notRendered time.Duration // when `epoq render` last refused it
	undoStopped time.Duration // when it last refused since the director has a later deploy
	reports     []report      // of a deployer that is not Epoq's

	// What has been done to it.
	mistaken     bool // Epoq has had no way to know what its nested broker has under its id
	errandBroken bool // its pre_delete errand cannot pass
	failedByHand bool // a deploy by hand has changed its machines, and not its manifest
	restored     bool // a restore has taken commits about it
	erased       bool // and has left no trace of them in either repository
	editRestored bool // a restore has taken an edit of the model that it is linked to
	answerLost   bool // a restore has taken the only note of the plan that the platform was left with, unnoticed
	sentAgain    bool // its last update has had the second try that follows a restore
	lost         bool // the director has lost its deployment, once
	undeleted    bool // the operator has it back, or may have, and the platform does not know
}

type savedState struct {
	state
	at time.Duration
}

// A belief is what the platform takes an instance for.
type belief int

const (
	creating belief = iota
	created
	createFailed
	forgotten
)

// A verb is what a request asks for.
type verb string

// The platform's, and the operator's.
const (
	create        verb = "create"
	update        verb = "update"
	remove        verb = "delete"
	dump          verb = "dump"
	backUp        verb = "backup"
	restoreBackup verb = "restore"
	redeploy      verb = "redeploy"
	rollback      verb = "rollback"
	upgrade       verb = "upgrade"
	undelete      verb = "undelete"
	hold          verb = "hold"
	unhold        verb = "unhold"
	openWindow    verb = "window" // that never closes
	adopt         verb = "adopt"
	confirmDelete verb = "report --deleted"
)

// An outcome is what the asker has been told.
type outcome string

const (
	unknown   outcome = "no answer" // or an error, after which it may yet happen
	refused   outcome = "refused"
	accepted  outcome = "accepted"
	succeeded outcome = "succeeded"
	failed    outcome = "failed"
)

// A request is one that the platform or the operator has made.
type request struct {
	verb
	settings       map[string]string
	disk, release  int // 0 if it asks for none
	window         window
	force, rebuild bool

	// Of a restore or a copy: whose backup, and its id or "latest".
	source     *instance
	backup     string
	skipBackup bool

	byOperator, skipPreDelete bool // of a delete
	onDashboard               bool

	sent, answered time.Duration // answered is 0 while the asker waits
	tooSoon        bool          // it was refused since something else was under way
	outcome
	operation   string        // the broker's name for it
	ended       time.Duration // when it was called succeeded or failed
	description string
}

func (w *world) begin(in *instance, r *request) *request {
	r.sent, r.outcome = w.now(), unknown
	in.requests = append(in.requests, r)
	return r
}

// changedNothing reports whether the platform was told that the request failed and left no trace.
func (r *request) changedNothing() bool {
	return r.outcome == failed && strings.Contains(r.description, "Nothing was changed")
}

// asked reports whether a request that was not refused passes a test.
func (in *instance) asked(test func(*request) bool) bool { return in.lastAsked(test) != nil }

// lastAsked returns the latest such request, or nil.
func (in *instance) lastAsked(test func(*request) bool) *request {
	for _, r := range slices.Backward(in.requests) {
		if r.outcome != refused && test(r) {
			return r
		}
	}
	return nil
}

// askedSince is asked for first and the requests after it.
func (in *instance) askedSince(first *request, test func(*request) bool) bool {
	return in.asked(func(r *request) bool { return r.sent >= first.sent && test(r) })
}

func byOperator(r *request) bool { return r.byOperator }

func is(verbs ...verb) func(*request) bool {
	return func(r *request) bool { return slices.Contains(verbs, r.verb) }
}

// wasReady reports whether the platform was ever told that the create had succeeded.
func (in *instance) wasReady() bool { return in.requests[0].outcome == succeeded }

func (in *instance) busy() bool { return slices.ContainsFunc(in.tasks, (*task).running) }

func (in *instance) hosted() bool { return in.offering == schema }

// host returns the instance in whose deployment it lives.
func (in *instance) host() *instance {
	if in.hosted() {
		return in.parent
	}
	return in
}

// heldSince returns the manifests that the director has held at some moment since a time.
func (in *instance) heldSince(t time.Duration) []savedState { return since(in.saved, t) }

// since returns the states that were in force at some moment since a time.
func since(history []savedState, t time.Duration) []savedState {
	first := len(history) - 1
	for first > 0 && history[first].at > t {
		first--
	}
	return history[max(first, 0):]
}

func (w *world) instanceWithID(id string) *instance {
	for _, in := range w.instances {
		if in.id == id {
			return in
		}
	}
	return nil
}

func (w *world) instanceOf(deployment string) *instance {
	for _, in := range w.instances {
		if in.deployment == deployment {
			return in
		}
	}
	return nil
}

func (w *world) instancesWhere(test func(*instance) bool) []*instance {
	return slices.DeleteFunc(slices.Clone(w.instances), func(in *instance) bool { return !test(in) })
}
