package reconcile_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestNestedBrokerFromCreateToDelete(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	lift := n.Inject(simulator.Fault{Match: "PUT", Status: 500, Reason: "starting with hunter2"})
	token := n.Put("i1", brokertest.Parameters(`{"size":2}`)).Token()
	n.Poll("i1", token, completion.InProgress)
	if requests := n.Director.Requests(simulator.BrokerRequest); len(requests) > 0 {
		t.Fatalf("before the deploy the nested broker got %v", requests)
	}
	n.Deploy("i1")
	n.Eventually("it has been tried twice", func() bool { return strings.Count(n.Calls("PUT"), "500 d_i1") >= 2 })
	n.Poll("i1", token, completion.InProgress, "own broker")
	n.Bind("i1", "b1").Is(http.StatusUnprocessableEntity)
	lift()
	n.Await("i1", token, completion.Succeeded)
	n.Contains(n.Calls("PUT"), "201 d_i1 /v2/service_instances/i1", `"service_id":"cache"`, `"plan_id":"cache-shared"`, `"parameters":{"size":2}`, `"space_guid":"s1"`, `"instance_name":"orders"`, "cloudfoundry eyJ1c2VyX2lkIjoidTEifQ==")
	n.Lacks(n.Log.String(), "hunter2")

	before := n.Files()
	created := n.Bind("i1", "b1").Is(http.StatusCreated, `"username":"b1"`, `"port":6379`)
	n.Contains(n.Calls("PUT"), `"app_annotations":{"a/b":"c"}`)
	n.Bind("i1", "b1").Is(http.StatusOK, created.Text)
	n.Bind("i1", "b1", brokertest.Parameters(`{"role":"reader"}`)).Is(http.StatusConflict)
	n.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, created.Field("credentials"))
	readOnly := n.Idle(n.Login, func(o *broker.Options) { o.ReadOnly = true })
	readOnly.Bind("i1", "b2").Is(http.StatusCreated)
	readOnly.Unbind("i1", "b1").Is(http.StatusOK)
	n.Unbind("i1", "b1").Is(http.StatusGone)
	n.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusNotFound)
	if n.Files() != before {
		t.Error("a nested binding has left something in git")
	}

	token = n.Patch("i1", brokertest.Named("sales")).Token()
	n.Deploy("i1")
	n.Poll("i1", token, completion.Succeeded)
	n.Lacks(n.Calls("PATCH"), "d_i1")

	lift = n.Inject(simulator.Fault{Match: "DELETE", Status: 503})
	token = n.Delete("i1").Token()
	n.Eventually("it has been tried", func() bool { return strings.Contains(n.Calls("DELETE"), "503") })
	if !n.Enabled("i1") {
		t.Fatal("the deployment was disabled before its broker let it go")
	}
	lift()
	n.Eventually("the deployment is dismantled", func() bool { return n.Record("i1").Deletion.Dismantled })
	n.Contains(n.Calls("DELETE"), "200 d_i1 /v2/service_instances/i1 accepts_incomplete=true&plan_id=cache-shared&service_id=cache")

	n.Report("i1", completion.Failed, "disk is busy")
	n.Poll("i1", token, completion.Failed, `"instance_usable":false`)
	token = n.Patch("i1").Token()
	n.Deploy("i1")
	n.Await("i1", token, completion.Succeeded)
	n.Bind("i1", "b1").Is(http.StatusCreated)
}

func TestAsynchronousNestedBroker(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{AsyncBroker: true}, ", service_id: queue, plan_id: queue-dedicated, forward_updates: true")
	n.Ready("i1", brokertest.Parameters(`{"a":1,"b":2}`))
	n.Contains(n.Calls("PUT"), "202 d_i1", `"plan_id":"queue-dedicated"`)

	token := n.Patch("i1", brokertest.Parameters(`{"a":null,"c":3}`)).Token()
	n.Deploy("i1")
	n.Await("i1", token, completion.Succeeded)
	n.Contains(n.Calls("PATCH"), "202 d_i1", `"parameters":{"a":null,"b":2,"c":3,"size":1}`)

	poll := func(operation string) brokertest.Response {
		answer := n.Send(http.MethodGet, brokertest.BindingPath("i1", "b1")+"/last_operation?operation="+operation, "")
		n.Lacks(fmt.Sprint(answer.Header), "Retry-After")
		return answer
	}
	n.Send(http.MethodPut, brokertest.BindingPath("i1", "b1"), `{"service_id":"db-service","plan_id":"small"}`).Is(http.StatusUnprocessableEntity, `"error":"AsyncRequired"`)
	operation := n.Bind("i1", "b1").Token()
	poll(operation).Is(http.StatusOK, "in progress")
	poll(operation).Is(http.StatusOK, "succeeded")
	n.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, "password")
	operation = n.Unbind("i1", "b1").Token()
	n.Eventually("the binding is gone", func() bool { return poll(operation).Field("state") != "in progress" })
	n.Unbind("i1", "b1").Is(http.StatusGone)

	n.Delete("i1").Token()
	n.Eventually("the deployment is dismantled", func() bool { return n.Record("i1").Deletion.Dismantled })
	n.Contains(string(n.Record("i1").Nested), "deprovisioned")
}

func TestWhatANestedBrokerAnswersToARepeatedProvision(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]simulator.Fault{
		"200": {Match: "PUT"},
		"409": {Match: "PUT", After: true, Status: 409},
	} {
		t.Run(name, func(t *testing.T) {
			n := brokertest.NewNesting(t, simulator.Options{}, "")
			n.Inject(simulator.Fault{Match: "PUT", Times: 1, After: true, Drop: true})
			n.Inject(fault)
			n.Ready("i1")
			n.Contains(n.Calls("PUT"), name+" d_i1")
			n.Poll("i1", "", completion.Succeeded)
		})
	}
}

func TestNestedRefusalsPassThrough(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("i1")
	for _, c := range []struct {
		fault  simulator.Fault
		status int
		says   string
	}{
		{simulator.Fault{Match: "PUT", Status: 400, Reason: "no such role hunter2"}, 400, "no such role"},
		{simulator.Fault{Match: "PUT", Status: 500, Reason: "out of users"}, 500, "out of users"},
		{simulator.Fault{Match: "PUT", Status: 401}, 502, "operator"},
		{simulator.Fault{Match: "PUT", Drop: true}, 502, "operator"},
		{simulator.Fault{Match: "GET /v2/catalog", Status: 410}, 502, "operator"},
	} {
		lift := n.Inject(c.fault)
		n.Lacks(n.Bind("i1", "b1").Is(c.status, c.says).Text, "127.0.0.1")
		lift()
	}
	n.Lacks(n.Log.String(), "hunter2")
}

func TestNestedBrokersAreVerified(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("i1")
	n.Idle(func(o *broker.Options) {
		o.NestedBrokers = map[string]broker.NestedLogin{"db": {Username: n.Director.BrokerUsername(), Password: n.Director.BrokerPassword()}}
	}).Bind("i1", "b1").Is(http.StatusBadGateway)
	n.Eventually("the cause is logged", func() bool { return strings.Contains(n.Log.String(), "certificate") })
	n.Idle().Put("i2").Is(http.StatusBadRequest, "operator")
	n.Contains(n.Log.String(), "nested_brokers.db")
}

func TestADeadNestedBroker(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("alive")
	n.Inject(simulator.Fault{Drop: true})

	token := n.Put("never").Token()
	n.Deploy("never")
	n.Pass(31 * time.Minute)
	n.Poll("never", token, completion.Failed, "own broker never accepted it")
	n.Delete("never").Token()
	if !n.Record("never").Deletion.Dismantled {
		t.Error("a delete waits for a nested broker that never provisioned")
	}

	token = n.Delete("alive").Token()
	n.Poll("alive", token, completion.InProgress, "own broker")
	n.Pass(16 * time.Minute)
	n.Eventually("the deployment is dismantled", func() bool { return n.Record("alive").Deletion.Dismantled })
	n.Report("alive", completion.Succeeded, "")
	n.Poll("alive", token, completion.Succeeded)
}

func TestDeprovisionCanBeSkippedOrPutOff(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, ", skip_deprovision: true")
	n.Ready("skipped")
	n.Ready("retained")
	n.Delete("skipped").Token()
	n.Edit(brokertest.ServiceFile, ", skip_deprovision: true}", "}\nretain_deleted: 1h")
	n.Poll("retained", n.Delete("retained").Token(), completion.Succeeded)
	if calls := n.Calls("DELETE"); calls != "" || !n.Record("skipped").Deletion.Dismantled {
		t.Fatalf("the nested brokers got:\n%s", calls)
	}
	n.Pass(61 * time.Minute)
	n.Eventually("the retention has ended", func() bool { return n.Record("retained").Deletion.Cleared })
	n.Contains(n.Calls("DELETE"), "200 d_retained")
}

func TestAnOutdatedInstanceGainsNoNestedBroker(t *testing.T) {
	w := brokertest.NewWorld(t)
	n := brokertest.Nesting{Director: w.Simulate(simulator.Options{})}
	n.Replica = w.Replica(n.Login)
	n.Replica.Ready("i1")
	w.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0", "credentials: {", "nested_broker: {url: \""+n.Director.BrokerURL()+"/d_((instance_id))\"}\n#")
	n.Finish("i1", n.Patch("i1", brokertest.Named("sales")))
	n.Bind("i1", "b0").Is(http.StatusCreated, `"host":"d_i1.bosh"`)
	token := n.Patch("i1", brokertest.Version("1.1.0")).Token()
	n.Deploy("i1")
	n.Await("i1", token, completion.Succeeded)
	n.Lacks(n.Bind("i1", "b1").Is(http.StatusCreated).Text, "d_i1.bosh")
}

func TestAnOutdatedInstanceKeepsItsNestedBroker(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("i1")
	n.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0", n.Director.BrokerURL(), n.Director.BrokerURL()+"/moved")
	n.Bind("i1", "b1").Is(http.StatusCreated)
	token := n.Patch("i1", brokertest.Version("1.1.0")).Token()
	n.FailDeploy("i1")
	n.Poll("i1", token, completion.Failed)
	n.Unbind("i1", "b1").Is(http.StatusOK)
}

func TestALateDeployStillReachesTheNestedBroker(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	token := n.Put("i1").Token()
	n.Pass(time.Hour)
	n.Deploy("i1")
	n.Poll("i1", token, completion.Failed)
	late := fmt.Sprintf(`{"format":1,"epoq":%q,"action":"deploy","state":"succeeded","at":%q}`, n.Record("i1").Last().Epoq, n.Now().Format(time.RFC3339))
	n.Write(n.Secrets, n.Paths("i1").Report, late)
	n.Await("i1", token, completion.Succeeded)
}

func TestARebuiltDeploymentsBrokerIsProvisionedAgain(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("i1")
	n.Must(n.Director.Remove("d_i1"))
	_, err := n.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{Allow: record.Allowances{Missing: true}})
	n.Must(err)
	n.Deploy("i1")
	n.Recorded("i1")
	n.Bind("i1", "b1").Is(http.StatusCreated)
}

func TestBrokersThatHangDelayNoOther(t *testing.T) {
	w := brokertest.NewWorld(t)
	var waiting atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); !strings.HasPrefix(r.URL.Path, "/d_healthy/") {
			waiting.Add(1)
			<-r.Context().Done()
			waiting.Add(-1000) // a call has been waited out
		}
		_, _ = io.WriteString(rw, "{}")
	}))
	t.Cleanup(server.Close)
	w.Edit(brokertest.ServiceFile, "credentials: {", fmt.Sprintf("nested_broker: {url: \"%s/((deployment_name))\", service_id: s, plan_id: p}\n#", server.URL))
	r := w.Idle(func(o *broker.Options) {
		o.NestedBrokers = map[string]broker.NestedLogin{"db": {Username: "u", Password: "p"}}
	})
	const hung = 70
	brokertest.Race([]*brokertest.Replica{r}, hung, func(r *brokertest.Replica, n int) brokertest.Response { return r.Put(fmt.Sprint("hung", n)) })
	token := r.Put("healthy").Token()
	deployed := gitstore.Change{Message: "Deploy"}
	for n := range hung {
		id := fmt.Sprint("hung", n)
		deployed.Write(w.Paths(id).Manifest, fmt.Appendf(nil, "coab_completion_marker: {epoq: %q}\n", w.Record(id).Desired.Epoq), 0o644)
	}
	w.Push(w.Secrets, deployed)
	r.Sync()
	r.Run()
	w.Eventually("all that hang are called at once", func() bool { return waiting.Load() == hung })
	w.Deploy("healthy")
	r.Await("healthy", token, completion.Succeeded)
}
