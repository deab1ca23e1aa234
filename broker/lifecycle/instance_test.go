package lifecycle

import (
	"fmt"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

func TestState(t *testing.T) {
	fresh, dismantled := inState(Creating), stepped(inState(Deleting), start)
	timedOut := stepped(dismantled, late)
	for _, c := range []struct {
		name string
		i    Instance
		now  time.Time
		want State
	}{
		{"no record means absent", Instance{}, start, Absent},
		{"a create runs up to its deadline", fresh, start.Add(time.Hour), Creating},
		{"a create fails after its deadline", fresh, late, CreateFailed},
		{"a create fails on the pipeline's word", failed(fresh), start, CreateFailed},
		{"a success after the deadline counts", arrived(fresh), late, Ready},
		{"a recorded success survives the loss of the manifest", Instance{Record: inState(Ready).Record}, late, Ready},
		{"a deploy waits for the nested broker", arrived(creating(nesting, Request{})), start, Creating},
		{"an old marker does not finish an update", inState(Updating), start, Updating},
		{"an update fails after its deadline", inState(Updating), late, UpdateFailed},
		{"a superseded create is no failed create", superseded(fresh), start, UpdateFailed},
		{"a delete waits for the deployment to go", dismantled, start, Deleting},
		{"a delete succeeds once the deployment is gone", arrived(dismantled), start, Deleted},
		{"a retained deployment need not go", retained(retaining), start, Deleted},
		{"a delete fails after its deadline", timedOut, late, DeleteFailed},
		{"the pipeline's confirmation overrides a recorded timeout", arrived(timedOut), late, Deleted},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, c.want, c.i.State(c.now)) })
	}
}

func TestCurrent(t *testing.T) {
	for _, c := range []struct {
		name string
		i    Instance
		want string
	}{
		{"before any deploy it is what was asked for", inState(Creating), `small db/1.0.0 {"disk":10}`},
		{"during an update it is what last deployed", inState(Updating), `small db/1.0.0 {"disk":10}`},
		{"a success counts before it is recorded", arrived(inState(Updating)), `small db/1.0.0 {"disk":20}`},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, c.want, summary(c.i.Running(start))) })
	}
}

func TestARecordKeepsTheLastTenOperations(t *testing.T) {
	i := inState(Ready)
	for n := range 12 {
		i = updated(i, v1, Request{Name: fmt.Sprint("name-", n)})
	}
	equal(t, 10, len(i.Record.Operations))
	equal(t, fmt.Sprint("4.", start.Unix()), i.Record.Operations[0].Epoq.String())
}

func TestANewEpoqIsAboveAllThatWasSeen(t *testing.T) {
	seen := must(completion.ParseEpoq("7.1"))
	for name, actual := range map[string]completion.Actual{
		"above a marker":       {Deployed: seen},
		"above a failure file": {Failed: seen},
		"above a report":       {Report: completion.Report{Epoq: seen}},
	} {
		t.Run(name, func(t *testing.T) {
			d := must(Provision(Instance{Actual: actual}, v1, put(Request{}), start))
			equal(t, completion.Next(start, seen), d.Record.Desired.Epoq)
		})
	}
}

func TestErrandsAndNestedBrokerGoWithTheVersion(t *testing.T) {
	old := ready(serviceAt("1.0.0", "errands: {post_deploy: [kept, dropped]}"), Request{})
	svc := serviceAt("2.0.0", "errands: {post_deploy: [kept, added]}", "nested_broker: {url: 'https://nested.invalid'}")
	for _, c := range []struct {
		name    string
		req     Request
		errands []string
		nested  bool
	}{
		{"an outdated instance keeps its own", Request{Name: "new"}, []string{"kept", "dropped"}, false},
		{"an upgrade brings them", Request{Version: "2.0.0"}, []string{"kept", "added"}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			rec := updating(old, svc, c.req).Record
			equal(t, c.errands, rec.Settings.Errands.PostDeploy)
			equal(t, c.nested, rec.Last().Nested)
		})
	}
}
