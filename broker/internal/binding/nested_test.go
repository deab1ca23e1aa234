package binding

import (
	"testing"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/nested"
)

func TestWhatANestedBrokersAnswerMakesOfANote(t *testing.T) {
	before := [4]note{unbound, bindPending, bound, unbindPending}
	for name, c := range map[string]struct {
		revise revision
		reply  nested.Reply
		after  [4]note
	}{
		"a bind":                 {afterBind, nested.Reply{}, [4]note{bound, bound, bound, bound}},
		"an accepted bind":       {afterBind, nested.Reply{Pending: true}, [4]note{bindPending, bindPending, bindPending, bindPending}},
		"an unbind":              {afterUnbind, nested.Reply{}, [4]note{unbound, unbound, unbound, unbound}},
		"an accepted unbind":     {afterUnbind, nested.Reply{Pending: true}, [4]note{unbound, unbindPending, unbindPending, unbindPending}},
		"a fetch":                {afterFetch, nested.Reply{}, [4]note{bound, bound, bound, unbindPending}},
		"a poll that must wait":  {afterPoll, nested.Reply{State: domain.InProgress}, before},
		"a poll after a success": {afterPoll, nested.Reply{State: domain.Succeeded}, [4]note{unbound, bound, bound, unbound}},
		"a poll after a failure": {afterPoll, nested.Reply{State: domain.Failed}, [4]note{unbound, unbound, bound, bound}},
	} {
		for n, was := range before {
			if got := c.revise(was, c.reply); got != c.after[n] {
				t.Errorf("%s turns %q into %q, want %q", name, was, got, c.after[n])
			}
		}
	}
}
