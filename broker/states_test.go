package broker

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/completion"
)

// TestEveryRequestInEveryState is the table in docs/api.md.
func TestEveryRequestInEveryState(t *testing.T) {
	size := func(n int) string { return parameters(fmt.Sprintf(`{"size":%d}`, n)) }
	creating := func(r *replica, id string) string { return r.put(id, size(2)).token() }
	ready := func(r *replica, id string) string {
		r.ready(id, size(2))
		return ""
	}
	updating := func(r *replica, id string) string {
		ready(r, id)
		return r.patch(id, size(3)).token()
	}
	deleting := func(r *replica, id string) string {
		ready(r, id)
		return r.delete(id).token()
	}
	then := func(start func(*replica, string) string, state completion.State) func(*replica, string) string {
		return func(r *replica, id string) string {
			token := start(r, id)
			r.report(id, state, "for a reason")
			return token
		}
	}
	requests := []struct {
		name string
		send func(r *replica, id string) response
	}{
		{"PUT same", func(r *replica, id string) response { return r.put(id, size(2)) }},
		{"PUT other", func(r *replica, id string) response { return r.put(id, size(9)) }},
		{"PUT other space", func(r *replica, id string) response { return r.put(id, size(2), `"context":{},"space_guid":"s2"`) }},
		{"PATCH same", func(r *replica, id string) response { return r.patch(id, size(3)) }},
		{"PATCH nothing", func(r *replica, id string) response { return r.patch(id) }},
		{"DELETE", (*replica).delete},
		{"GET", (*replica).get},
		{"bind", func(r *replica, id string) response { return r.bind(id, "b1") }},
		{"unbind", func(r *replica, id string) response { return r.unbind(id, "b1") }},
	}
	// "new" is 202 with a new operation, "same" is 202 with the running one, and CE is 422 ConcurrencyError.
	states := []struct {
		name    string
		enter   func(r *replica, id string) (running string)
		answers string
	}{
		{"absent", func(*replica, string) string { return "" }, "new new new 404 404 410 404 404 410"},
		{"creating", creating, "same 409 409 CE CE new 404 CE 410"},
		{"create failed", then(creating, completion.Failed), "new new 409 404 404 new 404 404 410"},
		{"ready", ready, "200 409 409 new 200 new 200 201 410"},
		{"updating", updating, "409 409 409 same CE CE CE CE CE"},
		{"update failed", then(updating, completion.Failed), "200 409 409 new new new 200 201 410"},
		{"deleting", deleting, "CE CE CE CE CE same CE CE CE"},
		{"delete failed", then(deleting, completion.Failed), "409 409 409 new new new 200 201 410"},
		{"deleted", then(deleting, completion.Succeeded), "new new 409 404 404 410 404 404 410"},
	}
	t.Parallel()
	for _, state := range states {
		t.Run(state.name, func(t *testing.T) {
			// The request goes to a replica that has not seen the state being entered.
			w := newWorld(t)
			first, second := w.idle(), w.idle()
			second.sync()
			id, running, used := "", "", true
			for n, want := range strings.Fields(state.answers) {
				t.Run(requests[n].name, func(t *testing.T) {
					if used {
						id = fmt.Sprint("i", n)
						running = state.enter(first.in(t), id)
					}
					r := second.in(t)
					before := r.tips()
					answer := requests[n].send(r, id)
					used = r.tips() != before
					got := fmt.Sprint(answer.status)
					switch {
					case answer.field("error") == "ConcurrencyError" && answer.status == http.StatusUnprocessableEntity:
						got = "CE"
					case answer.status == http.StatusAccepted && answer.token() == running:
						got = "same"
					case answer.status == http.StatusAccepted:
						got = "new"
					}
					if got != want {
						t.Errorf("got %s, want %s: %s", got, want, answer.text)
					}
					if writes := want == "new" || want == "201"; used != writes {
						t.Errorf("git changed: %t, want %t", used, writes)
					}
				})
			}
		})
	}
}
