package lifecycle

import (
	"fmt"
	"testing"

	"github.com/epoq-broker/epoq/completion"
)

func TestPoll(t *testing.T) {
	i := deleting(inState(Creating))
	first, last, next := fmt.Sprint("create-1.", start.Unix()), fmt.Sprint("delete-2.", start.Unix()), fmt.Sprint("create-3.", start.Unix())
	replaced := fmt.Sprint("update-2.", start.Unix()-60)
	for _, c := range []struct {
		name, token, judged string
		want                completion.State
		ahead               bool
	}{
		{"the latest operation is judged", last, last, completion.InProgress, false},
		{"an earlier operation keeps its answer", first, first, completion.Failed, false},
		{"no token means the latest", "", last, completion.InProgress, false},
		{"a malformed token means the latest", "create-x", last, completion.InProgress, false},
		{"the kind is part of the token", fmt.Sprint("update-1.", start.Unix()), last, completion.InProgress, false},
		{"a later token is ahead of the record, or lost in a restore", next, next, completion.Failed, true},
		{"a lost operation does not get the answer of one that took its place", replaced, replaced, completion.Failed, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			verdict := i.Poll(ParseToken(c.token), start)
			judged, status := verdict.Token, verdict.Status
			equal(t, c.judged, judged.String())
			equal(t, c.want, status.State)
			equal(t, c.ahead, i.Ahead(ParseToken(c.token)))
		})
	}
}
