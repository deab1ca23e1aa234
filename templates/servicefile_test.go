package templates

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestServiceDefaultsInAnySpelling(t *testing.T) {
	const catalog = `{"id":"redis-service","name":"redis","description":"Dedicated Redis","bindable":false,` +
		`"instances_retrievable":true,"bindings_retrievable":false,"allow_context_updates":true,"plan_updateable":false,"plans":[` +
		`{"id":"small","name":"small","description":"One node","maintenance_info":{"version":"1.0.0"}},` +
		`{"id":"large","name":"large","description":"Three nodes","maintenance_info":{"version":"1.0.0"}}]}`
	for _, text := range []string{
		redis,
		"\uFEFF---\r\n" + edit("\n", " # note\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(redis, ""), "\x00") + "\x00", // UTF-16
		edit("model: redis\n", "", "false", "No", "1.0.0", "'1.0.0'") + `"model": "redis"`,
		"x-plan: &plan {id: small, name: small, description: One node}\n" +
			edit("{id: small, name: small, description: One node}", "*plan", "{id: large,", "{<<: *plan, max_instances: 1, id: large,"),
	} {
		s := serviceOf(t, text)
		equal(t, catalog, jsonOf(t, s.Catalog))
		if s.Name != "redis" || s.Model != "redis" || s.Alias != "r" || s.Layout != Pinned || s.Timeout != 30*time.Minute {
			t.Errorf("%q gives %+v", text, s)
		}
	}
}

func withSchema(schema string) string {
	return onSmall("schemas: {service_instance: {create: {parameters: " + schema + "}}}")
}

const schemaKey = ":10: catalog.plans[0].schemas.service_instance.create.parameters: "

var serviceMistakes = []struct{ text, want string }{
	{edit("model: redis", "model: ../x"), ":1: model: must name the model's directory"},
	{edit("alias: r", "alias: R_1"), ":2: alias: must be 1 to 20 lower-case"},
	{edit("alias: r", "alias: "+strings.Repeat("r", 21)), ":2: alias: must be 1 to 20"},
	{edit("1.0.0", "1.0"), ":3: maintenance_info.version: must be a semantic version"},
	{edit("1.0.0", "v1.0.0"), ":3: maintenance_info.version: must be a semantic version"},
	{edit("1.0.0", "1.0.0, url: x"), ":3: maintenance_info.url: unknown key"},
	{onSmall("maintenance_info: {}"), ":10: catalog.plans[0].maintenance_info.version: must be"},
	{edit("id: redis-service", "id: ' '"), ":5: catalog.id: is required"},
	{edit("id: redis-service", "id: ((x))"), ":5: catalog.id: must not contain (("},
	{edit("  name: redis\n", ""), ":4: catalog.name: is required"},
	{edit("Dedicated Redis", ""), ":7: catalog.description: is required"},
	{edit("  bindable: false\n", ""), ":4: catalog.bindable: is required: write true or false"},
	{onCatalog("plan_updatable: true"), ":12: catalog.plan_updatable: unknown key; the keys here are id,"},
	{edit("  - {", "#"), ":9: catalog.plans: needs at least one plan"},
	{edit("One node", "One node, no replica"), ":10: catalog.plans[0]: line 10 has a key with no value"},
	{edit("id: large", "id: small"), ":11: catalog.plans[1].id: is also the id of catalog.plans[0]"},
	{edit("name: large", "name: small"), ":11: catalog.plans[1].name: is also the name of"},
	{edit("id: large", "id: a/b"), ":11: catalog.plans[1].id: must not contain"},
	{redis + "layout: copied", ":12: layout: must be pinned or linked"},
	{redis + "timeout: 1800", ":12: timeout: must be a positive duration"},
	{redis + "errands: {pre_delete: [a b]}", ":12: errands.pre_delete[0]: must name an errand"},
	{redis + "rejected_upgrades_from_to: {large: [tiny]}", `:12: rejected_upgrades_from_to.large: "tiny" is not the name of a plan; the plans are small, large`},
	{redis + "dashboard_url: example.com/((instance_id))", ":12: dashboard_url: must be a URL"},
	{redis + "dashboard_url: https://x/((plan))", ":12: dashboard_url: ((plan)) is not known here"},
	{redis + "dashboard_url: https://x/(( instance_id ))", ":12: dashboard_url: write each variable as"},
	{redis + "nested_broker: {url: 'https://((parameters.host))'}", ":12: nested_broker.url: ((parameters.host)) is not allowed here"},
	{redis + "nested_broker: {url: 'https://u:hunter2@x'}", ":12: nested_broker.url: must not hold a user name or password"},
	{redis + "nested_broker: {url: 'https://x/?'}", ":12: nested_broker.url: must not have a query"},
	{redis + "nested_broker: {url: 'https://x', password: hunter2}", ":12: nested_broker.password: unknown key"},
	{redis + "nested_broker: {url: 'https://x'}\ncredentials: {a: hunter2}", ":13: credentials: cannot be used with nested_broker"},
	{redis + "credhub_ref: true", ":12: credhub_ref: needs a credentials template"},
	{redis + "credentials: {a: [hunter2((/other/password))]}", ":12: credentials: a: write each variable as"},
	{redis + "credentials: {a: ((context.nmae))}", ":12: credentials: a: ((context.nmae)) has no value; use a key"},
	{redis + "credentials: {a: x((context))}", ":12: credentials: a: ((context)) cannot be part of a string"},
	{withSchema("{type: text}"), schemaKey + "is not a valid JSON schema: type:"},
	{withSchema("{required: []}"), schemaKey + "is not a valid JSON schema: required:"},
	{withSchema("{minimum: 0, exclusiveMinimum: 1}"), schemaKey + "is not a valid JSON schema: exclusiveMinimum:"},
	{withSchema("{$ref: '#/definitions/none'}"), schemaKey + "is not a valid JSON schema"},
	{withSchema("{$ref: 'https://schemas.invalid/a.json'}"), "cannot refer to anything outside itself"},
	{withSchema("{$ref: 'file:///a.json'}"), "cannot refer to anything outside itself"},
}

func TestServiceMistakes(t *testing.T) {
	for _, c := range serviceMistakes {
		_, err := parseService("services/redis.yml", []byte(c.text))
		says(t, err, "services/redis.yml:")
		says(t, err, c.want)
	}
	_, err := parseService("services/my redis.yml", []byte(redis))
	says(t, err, "rename the file")
}

func TestPlansGoByTheServiceUnlessTheySayOtherwise(t *testing.T) {
	s := serviceOf(t, redis+`  - {id: fixed, name: f, description: d, plan_updateable: false, bindable: true, maintenance_info: {version: 2.0.0+a}}
  plan_updateable: true
rejected_upgrades_from_to: {large: [small], small: [f]}`)
	for from, want := range map[string]string{"small": "large", "large": "fixed", "fixed": "", "retired": "small large fixed"} {
		var ids []string
		for _, plan := range s.Targets(from) {
			ids = append(ids, plan.ID)
		}
		equal(t, want, strings.Join(ids, " "))
		equal(t, from == "fixed", s.Bindable(from))
	}
	equal(t, "1.0.0 2.0.0+a", s.Plan("small").Version()+" "+s.Plan("fixed").Version())
	equal(t, Values{Frozen: "redis/unversioned"}, s.AtVersion(Values{Version: "1.0.0", Linked: "redis"}, ""))
}

func TestReview(t *testing.T) {
	const draft4 = "$schema: '" + draft4URL + "'"
	const client = "dashboard_client: {id: d, secret: hunter2, redirect_uri: 'https://x'}"
	other := edit("alias: r", "alias: o", "id: ", "id: o-", "name: redis", "name: other") + "  " + client
	long := func(n int) string { return strings.Repeat("é", n) }
	for _, c := range []struct{ text, fault, doubt string }{
		{text: redis},
		{text: withSchema("{" + draft4 + ", required: [a], properties: {a: {$ref: '#/definitions/a'}}, definitions: {a: {}}}")},
		{text: edit("Dedicated Redis", long(10_000)) + "  tags: [" + long(2048) + "]\n  metadata: {shareable: true, image: null}"},

		{text: edit("Dedicated Redis", long(10_001)), fault: ":7: catalog.description: has 10001 characters"},
		{text: edit("One node", long(10_001)), fault: ":10: catalog.plans[0].description: has 10001"},
		{text: onCatalog("tags: [a, " + long(2048) + "]"), fault: ":12: catalog.tags: has 2049"},
		{text: onCatalog("requires: [disk]"), fault: ":12: catalog.requires[0]: must be one of"},
		{text: onCatalog("metadata: {shareable: 'true'}"), fault: ":12: catalog.metadata.shareable: must be true or false"},
		{text: onCatalog("dashboard_client: {id: x, secret: hunter2}"), fault: "catalog.dashboard_client.redirect_uri: is required"},
		{text: edit("1.0.0", "1.0.0, description: "+long(2000)), fault: ":3: maintenance_info: has 2036"},
		{text: onSmall("maintenance_info: {version: 1.0.0, description: " + long(2000) + "}"), fault: "plans[0].maintenance_info: has 2036"},
		{text: withSchema("{type: object}"), fault: schemaKey + "Cloud Foundry needs a $schema"},
		{text: onSmall("schemas: {service_binding: {create: {parameters: {}}}}"), fault: "service_binding.create.parameters: Cloud Foundry needs a $schema"},
		{text: withSchema("{" + draft4 + ", title: " + long(65_536) + "}"), fault: "takes 65536 at most"},
		{text: withSchema("{" + draft4 + ", properties: {a: {$ref: '" + draft4URL + "'}}}"), fault: "only a $ref that starts with #"},
		{text: withSchema("{$schema: 'http://json-schema.org/draft-07/schema#', exclusiveMinimum: 1}"), fault: "valid in draft-04", doubt: "may refuse a $schema"},
		{text: edit("name: redis", "name: other"), fault: ":6: catalog.name: is also the name in the service file other"},
		{text: edit("id: small", "id: o-small"), fault: ":10: catalog.plans[0].id: is also a plan id of the service other"},
		{text: edit("alias: r", "alias: o-x"), fault: ":2: alias: cannot be told from the alias o"},
		{text: onCatalog(client), fault: "catalog.dashboard_client.id: is also that of"},

		{text: onSmall("bindable: true"), doubt: "bindings will be refused"},
		{text: edit("maintenance_info", "#"), doubt: "without a version"},
		{text: redis + "nested_broker: {url: 'http://x'}", doubt: "use https"},
		{text: withSchema("{" + draft4 + ", properties: {a: {type: integer, default: x}}}"), doubt: "refuses its own defaults"},
	} {
		catalog, err := NewReader("d", nil).Catalog(tree{"services/other.yml": other, "services/redis.yml": c.text}.fs())
		ok(t, err)
		ok(t, errors.Join(catalog.Problems...))
		faults, doubts := catalog.Review()
		says(t, errors.Join(faults...), c.fault)
		says(t, errors.Join(doubts...), c.doubt)
	}
}

// FuzzService checks that whatever is accepted can be served.
func FuzzService(f *testing.F) {
	f.Add(redis + "dashboard_url: https://x/((parameters.a))\ncredentials: {a: [((b.c))]}")
	f.Add(withSchema("{$ref: '#', properties: {a: {default: {}, allOf: [{$ref: '#'}], maxLength: 1e30, multipleOf: 0.1}}}"))
	for _, c := range serviceMistakes {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseService("services/redis.yml", []byte(text))
		if err != nil {
			return
		}
		jsonOf(t, s.Catalog)
		(&Catalog{Services: []*Service{s}}).Review()
		record := newRecord("1")
		record.Deployment, record.ServiceID = s.DeploymentName("1"), s.Catalog.ID
		record.Desired.Parameters = s.Catalog.Plans[0].Schemas.Instance.Create.Fill(nil)
		s.Dashboard(record, record.Desired)
		_, _, err = record.Vars(asIs)
		ok(t, err)
	})
}
