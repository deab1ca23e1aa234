package lifecycle

import (
	"testing"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// withSchemas returns a service whose plans small and large have the given create schemas.
func withSchemas(small, large, settings string) *service.Service {
	return parseService(`
model: db
alias: d
maintenance_info: {version: 1.0.0}
catalog:
  id: db-id
  name: db
  description: A database
  bindable: false
  plan_updateable: true
  plans:
  - {id: small, name: small, description: Small, schemas: {service_instance: {create: {parameters: ` + small + `}}}}
  - {id: large, name: large, description: Large, schemas: {service_instance: {create: {parameters: ` + large + `}}}}
` + settings)
}

// reading has a request judged by a model that names some variables.
func reading(req Request, variables ...string) Request {
	req.Facts = Facts{Deployer: Builtin, Variables: func(record.Values) ([]string, error) { return variables, nil }}
	return req
}

func TestAVersionOnlyIncreasesByDefault(t *testing.T) {
	const lower, noOrder = "can only be increased, and the instance has", "cannot be compared"
	for _, c := range []struct{ settings, before, sent, refusal string }{
		{"", `{"version":16}`, `{"version":15}`, lower},
		{"", `{"pg_version":"16"}`, `{"pg_version":"9.6"}`, lower},
		{"", `{"pg_version":"9.6"}`, `{"pg_version":"16"}`, ""},
		{"", `{"PGVERSION":"16"}`, `{"PGVERSION":null}`, lower},
		{"", `{"falconVersion":2}`, `{"falconVersion":1}`, lower},
		{"", `{"db":{"engineVersion":"8.0.35.10"}}`, `{"db":{"engineVersion":"8.0.35.9"}}`, "parameters.db.engineVersion " + lower},
		{"", `{"db":{"engineVersion":8}}`, `{"db":null}`, lower},
		{"", `{"pg.version":16}`, `{"pg.version":15}`, lower},
		{"", `{}`, `{"version":1}`, ""},
		{"", `{"tlsVersion":"TLSv1.2"}`, `{"tlsVersion":"TLSv1.3"}`, ""},
		{"", `{"version":"pg16"}`, `{"version":"pg9"}`, lower},
		{"", `{"version":"16"}`, `{"version":"latest"}`, noOrder},
		{"", `{"version":"latest"}`, `{"version":"14"}`, noOrder},
		{"", `{"version":"latest"}`, `{"version":"latest","a":1}`, ""},
		{"", `{"version":16}`, `{"version":true}`, noOrder},
		{"", `{"autoMinorVersion":true}`, `{"autoMinorVersion":false}`, ""},
		{"", `{"conversion":2,"unit_conversion":2,"colorInversion":2}`, `{"conversion":1,"unit_conversion":1,"colorInversion":1}`, ""},
		{"", `{"x-osb-cmdb":{"api_version":"2"}}`, `{"x-osb-cmdb":{"api_version":"1"}}`, ""},
		{"", `{"keyVersion":"` + record.SecretReference("epoq_secret_1_a") + `"}`, `{"keyVersion":"` + record.SecretReference("epoq_secret_1_b") + `"}`, ""},
		{"", `{"addons":[{"name":"a","version":3},{"name":"b","version":1}]}`, `{"addons":[{"name":"b","version":1},{"name":"a","version":2,"on":true}]}`, "parameters.addons.version " + lower},
		{"", `{"addons":[{"name":"a","version":3}]}`, `{"addons":[{"name":"b","version":1}]}`, ""},
		{"", `{"nodes":[{"zone":"a","version":3}]}`, `{"nodes":[{"zone":"a","version":2}]}`, lower},
		{"disposable: true", `{"version":16}`, `{"version":15}`, lower},
		{"parameter_rules: {db.version: any}", `{"db":{"version":16}}`, `{"db":{"version":15}}`, ""},
		{"parameter_rules: {version: immutable}", `{"version":16}`, `{"version":17}`, "cannot be changed"},
	} {
		t.Run(c.settings+c.before+c.sent, func(t *testing.T) {
			svc := withSchemas("{}", "{}", c.settings)
			d, err := Update(ready(svc, sending(c.before)), svc, patch(sending(c.sent)), start)
			if c.refusal == "" {
				decided(t, d, err, "deploy", "")
			} else {
				refused(t, err, "invalid", c.refusal)
			}
		})
	}
}

func TestAFailedChangeOfVersionIsNotTakenBack(t *testing.T) {
	svc, lifted := withSchemas("{}", "{}", ""), withSchemas("{}", "{}", "parameter_rules: {version: any}")
	for _, c := range [][2]string{{`{"version":15}`, `{"version":16}`}, {`{"version":"old"}`, `{"version":"new"}`}} {
		i := failed(updating(ready(lifted, sending(c[0])), lifted, sending(c[1])))
		d, err := Update(i, svc, patch(Request{}), start)
		decided(t, d, err, "deploy", "small db/1.0.0 "+c[1])
	}
}

func TestAParameterThatWouldBeIgnoredIsRefused(t *testing.T) {
	const disk = "parameters.disk"
	for _, c := range []struct{ schema, settings, reads, sent, refusal string }{
		{"{}", "", disk, `{"disk":1,"x-osb-cmdb":{"a":1}}`, ""},
		{"{}", "", disk, `{"dsk":1}`, "parameters.dsk is not known (did you mean disk?)"},
		{"{}", "", disk, `{"colour":1}`, "parameters.colour is not known (use disk)"},
		{"{}", "", "", `{"colour":1}`, "(leave it out)"},
		{"{}", "maintenance_windows: true", disk, `{"maintenance_window":{}}`, "did you mean maintenanceWindow?"},
		{"{}", "", "parameters", `{"maintenanceWindow":{"cron":"0 2 * * *","length":"1h"}}`, "cannot be set for this service"},
		{"{}", "", disk, `{"parentReference":"a"}`, "parameters.parentReference is not known"},
		{"{}", "", "parameters", `{"dsk":1}`, ""},
		{"{}", "", "parameters.tuning", `{"tuning":{"a":{"b":1}}}`, ""},
		{"{}", "", "parameters.tuning.work_mem", `{"tuning":{"workMem":1}}`, "parameters.tuning.workMem is not known (did you mean work_mem?)"},
		{"{}", "", "previous_values.parameters.disk", `{"disk":1}`, ""},
		{"{}", "nested_broker: {url: 'https://nested.invalid'}", disk, `{"dsk":1}`, ""},
		{"{}", "credentials: {user: ((parameters.user))}", disk, `{"user":"a"}`, ""},
		{"{}", "dashboard_url: https://d.invalid/((parameters.view))", disk, `{"view":"a"}`, ""},
		{"{properties: {note: {}}}", "", disk, `{"note":{"free":1}}`, ""},
		{"{properties: {tuning: {type: object}}}", "", "parameters.tuning.a", `{"tuning":{"b":1}}`, "parameters.tuning.b"},
		{"{anyOf: [{properties: {note: {}}}]}", "", disk, `{"note":1}`, ""},
		{"{patternProperties: {'^x_': {}}}", "", disk, `{"x_a":1}`, ""},
		{"{additionalProperties: true}", "", disk, `{"dsk":1}`, "did you mean disk?"},
		{"{properties: {users: {items: {properties: {role: {}}}}}}", "", disk, `{"users":[{"role":1},{"rol":1}]}`, "parameters.users.1.rol is not known (did you mean role?)"},
	} {
		t.Run(c.schema+c.settings+c.sent, func(t *testing.T) {
			svc, req := withSchemas(c.schema, "{}", c.settings), reading(sending(c.sent), c.reads)
			running := succeeded(creating(withSchemas("{}", "{}", ""), Request{}))
			_, createErr := Provision(Instance{}, svc, put(req), start)
			_, updateErr := Update(running, svc, patch(req), start)
			for _, err := range []error{createErr, updateErr} {
				refused(t, err, map[bool]string{true: "invalid"}[c.refusal != ""], c.refusal)
			}
		})
	}
}

func TestAStoredParameterThatNothingReadsBlocksNothing(t *testing.T) {
	const stored = `{"app_version":2,"disk":10,"old":{"a":1}}`
	running := ready(v1, sending(stored))
	for _, c := range []struct {
		req          Request
		want, detail string
	}{
		{sending(stored), "unchanged", ""},
		{sending(`{"app_version":2,"disk":20,"old":{"a":1}}`), "deploy", ""},
		{Request{Version: "2.0.0", Parameters: object(stored)}, "deploy", "small db/2.0.0 " + stored},
		{sending(`{"app_version":null,"old":null}`), "deploy", `small db/1.0.0 {"disk":10}`},
		{sending(`{"old":{"a":2}}`), "invalid", "parameters.old is not known"},
	} {
		d, err := Update(running, v2, patch(reading(c.req)), start)
		decided(t, d, err, c.want, c.detail)
	}
	d, err := Provision(running, v1, put(reading(sending(stored))), start)
	decided(t, d, err, "unchanged", "")
	d, err = Provision(failed(creating(v1, sending(stored))), v1, put(reading(sending(stored))), start)
	decided(t, d, err, "deploy", "")
}

func TestAChangeOfPlanBringsItsDefaults(t *testing.T) {
	const ten, many = "{properties: {n: {default: 10}}}", "{properties: {n: {default: 500}}}"
	for _, c := range []struct{ name, small, large, settings, created, updated, want string }{
		{"never chosen", ten, many, "", `{}`, `{}`, `{"n":500}`},
		{"chosen", ten, many, "", `{"n":20}`, `{}`, `{"n":20}`},
		{"the default, chosen at the create", ten, many, "", `{"n":10}`, `{}`, `{"n":10}`},
		{"the default, chosen later", ten, many, "", `{}`, `{"n":10}`, `{"n":10}`},
		{"a choice given up", ten, many, "", `{"n":10}`, `{"n":null}`, `{"n":500}`},
		{"no new default", ten, "{}", "", `{}`, `{}`, `{"n":10}`},
		{"an immutable value", ten, many, "parameter_rules: {n: immutable}", `{}`, `{}`, `{"n":10}`},
		{"a value that may rise", ten, many, "parameter_rules: {n: only_increase}", `{}`, `{}`, `{"n":500}`},
		{"a lower version", "{properties: {version: {default: 16}}}", "{properties: {version: {default: 15}}}", "", `{}`, `{}`, `{"version":16}`},
		{"beside a chosen value", "{properties: {o: " + ten + "}}", "{properties: {o: " + many + "}}", "", `{"o":{"a":1}}`, `{}`, `{"o":{"a":1,"n":500}}`},
		{"in an object's default", "{properties: {o: {default: {a: 1, b: 1}}}}", "{properties: {o: {default: {a: 2, b: 2}}}}", "", `{}`, `{"o":{"a":5}}`, `{"o":{"a":5,"b":2}}`},
		{"a chosen object gains nothing", "{}", "{properties: {o: {default: {admin: 1}}}}", "", `{"o":{"bob":1}}`, `{}`, `{"o":{"bob":1}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			svc := withSchemas(c.small, c.large, c.settings)
			i := updating(ready(svc, sending(c.created)), svc, sending(c.updated))
			if i.State(start) == Updating {
				i = succeeded(i)
			}
			d, err := Update(i, svc, patch(Request{PlanID: "large"}), start)
			decided(t, d, err, "deploy", "large db/1.0.0 "+c.want)
		})
	}
	t.Run("a record that does not say what was chosen", func(t *testing.T) {
		svc := withSchemas(ten, many, "")
		i := ready(svc, Request{})
		i.Record.Desired.Given = nil
		d, err := Update(i, svc, patch(Request{PlanID: "large"}), start)
		decided(t, d, err, "deploy", `large db/1.0.0 {"n":10}`)
	})
}

func TestARenameIsDeployedOnlyIfSomethingUsesTheName(t *testing.T) {
	running, rename := ready(v1, Request{Name: "old"}), Request{Name: "new", PlanID: "small", PreviousPlanID: "small"}
	resizing := updating(running, v1, sending(`{"disk":20}`))
	redeploying := withRecord(running, must(Redeploy(running, v1, start)).Record)
	external := reading(rename)
	external.Facts.Deployer = External
	forwarding := running
	forwarding.Record, _ = running.edit()
	forwarding.Record.Settings.NestedBroker.ForwardUpdates = true
	for _, c := range []struct {
		name string
		i    Instance
		req  Request
		want string
	}{
		{"nothing uses it", running, reading(rename, "context.space_guid"), "noted"},
		{"the model does", running, reading(rename, "context.name"), "deploy"},
		{"the model takes the whole context", running, reading(rename, "context"), "deploy"},
		{"another CI deploys", running, external, "deploy"},
		{"a nested broker gets updates", forwarding, reading(rename), "deploy"},
		{"with another change", running, reading(Request{Name: "new", Parameters: object(`{"disk":20}`)}), "deploy"},
		{"during the platform's update", resizing, reading(rename), "busy"},
		{"during the operator's", redeploying, reading(rename), "noted"},
		{"during the operator's, with a model that uses it", redeploying, reading(rename, "context.name"), "busy"},
		{"after a failed update", failed(resizing), reading(rename), "noted"},
		{"after a failed update, with parameters", failed(resizing), reading(Request{Name: "new", Parameters: object(`{"disk":10}`)}), "deploy"},
		{"the old name tries a failed update again", failed(resizing), reading(Request{Name: "old"}), "deploy"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Update(c.i, v1, patch(c.req), start)
			decided(t, d, err, c.want, "")
			if c.want == "noted" {
				after := withRecord(c.i, d.Record)
				equal(t, [2]string{"new", "new"}, [2]string{after.Running(start).Name, d.Record.Desired.Name})
				equal(t, c.i.State(start), after.State(start))
				equal(t, "old", c.i.Record.Desired.Name) // records are shared
			}
		})
	}
}
