package osbapi_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/osbapi"
	"github.com/epoq-broker/epoq/completion"
)

func TestEveryOSBRouteNeedsALogin(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	routes := 0
	api := &osbapi.API{Fleet: r.Fleet, Console: http.NotFoundHandler(), Metrics: http.NotFoundHandler()}
	r.Must(chi.Walk(api.Router(), func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if strings.HasPrefix(route, "/v2/") {
			routes++
			// Nothing, the empty pair, and a wrong password.
			for _, login := range []string{"", "Basic Og==", "Basic Y2Y6d3Jvbmc="} {
				refused := r.Send(method, strings.NewReplacer("{", "", "}", "").Replace(route), "{}", "Authorization", login).Is(http.StatusUnauthorized)
				r.Contains(refused.Header.Get("WWW-Authenticate"), "Basic")
			}
		}
		return nil
	}))
	if routes < 10 {
		t.Errorf("there are %d routes", routes)
	}
	r.Send(http.MethodGet, "/v2/catalog", "", "Authorization", "Basic Y2Y6b2xkLXNlY3JldA==").Is(http.StatusOK) // cf:old-secret
	r.Send(http.MethodGet, "/healthz", "", "Authorization", "").Is(http.StatusOK)

	options := broker.Options{Templates: r.Templates, Secrets: r.Secrets, Reader: r.Reader, Platform: []broker.Login{{}}}
	if _, err := broker.New(options); err == nil {
		t.Error("an empty login is accepted")
	}
}

func TestAPIVersions(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	for sent, status := range map[string]int{"": 412, "2.12": 412, "1.17": 412, "3.0": 412, "two": 412, "2.13": 200, "2.15": 200, "2.17": 200} {
		answer := r.Send(http.MethodGet, brokertest.InstancePath("i1"), "", "X-Broker-API-Version", sent).Is(status)
		if status == http.StatusPreconditionFailed {
			r.Contains(answer.Field("description"), "2.13")
		}
	}
}

func TestMalformedRequests(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	before := r.Tips()
	for _, body := range []string{"", "{", "[]", `"text"`, "null", `{"service_id":"db-service"} junk`, `{"service_id":1}`,
		`{"service_id":"db-service","plan_id":"small","maintenance_info":"1"}`, `{"service_id":"db-service","plan_id":"small","parameters":{"a":1,"a":2}}`,
		strings.Repeat("[", 100_000)} {
		r.Send(http.MethodPut, brokertest.InstancePath("i2")+brokertest.Async, body).Is(http.StatusBadRequest, "description")
		r.Send(http.MethodPatch, brokertest.InstancePath("i1")+brokertest.Async, body).Is(http.StatusBadRequest, "description")
		r.Send(http.MethodPut, brokertest.BindingPath("i1", "b1"), body).Is(http.StatusBadRequest, "description")
	}
	for _, id := range []string{"..", "%2E%2E", "a%2Fb", "a%20b", "a%0Ab", "%C3%A9", "a%2525", strings.Repeat("x", 256)} {
		r.Put(id).Is(http.StatusBadRequest, "instance_id")
		r.Delete(id).Is(http.StatusBadRequest, "instance_id")
		r.Bind("i1", id).Is(http.StatusBadRequest, "binding_id")
		r.PollNow(id, "").Is(http.StatusNotFound)
	}
	r.Send(http.MethodDelete, brokertest.InstancePath("i1")+brokertest.Async, "").Is(http.StatusBadRequest, "service_id")
	r.Send(http.MethodPost, brokertest.InstancePath("i1"), "").Is(http.StatusMethodNotAllowed)
	r.Send(http.MethodGet, "/v2/nothing", "").Is(http.StatusNotFound)

	const body = `{"service_id":"db-service","plan_id":"small","organization_guid":"o","space_guid":"s","unknown":1}`
	for method, path := range map[string]string{http.MethodPut: "i2?", http.MethodPatch: "i1?accepts_incomplete=false", http.MethodDelete: "i1?" + brokertest.IDs} {
		r.Send(method, brokertest.InstancePath(path), body).Is(http.StatusUnprocessableEntity, `"error":"AsyncRequired"`)
	}
	if r.Tips() != before {
		t.Error("git changed")
	}
	r.Send(http.MethodPut, brokertest.InstancePath("i2")+"?accepts_incomplete=True", "\uFEFF"+body+"\r\n").Token()
	r.Send(http.MethodPut, brokertest.BindingPath("i1", "b1"), body, "Content-Type", "application/x-www-form-urlencoded").Is(http.StatusCreated)
}

func TestAPanicIsAnswered(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) {
		o.Now = func() time.Time { panic("internal detail") }
	})
	answer := r.Send(http.MethodGet, "/v2/catalog", "", "X-Broker-API-Request-Identity", "request-7").Is(http.StatusInternalServerError, "request-7")
	r.Lacks(answer.Text, "internal detail")
	r.Contains(answer.Header.Get("X-Broker-API-Request-Identity"), "request-7")
	r.Eventually("the panic is logged", func() bool {
		return strings.Contains(r.Log.String(), `request_id=request-7 error="panic: internal detail`)
	})
}

func TestReadOnly(t *testing.T) {
	w := brokertest.NewWorld(t)
	writer := w.Idle()
	writer.Put("i1").Token()
	w.Deploy("i1") // and its success is not yet on record
	writer.Bind("i1", "b1").Is(http.StatusCreated)
	before := w.Tips()

	r := w.Replica(func(o *broker.Options) { o.ReadOnly, o.ReadOnlyMessage = true, "Back at 100%s noon" })
	for _, answer := range []brokertest.Response{r.Put("i2"), r.Patch("i1", brokertest.Named("x")), r.Delete("i1"), r.Bind("i1", "b2"), r.Unbind("i1", "b1")} {
		answer.Is(http.StatusServiceUnavailable, "Back at 100%s noon")
	}
	r.Poll("i1", "", completion.Succeeded)
	r.Get("i1").Is(http.StatusOK)
	r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, "credentials")
	if steps, _ := r.Loop().Due(); len(steps) > 0 || w.Tips() != before {
		t.Errorf("git changed, or the loop would take %v", steps)
	}
	if steps, _ := writer.Loop().Due(); len(steps) != 1 {
		t.Errorf("a broker that may write would take %v", steps)
	}
}
