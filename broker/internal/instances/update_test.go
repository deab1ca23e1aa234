package instances_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestParametersMerge(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("a", "b", "c", "d")
	r.Ready("i1", brokertest.Plan("medium"), brokertest.Parameters(`{"a":1,"b":2,"size":5,"x-osb-cmdb":{"k":"v"}}`))
	r.Finish("i1", r.Patch("i1", brokertest.Parameters(`{"b":3}`)))
	r.Release("1.1.0", "1.20")
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("medium", "1.0.0"), brokertest.Version("1.1.0")))
	r.Get("i1").Is(http.StatusOK, `"parameters":{"a":1,"b":3,"size":5,"x-osb-cmdb":{"k":"v"}}`, brokertest.Plan("medium"), brokertest.Version("1.1.0"))

	r.Finish("i1", r.Patch("i1", brokertest.Parameters(`{"a":null,"size":null}`)))
	r.Get("i1").Is(http.StatusOK, `"parameters":{"b":3,"size":1,`)
	r.Patch("i1", brokertest.Parameters(`{"size":null,"b":3}`)).Is(http.StatusOK)
	r.Patch("i1", brokertest.Parameters(`{"x-osb-cmdb":null}`)).Is(http.StatusBadRequest, "cannot be removed")
	r.Patch("i1", brokertest.Parameters(`{"size":"big"}`)).Is(http.StatusBadRequest, "parameters.size")

	half := strings.Repeat("x", 40<<10)
	r.Finish("i1", r.Patch("i1", brokertest.Parameters(`{"c":"`+half+`"}`)))
	r.Patch("i1", brokertest.Parameters(`{"d":"`+half+`"}`)).Is(http.StatusBadRequest, "64 KiB")
}

func TestRequiredParametersNeedNotBeRepeated(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, "            properties:\n", "            required: [owner]\n            properties:\n")
	r.Put("i1").Is(http.StatusBadRequest, "owner")
	r.Ready("i1", brokertest.Parameters(`{"owner":"shop"}`))
	r.Patch("i1", brokertest.Parameters(`{"owner":null}`)).Is(http.StatusBadRequest, "owner")
	r.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
}

func TestRename(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1", `"context":{"platform":"cloudfoundry","instance_name":"orders","instance_annotations":{"a/b":"c"}}`)
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Named("sales")))
	r.Contains(r.Vars("i1"), "epoq: \"2.", "  name: \"sales\"\nparameters", "previous_values:\n  plan_id: \"small\"\n  context:\n    name: \"orders\"\n  parameters:\n    size: 1\n  maintenance_info:\n    version: \"1.0.0\"\n")

	// A renamed organization is worth recording, but not a deploy.
	vars := r.Vars("i1")
	r.Patch("i1", strings.Replace(brokertest.Named("sales"), "acme", "zenith", 1)).Is(http.StatusOK)
	if context := r.Record("i1").Context; r.Vars("i1") != vars || context["organization_name"] != "zenith" || context["instance_annotations"] == nil {
		t.Errorf("the context is %v, and coab-vars.yml:\n%s", context, r.Vars("i1"))
	}
}

func TestPlanChanges(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("large"), brokertest.Version("1.0.0")))
	r.Contains(r.Manifest("i1"), "instances: 3")
	r.Ready("i2", brokertest.Plan("fixed"))

	before := r.Tips()
	r.Patch("i1", brokertest.KnownAs("large", "1.0.0"), brokertest.Plan("small")).Is(http.StatusUnprocessableEntity, "Plans allowed from large: medium, fixed.", `"update_repeatable":false`, `"instance_usable":true`)
	r.Patch("i2", brokertest.Plan("small")).Is(http.StatusUnprocessableEntity, "Plans allowed from fixed: none.")
	r.Patch("i1", brokertest.Plan("x")).Is(http.StatusBadRequest, "no plan")
	r.Patch("unknown", brokertest.Plan("x")).Is(http.StatusBadRequest, "no plan")
	r.Patch("i1", `"service_id":"x"`).Is(http.StatusBadRequest, "no service")
	if r.Tips() != before {
		t.Error("git changed")
	}
	// A platform that missed the success still names the old plan, which asks for nothing.
	vars := r.Vars("i1")
	r.Patch("i1", brokertest.KnownAs("small", "1.0.0")).Is(http.StatusOK)
	if r.Vars("i1") != vars {
		t.Error("coab-vars.yml changed")
	}
	r.Finish("i1", r.Patch("i1", brokertest.Plan("medium")))
	r.Contains(r.Manifest("i1"), "instances: 1")
}

func TestPlanChangeMeetsTheTargetsSchema(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, "Large, schemas: *schemas", "Large, schemas: {service_instance: {create: {parameters: {properties: {size: {minimum: 10, default: 20}}}}}}")
	r.Ready("chosen", brokertest.Parameters(`{"size":1}`))
	r.Patch("chosen", brokertest.Plan("large")).Is(http.StatusBadRequest, "parameters.size")
	r.Ready("default")
	r.Finish("default", r.Patch("default", brokertest.Plan("large")))
	r.Get("default").Is(http.StatusOK, `"size":20`)
}

func TestAnInstanceOnAWithdrawnPlan(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1", brokertest.Plan("medium"))
	r.Edit(brokertest.ServiceFile, "  - {id: medium, name: medium, description: Medium, schemas: *schemas}\n", "")
	r.Put("i2", brokertest.Plan("medium")).Is(http.StatusBadRequest)
	r.Bind("i1", "b1", brokertest.Plan("medium")).Is(http.StatusCreated)
	r.Patch("i1", brokertest.KnownAs("medium", "1.0.0"), brokertest.Parameters(`{"size":101}`)).Is(http.StatusBadRequest, "at most 100")
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("medium", "1.0.0"), brokertest.Parameters(`{"size":2}`)))
	outdated, err := r.Broker.Doctor.Instances(t.Context(), broker.InstanceFilter{Outdated: true})
	r.Must(err)
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	r.Must(err)
	if len(outdated) != 1 || !slices.ContainsFunc(findings, func(f broker.Finding) bool { return f.Kind == "retired-plan" && f.InstanceID == "i1" }) {
		t.Errorf("outdated are %v, and the findings %v", outdated, findings)
	}
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("medium", "1.0.0"), brokertest.Named("sales")))
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("medium", "1.0.0"), brokertest.Plan("large")))
}

func TestNothingUpgradesSilently(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("count")
	r.Ready("i1")
	r.Edit(brokertest.ModelFile, "instances: ((nodes))", "instances: ((nodes))\n  vm_type: edited")
	r.Ready("i2")
	r.Lacks(r.Manifest("i2"), "edited")

	r.Release("1.1.0", "1.20")
	for i, sent := range []string{`"maintenance_info":null`, `"maintenance_info":{}`, brokertest.Version("1.0.0")} {
		r.Finish("i1", r.Patch("i1", sent, brokertest.Parameters(`{"size":1`+strings.Repeat("0", i%2)+`,"count":`+strings.Repeat("1", i+1)+`}`)))
		r.Contains(r.Manifest("i1"), `version: "1.10"`)
		r.Contains(r.Desired("i1"), `version: "1.0.0"`)
	}
	r.Patch("i1", brokertest.Version("1.0.5")).Is(http.StatusUnprocessableEntity, "MaintenanceInfoConflict", "cf update-service-broker")

	untouched := r.Git(brokertest.TemplatesRepo, "rev-parse", "main:coab-depls/d_i2")
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Version("1.1.0")))
	r.Contains(r.Manifest("i1"), `version: "1.20"`, "edited")
	r.Contains(untouched, r.Git(brokertest.TemplatesRepo, "rev-parse", "main:coab-depls/d_i2"))
	// The platform may not know of the upgrade, and offers it again.
	r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Version("1.1.0")).Is(http.StatusOK)
	r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Version("1.0.0")).Is(http.StatusOK)

	r.Finish("i2", r.Patch("i2", brokertest.Plan("medium")))
	r.Get("i2").Is(http.StatusOK, brokertest.Version("1.1.0"))

	r.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.0.0")
	r.Patch("i1", brokertest.KnownAs("small", "1.1.0"), brokertest.Version("1.0.0")).Is(http.StatusUnprocessableEntity, "never go down")
	r.Finish("i1", r.Patch("i1", brokertest.KnownAs("small", "1.1.0"), brokertest.Plan("medium"), brokertest.Version("1.0.0")))
	r.Get("i1").Is(http.StatusOK, brokertest.Version("1.1.0"))
}

func TestUpgradeOfAnInstanceWithNoVersion(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, "maintenance_info: {version: 1.0.0}\n", "")
	r.Ready("i1")
	r.Lacks(r.Vars("i1")+r.Get("i1").Is(http.StatusOK).Text, "maintenance_info")
	r.Set("maintenance_info: {version: 1.0.0}")
	r.Finish("i1", r.Patch("i1", `"previous_values":{"maintenance_info":null}`, brokertest.Version("1.0.0")).Is(http.StatusAccepted, "dashboard_url"))
	r.Get("i1").Is(http.StatusOK, brokertest.Version("1.0.0"), "dashboard_url")
}

func TestAfterAFailedUpdate(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("a", "b")
	r.Ready("i1", brokertest.Parameters(`{"a":1}`))
	change := []string{brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("medium"), brokertest.Parameters(`{"b":2}`)}
	first := r.Patch("i1", change...).Token()
	r.FailDeploy("i1")
	r.Poll("i1", first, completion.Failed, `"instance_usable":true`, `"update_repeatable":true`)
	r.Get("i1").Is(http.StatusOK, brokertest.Plan("small"), `"parameters":{"a":1,"size":1}`)

	if again := r.Patch("i1", change...).Token(); !strings.HasPrefix(again, "update-3.") {
		t.Errorf("the same update again is %s", again)
	}
	r.FailDeploy("i1")
	r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Named("sales")).Token()
	r.Contains(r.Desired("i1"), `plan_id: "small"`, "a: 1")
	r.Lacks(r.Vars("i1"), "b: 2", "medium")
}

func TestAFailedUpdateIsNotUndoneWhereThatCouldLoseData(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	r.Release("1.1.0", "1.20")
	r.Patch("i1", brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("large"), brokertest.Version("1.1.0")).Token()
	r.FailDeploy("i1")
	r.Get("i1").Is(http.StatusOK, brokertest.Plan("small"), brokertest.Version("1.0.0"))
	for _, fields := range []string{brokertest.KnownAs("small", "1.0.0"), brokertest.Plan("small")} {
		r.Patch("i1", fields, brokertest.Named("sales")).Token()
		r.Contains(r.Desired("i1"), `plan_id: "large"`, `version: "1.1.0"`)
		r.Contains(r.Vars("i1"), "previous_values:\n  plan_id: \"small\"")
		r.FailDeploy("i1")
	}
}

func TestALateSuccessCounts(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("a")
	r.Ready("i1")
	token := r.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
	r.Pass(31 * time.Minute)
	r.Poll("i1", token, completion.Failed, "Timed out after 30m0s: no pipeline reported")
	r.Deploy("i1")
	r.Poll("i1", token, completion.Succeeded)
	r.Patch("i1", brokertest.Parameters(`{"a":1}`)).Token()
	r.Contains(r.Desired("i1"), "size: 2")
}

func TestSuperseded(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("a")
	r.Ready("i1")
	token := r.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
	foreign := strings.NewReplacer(strings.TrimPrefix(token, "update-"), "7.1700000000", "size: 2", "size: 9", "plan_id: small", "plan_id: medium")
	r.Write(r.Secrets, r.Paths("i1").Manifest, foreign.Replace(r.Manifest("i1")))
	r.Poll("i1", token, completion.Failed, "Superseded")
	r.Get("i1").Is(http.StatusOK, brokertest.Plan("medium"), `"size":9`)

	r.Contains(r.Patch("i1", brokertest.Parameters(`{"a":1}`)).Token(), "update-8.")
	r.Contains(r.Desired("i1"), `plan_id: "medium"`, "size: 9", "a: 1")
	r.Contains(r.Vars("i1"), "previous_values:\n  plan_id: \"medium\"")
}

func TestSupportedPlanChanges(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("supported_upgrades_from_to: {small: [medium]}")
	r.Ready("i1")
	r.Patch("i1", brokertest.Plan("large")).Is(http.StatusUnprocessableEntity, "Plans allowed from small: medium.")
	r.Finish("i1", r.Patch("i1", brokertest.Plan("medium")))
	r.Patch("i1", brokertest.Plan("small")).Is(http.StatusUnprocessableEntity, "Plans allowed from medium: none.")
}

func TestFilesPutInALinkedInstanceByHandAreNotLost(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("layout: linked")
	r.Write(r.Templates, "coab-depls/db/template/old-operators.yml", "[]\n")
	r.Ready("i1")
	r.Write(r.Templates, "coab-depls/d_i1/template/db-vars.yml", "nodes: 5\n")
	r.Write(r.Templates, "coab-depls/d_i1/template/own-operators.yml", "- {type: replace, path: '/own?', value: 1}\n")
	r.Remove(r.Templates, "coab-depls/db/template/old-operators.yml")
	r.Finish("i1", r.Patch("i1", brokertest.Named("sales")))
	r.Contains(r.Manifest("i1"), "instances: 5", "own: 1")

	r.Edit(brokertest.ServiceFile, "layout: linked", "layout: pinned", "version: 1.0.0", "version: 1.1.0")
	r.Patch("i1", brokertest.Version("1.1.0")).Is(http.StatusBadRequest, "operator")
	r.Contains(r.Log.String(), "remove template/db-vars.yml, template/own-operators.yml")
	r.Remove(r.Templates, "coab-depls/d_i1/template/db-vars.yml", "coab-depls/d_i1/template/own-operators.yml")
	r.Finish("i1", r.Patch("i1", brokertest.Version("1.1.0")))
}

func TestAFailedPlanChangeIsNoWayRoundARefusedOne(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, "{large: [small]}", "{large: [medium]}")
	r.Ready("i1")
	r.Patch("i1", brokertest.Plan("large")).Token()
	r.FailDeploy("i1")
	r.Patch("i1", brokertest.Plan("medium")).Is(http.StatusUnprocessableEntity, "from large to medium")
}
