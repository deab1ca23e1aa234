package doctor_test

import (
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

var consoleLogin = broker.Login{Username: "admin", Password: "operator-secret"}

func withConsole(o *broker.Options) { o.Operator = []broker.Login{consoleLogin} }

// visitAs asks the console for a page or for JSON. The zero Login sends none, and headers come in pairs.
func visitAs(r *brokertest.Replica, login broker.Login, method, path string, headers ...string) brokertest.Response {
	r.T.Helper()
	request, err := http.NewRequestWithContext(r.T.Context(), method, r.Address+path, nil)
	r.Must(err)
	for n := 0; n < len(headers); n += 2 {
		request.Header.Set(headers[n], headers[n+1])
	}
	if login != (broker.Login{}) {
		request.SetBasicAuth(login.Username, login.Password)
	}
	answer, err := http.DefaultClient.Do(request)
	r.Must(err)
	defer func() { _ = answer.Body.Close() }()
	data, err := io.ReadAll(answer.Body)
	r.Must(err)
	reply := brokertest.Response{T: r.T, Status: answer.StatusCode, Header: answer.Header, Text: string(data)}
	_ = json.Unmarshal(data, &reply.Fields) // only some answers are objects
	return reply
}

func visit(r *brokertest.Replica, path string) brokertest.Response {
	r.T.Helper()
	return visitAs(r, consoleLogin, http.MethodGet, path)
}

func addSample(w *brokertest.World, size int) {
	desired, actual := sampleFleet(w.T, size)
	w.Push(w.Templates, desired)
	w.Push(w.Secrets, actual)
}

func TestOnlyOperatorsOpenTheConsole(t *testing.T) {
	w := brokertest.NewWorld(t)
	r, closed := w.Idle(withConsole), w.Idle()
	visit(r, "/ui/").Is(http.StatusServiceUnavailable, "not been read yet")
	r.Ready("i1")
	tips := w.Tips()
	for _, path := range []string{
		"/ui", "/ui/", "/ui/instances", "/ui/instances/i1", "/ui/rollouts", "/ui/assets/console.css", "/ui/assets/live.js",
		"/api/v1/overview", "/api/v1/instances", "/api/v1/instances/i1", "/api/v1/rollouts",
	} {
		visitAs(r, broker.Login{}, http.MethodGet, path).Is(http.StatusUnauthorized)
		visitAs(r, broker.Login{Username: "cf", Password: "new-secret"}, http.MethodGet, path).Is(http.StatusUnauthorized)
		visit(closed, path).Is(http.StatusUnauthorized)
		header := visit(r, path).Is(http.StatusOK).Header
		r.Contains(header.Get("Content-Security-Policy"), "default-src 'none'")
		r.Lacks(header.Get("Content-Security-Policy"), "unsafe")
		r.Contains(header.Get("Cache-Control"), "no-store")
	}
	visitAs(r, consoleLogin, http.MethodDelete, "/api/v1/instances/i1").Is(http.StatusMethodNotAllowed)
	visitAs(r, consoleLogin, http.MethodPost, "/ui/instances").Is(http.StatusMethodNotAllowed)
	visit(r, "/v2/catalog").Is(http.StatusUnauthorized)
	visit(r, "/ui/assets/").Is(http.StatusNotFound, "<h1>Not Found")
	visit(r, "/api/v1/nothing").Is(http.StatusNotFound, `{"description":`)
	if w.Tips() != tips {
		t.Error("the console changed git")
	}
}

func TestTheConsolesListIsFilteredAndPaged(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	addSample(r.World, 120)
	r.Sync()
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
		visit(r, "/api/v1/instances?"+query).Is(http.StatusOK, want)
		visit(r, "/ui/instances?"+query).Is(http.StatusOK)
	}
	all := ""
	for _, page := range []string{"1", "2", "3"} {
		all += visit(r, "/api/v1/instances?page="+page).Text
	}
	for n := range 120 {
		if times := strings.Count(all, `"instance_id":"`+sampleID(n)); times != 1 {
			t.Fatalf("instance %d is on the pages %d times", n, times)
		}
	}
	for _, query := range []string{"state=broken", "page=0", "page=x", "per_page=0", "per_page=10001", "outdated=maybe"} {
		visit(r, "/api/v1/instances?"+query).Is(http.StatusBadRequest, `"description"`)
	}
	visit(r, "/ui/instances?outdated=true").Is(http.StatusOK, "1 to 50 of 60", `href="/ui/instances?outdated=true&amp;page=2"`)
	visit(r, "/api/v1/instances/d_").Is(http.StatusConflict, "and 75 more")
	visit(r, "/api/v1/instances/nobody").Is(http.StatusNotFound)
	visit(r, "/api/v1/overview").Is(http.StatusOK, `"total":120,"failed":0,"in_progress":0,"ready":120,"outdated":60`, `"findings":[]`,
		`{"service":"db","version":"0.9.0","stemcells":["ubuntu-jammy/1.9"],"total":60,`)
	visit(r, "/api/v1/rollouts").Is(http.StatusOK, "[]")
}

func TestTheConsoleShowsParametersOnlyOnAnInstancesPage(t *testing.T) {
	const secret = "correct-horse-battery-staple-0123456789"
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Set("public_parameters: [password]")
	r.Put("i1", brokertest.Parameters(`{"password":"`+secret+`"}`)).Token()
	r.Report("i1", completion.Failed, "the password "+secret+" was refused")
	r.Sync()
	for _, path := range []string{"/ui/", "/ui/instances", "/api/v1/instances"} {
		r.Lacks(visit(r, path).Is(http.StatusOK, "the password [parameter] was refused").Text, secret)
	}
	visit(r, "/api/v1/instances?q="+secret).Is(http.StatusOK, `"total":0`)
	visit(r, "/ui/instances/i1").Is(http.StatusOK, secret)
	visit(r, "/api/v1/instances/i1").Is(http.StatusOK, `"password":"`+secret)
	r.Edit(brokertest.ServiceFile, "public_parameters: [password]", "")
	r.Sync()
	for _, path := range []string{"/ui/instances/i1", "/api/v1/instances/i1"} {
		r.Lacks(visit(r, path).Is(http.StatusOK, "[secret, in git]").Text, secret)
	}
	r.Lacks(r.Log.String(), secret)
}

func TestTheConsoleJudgesNoTimeoutOnAnOldReading(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Put("i1").Token()
	r.Sync()
	r.Refuse(".git")
	r.Pass(3 * time.Hour)
	visit(r, "/api/v1/instances/i1").Is(http.StatusOK, `"state":"creating"`)
	visit(r, "/ui/").Is(http.StatusOK, "This may be out of date", "Git last answered 3h ago")
	r.Pass(-3 * time.Hour)
	r.Lacks(visit(r, "/ui/").Text, "out of date")
}

func TestTheOverviewNamesEachProblemOnce(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Ready("i1")
	r.Write(r.Templates, brokertest.RecordPath("i1"), "{")
	r.Write(r.Secrets, r.Paths("stray").Enable, "---\n")
	r.Edit(brokertest.ModelFile, "1.10", "1.11")
	r.Write(r.Templates, "services/other.yml", "model: [")
	r.Sync()
	page := visit(r, "/ui/").Is(http.StatusOK, "<title>1 failed", "d_stray", "was edited after db/1.0.0", "services/other.yml").Text
	if times := strings.Count(page, "not valid JSON"); times != 1 {
		t.Errorf("the broken record is named %d times:\n%s", times, page)
	}
	visit(r, "/ui/instances/i1").Is(http.StatusOK, "unreadable", "not valid JSON", "restore it")
}

func TestTheOverviewTellsARecordWithNoIDFromOtherBrokenFiles(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Put("Odd.ID").Token() // a digest names its record
	records, err := fs.Glob(r.Tip(r.Templates), ".epoq/instances/*/*")
	r.Must(err)
	r.Write(r.Templates, records[0], "{")
	r.Write(r.Templates, ".epoq/rollouts/db.json", "{")
	r.Sync()
	page := visit(r, "/ui/").Is(http.StatusOK, ".epoq/rollouts/db.json").Text
	if times := strings.Count(page, records[0]); times != 1 {
		t.Errorf("the broken record is named %d times:\n%s", times, page)
	}
}

// BenchmarkConsole times a page at 10,000 instances: as the first of a process,
// as the first after a commit, and when nothing has changed.
func BenchmarkConsole(b *testing.B) {
	desired, actual := sampleStores(b, 10_000)
	start := func(reader *templates.Reader) *broker.Broker {
		replica, err := broker.New(broker.Options{Templates: desired, Secrets: actual, Reader: reader, Operator: []broker.Login{consoleLogin}})
		if err != nil {
			b.Fatal(err)
		}
		return replica
	}
	get := func(b *testing.B, replica *broker.Broker, path string) {
		request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.SetBasicAuth(consoleLogin.Username, consoleLogin.Password)
		replica.ServeHTTP(answer, request)
		if answer.Code != http.StatusOK {
			b.Fatalf("%s: %d %s", path, answer.Code, answer.Body)
		}
	}
	b.Run("overview/first", func(b *testing.B) {
		for b.Loop() {
			get(b, start(templates.NewReader("coab-depls", nil)), "/ui/")
		}
	})
	replica := start(templates.NewReader("coab-depls", nil))
	get(b, replica, "/ui/")
	for _, page := range [][2]string{{"overview", "/ui/"}, {"list", "/ui/instances?page=100"}, {"search", "/ui/instances?q=acme+orders"}, {"instance", "/ui/instances/" + sampleID(7)}} {
		b.Run(page[0]+"/changed", func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				if _, err := desired.Update(b.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) {
					return gitstore.Change{Message: "Move the tip", Always: true}, nil
				}); err != nil {
					b.Fatal(err)
				}
				b.StartTimer()
				get(b, replica, page[1])
			}
		})
		b.Run(page[0]+"/unchanged", func(b *testing.B) {
			for b.Loop() {
				get(b, replica, page[1])
			}
		})
	}
}
