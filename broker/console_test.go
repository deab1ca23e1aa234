package broker

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

var consoleLogin = Login{"admin", "operator-secret"}

func withConsole(o *Options) { o.Operator = []Login{consoleLogin} }

// visitAs asks the console for a page or for JSON. The zero Login sends none.
func (r *replica) visitAs(login Login, method, path string) response {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.address+path, nil)
	r.must(err)
	if login != (Login{}) {
		request.SetBasicAuth(login.Username, login.Password)
	}
	answer, err := http.DefaultClient.Do(request)
	r.must(err)
	defer func() { _ = answer.Body.Close() }()
	data, err := io.ReadAll(answer.Body)
	r.must(err)
	reply := response{t: r.t, status: answer.StatusCode, header: answer.Header, text: string(data)}
	_ = json.Unmarshal(data, &reply.fields) // only some answers are objects
	return reply
}

func (r *replica) visit(path string) response {
	r.t.Helper()
	return r.visitAs(consoleLogin, http.MethodGet, path)
}

func (w *world) addSample(size int) {
	desired, actual := sampleFleet(w.t, size)
	w.push(w.templates, desired)
	w.push(w.secrets, actual)
}

func TestOnlyOperatorsOpenTheConsole(t *testing.T) {
	w := newWorld(t)
	r, closed := w.idle(withConsole), w.idle()
	r.visit("/ui/").is(http.StatusServiceUnavailable, "not been read yet")
	r.ready("i1")
	tips := w.tips()
	for _, path := range []string{
		"/ui", "/ui/", "/ui/instances", "/ui/instances/i1", "/ui/rollouts", "/ui/assets/console.css", "/ui/assets/live.js",
		"/api/v1/overview", "/api/v1/instances", "/api/v1/instances/i1", "/api/v1/rollouts",
	} {
		r.visitAs(Login{}, http.MethodGet, path).is(http.StatusUnauthorized)
		r.visitAs(Login{"cf", "new-secret"}, http.MethodGet, path).is(http.StatusUnauthorized)
		closed.visit(path).is(http.StatusUnauthorized)
		header := r.visit(path).is(http.StatusOK).header
		r.contains(header.Get("Content-Security-Policy"), "default-src 'none'")
		r.lacks(header.Get("Content-Security-Policy"), "unsafe")
		r.contains(header.Get("Cache-Control"), "no-store")
	}
	r.visitAs(consoleLogin, http.MethodDelete, "/api/v1/instances/i1").is(http.StatusMethodNotAllowed)
	r.visitAs(consoleLogin, http.MethodPost, "/ui/instances").is(http.StatusMethodNotAllowed)
	r.visit("/v2/catalog").is(http.StatusUnauthorized)
	r.visit("/ui/assets/").is(http.StatusNotFound, "<h1>Not Found")
	r.visit("/api/v1/nothing").is(http.StatusNotFound, `{"description":`)
	if w.tips() != tips {
		t.Error("the console changed git")
	}
}

func TestTheConsolesListIsFilteredAndPaged(t *testing.T) {
	r := newWorld(t).idle(withConsole)
	r.addSample(120)
	r.sync()
	for query, want := range map[string]string{
		"":                               `"total":120,"page":1,"pages":3,"per_page":50`,
		"service=cache":                  `"total":40,`,
		"outdated=true":                  `"total":60,`,
		"service=db&version=1.0.0":       `"total":20,`,
		"q=ACME+orders":                  `"total":3,`,
		"q=" + sampleID(5)[:8]:           `"total":1,`,
		"q=jammy/1.9":                    `"total":60,`,
		"state=create+failed":            `"total":0,"page":1,"pages":1,"per_page":50,"instances":[]`,
		"page=9223372036854775807":       `"instances":[]`,
		"per_page=10000&state=ready&q=+": `"total":120,"page":1,"pages":1,`,
	} {
		r.visit("/api/v1/instances?"+query).is(http.StatusOK, want)
		r.visit("/ui/instances?" + query).is(http.StatusOK)
	}
	all := ""
	for _, page := range []string{"1", "2", "3"} {
		all += r.visit("/api/v1/instances?page=" + page).text
	}
	for n := range 120 {
		if times := strings.Count(all, `"instance_id":"`+sampleID(n)); times != 1 {
			t.Fatalf("instance %d is on the pages %d times", n, times)
		}
	}
	for _, query := range []string{"state=broken", "page=0", "page=x", "per_page=0", "per_page=10001", "outdated=maybe"} {
		r.visit("/api/v1/instances?"+query).is(http.StatusBadRequest, `"description"`)
	}
	r.visit("/ui/instances?outdated=true").is(http.StatusOK, "1 to 50 of 60", `href="/ui/instances?outdated=true&amp;page=2"`)
	r.visit("/api/v1/instances/d_").is(http.StatusConflict, "and 75 more")
	r.visit("/api/v1/instances/nobody").is(http.StatusNotFound)
	r.visit("/api/v1/overview").is(http.StatusOK, `"total":120,"failed":0,"in_progress":0,"ready":120,"outdated":60`, `"findings":[]`,
		`{"service":"db","version":"0.9.0","stemcells":["ubuntu-jammy/1.9"],"total":60,`)
	r.visit("/api/v1/rollouts").is(http.StatusOK, "[]")
}

func TestTheConsoleShowsParametersOnlyOnAnInstancesPage(t *testing.T) {
	const secret = "correct-horse-battery-staple-0123456789"
	r := newWorld(t).idle(withConsole)
	r.put("i1", parameters(`{"password":"`+secret+`"}`)).token()
	r.report("i1", completion.Failed, "the password "+secret+" was refused")
	r.sync()
	for _, path := range []string{"/ui/", "/ui/instances", "/api/v1/instances"} {
		r.lacks(r.visit(path).is(http.StatusOK, "the password [parameter] was refused").text, secret)
	}
	r.visit("/api/v1/instances?q="+secret).is(http.StatusOK, `"total":0`)
	r.visit("/ui/instances/i1").is(http.StatusOK, secret)
	r.visit("/api/v1/instances/i1").is(http.StatusOK, `"password":"`+secret)
	r.lacks(r.log.String(), secret)
}

func TestTheConsoleJudgesNoTimeoutOnAnOldReading(t *testing.T) {
	r := newWorld(t).idle(withConsole)
	r.put("i1").token()
	r.sync()
	r.refuse(".git")
	r.pass(3 * time.Hour)
	r.visit("/api/v1/instances/i1").is(http.StatusOK, `"state":"creating"`)
	r.visit("/ui/").is(http.StatusOK, "This may be out of date", "Git as of 3h ago")
	r.pass(-3 * time.Hour)
	r.lacks(r.visit("/ui/").text, "out of date")
}

func TestTheOverviewNamesEachProblemOnce(t *testing.T) {
	r := newWorld(t).idle(withConsole)
	r.ready("i1")
	r.write(r.templates, r.recordPath("i1"), "{")
	r.write(r.secrets, r.paths("stray").Enable, "---\n")
	r.edit(modelFile, "1.10", "1.11")
	r.write(r.templates, "services/other.yml", "model: [")
	r.sync()
	page := r.visit("/ui/").is(http.StatusOK, "<title>1 failed", "d_stray", "was edited after db/1.0.0", "services/other.yml").text
	if times := strings.Count(page, "not valid JSON"); times != 1 {
		t.Errorf("the broken record is named %d times:\n%s", times, page)
	}
	r.visit("/ui/instances/i1").is(http.StatusOK, "unreadable", "not valid JSON", "restore it")
}
