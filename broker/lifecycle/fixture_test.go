package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Builders act at start. An operation times out after an hour.
var (
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	late  = start.Add(2 * time.Hour)
)

const serviceFile = `
alias: d
timeout: 1h
rejected_upgrades_from_to: {large: [small]}
catalog:
  id: db-id
  name: db
  description: A database
  bindable: false
  plan_updateable: true
  plans:
  - id: small
    name: small
    description: One node
    schemas:
      service_instance:
        create: {parameters: {properties: {disk: {type: integer, maximum: 100, default: 10}}}}
        update: {parameters: {properties: {zone: {enum: [north]}}}}
  - {id: medium, name: medium, description: Two nodes}
  - id: large
    name: large
    description: Three nodes
    max_instances: 1
    schemas: {service_instance: {create: {parameters: {properties: {disk: {type: integer, minimum: 50, default: 50}}}}}}
`

// Services are shared: a test that needs another calls serviceAt.
var (
	v1        = serviceAt("1.0.0")
	v2        = serviceAt("2.0.0")
	nesting   = serviceAt("1.0.0", "nested_broker: {url: 'https://nested.invalid'}")
	retaining = serviceAt("1.0.0", "retain_deleted: 72h")
	children  = serviceAt("1.0.0", "parent: {services: [db]}")
	hosted    = parseService(serviceFile + "parent: {services: [db]}")
)

// must stops the tests when a builder is refused, since no row could then be trusted.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("building a fixture: %s: %s", refusalOf(err), descriptionOf(err)))
	}
	return value
}

func parseService(text string) *service.Service {
	catalog := must(templates.NewReader("deployments", nil).Catalog(fstest.MapFS{"services/db.yml": {Data: []byte(text)}}))
	return must(catalog.ByID("db-id"), errors.Join(catalog.Problems...))
}

func serviceAt(version string, settings ...string) *service.Service {
	return parseService(serviceFile + "model: db\nmaintenance_info: {version: " + version + "}\n" + strings.Join(settings, "\n"))
}

func withoutSmall() *service.Service {
	svc := serviceAt("1.0.0")
	svc.Catalog.Plans = svc.Catalog.Plans[1:]
	return svc
}

func object(text string) map[string]any {
	var value map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return must(value, err)
}

// patch names the usual service in a request. Its parameters are never nil, as after params.Parse.
func patch(req Request) Request {
	if req.Parameters == nil {
		req.Parameters = map[string]any{}
	}
	if req.ServiceID == "" {
		req.ServiceID = "db-id"
	}
	return req
}

// put fills in what a PUT leaves empty.
func put(req Request) Request {
	for field, usual := range map[*string]string{&req.InstanceID: "one", &req.PlanID: "small", &req.Organization: "org", &req.Space: "space"} {
		if *field == "" {
			*field = usual
		}
	}
	return patch(req)
}

func sending(parameters string) Request { return Request{Parameters: object(parameters)} }

func withRecord(i Instance, rec *record.Record) Instance {
	i.Record = rec
	return i
}

func creating(svc *service.Service, req Request) Instance {
	return Instance{Record: must(Provision(Instance{}, svc, put(req), start)).Record}
}

func ready(svc *service.Service, req Request) Instance { return succeeded(creating(svc, req)) }

func updating(i Instance, svc *service.Service, req Request) Instance {
	return withRecord(i, must(Update(i, svc, patch(req), start)).Record)
}

func updated(i Instance, svc *service.Service, req Request) Instance {
	return succeeded(updating(i, svc, req))
}

func deleting(i Instance) Instance {
	return withRecord(i, must(Deprovision(i, nil, patch(Request{}), false, start)).Record)
}

// reported adds the pipeline's word on the latest operation.
func reported(i Instance, state completion.State) Instance {
	i.Actual.Report = completion.Report{Epoq: i.Record.Last().Epoq, State: state, Reason: "no room"}
	return i
}

func failed(i Instance) Instance { return reported(i, completion.Failed) }

// arrived does the pipeline's part of the latest operation.
func arrived(i Instance) Instance {
	i.Actual = completion.Actual{}
	if last := i.Record.Last(); last.Kind != record.Delete {
		i.Actual = completion.Actual{Enabled: true, HasManifest: true, Deployed: last.Epoq}
	}
	return reported(i, completion.Succeeded)
}

// stepped takes the step that is due.
func stepped(i Instance, now time.Time) Instance { return withRecord(i, i.After(i.Next(now), now)) }

func succeeded(i Instance) Instance { return stepped(arrived(i), start) }

func deleted(i Instance) Instance { return succeeded(stepped(deleting(i), start)) }

func retained(svc *service.Service) Instance {
	return stepped(deleting(ready(svc, Request{})), start)
}

// superseded deploys values that the record never asked for.
func superseded(i Instance) Instance {
	i.Actual.Deployed = completion.Next(start, i.Record.Last().Epoq)
	i.Marked = record.Values{Epoq: i.Actual.Deployed, PlanID: "medium", Version: "2.0.0", Parameters: object(`{"disk":70}`)}
	return i
}

func inState(state State) Instance {
	running := ready(v1, Request{})
	changing := updating(running, v1, sending(`{"disk":20}`))
	return map[State]Instance{
		Creating:     creating(v1, Request{}),
		CreateFailed: failed(creating(v1, Request{})),
		Ready:        running,
		Updating:     changing,
		UpdateFailed: failed(changing),
		Deleting:     deleting(running),
		DeleteFailed: stepped(failed(deleting(running)), start),
		Deleted:      deleted(running),
	}[state]
}

// newChild is being created, and names the instance "one" as its parent.
func newChild(svc *service.Service, req Request) Instance {
	if req.InstanceID == "" {
		req.InstanceID = "child"
	}
	req.Parameters = object(`{"parentReference":"one"}`)
	return creating(svc, req)
}

func readyHosted() Instance { return stepped(newChild(hosted, Request{}), start) }

// refusalOf returns the kind of a refusal, "error" for another error, and "" for none.
func refusalOf(err error) string {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return string(refusal.Kind)
	} else if err != nil {
		return "error"
	}
	return ""
}

func descriptionOf(err error) string {
	var refusal *Refusal
	if errors.As(err, &refusal) {
		return refusal.Description
	}
	return fmt.Sprint(err)
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b completion.Epoq) bool { return a == b })); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// refused checks the kind of a refusal, "" for none, and a part of its description.
func refused(t *testing.T, err error, kind, part string) {
	t.Helper()
	if refusalOf(err) != kind || !strings.Contains(descriptionOf(err), part) {
		t.Errorf("got %q (%s), want %q (%s)", refusalOf(err), descriptionOf(err), kind, part)
	}
}

func summary(v record.Values) string {
	return fmt.Sprintf("%s %s%s %s", v.PlanID, v.Frozen, v.Linked, must(json.Marshal(v.Parameters)))
}

// decided checks a decision. want is a kind of refusal, and detail a part of its
// description; or want is an acceptance, and detail the summary of what is then desired.
func decided(t *testing.T, d Decision, err error, want, detail string) {
	t.Helper()
	if err != nil {
		refused(t, err, want, detail)
		return
	}
	acceptances := map[Decision]string{
		{Write: Nothing}:                   "unchanged",
		{Write: Nothing, Async: true}:      "same operation",
		{Write: RecordOnly}:                "noted",
		{Write: RecordOnly, Async: true}:   "delete",
		{Write: DesiredState, Async: true}: "deploy",
	}
	equal(t, want, acceptances[Decision{Write: d.Write, Async: d.Async}])
	if detail != "" {
		equal(t, detail, summary(d.Record.Desired))
	}
}
