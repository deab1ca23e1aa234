package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestProvision(t *testing.T) {
	absent, running := Instance{}, inState(Ready)
	onItsParent := withRecord(Instance{}, newChild(hosted, Request{}).ClaimCall(Caller{Claim: "mine"}, start))
	refusedChild := withRecord(onItsParent, onItsParent.Refused("no", false, start))
	for _, c := range []struct {
		name         string
		i            Instance
		svc          *service.Service
		req          Request
		want, detail string
	}{
		{"a new instance gets defaults and the plan's version", absent, v2, Request{}, "deploy", `small db/2.0.0 {"disk":10}`},
		{"the plan must exist", absent, v1, Request{PlanID: "huge"}, "invalid", `no plan with the id "huge"`},
		{"the version must be the plan's", absent, v2, Request{Version: "1.0.0"}, "version conflict", "has version 2.0.0"},
		{"parameters must satisfy the schema", absent, v1, sending(`{"disk":101}`), "invalid", "parameters.disk"},
		{"a repeat joins the running create", inState(Creating), v1, Request{}, "same operation", ""},
		{"another request cannot join it", inState(Creating), v1, sending(`{"disk":20}`), "conflict", "exists already"},
		{"a repeat may spell out a default", running, v1, sending(`{"disk":10}`), "unchanged", ""},
		{"a repeat outlives its version", running, v2, Request{Version: "1.0.0"}, "unchanged", `small db/1.0.0 {"disk":10}`},
		{"a repeat outlives its plan", running, withoutSmall(), Request{}, "unchanged", ""},
		{"another plan is no repeat", running, v1, Request{PlanID: "medium"}, "conflict", "exists already"},
		{"another space is no repeat", running, v1, Request{Space: "other"}, "conflict", "exists already"},
		{"nothing is a repeat during an update", inState(Updating), v1, Request{}, "conflict", "exists already"},
		{"a delete must finish first", inState(Deleting), v1, Request{}, "busy", "deleting"},
		{"a failed delete keeps the id", inState(DeleteFailed), v1, Request{}, "conflict", "exists already"},
		{"a failed create may be made anew", inState(CreateFailed), v1, Request{PlanID: "large"}, "deploy", `large db/1.0.0 {"disk":50}`},
		{"a deleted id may be used again", inState(Deleted), v1, Request{}, "deploy", ""},
		{"an id never passes to another organization", inState(Deleted), v1, Request{Organization: "other"}, "conflict", "has been used"},
		{"a retained deployment keeps its id", retained(retaining), v1, Request{}, "conflict", "still kept"},
		{"a child must name its parent", absent, children, Request{}, "invalid", "parentReference is required"},
		{"a parent is not named by alias", absent, children, sending(`{"parentAlias":"a"}`), "invalid", "parentAlias"},
		{"a child may try its parent again", refusedChild, hosted, sending(`{"parentReference":"one"}`), "deploy", ""},
		{"a child left on one parent cannot take another", refusedChild, hosted, sending(`{"parentReference":"two"}`), "conflict", "left elsewhere"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Provision(c.i, c.svc, put(c.req), start)
			decided(t, d, err, c.want, c.detail)
		})
	}
}

func TestACreateRecordsItsRequest(t *testing.T) {
	rec := creating(v1, Request{Platform: "cloudfoundry", Name: "orders", User: "ann", Context: object(`{"a":"b"}`)}).Record
	epoq := completion.Next(start)
	equal(t, &record.Record{
		InstanceID: "one", Deployment: "d_one", Service: "db", ServiceID: "db-id",
		Platform: "cloudfoundry", Organization: "org", Space: "space", Context: object(`{"a":"b"}`), ToldPlanID: "small",
		Desired: record.Values{
			Epoq: epoq, PlanID: "small", Version: "1.0.0", Frozen: "db/1.0.0", Name: "orders", User: "ann", Errands: &record.Errands{},
			Parameters: object(`{"disk":10}`), Given: object(`{}`),
		},
		Settings: record.ServiceSettings{Timeout: record.Duration(time.Hour)},
		Operations: []record.Operation{
			{Kind: record.Create, Epoq: epoq, Started: start, Deadline: start.Add(time.Hour), User: "ann", Request: rec.Last().Request, Version: "1.0.0"},
		},
	}, rec)
}
