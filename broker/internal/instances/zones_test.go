package instances_test

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

// A group that has gained a zone may have no machine there, and only the director knows.
func TestASmallerPlanLeavesAZoneOnlyIfThePipelineLooksAtTheMachines(t *testing.T) {
	for name, c := range map[string]struct {
		deployer broker.Deployer
		zones    string
		want     int
	}{
		"the built-in pipeline":      {broker.Builtin, "[z2]", http.StatusAccepted},
		"another CI":                 {broker.External, "[z2]", http.StatusUnprocessableEntity},
		"COA":                        {broker.COA, "[z2]", http.StatusUnprocessableEntity},
		"another CI, the same zones": {broker.External, "[z1, z2]", http.StatusAccepted},
	} {
		t.Run(name, func(t *testing.T) {
			const dir = "coab-depls/db/template/"
			r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = c.deployer })
			r.Edit(brokertest.ServiceFile, "rejected_upgrades_from_to: {large: [small]}", "supported_upgrades_from_to: {small: [medium]}")
			r.Write(r.Templates, dir+"zones-operators.yml",
				"- {type: replace, path: '/instance_groups?/-', value: {name: data, instances: ((count)), azs: ((zones)), persistent_disk: 1}}")
			r.Write(r.Templates, dir+"zones-vars.yml", "{count: 2, zones: [z1, z2]}")
			r.Write(r.Templates, dir+"zones-vars_medium.yml", "{count: 1, zones: "+c.zones+"}")
			token := r.Put("a").Token()
			r.Deploy("a")
			r.Sync()
			r.PollNow("a", token).Is(http.StatusOK, "succeeded")
			r.Patch("a", brokertest.Plan("medium")).Is(c.want)
		})
	}
}
