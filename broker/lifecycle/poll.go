package lifecycle

import (
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Token names an operation to the platform.
type Token struct {
	Kind record.Kind
	Epoq completion.Epoq
}

// TokenOf returns the token of a record's latest operation.
func TokenOf(rec *record.Record) Token {
	last := rec.Last()
	return Token{last.Kind, last.Epoq}
}

// Token returns that of the operation that a decision has accepted, or joined.
func (d Decision) Token() Token {
	op := d.Operation()
	return Token{op.Kind, op.Epoq}
}

// isQueued reports whether a token is that of a delete which has yet to start.
func (i Instance) isQueued(token Token) bool {
	return i.DeleteIsQueued() && token == Token{record.Delete, i.Record.QueuedDelete.Epoq}
}

func (t Token) String() string { return string(t.Kind) + "-" + t.Epoq.String() }

// ParseToken reads what String writes. No text gives the zero Token, and any other one with no epoq.
func ParseToken(text string) Token {
	if text == "" {
		return Token{}
	}
	kind, rest, _ := strings.Cut(text, "-")
	epoq, err := completion.ParseEpoq(rest)
	if err != nil {
		return Token{Kind: "unknown"}
	}
	return Token{record.Kind(kind), epoq}
}

// Ahead reports whether a token is of a later operation than the record shows,
// as when another replica has just accepted it.
func (i Instance) Ahead(token Token) bool {
	if i.Record == nil {
		return true
	}
	return token.Epoq.Supersedes(i.Record.Last().Epoq) && !i.isQueued(token)
}

// Poll judges the operation that a token names, or with none the latest. One that the record lacks, such as
// COAB's, means the platform's latest: a rollout that follows a create must not make it seem to have failed.
// But one that is too recent to have been dropped was lost in a restore, and another's success must not pass for its own.
func (i Instance) Poll(token Token, now time.Time) Verdict {
	if i.isQueued(token) {
		return Verdict{token, i.Status(now)}
	}
	operations := i.Record.Operations
	n := slices.IndexFunc(operations, func(op record.Operation) bool { return token == Token{op.Kind, op.Epoq} })
	if n < 0 && !token.Epoq.IsZero() && token.Epoq.Supersedes(operations[0].Epoq) {
		return Verdict{token, completion.Status{State: completion.Failed, Cause: completion.Superseded, Description: forgottenOperation}}
	}
	if n < 0 && token != (Token{}) {
		n = platformsLatest(operations)
	}
	for n >= 0 && takenOver(operations[n:]) {
		n++
	}
	if n < 0 || n == len(operations)-1 {
		return Verdict{TokenOf(i.Record), i.Status(now)}
	}
	op := operations[n]
	return Verdict{Token{op.Kind, op.Epoq}, completion.Status{State: op.Outcome, Description: op.Description}}
}

// platformsLatest returns the index of the last operation that a platform has asked for, or -1.
func platformsLatest(operations []record.Operation) int {
	for n, op := range slices.Backward(operations) {
		if op.Origin == record.ByPlatform {
			return n
		}
	}
	return -1
}

// takenOver reports whether the first of some operations is a delete that the operator has taken over. It ends as the operator's does.
func takenOver(operations []record.Operation) bool {
	return len(operations) > 1 && operations[0].Kind == record.Delete && operations[1].Origin == record.ByDelete
}

const forgottenOperation = "The broker has lost its record of this operation, which may or may not have been carried out. Ask the service's operator."

// A Verdict is the status of the operation that Token names.
type Verdict struct {
	Token Token
	completion.Status
}
