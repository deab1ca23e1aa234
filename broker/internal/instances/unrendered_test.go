package instances_test

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestAModelThatOnlyCOARendersChangesOnlyWhatCannotEmptyADisk(t *testing.T) {
	const usual, named = "persistent_disk: 1", "persistent_disks: [{name: data, type: 1GB}]"
	const grows, listed = "parameter_rules: {size: only_increase}", "supported_upgrades_from_to: {small: [medium, large]}"
	for name, c := range map[string]struct {
		disk, setting, request string
		want                   int
	}{
		"no disk":                   {"", "", brokertest.Plan("large"), http.StatusAccepted},
		"a property":                {usual, "", brokertest.Parameters(`{"label":"b"}`), http.StatusAccepted},
		"a size":                    {usual, "", brokertest.Parameters(`{"size":5}`), http.StatusUnprocessableEntity},
		"a size that only grows":    {usual, grows, brokertest.Parameters(`{"size":5}`), http.StatusAccepted},
		"a named disk that grows":   {named, grows, brokertest.Parameters(`{"size":5}`), http.StatusUnprocessableEntity},
		"a plan":                    {usual, "", brokertest.Plan("medium"), http.StatusUnprocessableEntity},
		"a listed plan":             {usual, listed, brokertest.Plan("medium"), http.StatusAccepted},
		"a listed plan, other zone": {usual, listed, brokertest.Plan("large"), http.StatusUnprocessableEntity},
	} {
		t.Run(name, func(t *testing.T) {
			const dir = "coab-depls/db/template/"
			r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
			r.Edit(brokertest.ServiceFile, "rejected_upgrades_from_to: {large: [small]}", "layout: linked\n"+c.setting)
			r.Write(r.Templates, dir+"site-tpl.yml", "{azs: ((zones)), disk: ((parameters.size)), properties: {label: ((parameters.label))}}")
			r.Write(r.Templates, dir+"db-vars.yml", "{nodes: 1, zones: [z1]}")
			r.Write(r.Templates, dir+"db-vars_large.yml", "{nodes: 1, zones: [z2]}")
			token := r.Put("a", brokertest.Parameters(`{"label":"a"}`)).Token()
			r.Write(r.Secrets, r.Paths("a").Manifest, "name: d_a\ninstance_groups: [{name: db, "+c.disk+"}]\n"+
				"coab_completion_marker: {instance_id: a, epoq: '"+r.Record("a").Desired.Epoq.String()+"'}\n")
			r.Sync()
			r.PollNow("a", token).Is(http.StatusOK, "succeeded")
			r.Patch("a", c.request).Is(c.want)
		})
	}
}
