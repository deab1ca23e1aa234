package lifecycle

import (
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// A Token names an operation to the platform.
type Token struct {
	Kind templates.Kind
	Epoq completion.Epoq
}

// TokenOf returns the token of a record's latest operation.
func TokenOf(record *templates.Record) Token {
	last := record.Last()
	return Token{last.Kind, last.Epoq}
}

func (t Token) String() string { return string(t.Kind) + "-" + t.Epoq.String() }

// ParseToken reads what String writes. Anything else gives the zero Token.
func ParseToken(text string) Token {
	kind, rest, _ := strings.Cut(text, "-")
	epoq, err := completion.ParseEpoq(rest)
	if err != nil {
		return Token{}
	}
	return Token{templates.Kind(kind), epoq}
}

// Ahead reports whether a token is of a later operation than the record shows,
// as when another replica has just accepted it.
func (i Instance) Ahead(token Token) bool {
	return i.Record == nil || token.Epoq.Supersedes(i.Record.Last().Epoq)
}

// Poll judges the operation that a token names, or the latest one if the record
// has no such operation. It also returns the token of the one it judged.
func (i Instance) Poll(token Token, now time.Time) (Token, completion.Status) {
	operations := i.Record.Operations
	for _, op := range operations[:len(operations)-1] {
		if token == (Token{op.Kind, op.Epoq}) {
			return token, completion.Status{State: op.Outcome, Description: op.Description}
		}
	}
	return TokenOf(i.Record), i.Status(now)
}
