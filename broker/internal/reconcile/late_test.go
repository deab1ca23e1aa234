package reconcile_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// A family is a parent that is ready, and two replicas that take only the steps that a test gives them.
type family struct {
	brokertest.Nesting
	other *brokertest.Replica
}

func newFamily(t *testing.T, options simulator.Options) family {
	w := brokertest.NewWorld(t)
	n := brokertest.Nesting{Director: w.Simulate(options)}
	w.Edit(brokertest.ServiceFile, "credentials: {", `nested_broker: {url: "`+n.Director.BrokerURL()+"/((deployment_name))\"}\n#")
	w.WithChildren("timeout: 1m\nparent: {services: [db]}")
	n.Replica = w.Idle(n.Login)
	n.Put("parent").Token()
	n.Deploy("parent")
	f := family{n, w.Idle(n.Login)}
	f.settle()
	return f
}

func try(r *brokertest.Replica) {
	r.Sync()
	due, _ := r.Loop().Due()
	for _, job := range due {
		r.Loop().Perform(r.T.Context(), job)
	}
}

// settle gives each replica enough tries for any step that does not wait.
func (f family) settle() {
	for range 3 {
		try(f.Replica)
		try(f.other)
	}
}

// ask makes the child's request that has a method.
func (f family) ask(method, size string) (token string) {
	switch method {
	case http.MethodPut:
		return f.PutChild("child", "parent", brokertest.Parameters(`{"parentReference":"parent","size":`+size+`}`)).Token()
	case http.MethodPatch:
		return f.Patch("child", `"service_id":"child-service"`, brokertest.Parameters(`{"size":`+size+`}`)).Token()
	}
	return f.Send(method, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Token()
}

func (f family) succeeds(method, size string) {
	f.T.Helper()
	token := f.ask(method, size)
	f.settle()
	f.Poll("child", token, completion.Succeeded)
}

func (f family) changes() int {
	return strings.Count(f.Calls("PUT")+f.Calls("PATCH")+f.Calls("DELETE"), "/child ")
}

func TestOnlyOneReplicaSendsACall(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.succeeds("PUT", "1")
	release := f.Inject(simulator.Fault{Match: "PATCH", Times: 1, Hold: true})
	token := f.ask("PATCH", "10")
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		try(f.Replica)
	}()
	f.Eventually("the slow call is under way", func() bool { return f.changes() == 2 })
	try(f.other)
	f.Poll("child", token, completion.InProgress)
	release()
	<-answered
	f.Poll("child", token, completion.Succeeded)
	f.succeeds("PATCH", "100") // with no wait, since every call was answered
	if f.changes() != 3 {
		t.Errorf("the broker got:\n%s", f.Calls("PATCH"))
	}
}

func TestNoCallIsSentWhileAnEarlierOneMayLand(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		first, next string
		fault       simulator.Fault
	}{
		{"PATCH", "PATCH", simulator.Fault{Drop: true}},
		{"PUT", "DELETE", simulator.Fault{Status: http.StatusGatewayTimeout}},
		{"DELETE", "PUT", simulator.Fault{Status: http.StatusBadGateway}},
	} {
		t.Run(c.first+" and "+c.next, func(t *testing.T) {
			f := newFamily(t, simulator.Options{})
			if c.first != "PUT" {
				f.succeeds("PUT", "1")
			}
			c.fault.Match, c.fault.Times = c.first, 1
			f.Inject(c.fault)
			f.succeeds(c.first, "10")
			f.Edit(brokertest.ChildFile, "timeout: 1m", "timeout: 1h")

			sent, token := f.changes(), f.ask(c.next, "100")
			f.settle()
			f.Poll("child", token, completion.InProgress)
			if f.changes() != sent {
				t.Fatal("the next call was sent")
			}
			f.Pass(4 * time.Minute)
			f.settle()
			f.Poll("child", token, completion.Succeeded)
		})
	}
}

func TestNoCallIsSentWhileTheBrokerWorksOnAnEarlierOne(t *testing.T) {
	f := newFamily(t, simulator.Options{AsyncBroker: true})
	f.succeeds("PUT", "1")
	f.ask("PATCH", "10")
	try(f.Replica)
	f.Pass(10 * time.Minute)
	f.succeeds("PATCH", "100")
	f.Lacks(f.Calls("PATCH"), "422")
}

func TestACreateThatIsRepeatedWithOtherValuesReachesTheBroker(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Inject(simulator.Fault{Match: "PUT", Times: 1, After: true, Drop: true})
	f.ask("PUT", "10")
	try(f.Replica)
	f.Pass(10 * time.Minute)
	f.succeeds("PUT", "100")
	f.Contains(f.Calls("PATCH"), "200 d_parent", `"size":100`)
}

func TestAnUpdateTakesBackWhatAFailedOneMayHaveSet(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.succeeds("PUT", "1")
	f.Inject(simulator.Fault{Match: "PATCH", Times: 1, After: true, Drop: true})
	f.ask("PATCH", `10,"public":true`)
	try(f.Replica)
	f.Pass(10 * time.Minute)
	f.succeeds("PATCH", "100")
	f.Contains(f.Calls("PATCH"), `"public":null,"size":100`)
}

func TestAConflictWithTheVeryFirstRequestIsNoSuccess(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Inject(simulator.Fault{Match: "PUT", Times: 1, Status: http.StatusServiceUnavailable}) // it has made nothing
	f.Inject(simulator.Fault{Match: "PUT", Status: http.StatusConflict, Reason: "the name is taken"})
	token := f.Put("i1").Token()
	f.Deploy("i1")
	f.settle()
	f.Poll("i1", token, completion.Failed, "own broker refused")
	f.Delete("i1").Token()
	f.settle()
	f.Lacks(f.Calls("DELETE"), "i1")
}

func TestABrokerThatMayHaveTheInstanceIsDeprovisioned(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Inject(simulator.Fault{Match: "PUT", After: true, Drop: true})
	f.Put("i1").Token()
	f.Deploy("i1")
	try(f.Replica)
	f.Pass(time.Hour)
	f.Delete("i1").Token()
	f.settle()
	f.Contains(f.Calls("DELETE"), "200 d_i1")
}

func TestAnUnbindWaitsForABindThatMayLand(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Inject(simulator.Fault{Match: "PUT", Times: 1, Status: http.StatusGatewayTimeout})
	f.Bind("parent", "b1").Is(http.StatusGatewayTimeout)
	f.other.Unbind("parent", "b1").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	f.Pass(4 * time.Minute)
	f.other.Unbind("parent", "b1").Is(http.StatusGone)
}
