package foundation

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// A stub is a broker that does everything at once, and notes its requests.
type stub struct {
	*Foundation
	t *testing.T

	mu       sync.Mutex
	requests []string
	// fail has the status for requests with a method.
	fail map[string]int
}

const stubCatalog = `{"services": [{"id": "s", "name": "db ", "plans": [{"id": "p", "name": "small",
	"schemas": {"service_instance": {"create": {"parameters": {"$schema": "http://json-schema.org/draft-04/schema"}}}}}]}]}`

func (s *stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path+" "+string(body))
	if status := s.fail[r.Method]; status != 0 && !strings.Contains(r.URL.Path, "service_bindings") {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, stubCatalog)
}

func newStub(t *testing.T, fail map[string]int) *stub {
	s := &stub{Foundation: Start(Options{}), t: t, fail: fail}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	t.Cleanup(s.Close)
	b := &broker{registration: registration{url: server.URL}}
	s.must(s.await(t.Context(), func() (*job, *refusal) {
		s.brokers = append(s.brokers, b)
		return s.enqueue("synchronize", func(j *job) error { return s.readCatalog(j, b, b.registration) }), nil
	}))
	s.sent()
	return s
}

func (s *stub) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stub) create() error {
	return s.Create(s.t.Context(), Instance{GUID: "i1", Name: "orders", Offering: "DB", Plan: "Small"}, nil)
}

// sent returns the requests since it was last called.
func (s *stub) sent() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func TestNothingIsCreatedWhileTheCatalogIsRead(t *testing.T) {
	s := newStub(t, nil)
	s.brokers[0].synchronizing = true
	if err := s.create(); err == nil || len(s.sent()) > 0 {
		t.Errorf("the create gave %v", err)
	}
}

func TestOnlyACreateWithNoClearAnswerIsDeleted(t *testing.T) {
	for status, want := range map[int]int{http.StatusBadGateway: 2, http.StatusBadRequest: 1} {
		s := newStub(t, map[string]int{http.MethodPut: status})
		err, sent := s.create(), s.sent()
		if err == nil || len(sent) != want || want == 2 && !strings.HasPrefix(sent[1], "DELETE") {
			t.Errorf("after %d it gave %v, and sent %q", status, err, sent)
		}
	}
}

func TestARefusedDeleteHasUnboundAndLeavesTheInstanceOpenToUpdates(t *testing.T) {
	s := newStub(t, map[string]int{http.MethodDelete: http.StatusUnprocessableEntity})
	s.must(s.create())
	_, err := s.Bind("i1")
	s.must(err)
	err = s.Delete(t.Context(), "i1")
	if i, _ := s.Instance("i1"); err == nil || i.LastOperation != "delete failed" || i.Bindings > 0 {
		t.Errorf("the delete gave %v, and left %+v", err, i)
	}
	s.must(s.Update(t.Context(), "i1", Change{Parameters: json.RawMessage(`{}`)}))
}

func TestAQuotaFailsAnUpdateThatTheBrokerHasDone(t *testing.T) {
	s := newStub(t, nil)
	s.must(s.create())
	s.sent()
	s.Rename("umbrella", "test")
	s.must(s.Upgrade(t.Context(), "i1"))
	s.SetQuotas(Quota{Instances: new(0)}, nil)
	err, sent := s.Update(t.Context(), "i1", Change{Name: "sales"}), s.sent()
	if i, _ := s.Instance("i1"); err == nil || i.Name != "orders" || i.LastOperation != "update failed" {
		t.Errorf("the rename gave %v, and left %+v", err, i)
	}
	if len(sent) != 1 || !strings.Contains(sent[0], `"organization_name":"umbrella"`) {
		t.Errorf("only the update should have reached the broker, with the new names: %q", sent)
	}
}
