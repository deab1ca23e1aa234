package journal

import (
	"cmp"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/completion"
)

// An Entry is one thing that was asked for. It holds no parameter. Its names may hold any character.
type Entry struct {
	Time time.Time `json:"time"`
	// InstanceID is empty for a rollout's own entries. Name and Service are known while the instance has a record.
	InstanceID string `json:"instance_id,omitempty"`
	Name       string `json:"name,omitempty"`
	Service    string `json:"service,omitempty"`
	Who        Who    `json:"who"`
	// Action is as in "create", "rollback", "bind", "run", "hold" or "pause rollout".
	Action string `json:"action"`
	// Detail is what an operation changes, a binding's id or an extension's name.
	Detail string `json:"detail,omitempty"`
	// ID is the epoq of an operation, or the id of a run or a rollout.
	ID     string `json:"id,omitempty"`
	Result Result `json:"result"`
	// Reason is that of a failure, for as long as a record has it.
	Reason string `json:"reason,omitempty"`
	// Commit is empty for an entry that only a record has.
	Commit string `json:"commit,omitempty"`

	kind       kind
	deployment string
	// awaitedBy names the operation that goes on only after this backup, though it was asked for before.
	awaitedBy string
}

// A kind is a sort of entry that ends later than it begins.
type kind int

const (
	instant kind = iota
	operation
	run
	binding
	call
	rollout
	rolloutStep // finds an operation by its rollout, for the commits of earlier releases that name no epoq
)

// A Result says how something ended: the state of an operation, a run or a rollout, or one of these.
type Result string

// The results that are no state.
const (
	Done    Result = "done"
	Unknown Result = "unknown"
)

const (
	succeeded  = Result(completion.Succeeded)
	failed     = Result(completion.Failed)
	inProgress = Result(completion.InProgress)
)

// Who says who asked.
type Who struct {
	// Kind is "tenant", "operator", "epoq" or "unknown".
	Kind string `json:"kind"`
	// Name is a tenant's as the platform identified them, an operator's, or that of one of Epoq's loops. It may be empty.
	Name string `json:"name,omitempty"`
	// Login is the one that sent a tenant's request, as "platform/username".
	Login string `json:"login,omitempty"`
}

var nobodyKnown = Who{Kind: string(Unknown)}

func whoIs(c fleet.Caller) Who {
	switch {
	case c.Platform != "":
		return Who{"tenant", c.User, c.String()}
	case c.Operator != "":
		return Who{Kind: "operator", Name: c.Operator}
	}
	return Who{Kind: "epoq", Name: c.Loop}
}

// String starts with the kind, so that no name can pass for one of another kind.
func (w Who) String() string {
	text := strings.TrimSpace(w.Kind + " " + w.Name)
	if w.Login != "" {
		text += " via " + w.Login
	}
	return text
}

// What says in a few words what was asked for.
func (e Entry) What() string {
	what := e.Action
	if e.InstanceID == "" && e.Service != "" {
		what += " of " + e.Service
	}
	if e.Detail != "" && (e.kind == operation || e.kind == rollout) {
		what += ":"
	}
	what = strings.TrimSpace(what + " " + e.Detail)
	if e.awaitedBy != "" {
		what += ", for which the " + e.awaitedBy + " waits"
	}
	return what
}

// actionOf names an operation by its command, if it has one.
func actionOf(kind, origin string) string {
	switch {
	case origin == "platform", kind == "delete":
		return kind
	case origin == "rollout", origin == "dashboard":
		return "upgrade"
	}
	return cmp.Or(origin, kind)
}
