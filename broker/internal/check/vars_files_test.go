package check_test

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestVarsFilesApplyFromTheGeneralToTheSpecificAndAreFrozen(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ModelFile, "password: ((admin", "order: ((a))-((b))-((c))-((d))-((e))\n      password: ((admin")
	r.Write(r.Templates, template+"up/vars.yaml", "{a: first, b: first, c: first, d: first, e: first, deployment_name: upstream}")
	r.Write(r.Templates, template+"later.yml", "{b: second, c: second, d: second, e: second}")
	r.Write(r.Templates, template+"own-vars.yml", "{c: model, d: model, e: model}")
	r.Write(r.Templates, template+"large-vars.yml", "{d: plan, e: plan}")
	r.Set("vars_files: [up/vars.yaml, later.yml]\nvars: {e: vars}\nplans: {large: {vars_files: [large-vars.yml]}}")
	r.Ready("s")
	r.Contains(r.Manifest("s"), "order: first-second-model-model-vars")
	r.Lacks(r.Manifest("s"), "upstream")

	r.Edit(brokertest.ServiceFile, "[up/vars.yaml, later.yml]", "[later.yml, up/vars.yaml]")
	r.Write(r.Templates, template+"large-vars.yml", "{d: edited}")
	r.Ready("l", brokertest.Plan("large"))
	r.Contains(r.Manifest("l"), "order: first-second-model-plan-vars")
	review, err := r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	r.Contains(strings.Join(review.Warnings, "\n"), "raise maintenance_info.version: template/large-vars.yml, the key vars_files")
}
