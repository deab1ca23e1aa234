package check_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/templates"
)

func diff(r *brokertest.Replica, edits ...[]string) broker.Preview {
	r.T.Helper()
	before := r.Tips()
	p, err := r.Broker.Checker.Diff(r.T.Context(), checkoutOf(r.World).with(r.T, all(edits...)...), r.Broker.Rollouts)
	r.Must(err)
	if r.Tips() != before {
		r.T.Error("git changed")
	}
	return p
}

var raised = inService("version: 1.0.0", "version: 1.1.0")

func TestDiffGroupsTheInstances(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: 10\n")
	r.Ready("a")
	r.Ready("b", brokertest.Parameters(`{"size":2}`))
	r.Ready("big", brokertest.Parameters(`{"size":50}`))
	r.Ready("l", brokertest.Plan("large"))
	if p := diff(r); len(p.Services)+len(p.Destructive)+len(p.LeftBehind)+len(p.Unversioned)+len(p.Errors) > 0 {
		t.Errorf("with no change: %+v", p)
	}

	edits := all(inModel(`"1.10"`, `"1.20"`), file("db-vars_large.yml", "nodes: 2"), inService("maximum: 100", "maximum: 10"), inService("30m", "45m"))
	p := diff(r, edits)
	r.Contains(fmt.Sprint(p.Unversioned), "db/1.0.0 is frozen", "template/db.yml", "the key schemas")
	r.Contains(fmt.Sprint(len(p.Services[0].Instances), " groups"), "0 groups")

	p = diff(r, edits, raised)
	const stemcell = `- /stemcells/alias=default/version: "1.10" + /stemcells/alias=default/version: "1.20"`
	change := p.Services[0]
	r.Contains(fmt.Sprint(change.Catalog), "/size/maximum: 10 ", `+ /plans/name=small/maintenance_info/version: "1.1.0"`)
	r.Contains(fmt.Sprint(change.Settings), "[- /timeout: 30m0s + /timeout: 45m0s]")
	r.Contains(fmt.Sprint(change.Plans), "{[small medium fixed] ["+stemcell+"]}", "{[large] [- /instance_groups/name=db/instances: 3")
	r.Contains(fmt.Sprint(change.Instances), "{false [{a orders} {b orders}] ["+stemcell+"]}", "[{l orders}] [- /instance_groups")
	r.Contains(fmt.Sprint(p.Destructive), "in the plan large", "fewer instances", "(instances: l)")
	r.Contains(fmt.Sprint(p.LeftBehind), "refuses parameters.size", "(instances: big)]")
	r.Contains(fmt.Sprint(p.Unversioned), "[]")
}

func TestDiffShowsWhatReachesLinkedInstancesAtOnce(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("layout: linked")
	r.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: 10\n")
	r.Ready("a")
	p := diff(r, inModel("persistent_disk: 10", "persistent_disk: 5"))
	r.Contains(fmt.Sprint(p.Services[0].Instances), "{true [{a orders}] [- /instance_groups/name=db/persistent_disk: 10")
	r.Contains(fmt.Sprint(p.Destructive), "at once", "(instances: a)")
	r.Contains(fmt.Sprint(diff(r, inModel("parameters.size", "parameters.other")).LeftBehind), "no longer render", "(instances: a)")
}

func TestDiffNamesAVariableWhoseNewOptionsWouldBeIgnored(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("layout: linked")
	r.Ready("a")
	p := diff(r, inModel("type: password", "type: password, options: {length: 40}"))
	r.Contains(fmt.Sprint(p.LeftBehind), "in the plan small", "change of length", "update_mode", "(instances: a)")
}

func TestDiffShowsNoSecret(t *testing.T) {
	const password = "a-password-that-was-stored-in-clear"
	for _, layout := range []string{"pinned", "linked"} {
		t.Run(layout, func(t *testing.T) {
			r := brokertest.NewWorld(t).Idle()
			r.Set("layout: " + layout)
			r.Set("public_parameters: [password]")
			r.Ready("a", brokertest.Parameters(`{"password":"`+password+`"}`))
			r.Edit(brokertest.ServiceFile, "public_parameters: [password]", "public_parameters: []")
			for _, more := range [][]string{nil, inService("minLength: 30", "minLength: 99"), inService("public_parameters: []", "public_parameters: [password]")} {
				text, err := json.Marshal(diff(r, raised, more, inModel("((admin_password))", "((parameters.password))"),
					inService("  plans:", "  dashboard_client: {id: d, secret: hunter2, redirect_uri: 'https://example.com'}\n  plans:")))
				r.Must(err)
				r.Contains(string(text), `"instance_id":"a"`, "(a new secret)")
				r.Lacks(string(text), password, "hunter2")
			}
		})
	}
}

func TestDiffOfTwoCopies(t *testing.T) {
	w := brokertest.NewWorld(t)
	base := checkoutOf(w)
	compare := func(edits ...[]string) string {
		p, err := broker.Diff(base.with(t), base.with(t, all(edits...)...), templates.NewReader("coab-depls", nil), broker.Builtin)
		w.Must(err)
		return fmt.Sprintf("%+v", p)
	}
	w.Contains(compare(inService("alias: d\n", "# A comment.\r\nalias: 'd'\r\n")), "Unversioned:[] Services:[]")
	w.Contains(compare(inModel(`"1.10"`, `"1.20"`)), "if any instance has used db/1.0.0")
	w.Contains(compare(inService(".bosh", ".internal")), "if any instance has used db/1.0.0", "+ /credentials/host")
	w.Contains(compare(inService("version: 1.0.0", "version: 0.1.0")), "the version goes down")
	w.Contains(compare(inService("description: Large", "description: Big, max_instances: 2")), "Unversioned:[]", `description: "Big"`, "+ /catalog/plans/name=large/max_instances: 2")
	w.Contains(compare(inService("{id: medium, name: medium", "{id: huge, name: huge")), `- /plans/name=medium/id`, "Plans:[huge] Difference:[+ /instance_groups")
	w.Contains(compare([]string{brokertest.ServiceFile, "", ""}), `- /id: "db-service"`)
	w.Contains(compare(set("opps: []")), "unknown key", "Services:[]")
}
