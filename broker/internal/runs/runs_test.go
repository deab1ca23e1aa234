package runs_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func getRun(r *brokertest.Replica, id, run string) brokertest.Response {
	r.T.Helper()
	return r.Send(http.MethodGet, brokertest.RunsPath(id)+"/"+run, "")
}

func cancelBackup(r *brokertest.Replica, id, run string) brokertest.Response {
	r.T.Helper()
	return r.Send(http.MethodDelete, brokertest.RunsPath(id)+"/"+run, "")
}

func TestRunsAnswerAsTheirDocumentSays(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r := w.Idle()
	c := r.Contract("/backup")
	for _, schema := range c.Spec.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false) // so that a field the document lacks is noticed
	}
	post := func(body string) brokertest.Response { return c.Call("i1", http.MethodPost, "/runs", "", body) }
	get := func(run string) brokertest.Response { return c.Call("i1", http.MethodGet, "/runs/{run_id}", run, "") }
	cancel := func(run string) brokertest.Response {
		return c.Call("i1", http.MethodDelete, "/runs/{run_id}", run, "")
	}

	post("").Is(http.StatusNotFound)
	creation := r.Put("i1")
	post("").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	r.Finish("i1", creation)
	c.Call("i1", http.MethodGet, "/runs", "", "").Is(http.StatusOK, `{"runs":[]}`)
	before := w.Tips()
	post(`{"backup":"b1"}`).Is(http.StatusBadRequest, "no arguments")
	post(strings.Repeat(" ", (1<<20)+1)).Is(http.StatusRequestEntityTooLarge)
	r.Send(http.MethodPost, brokertest.RunsPath("i1"), "", "Authorization", "").Is(http.StatusUnauthorized)
	r.Send(http.MethodPut, brokertest.RunsPath("i1"), "").Is(http.StatusMethodNotAllowed)
	r.Send(http.MethodPost, brokertest.InstancePath("i1")+"/extensions/tune/runs", "").Is(http.StatusNotFound, "plan has no extension")
	r.Send(http.MethodGet, brokertest.InstancePath("i1")+"/extensions/backup", "").Is(http.StatusNotFound)
	w.Idle(func(o *broker.Options) { o.ReadOnly = true }).BackUp("i1").Is(http.StatusServiceUnavailable, "read-only")
	if w.Tips() != before {
		t.Error("a refusal changed git")
	}

	accepted := post("{}").Is(http.StatusAccepted, `"state":"pending"`, `"errand":"dump"`)
	first := accepted.Field("id")
	r.Send(http.MethodGet, accepted.Header.Get("Location"), "").Is(http.StatusOK, accepted.Text)
	cancel(first).Is(http.StatusOK, `"state":"cancelled"`)
	cancel(first).Is(http.StatusOK, `"state":"cancelled"`)

	second := post("").Is(http.StatusAccepted).Field("id")
	w.ReportRun("i1", completion.InProgress)
	get(second).Is(http.StatusOK, `"state":"in progress"`, "started_at")
	cancel(second).Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	for _, refused := range []brokertest.Response{post(""), r.Patch("i1", brokertest.Named("sales"))} {
		refused.Is(http.StatusUnprocessableEntity, "ConcurrencyError", second)
	}
	r.Bind("i1", "b1").Is(http.StatusCreated)
	w.ReportRun("i1", completion.Succeeded)
	get(second).Is(http.StatusOK, `"state":"succeeded"`, `"exit_code":0`, `"output":"dumped\n"`, "finished_at")
	cancel(second).Is(http.StatusConflict)
	get("9.9").Is(http.StatusNotFound)

	r.Ready("i2", brokertest.Plan("large"))
	getRun(r, "i2", second).Is(http.StatusNotFound)
	tuning := r.Send(http.MethodPost, brokertest.InstancePath("i2")+"/extensions/tune/runs", "").Is(http.StatusAccepted).Field("id")
	cancelBackup(r, "i2", tuning).Is(http.StatusNotFound)

	third := post("").Is(http.StatusAccepted).Field("id")
	w.ReportRun("i1", completion.InProgress)
	w.Pass(31 * time.Minute)
	get(third).Is(http.StatusOK, `"state":"failed"`, "timed out")
	r.Patch("i1", brokertest.Named("sales")).Token()
	post("").Is(http.StatusUnprocessableEntity, "updating")
	listed := c.Call("i1", http.MethodGet, "/runs", "", "").Is(http.StatusOK, first, second, third).Text
	if strings.Index(listed, third) > strings.Index(listed, first) {
		t.Errorf("the newest run is not first: %s", listed)
	}
}

func TestReplicasAcceptOneOfRunsAndAnUpdate(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	a, b := w.Idle(), w.Idle()
	a.Ready("i1")
	replies := make([]brokertest.Response, 4)
	var racing sync.WaitGroup
	for n, r := range []*brokertest.Replica{a, b} {
		racing.Go(func() { replies[n] = r.BackUp("i1") })
		racing.Go(func() { replies[2+n] = r.Patch("i1", brokertest.Named(strings.Repeat("x", n+1))) })
	}
	racing.Wait()
	accepted := 0
	for _, reply := range replies {
		if reply.Status == http.StatusAccepted {
			accepted++
		} else {
			reply.Is(http.StatusUnprocessableEntity, "ConcurrencyError")
		}
	}
	if accepted != 1 {
		t.Errorf("%d requests were accepted", accepted)
	}
}

func TestARunWhoseReplyFromGitIsLostIsAcceptedOnce(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r := w.Idle()
	r.Ready("i1")
	var once sync.Once
	w.Fault(func(rw http.ResponseWriter, request *http.Request, git http.Handler) {
		if strings.Contains(request.URL.Path, brokertest.PushesTo(brokertest.TemplatesRepo)) {
			once.Do(func() {
				git.ServeHTTP(httptest.NewRecorder(), request)
				w.Write(w.Templates, "a", "a") // with two commits on top, the store cannot tell
				w.Write(w.Templates, "b", "b")
				panic(http.ErrAbortHandler)
			})
		}
		git.ServeHTTP(rw, request)
	})
	r.BackUp("i1").Is(http.StatusAccepted)
	if n := len(w.Runs("i1").Requests); n != 1 {
		t.Errorf("there are %d runs", n)
	}
}

func TestARunWhoseReportARestoreHasTakenHoldsNothingUp(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r := w.Idle()
	r.Ready("i1")
	r.BackupID("i1")
	w.ReportRun("i1", completion.Succeeded)
	r.Finish("i1", r.Patch("i1", brokertest.Named("first")))
	w.Remove(w.Secrets, w.Runs("i1").ReportsDir())
	r.Finish("i1", r.Patch("i1", brokertest.Named("second")))
	r.BackUp("i1").Is(http.StatusAccepted)
}
