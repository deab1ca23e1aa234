package broker

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/completion"
)

func (w *world) recordPath(id string) string {
	return fmt.Sprintf(".epoq/instances/%02x/%s.json", sha256.Sum256([]byte(id))[0], id)
}

// lists checks the instances that pass a filter, each as "id: state, version, stemcell".
func (r *replica) lists(filter InstanceFilter, want ...string) {
	r.t.Helper()
	instances, err := r.broker.Instances(r.t.Context(), filter)
	r.must(err)
	var got []string
	for _, i := range instances {
		got = append(got, strings.TrimRight(fmt.Sprintf("%s: %s, %s, %s", i.InstanceID, i.State, i.Version, i.Stemcell), ", "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("%+v (-want +got):\n%s", filter, diff)
	}
}

func (r *replica) shown(ref string) InstanceDetail {
	r.t.Helper()
	detail, err := r.broker.Show(r.t.Context(), ref)
	r.must(err)
	return detail
}

func TestInstancesListsTheBrokenFirst(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("old")
	r.ready("failed")
	r.put("garbled").token()
	r.write(r.templates, r.recordPath("garbled"), "{")
	r.put("gone").token()
	r.delete("gone").token()
	r.release("1.10.0", "1.20")
	r.ready("new")
	r.put("busy").token()
	r.patch("failed", version("1.10.0")).token()
	r.failDeploy("failed")
	r.write(r.templates, r.paths("coab").Vars, "instance_id: coab\nservice_id: db-service\nplan_id: small\nmaintenance_info: {version: 1.9.0}\n")
	r.write(r.secrets, r.paths("coab").Manifest, "name: d_coab\nstemcells: [{os: ubuntu-xenial, version: 621.50}]\n")
	r.write(r.secrets, r.paths("coab").Enable, "---\n")
	r.write(r.templates, r.paths("coab-garbled").Vars, "[")

	const (
		garbled, coabGarbled = "garbled: unreadable", "coab-garbled: unreadable"
		failed, busy         = "failed: update failed, 1.0.0, ubuntu-jammy/1.10", "busy: creating, 1.10.0"
		coab, old            = "coab: ready, 1.9.0, ubuntu-xenial/621.50", "old: ready, 1.0.0, ubuntu-jammy/1.10"
	)
	r.lists(InstanceFilter{}, garbled, coabGarbled, failed, busy, coab, old, "new: ready, 1.10.0, ubuntu-jammy/1.20")
	r.lists(InstanceFilter{Outdated: true}, failed, coab, old)
	r.lists(InstanceFilter{State: "failed"}, garbled, coabGarbled, failed)
	r.lists(InstanceFilter{State: "update-failed", Service: "db"}, failed)
	r.lists(InstanceFilter{State: "in progress"}, busy)
	r.lists(InstanceFilter{State: "deleted"}, "gone: deleted, 1.0.0")
	r.lists(InstanceFilter{Service: "other"}, garbled)
	r.pass(time.Hour)
	r.lists(InstanceFilter{State: "create failed"}, "busy: create failed, 1.10.0")

	r.contains(r.shown("garbled").Description, "not valid JSON")
	for ref, want := range map[string]string{"coab": "coab", "d_coab": "coab", "coab-": "coab-garbled", "d_o": "old", "go": "gone"} {
		if got := r.shown(ref).InstanceID; got != want {
			t.Errorf("%s names %s, want %s", ref, got, want)
		}
	}
	for ref, want := range map[string]string{"g": "garbled, gone", "nobody": "no such instance", "": "no such instance"} {
		_, err := r.broker.Show(t.Context(), ref)
		r.contains(fmt.Sprint(err), want)
	}
}

func TestTheListSeesWhatIsDeployedOverASettledInstance(t *testing.T) {
	r := newWorld(t).replica()
	r.ready("i1")
	r.recorded("i1")
	r.write(r.secrets, r.paths("i1").Manifest, "coab_completion_marker: {epoq: \"7.1\", maintenance_info: {version: 3.0.0}}\n")
	r.lists(InstanceFilter{}, "i1: update failed, 3.0.0")
	r.finds("d_i1: superseded")
}

func TestShowGivesDesiredAgainstDeployed(t *testing.T) {
	r := newWorld(t).idle(withConsole)
	r.set(errandExtensions)
	r.withChildren(ownDeployment)
	r.ready("i1", parameters(`{"size":2,"tls":{"on":true}}`))
	r.bind("i1", "b1").is(http.StatusCreated)
	r.putChild("child", "i1").token()
	r.backupID("i1")
	r.reportRun("i1", completion.Succeeded)
	_, err := r.broker.Redeploy(t.Context(), "i1")
	r.must(err)
	r.deploy("i1")
	r.patch("i1", plan("large"), parameters(`{"size":3,"tls":null,"a.b":"1"}`)).token()
	r.failDeploy("i1")
	report, err := completion.Report{
		Epoq: r.record("i1").Desired.Epoq, Action: completion.Deploy, State: completion.Failed, Reason: "db/0 did not start.", Task: 42, Detail: "no disk",
	}.Encode()
	r.must(err)
	r.write(r.secrets, r.paths("i1").Report, string(report))

	d := r.shown("i1")
	var differences, operations []string
	for _, setting := range d.Settings[1:] {
		if setting.Differs {
			differences = append(differences, setting.Name+" "+setting.Deployed+">"+setting.Desired)
		}
	}
	for _, op := range d.Operations {
		operations = append(operations, fmt.Sprint(op.Kind, " ", op.State, " by ", op.Asker()))
	}
	for _, diff := range []string{
		cmp.Diff([]string{"plan small>large", `parameters."a.b" >"1"`, "parameters.size 2>3", "parameters.tls.on true>"}, differences),
		cmp.Diff([]string{"update failed by u1", "update succeeded by epoq redeploy", "create succeeded by u1"}, operations),
		cmp.Diff(&status.Failure{Cause: completion.Reported, Reason: "The deployment failed: db/0 did not start.", Task: 42, Detail: "no disk", Manifest: r.paths("i1").Failure}, d.Failure),
	} {
		if diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
	r.contains(d.Advice, "`epoq rollback i1`")
	if len(d.Children) != 1 || d.Children[0].Plan != "only" || len(d.Bindings) != 1 || d.Bindings[0].BindingID != "b1" {
		t.Errorf("children %+v, bindings %+v", d.Children, d.Bindings)
	}
	if len(d.Runs) != 1 || d.Runs[0].Extension != "backup" || d.Runs[0].State != completion.Succeeded {
		t.Errorf("runs %+v", d.Runs)
	}
	r.visit("/ui/instances/i1").is(http.StatusOK, `href="/ui/instances/child"`, ">b1<", ">backup<", "epoq redeploy</bdi>")
	if child := r.shown("child"); child.ParentID != "i1" || child.Deployed != nil {
		t.Errorf("a child that never deployed: %+v", child)
	}
}
