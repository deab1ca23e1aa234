package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/templates"
)

func TestCheckFindsDocumentsThatCannotBeUsed(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Edit(brokertest.ServiceFile, "credentials: {", "nested_broker: {url: \"https://((deployment_name)).example.com\"}\n"+brokertest.ProxyExtension+"\n#")
	for document, want := range map[string]string{
		"":               "services/admin/api.yml does not exist",
		"openapi: 3.0.3": "not a valid OpenAPI 3 document",
		strings.Replace(brokertest.AdminDocument, "/backups/{id}:", "/backups/../{id}:", 1):                           "each step must be a word",
		strings.Replace(brokertest.AdminDocument, "{type: object}", `{$ref: "other.yml#/Backups"}`, 1):                "not a valid OpenAPI 3 document",
		strings.Replace(brokertest.AdminDocument, "name: limit, in: query", "name: A, in: header, required: true", 1): "requires the header A",
	} {
		w.Remove(w.Templates, brokertest.AdminFile)
		if document != "" {
			w.Write(w.Templates, brokertest.AdminFile, document)
		}
		c, err := broker.Check(w.Tip(w.Templates), w.Reader, broker.Builtin)
		w.Must(err)
		w.Contains(strings.Join(c.Errors, "\n"), "db: the extension admin", want)
	}
}

func TestCheck(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	review := func() (plans, errors, warnings string) {
		review, err := r.Broker.Checker.Check(t.Context(), nil)
		r.Must(err)
		return strings.Join(review.Plans, " "), strings.Join(review.Errors, "\n"), strings.Join(review.Warnings, "\n")
	}
	_, _, warnings := review()
	r.Contains(warnings, "secret parameters need the director's CredHub")
	r.Edit(brokertest.ServiceFile, "password: {type", "motto: {type")
	if plans, errors, warnings := review(); plans != "db/small db/medium db/large db/fixed" || errors+warnings != "" {
		t.Fatalf("a sound service gives: %s\n%s\n%s", plans, errors, warnings)
	}
	r.Ready("i1")
	r.Edit(brokertest.ModelFile, `"1.10"`, "1.20", "password: ((admin", "zone: ((parameters.place.zone))\n      old: ((previous_values.plan_id))\n      password: ((admin")
	r.Write(r.Templates, "coab-depls/db/template/x-operators_large.yml", "- {type: remove, path: /nowhere}\n")
	r.Edit(brokertest.ServiceFile, "credentials: {", "credentials: {password: ((admin_password)), ", "            $schema: http://json-schema.org/draft-04/schema#\n", "")
	plans, errors, warnings := review()
	r.Lacks(plans, "large")
	r.Contains(errors, "plan large", "x-operators", "/nowhere", "services/db.yml:", "$schema")
	r.Contains(warnings, "raise maintenance_info.version", "template/db.yml:3", "1.20", "((parameters.place.zone))", "((previous_values.plan_id))", "credhub")

	r.Edit(brokertest.ServiceFile, "credentials: {", "nested_broker: {url: https://example.com}\n#")
	_, errors, _ = review()
	r.Contains(errors, "nested_brokers.db")
	if copied, err := broker.Check(r.Tip(r.Templates), templates.NewReader("elsewhere", nil), broker.Builtin); err != nil || len(copied.Plans) > 0 {
		t.Errorf("with another root: %v, %v", copied, err)
	}
}

func TestCheckSaysWhatTheSafeDefaultsDecide(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: 10\n")
	r.Set("parameter_rules: {sise: only_increase}")
	review, err := r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	notes := fmt.Sprint(review.Notes)
	r.Contains(fmt.Sprint(review.Warnings), "parameter_rules.sise")
	r.Contains(notes, "change of the plan large to medium is refused", "fewer instances", "go to CredHub: password;", "nothing reads: small, medium")
	r.Lacks(notes, "large to small", "medium to large", "only be increased", "new plan's default")

	r.Edit(brokertest.ModelFile, "persistent_disk: 10", "persistent_disk: ((/disk))\n  vm_type: ((parameters.osVersion))")
	r.Edit(brokertest.ServiceFile, "description: Large, schemas: *schemas", "description: Large, schemas: {service_instance: {create: {parameters: {properties: {size: {default: 9}}}}}}")
	review, err = r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	r.Contains(fmt.Sprint(review.Notes), "only be increased: osVersion;", "depend on ((/disk))", "chosen a value: size")

	r.Set("disposable: true")
	review, err = r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	r.Lacks(fmt.Sprint(review.Notes), "disk", "is refused")
}

func TestAWorkingCopyIsCheckedForTheConfiguredDeployer(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Write(r.Templates, template+"db-vars-tpl.yml", "zone: (( grab secrets.zone ))\n")
	r.Put("a").Token()
	review, err := r.Broker.Checker.Check(t.Context(), checkoutOf(r.World).with(t, "overrides/a/tags-operators.yml", "", someOps))
	r.Must(err)
	if len(review.Errors) > 0 {
		t.Errorf("the override of a model that only COA renders gives %q", review.Errors)
	}
	r.Contains(fmt.Sprint(review.Warnings), "overrides/a: it cannot be rendered here")
}
