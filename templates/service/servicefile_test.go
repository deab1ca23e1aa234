package service

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestServiceDefaultsInAnySpelling(t *testing.T) {
	const catalog = `{"id":"redis-service","name":"redis","description":"Dedicated Redis","bindable":false,` +
		`"instances_retrievable":true,"bindings_retrievable":false,"allow_context_updates":true,"plan_updateable":false,"plans":[` +
		`{"id":"small","name":"small","description":"One node","maintenance_info":{"version":"1.0.0"}},` +
		`{"id":"large","name":"large","description":"Three nodes","maintenance_info":{"version":"1.0.0"}}]}`
	for _, text := range []string{
		fixture.Redis,
		"\uFEFF---\r\n" + fixture.Edit("\n", " # note\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(fixture.Redis, ""), "\x00") + "\x00", // UTF-16
		fixture.Edit("model: redis\n", "", "false", "No", "1.0.0", "'1.0.0'") + `"model": "redis"`,
		"x-plan: &plan {id: small, name: small, description: One node}\n" +
			fixture.Edit("{id: small, name: small, description: One node}", "*plan", "{id: large,", "{<<: *plan, max_instances: 1, id: large,"),
	} {
		s := serviceOf(t, text)
		fixture.Equal(t, catalog, fixture.JSON(t, s.Catalog))
		if s.Name != "redis" || s.Model != "redis" || s.Alias != "r" || s.Layout != record.Pinned || s.Timeout != 30*time.Minute {
			t.Errorf("%q gives %+v", text, s)
		}
	}
}

func withSchema(schema string) string {
	return fixture.OnSmall("schemas: {service_instance: {create: {parameters: " + schema + "}}}")
}

const schemaKey = ":10: catalog.plans[0].schemas.service_instance.create.parameters: "

var serviceMistakes = []struct{ text, want string }{
	{fixture.Edit("model: redis", "model: ../x"), ":1: model: must name the model's directory"},
	{fixture.Edit("alias: r", "alias: R_1"), ":2: alias: must be 1 to 20 lower-case"},
	{fixture.Edit("alias: r", "alias: "+strings.Repeat("r", 21)), ":2: alias: must be 1 to 20"},
	{fixture.Edit("1.0.0", "1.0"), ":3: maintenance_info.version: must be a semantic version"},
	{fixture.Edit("1.0.0", "v1.0.0"), ":3: maintenance_info.version: must be a semantic version"},
	{fixture.Edit("1.0.0", "1.0.0, url: x"), ":3: maintenance_info.url: unknown key"},
	{fixture.OnSmall("maintenance_info: {}"), ":10: catalog.plans[0].maintenance_info.version: must be"},
	{fixture.Edit("id: redis-service", "id: ' '"), ":5: catalog.id: is required"},
	{fixture.Edit("id: redis-service", "id: ((x))"), ":5: catalog.id: must not contain (("},
	{fixture.Edit("  name: redis\n", ""), ":4: catalog.name: is required"},
	{fixture.Edit("Dedicated Redis", ""), ":7: catalog.description: is required"},
	{fixture.Edit("  bindable: false\n", ""), ":4: catalog.bindable: is required: write true or false"},
	{fixture.OnCatalog("plan_updatable: true"), ":12: catalog.plan_updatable: unknown key; the keys here are id,"},
	{fixture.Edit("  - {", "#"), ":9: catalog.plans: needs at least one plan"},
	{fixture.Edit("One node", "One node, no replica"), ":10: catalog.plans[0]: line 10 has a key with no value"},
	{fixture.Edit("id: large", "id: small"), ":11: catalog.plans[1].id: is also the id of catalog.plans[0]"},
	{fixture.Edit("name: large", "name: small"), ":11: catalog.plans[1].name: is also the name of"},
	{fixture.Edit("id: large", "id: a/b"), ":11: catalog.plans[1].id: must not contain"},
	{fixture.OnSmall("platforms: []"), ":10: catalog.plans[0].platforms: must not be empty"},
	{fixture.Redis + "display_name: " + strings.Repeat("é", 101), ":12: display_name: may have up to 100"},
	{fixture.Redis + "parameter_rules: {a: grows}", ":12: parameter_rules.a: must be only_increase, immutable or any"},
	{fixture.Redis + "secret_parameters: [a..b]", ":12: secret_parameters[0]: must be a parameter's name"},
	{fixture.Redis + "secret_parameters: [parentReference]", ":12: secret_parameters[0]: parentReference cannot be secret"},
	{fixture.Redis + "secret_parameters: [a]\nparameter_rules: {a.b: only_increase}", ":13: parameter_rules.a.b: a secret parameter has no order"},
	{fixture.Redis + "secret_parameters: [a]\ndashboard_url: https://x/((parameters.a))", ":13: dashboard_url: must not show the secret parameter a"},
	{fixture.Redis + "layout: copied", ":12: layout: must be pinned or linked"},
	{fixture.Redis + "timeout: 1800", ":12: timeout: must be a positive duration"},
	{fixture.Redis + "errands: {pre_delete: [a b]}", ":12: errands.pre_delete[0]: must name an errand"},
	{fixture.Redis + "rejected_upgrades_from_to: {large: [tiny]}", `:12: rejected_upgrades_from_to.large: "tiny" is not the name of a plan; the plans are small, large`},
	{fixture.Redis + "dashboard_url: example.com/((instance_id))", ":12: dashboard_url: must be a URL"},
	{fixture.Redis + "dashboard_url: https://x/((plan))", ":12: dashboard_url: ((plan)) is not known here"},
	{fixture.Redis + "dashboard_url: https://x/(( instance_id ))", ":12: dashboard_url: write each variable as"},
	{fixture.Redis + "nested_broker: {url: 'https://((parameters.host))'}", ":12: nested_broker.url: ((parameters.host)) is not allowed here"},
	{fixture.Redis + "nested_broker: {url: 'https://u:hunter2@x'}", ":12: nested_broker.url: must not hold a user name or password"},
	{fixture.Redis + "nested_broker: {url: 'https://x/?'}", ":12: nested_broker.url: must not have a query"},
	{fixture.Redis + "nested_broker: {url: 'https://x', password: hunter2}", ":12: nested_broker.password: unknown key"},
	{fixture.Redis + "nested_broker: {url: 'https://x'}\ncredentials: {a: hunter2}", ":13: credentials: cannot be used with nested_broker"},
	{fixture.Redis + "credhub_ref: true", ":12: credhub_ref: needs credentials"},
	{fixture.Redis + "credentials: {a: [hunter2((/other/password))]}", ":12: credentials: a: write each variable as"},
	{fixture.Redis + "credentials: {a: ((context.nmae))}", ":12: credentials: a: ((context.nmae)) has no value; use a key"},
	{fixture.Redis + "credentials: {a: x((context))}", ":12: credentials: a: ((context)) cannot be part of a string"},
	{withSchema("{type: text}"), schemaKey + "is not a valid JSON schema: type must"},
	{withSchema("{required: []}"), schemaKey + "is not a valid JSON schema: required must"},
	{withSchema("{minimum: 0, exclusiveMinimum: 1}"), schemaKey + "is not a valid JSON schema: exclusiveMinimum must"},
	{withSchema("{$ref: '#/definitions/none'}"), schemaKey + "is not a valid JSON schema"},
	{withSchema("{$ref: 'https://schemas.invalid/a.json'}"), "cannot refer to anything outside itself"},
	{withSchema("{$ref: 'file:///a.json'}"), "cannot refer to anything outside itself"},
}

func TestServiceMistakes(t *testing.T) {
	for _, c := range serviceMistakes {
		_, err := Parse("services/redis.yml", []byte(c.text))
		fixture.Says(t, err, "services/redis.yml:")
		fixture.Says(t, err, c.want)
	}
	_, err := Parse("services/my redis.yml", []byte(fixture.Redis))
	fixture.Says(t, err, "rename the file")
}

func TestPlansGoByTheServiceUnlessTheySayOtherwise(t *testing.T) {
	s := serviceOf(t, fixture.Redis+`  - {id: fixed, name: f, description: d, plan_updateable: false, bindable: true, maintenance_info: {version: 2.0.0+a}}
  plan_updateable: true
rejected_upgrades_from_to: {large: [small], small: [f]}`)
	for from, want := range map[string]string{"small": "large", "large": "fixed", "fixed": "", "retired": "small large fixed"} {
		var ids []string
		for _, plan := range s.Targets(from) {
			ids = append(ids, plan.ID)
		}
		fixture.Equal(t, want, strings.Join(ids, " "))
		fixture.Equal(t, from == "fixed", s.Bindable(from))
	}
	fixture.Equal(t, "1.0.0 2.0.0+a", s.Plan("small").Version()+" "+s.Plan("fixed").Version())
	fixture.Equal(t, record.Values{Frozen: "redis/unversioned"}, s.AtVersion(record.Values{Version: "1.0.0", Linked: "redis"}, ""))
}

func TestReview(t *testing.T) {
	const draft4 = "$schema: '" + draft4URL + "'"
	const client = "dashboard_client: {id: d, secret: hunter2, redirect_uri: 'https://x'}"
	other := fixture.Edit("alias: r", "alias: o", "id: ", "id: o-", "name: redis", "name: other") + "  " + client
	long := func(n int) string { return strings.Repeat("é", n) }
	property := func(schema string) string { return withSchema("{" + draft4 + ", properties: {a: " + schema + "}}") }
	for _, c := range []struct{ text, fault, doubt string }{
		{text: fixture.Redis},
		{text: withSchema("{" + draft4 + ", required: [a], properties: {a: {$ref: '#/definitions/a'}}, definitions: {a: {}}}")},
		{text: fixture.Edit("Dedicated Redis", long(10_000)) + "  tags: [" + long(2048) + "]\n  metadata: {shareable: true, image: null}"},
		{text: fixture.Redis + "display_name: " + strings.Repeat("é", 100)},

		{text: fixture.Edit("Dedicated Redis", long(10_001)), fault: ":7: catalog.description: has 10001 characters"},
		{text: fixture.Edit("One node", long(10_001)), fault: ":10: catalog.plans[0].description: has 10001"},
		{text: fixture.OnCatalog("tags: [a, " + long(2048) + "]"), fault: ":12: catalog.tags: has 2049"},
		{text: fixture.OnCatalog("requires: [disk]"), fault: ":12: catalog.requires[0]: must be one of"},
		{text: fixture.OnCatalog("metadata: {shareable: 'true'}"), fault: ":12: catalog.metadata.shareable: must be true or false"},
		{text: fixture.OnCatalog("dashboard_client: {id: x, secret: hunter2}"), fault: "catalog.dashboard_client.redirect_uri: is required"},
		{text: fixture.Edit("1.0.0", "1.0.0, description: "+long(2000)), fault: ":3: maintenance_info: has 2036"},
		{text: fixture.OnSmall("maintenance_info: {version: 1.0.0, description: " + long(2000) + "}"), fault: "plans[0].maintenance_info: has 2036"},
		{text: withSchema("{type: object}"), fault: schemaKey + "Cloud Foundry needs a $schema"},
		{text: fixture.OnSmall("schemas: {service_binding: {create: {parameters: {}}}}"), fault: "service_binding.create.parameters: Cloud Foundry needs a $schema"},
		{text: withSchema("{" + draft4 + ", title: " + long(65_536) + "}"), fault: "takes 65536 at most"},
		{text: withSchema("{" + draft4 + ", properties: {a: {$ref: '" + draft4URL + "'}}}"), fault: "only a $ref that starts with #"},
		{text: withSchema("{$schema: 'http://json-schema.org/draft-07/schema#', exclusiveMinimum: 1}"), fault: "valid in draft-04", doubt: "will refuse the whole catalog"},
		{text: fixture.Edit("name: redis", "name: other"), fault: ":6: catalog.name: is also the name in the service file other"},
		{text: fixture.Edit("id: small", "id: o-small"), fault: ":10: catalog.plans[0].id: is also a plan id of the service other"},
		{text: fixture.Edit("alias: r", "alias: o-x"), fault: ":2: alias: cannot be told from the alias o"},
		{text: fixture.OnCatalog(client), fault: "catalog.dashboard_client.id: is also that of"},

		{text: fixture.OnSmall("bindable: true"), doubt: "bindings will be refused"},
		{text: fixture.Edit("maintenance_info", "#"), doubt: "without a version"},
		{text: fixture.Redis + "nested_broker: {url: 'http://x'}", doubt: "use https"},
		{text: withSchema("{" + draft4 + ", properties: {a: {type: integer, default: x}}}"), doubt: "refuses its own defaults"},
		{text: withSchema("{$schema: 'https://json-schema.org/draft-04/schema#'}"), doubt: "$schema: Cloud Foundry will refuse the whole catalog"},
		{text: withSchema("{$schema: 'http://json-schema.org/draft-07/schema#'}"), doubt: "$schema: Cloud Foundry will refuse the whole catalog"},
		{text: withSchema("{$schema: 'http://json-schema.org/draft-06/schema#'}"), doubt: "some versions of Cloud Foundry refuse the whole catalog"},
		{text: withSchema("{" + draft4 + ", size: {type: integer}}"), doubt: "parameters.size: is no keyword"},
		{text: withSchema("{" + draft4 + ", additionalProperties: false, required: [sise], properties: {size: {}}}"), doubt: "has sise, which properties lacks"},
		{text: property("{maxium: 4096}"), doubt: "properties.a.maxium: is no keyword"},
		{text: property("{items: [{anyOf: [{minlength: 1}]}]}"), doubt: "a.items[0].anyOf[0].minlength: is no keyword"},
		{text: property("{const: 1}"), doubt: "a.const: belongs to a later draft, and is not enforced; write enum"},
		{text: property("{type: string, enum: ['15', 9.6]}"), doubt: "a.enum[1]: is not of the type string"},
		{text: property("{type: string, maximum: 9}"), doubt: "a.maximum: limits only values of the type number"},
		{text: property("{minimum: 9, maximum: 1}"), doubt: "a.minimum: is above maximum"},
		{text: property("{format: url}"), doubt: "a.format: is not enforced"},
		{text: property("{$ref: '#', maxLength: 9}"), doubt: "a.maxLength: stands beside $ref"},
		{text: property("{type: [integer, 'null'], enum: [1, null], maximum: 9, title: t, x-order: 1, default: 1}")},
		{text: property("{properties: {const: {}, maxium: {}}, default: {typo: 1}}")},
		{text: fixture.OnSmall("schemas: {service_instance: {create: {parameters: {" + draft4 + ", additionalProperties: false}}, update: {parameters: {" + draft4 + ", properties: {a: {}}}}}}"), doubt: "properties.a: is always refused"},
		{text: fixture.OnSmall("maximum_polling_duration: 60"), doubt: "is 60 seconds, and timeout is 30m0s: Cloud Foundry gives up first"},
		{text: fixture.OnSmall("maximum_polling_duration: 3600")},
		{text: fixture.Redis + "extensions: [{id: 'urn:osbext:b', path: b, description: B, errand: b, schedule: '0 3 * * *', max_age: 26h}]"},
		{text: fixture.Redis + "extensions: [{id: 'urn:osbext:b', path: b, description: B, errand: b, schedule: '0 3 * * MON-FRI', max_age: 26h}]", doubt: "max_age: is 26h0m0s, and the schedule leaves 72h0m0s"},
		{text: fixture.Edit("bindable: false", "bindable: true") + "plans: {large: {credentials: {a: b}}}", doubt: "plans.small: bindings of this plan will be refused"},
	} {
		catalog, err := NewReader(nil).Catalog(fixture.Tree{"services/other.yml": other, "services/redis.yml": c.text}.FS())
		fixture.OK(t, err)
		fixture.OK(t, errors.Join(catalog.Problems...))
		faults, doubts := catalog.Review()
		fixture.Says(t, errors.Join(faults...), c.fault)
		fixture.Says(t, errors.Join(doubts...), c.doubt)
	}
}

// FuzzService checks that whatever is accepted can be served.
func FuzzService(f *testing.F) {
	f.Add(fixture.Redis + "dashboard_url: https://x/((parameters.a))\ncredentials: {a: [((b.c))]}")
	f.Add(withSchema("{$ref: '#', properties: {a: {default: {}, allOf: [{$ref: '#'}], maxLength: 1e30, multipleOf: 0.1}}}"))
	for _, c := range serviceMistakes {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse("services/redis.yml", []byte(text))
		if err != nil {
			return
		}
		fixture.JSON(t, s.Catalog)
		(&Catalog{Services: []*Service{s}}).Review()
		rec := fixture.NewRecord("1")
		rec.Deployment, rec.ServiceID = s.DeploymentName("1"), s.Catalog.ID
		rec.Desired.Parameters = s.Catalog.Plans[0].Schemas.Instance.Create.Fill(nil)
		s.Dashboard(rec, rec.Desired)
		_, _, err = rec.Vars(fixture.AsIs)
		fixture.OK(t, err)
	})
}
