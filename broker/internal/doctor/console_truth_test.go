package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestASlowPollIsNoOutage(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole, func(o *broker.Options) { o.PollInterval = 5 * time.Minute })
	r.Sync()
	r.Pass(4 * time.Minute)
	r.Lacks(visit(r, "/ui/").Is(http.StatusOK).Text, "out of date")
	r.Pass(3 * time.Minute)
	visit(r, "/ui/").Is(http.StatusOK, "This may be out of date")
}

func TestWithoutItsServiceFileNoInstanceCountsAsUpToDate(t *testing.T) {
	w := brokertest.NewWorld(t)
	addSample(w, 6)
	w.Write(w.Templates, brokertest.ServiceFile, "model: [")
	r := w.Idle(withConsole)
	r.Sync()
	visit(r, "/ui/").Is(http.StatusOK, "Cannot be told")
	visit(r, "/api/v1/overview").Is(http.StatusOK, `"outdated":0,"outdated_unknown":4`)
	visit(r, "/api/v1/instances?outdated=true").Is(http.StatusServiceUnavailable, "cannot be told")
	visit(r, "/ui/instances/"+sampleID(0)).Is(http.StatusOK, "cannot be told")
}

// report commits a pipeline's word on an instance's latest operation.
func report(r *brokertest.Replica, id string, said completion.Report) {
	said.Epoq, said.Action = r.Record(id).Last().Epoq, completion.Deploy
	data, err := said.Encode()
	r.Must(err)
	r.Write(r.Secrets, r.Paths(id).Report, string(data))
	r.Sync()
}

func TestAnEarlierFailureKeepsItsDurationAndItsReason(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Ready("i1")
	update := func(size int) {
		r.Pass(3 * time.Minute)
		r.Patch("i1", brokertest.Parameters(fmt.Sprintf(`{"size":%d}`, size))).Token()
	}
	update(2)
	report(r, "i1", completion.Report{
		State: completion.Failed, At: r.Record("i1").Last().Started.Add(37 * time.Second),
		Reason: "db/2 did not start.", Task: 4182, Detail: "db/2 is not running after update\nthe errand printed hunter2",
	})
	update(3) // times out
	r.Pass(2 * time.Hour)
	update(4)
	r.FailDeploy("i1") // at a time that git does not say
	update(5)

	page := visit(r, "/ui/instances/i1").Is(http.StatusOK, "took 37s", "bosh task 4182", "db/2 is not running after update", "took 30m0s").Text
	if times := strings.Count(page, "took "); times != 3 { // with the create
		t.Errorf("%d operations have a duration:\n%s", times, page)
	}
	r.Lacks(r.Read(r.Templates, brokertest.RecordPath("i1")), "hunter2")
}

func TestBindingsOfANestedBrokerAreListed(t *testing.T) {
	for _, async := range []bool{false, true} {
		t.Run(fmt.Sprint("async=", async), func(t *testing.T) {
			n := brokertest.NewNesting(t, simulator.Options{AsyncBroker: async}, "")
			n.Ready("i1")
			r := n.Idle(withConsole, n.Login)
			finish := func(answer brokertest.Response) {
				for answer.Status == http.StatusAccepted || answer.Field("state") == "in progress" {
					answer = r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1")+"/last_operation", "")
				}
			}
			finish(r.Bind("i1", "b1"))
			credentials := r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK)
			r.Lacks(visit(r, "/api/v1/instances/i1").Is(http.StatusOK, `"binding_id":"b1"`).Text, "pending")
			visit(r, "/ui/instances/i1").Is(http.StatusOK, ">b1<")
			_, password, _ := strings.Cut(credentials.Text, `"password":"`)
			password, _, _ = strings.Cut(password, `"`)
			r.Lacks(r.Objects(), password)

			finish(r.Unbind("i1", "b1"))
			visit(r, "/api/v1/instances/i1").Is(http.StatusOK, `"bindings":[]`)
		})
	}
}

func TestSearchFindsWhatWasMeant(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	const guid = "12ab34cd-cafe-4db0-9d3e-5a8b1f0c9e21"
	r.Put(guid, brokertest.Named("a-prod-copy")).Token()
	r.Put("i2", brokertest.Named("PROD")).Token()
	r.Put("i3", brokertest.Named("Caf\u00e9 Stra\u00dfe")).Token()
	r.Sync()
	for query, want := range map[string]string{
		"prod":         `"total":2,"page":1,"pages":1,"per_page":50,"instances":[{"instance_id":"i2"`,
		"34cd":         `"total":0,`,
		"12ab":         `"total":1,`,
		"d_12ab":       `"total":1,`,
		"5a8b1f0c9e21": `"total":1,`,
		"cafe%CC%81":   `"total":1,"page":1,"pages":1,"per_page":50,"instances":[{"instance_id":"i3"`,
		"STRASSE":      `"total":1,`,
	} {
		visit(r, "/api/v1/instances?q="+query).Is(http.StatusOK, want)
	}
}

// failRollout starts a rollout of two instances, and fails its deploys for as long as it goes on.
func failRollout(r *brokertest.Replica, policy record.RolloutPolicy) {
	r.Ready("i1")
	r.Ready("i2")
	r.Release("1.1.0", "1.11")
	_, err := r.Broker.Rollouts.Start(r.T.Context(), broker.RolloutRequest{Service: "db", Policy: policy})
	r.Must(err)
	r.Run()
	r.Eventually("the rollout is over", func() bool {
		rollouts, err := r.Broker.Rollouts.List(r.T.Context())
		r.Must(err)
		for _, step := range rollouts[0].InFlight {
			r.Report(step.InstanceID, completion.Failed, "it did not start.")
		}
		return rollouts[0].State != record.RolloutRunning
	})
}

func TestARolloutThatFailedLooksLikeIt(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	failRollout(r, record.RolloutPolicy{MaxInFlight: 2, MaxFailures: 9})
	for _, path := range []string{"/ui/", "/ui/rollouts"} {
		r.Lacks(visit(r, path).Is(http.StatusOK, `<span class="state bad">all failed</span>`).Text, "state good")
	}
}

func TestACanaryAndTheRolloutThatItStoppedAreLinked(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	failRollout(r, record.RolloutPolicy{Canaries: 1, MaxInFlight: 1})
	visit(r, "/ui/rollouts").Is(http.StatusOK, `href="/ui/instances/i1"`, "canary")
	visit(r, "/ui/instances/i1").Is(http.StatusOK, `href="/ui/rollouts#rollout-db"`, "It failed as a canary", "stopped")
	visit(r, "/ui/instances/i2").Is(http.StatusOK, "It waits for its turn")
}

func TestNamesStayReadable(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	const persian = "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645"
	long := strings.Repeat("orders-", 15)
	for n, name := range []string{persian, long + "blue", long + "green", `a\u202eb`} {
		r.Put(fmt.Sprint("i", n), brokertest.Named(name)).Token()
	}
	r.Sync()
	r.Lacks(visit(r, "/ui/instances").Is(http.StatusOK, persian, "-blue<", "-green<", "a[U&#43;202E]b").Text, "\ufffd")
}

func TestABrowserGetsPagesAndAProgramJSON(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	const html = "text/html,application/xhtml+xml,*/*;q=0.8"
	refused := visitAs(r, broker.Login{}, http.MethodGet, "/ui/", "Accept", html).Is(http.StatusUnauthorized, "<h1>", "auth.operator")
	r.Contains(refused.Header.Get("WWW-Authenticate"), "Basic")
	visitAs(r, broker.Login{}, http.MethodGet, "/", "Accept", html).Is(http.StatusOK, "<h1>", `href="/ui/"`)
	visitAs(r, broker.Login{}, http.MethodGet, "/nothing", "Accept", html).Is(http.StatusNotFound, "<h1>")
	visitAs(r, broker.Login{}, http.MethodGet, "/").Is(http.StatusNotFound, `{"description"`)
	for _, path := range []string{"/v2/catalog", "/api/v1/overview"} {
		visitAs(r, broker.Login{}, http.MethodGet, path, "Accept", html).Is(http.StatusUnauthorized, `{"description"`)
	}
}
