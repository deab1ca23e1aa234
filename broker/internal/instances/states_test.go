package instances_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

// TestEveryRequestInEveryState is the table in docs/reference/api.md.
func TestEveryRequestInEveryState(t *testing.T) {
	size := func(n int) string { return brokertest.Parameters(fmt.Sprintf(`{"size":%d}`, n)) }
	creating := func(r *brokertest.Replica, id string) string { return r.Put(id, size(2)).Token() }
	ready := func(r *brokertest.Replica, id string) string {
		r.Ready(id, size(2))
		return ""
	}
	updating := func(r *brokertest.Replica, id string) string {
		ready(r, id)
		return r.Patch(id, size(3)).Token()
	}
	deleting := func(r *brokertest.Replica, id string) string {
		ready(r, id)
		return r.Delete(id).Token()
	}
	then := func(start func(*brokertest.Replica, string) string, state completion.State) func(*brokertest.Replica, string) string {
		return func(r *brokertest.Replica, id string) string {
			token := start(r, id)
			r.Report(id, state, "for a reason")
			return token
		}
	}
	requests := []struct {
		name string
		send func(r *brokertest.Replica, id string) brokertest.Response
	}{
		{"PUT same", func(r *brokertest.Replica, id string) brokertest.Response { return r.Put(id, size(2)) }},
		{"PUT other", func(r *brokertest.Replica, id string) brokertest.Response { return r.Put(id, size(9)) }},
		{"PUT other space", func(r *brokertest.Replica, id string) brokertest.Response {
			return r.Put(id, size(2), `"context":{},"space_guid":"s2"`)
		}},
		{"PATCH same", func(r *brokertest.Replica, id string) brokertest.Response { return r.Patch(id, size(3)) }},
		{"PATCH nothing", func(r *brokertest.Replica, id string) brokertest.Response { return r.Patch(id) }},
		{"DELETE", (*brokertest.Replica).Delete},
		{"GET", (*brokertest.Replica).Get},
		{"bind", func(r *brokertest.Replica, id string) brokertest.Response { return r.Bind(id, "b1") }},
		{"unbind", func(r *brokertest.Replica, id string) brokertest.Response { return r.Unbind(id, "b1") }},
	}
	// "new" is 202 with a new operation, "same" is 202 with the running one, and CE is 422 ConcurrencyError.
	states := []struct {
		name    string
		enter   func(r *brokertest.Replica, id string) (running string)
		answers string
	}{
		{"absent", func(*brokertest.Replica, string) string { return "" }, "new new new 404 404 410 404 404 410"},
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
			w := brokertest.NewWorld(t)
			first, second := w.Idle(), w.Idle()
			second.Sync()
			id, running, used := "", "", true
			for n, want := range strings.Fields(state.answers) {
				t.Run(requests[n].name, func(t *testing.T) {
					if used {
						id = fmt.Sprint("i", n)
						running = state.enter(first.In(t), id)
					}
					r := second.In(t)
					before := r.Files()
					answer := requests[n].send(r, id)
					used = r.Files() != before
					got := fmt.Sprint(answer.Status)
					switch {
					case answer.Field("error") == "ConcurrencyError" && answer.Status == http.StatusUnprocessableEntity:
						got = "CE"
					case answer.Status == http.StatusAccepted && answer.Token() == running:
						got = "same"
					case answer.Status == http.StatusAccepted:
						got = "new"
					}
					if got != want {
						t.Errorf("got %s, want %s: %s", got, want, answer.Text)
					}
					if writes := want == "new" || want == "201"; used != writes {
						t.Errorf("git changed: %t, want %t", used, writes)
					}
				})
			}
		})
	}
}
