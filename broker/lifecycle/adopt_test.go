package lifecycle

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func draftOf(svc *service.Service, plan string) *record.Record {
	return Draft("one", &record.COABVars{Values: record.Values{PlanID: plan, COAB: "digest"}}, svc)
}

func TestDraft(t *testing.T) {
	single := serviceAt("1.0.0")
	single.Catalog.Plans = single.Catalog.Plans[:1]
	for _, c := range []struct {
		name       string
		svc        *service.Service
		plan, want string
	}{
		{"a named plan is kept", single, "large", "large"},
		{"an only plan stands in for none", single, "", "small"},
		{"one of several plans is not guessed", v1, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			equal(t, record.Values{Epoq: adoptedEpoq, PlanID: c.want, Linked: "db", COAB: "digest"}, draftOf(c.svc, c.plan).Desired)
		})
	}
}

func TestAdopt(t *testing.T) {
	for _, c := range []struct {
		name   string
		actual completion.Actual
		want   State
		plan   string
		nested record.NestedState
	}{
		{"no manifest means a failed create", completion.Actual{Enabled: true}, CreateFailed, "", ""},
		{"a matching marker means ready", completion.Actual{Enabled: true, HasManifest: true, Deployed: adoptedEpoq}, Ready, "small", record.Provisioned},
		{"another marker means an update that never deployed", completion.Actual{Enabled: true, HasManifest: true}, UpdateFailed, "medium", record.Provisioned},
		{"a disabled deployment means a failed delete", completion.Actual{HasManifest: true, Deployed: adoptedEpoq}, DeleteFailed, "small", record.Provisioned},
	} {
		t.Run(c.name, func(t *testing.T) {
			i := Adopt(draftOf(nesting, "small"), c.actual, record.Values{PlanID: "medium"})
			equal(t, c.want, i.State(start))
			equal(t, c.plan, i.Record.History.Succeeded().PlanID)
			equal(t, c.nested, i.Record.Nested)
		})
	}
}

func TestParseCOABToken(t *testing.T) {
	const model, started = `"org.springframework.cloud.servicebroker.model.`, `{"startRequestDate":"2030-01-01T00:00:00Z",`
	for _, c := range []struct {
		name, text string
		want       COABToken
	}{
		{"the class tells the kind", started + model + `instance.UpdateServiceInstanceRequest":{}}`, COABToken{record.Update, start}},
		{"the older package is known too", started + model + `CreateServiceInstanceRequest":{}}`, COABToken{record.Create, start}},
		{"a token needs a known class", started + `"other":{}}`, COABToken{}},
		{"a token needs a date", "{" + model + `CreateServiceInstanceRequest":{}}`, COABToken{}},
		{"Epoq's own token is none", "create-1.1", COABToken{}},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, c.want, ParseCOABToken(c.text)) })
	}
}

func TestResume(t *testing.T) {
	waiting, deployed := completion.Actual{Enabled: true}, completion.Actual{Enabled: true, HasManifest: true, Deployed: adoptedEpoq}
	for _, c := range []struct {
		name   string
		actual completion.Actual
		kind   record.Kind
		now    time.Time
		want   State
	}{
		{"COAB's create goes on", waiting, record.Create, start, Creating},
		{"it times out from COAB's start", waiting, record.Create, late, CreateFailed},
		{"once deployed, the nested broker's time starts now", deployed, record.Create, late, Creating},
		{"a deployed update needs no nested broker", deployed, record.Update, late, Ready},
	} {
		t.Run(c.name, func(t *testing.T) {
			i := Adopt(draftOf(nesting, "small"), c.actual, record.Values{})
			equal(t, c.want, i.Resume(COABToken{c.kind, start}, c.now).State(c.now))
		})
	}
}
