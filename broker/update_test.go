package broker

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

func TestParametersMerge(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1", plan("medium"), parameters(`{"a":1,"b":2,"size":5,"x-osb-cmdb":{"k":"v"}}`))
	r.finish("i1", r.patch("i1", parameters(`{"b":3}`)))
	r.release("1.1.0", "1.20")
	r.finish("i1", r.patch("i1", knownAs("medium", "1.0.0"), version("1.1.0")))
	r.get("i1").is(http.StatusOK, `"parameters":{"a":1,"b":3,"size":5,"x-osb-cmdb":{"k":"v"}}`, plan("medium"), version("1.1.0"))

	r.finish("i1", r.patch("i1", parameters(`{"a":null,"size":null}`)))
	r.get("i1").is(http.StatusOK, `"parameters":{"b":3,"size":1,`)
	r.patch("i1", parameters(`{"size":null,"b":3}`)).is(http.StatusOK)
	r.patch("i1", parameters(`{"x-osb-cmdb":null}`)).is(http.StatusBadRequest, "cannot be removed")
	r.patch("i1", parameters(`{"size":"big"}`)).is(http.StatusBadRequest, "parameters.size")

	half := strings.Repeat("x", 40<<10)
	r.finish("i1", r.patch("i1", parameters(`{"c":"`+half+`"}`)))
	r.patch("i1", parameters(`{"d":"`+half+`"}`)).is(http.StatusBadRequest, "64 KiB")
}

func TestRequiredParametersNeedNotBeRepeated(t *testing.T) {
	r := newWorld(t).idle()
	r.edit(serviceFile, "            properties:\n", "            required: [owner]\n            properties:\n")
	r.put("i1").is(http.StatusBadRequest, "owner")
	r.ready("i1", parameters(`{"owner":"shop"}`))
	r.patch("i1", parameters(`{"owner":null}`)).is(http.StatusBadRequest, "owner")
	r.patch("i1", parameters(`{"size":2}`)).token()
}

func TestRename(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1", `"context":{"platform":"cloudfoundry","instance_name":"orders","instance_annotations":{"a/b":"c"}}`)
	r.finish("i1", r.patch("i1", knownAs("small", "1.0.0"), named("sales")))
	r.contains(r.vars("i1"), "epoq: \"2.", "  name: \"sales\"\nparameters", "previous_values:\n  plan_id: \"small\"\n  context:\n    name: \"orders\"\n  parameters:\n    size: 1\n  maintenance_info:\n    version: \"1.0.0\"\n")

	// A renamed organization is worth recording, but not a deploy.
	vars := r.vars("i1")
	r.patch("i1", strings.Replace(named("sales"), "acme", "zenith", 1)).is(http.StatusOK)
	if context := r.record("i1").Context; r.vars("i1") != vars || context["organization_name"] != "zenith" || context["instance_annotations"] == nil {
		t.Errorf("the context is %v, and coab-vars.yml:\n%s", context, r.vars("i1"))
	}
}

func TestPlanChanges(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1")
	r.finish("i1", r.patch("i1", knownAs("small", "1.0.0"), plan("large"), version("1.0.0")))
	r.contains(r.manifest("i1"), "instances: 3")
	r.ready("i2", plan("fixed"))

	before := r.tips()
	r.patch("i1", knownAs("large", "1.0.0"), plan("small")).is(http.StatusUnprocessableEntity, "Plans allowed from large: medium, fixed.", `"update_repeatable":false`, `"instance_usable":true`)
	r.patch("i2", plan("small")).is(http.StatusUnprocessableEntity, "Plans allowed from fixed: none.")
	r.patch("i1", plan("x")).is(http.StatusBadRequest, "no plan")
	r.patch("unknown", plan("x")).is(http.StatusBadRequest, "no plan")
	r.patch("i1", `"service_id":"x"`).is(http.StatusBadRequest, "no service")
	// A platform that missed the success still names the old plan, which asks for nothing.
	r.patch("i1", knownAs("small", "1.0.0")).is(http.StatusOK)
	if r.tips() != before {
		t.Error("git changed")
	}
	r.finish("i1", r.patch("i1", plan("medium")))
	r.contains(r.manifest("i1"), "instances: 1")
}

func TestPlanChangeMeetsTheTargetsSchema(t *testing.T) {
	r := newWorld(t).idle()
	r.edit(serviceFile, "Large, schemas: *schemas", "Large, schemas: {service_instance: {create: {parameters: {properties: {size: {minimum: 10, default: 20}}}}}}")
	r.ready("chosen", parameters(`{"size":1}`))
	r.patch("chosen", plan("large")).is(http.StatusBadRequest, "parameters.size")
	r.ready("default")
	r.finish("default", r.patch("default", plan("large")))
	r.get("default").is(http.StatusOK, `"size":20`)
}

func TestAnInstanceOnAWithdrawnPlan(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1", plan("medium"))
	r.edit(serviceFile, "  - {id: medium, name: medium, description: Medium, schemas: *schemas}\n", "")
	r.put("i2", plan("medium")).is(http.StatusBadRequest)
	r.bind("i1", "b1", plan("medium")).is(http.StatusCreated)
	r.patch("i1", knownAs("medium", "1.0.0"), parameters(`{"size":2}`)).is(http.StatusBadRequest, "no longer offered")
	r.finish("i1", r.patch("i1", knownAs("medium", "1.0.0"), named("sales")))
	r.finish("i1", r.patch("i1", knownAs("medium", "1.0.0"), plan("large")))
}

func TestNothingUpgradesSilently(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1")
	r.edit(modelFile, "instances: ((nodes))", "instances: ((nodes))\n  vm_type: edited")
	r.ready("i2")
	r.lacks(r.manifest("i2"), "edited")

	r.release("1.1.0", "1.20")
	for i, sent := range []string{`"maintenance_info":null`, `"maintenance_info":{}`, version("1.0.0")} {
		r.finish("i1", r.patch("i1", sent, parameters(`{"size":1`+strings.Repeat("0", i%2)+`,"n":`+strings.Repeat("1", i+1)+`}`)))
		r.contains(r.manifest("i1"), `version: "1.10"`)
		r.contains(r.desired("i1"), `version: "1.0.0"`)
	}
	r.patch("i1", version("1.0.5")).is(http.StatusUnprocessableEntity, "MaintenanceInfoConflict", "cf update-service-broker")

	untouched := r.git(templatesRepo, "rev-parse", "main:coab-depls/d_i2")
	r.finish("i1", r.patch("i1", knownAs("small", "1.0.0"), version("1.1.0")))
	r.contains(r.manifest("i1"), `version: "1.20"`, "edited")
	r.contains(untouched, r.git(templatesRepo, "rev-parse", "main:coab-depls/d_i2"))
	// The platform may not know of the upgrade, and offers it again.
	r.patch("i1", knownAs("small", "1.0.0"), version("1.1.0")).is(http.StatusOK)
	r.patch("i1", knownAs("small", "1.0.0"), version("1.0.0")).is(http.StatusOK)

	r.finish("i2", r.patch("i2", plan("medium")))
	r.get("i2").is(http.StatusOK, version("1.1.0"))

	r.edit(serviceFile, "version: 1.1.0", "version: 1.0.0")
	r.patch("i1", knownAs("small", "1.1.0"), version("1.0.0")).is(http.StatusUnprocessableEntity, "never go down")
	r.finish("i1", r.patch("i1", knownAs("small", "1.1.0"), plan("medium"), version("1.0.0")))
	r.get("i1").is(http.StatusOK, version("1.1.0"))
}

func TestUpgradeOfAnInstanceWithNoVersion(t *testing.T) {
	r := newWorld(t).idle()
	r.edit(serviceFile, "maintenance_info: {version: 1.0.0}\n", "")
	r.ready("i1")
	r.lacks(r.vars("i1")+r.get("i1").is(http.StatusOK).text, "maintenance_info")
	r.set("maintenance_info: {version: 1.0.0}")
	r.finish("i1", r.patch("i1", `"previous_values":{"maintenance_info":null}`, version("1.0.0")).is(http.StatusAccepted, "dashboard_url"))
	r.get("i1").is(http.StatusOK, version("1.0.0"), "dashboard_url")
}

func TestAfterAFailedUpdate(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1", parameters(`{"a":1}`))
	change := []string{knownAs("small", "1.0.0"), plan("medium"), parameters(`{"b":2}`)}
	first := r.patch("i1", change...).token()
	r.failDeploy("i1")
	r.poll("i1", first, completion.Failed, `"instance_usable":true`, `"update_repeatable":true`)
	r.get("i1").is(http.StatusOK, plan("small"), `"parameters":{"a":1,"size":1}`)

	if again := r.patch("i1", change...).token(); !strings.HasPrefix(again, "update-3.") {
		t.Errorf("the same update again is %s", again)
	}
	r.failDeploy("i1")
	r.patch("i1", knownAs("small", "1.0.0"), named("sales")).token()
	r.contains(r.desired("i1"), `plan_id: "small"`, "a: 1")
	r.lacks(r.vars("i1"), "b: 2", "medium")
}

func TestAFailedUpdateIsNotUndoneWhereThatCouldLoseData(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1")
	r.release("1.1.0", "1.20")
	r.patch("i1", knownAs("small", "1.0.0"), plan("large"), version("1.1.0")).token()
	r.failDeploy("i1")
	r.get("i1").is(http.StatusOK, plan("small"), version("1.0.0"))
	for _, fields := range []string{knownAs("small", "1.0.0"), plan("small")} {
		r.patch("i1", fields, named("sales")).token()
		r.contains(r.desired("i1"), `plan_id: "large"`, `version: "1.1.0"`)
		r.contains(r.vars("i1"), "previous_values:\n  plan_id: \"small\"")
		r.failDeploy("i1")
	}
}

func TestALateSuccessCounts(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1")
	token := r.patch("i1", parameters(`{"size":2}`)).token()
	r.pass(31 * time.Minute)
	r.poll("i1", token, completion.Failed, "Timed out after 30m0s: no pipeline reported")
	r.deploy("i1")
	r.poll("i1", token, completion.Succeeded)
	r.patch("i1", parameters(`{"a":1}`)).token()
	r.contains(r.desired("i1"), "size: 2")
}

func TestSuperseded(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1")
	token := r.patch("i1", parameters(`{"size":2}`)).token()
	foreign := strings.NewReplacer(strings.TrimPrefix(token, "update-"), "7.1700000000", "size: 2", "size: 9", "plan_id: small", "plan_id: medium")
	r.write(r.secrets, r.paths("i1").Manifest, foreign.Replace(r.manifest("i1")))
	r.poll("i1", token, completion.Failed, "Superseded")
	r.get("i1").is(http.StatusOK, plan("medium"), `"size":9`)

	r.contains(r.patch("i1", parameters(`{"a":1}`)).token(), "update-8.")
	r.contains(r.desired("i1"), `plan_id: "medium"`, "size: 9", "a: 1")
	r.contains(r.vars("i1"), "previous_values:\n  plan_id: \"medium\"")
}

func TestSupportedPlanChanges(t *testing.T) {
	r := newWorld(t).idle()
	r.set("supported_upgrades_from_to: {small: [medium]}")
	r.ready("i1")
	r.patch("i1", plan("large")).is(http.StatusUnprocessableEntity, "Plans allowed from small: medium.")
	r.finish("i1", r.patch("i1", plan("medium")))
	r.patch("i1", plan("small")).is(http.StatusUnprocessableEntity, "Plans allowed from medium: none.")
}

func TestFilesPutInALinkedInstanceByHandAreNotLost(t *testing.T) {
	r := newWorld(t).idle()
	r.set("layout: linked")
	r.write(r.templates, "coab-depls/db/template/old-operators.yml", "[]\n")
	r.ready("i1")
	r.write(r.templates, "coab-depls/d_i1/template/db-vars.yml", "nodes: 5\n")
	r.write(r.templates, "coab-depls/d_i1/template/own-operators.yml", "- {type: replace, path: '/own?', value: 1}\n")
	r.remove(r.templates, "coab-depls/db/template/old-operators.yml")
	r.finish("i1", r.patch("i1", named("sales")))
	r.contains(r.manifest("i1"), "instances: 5", "own: 1")

	r.edit(serviceFile, "layout: linked", "layout: pinned", "version: 1.0.0", "version: 1.1.0")
	r.patch("i1", version("1.1.0")).is(http.StatusBadRequest, "operator")
	r.contains(r.log.String(), "remove template/db-vars.yml, template/own-operators.yml")
	r.remove(r.templates, "coab-depls/d_i1/template/db-vars.yml", "coab-depls/d_i1/template/own-operators.yml")
	r.finish("i1", r.patch("i1", version("1.1.0")))
}

func TestAFailedPlanChangeIsNoWayRoundARefusedOne(t *testing.T) {
	r := newWorld(t).idle()
	r.edit(serviceFile, "{large: [small]}", "{large: [medium]}")
	r.ready("i1")
	r.patch("i1", plan("large")).token()
	r.failDeploy("i1")
	r.patch("i1", plan("medium")).is(http.StatusUnprocessableEntity, "from large to medium")
}
