package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/completion"
)

// lists checks the instances that pass a filter, each as "id: state, version, stemcell".
func lists(r *brokertest.Replica, filter broker.InstanceFilter, want ...string) {
	r.T.Helper()
	instances, err := r.Broker.Doctor.Instances(r.T.Context(), filter)
	r.Must(err)
	var got []string
	for _, i := range instances {
		got = append(got, strings.TrimRight(fmt.Sprintf("%s: %s, %s, %s", i.InstanceID, i.State, i.Version, i.Stemcell), ", "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.T.Fatalf("%+v (-want +got):\n%s", filter, diff)
	}
}

func shown(r *brokertest.Replica, ref string) broker.InstanceDetail {
	r.T.Helper()
	detail, err := r.Broker.Doctor.Show(r.T.Context(), ref)
	r.Must(err)
	return detail
}

func TestInstancesListsTheBrokenFirst(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("old")
	r.Ready("failed")
	r.Put("garbled").Token()
	r.Write(r.Templates, brokertest.RecordPath("garbled"), "{")
	r.Put("gone").Token()
	r.Delete("gone").Token()
	r.Release("1.10.0", "1.20")
	r.Ready("new")
	r.Put("busy").Token()
	r.Patch("failed", brokertest.Version("1.10.0")).Token()
	r.FailDeploy("failed")
	r.Write(r.Templates, r.Paths("coab").Vars, "instance_id: coab\nservice_id: db-service\nplan_id: small\nmaintenance_info: {version: 1.9.0}\n")
	r.Write(r.Secrets, r.Paths("coab").Manifest, "name: d_coab\nstemcells: [{os: ubuntu-xenial, version: 621.50}]\n")
	r.Write(r.Secrets, r.Paths("coab").Enable, "---\n")
	r.Write(r.Templates, r.Paths("coab-garbled").Vars, "[")

	const (
		garbled, coabGarbled = "garbled: unreadable", "coab-garbled: unreadable"
		failed, busy         = "failed: update failed, 1.0.0, ubuntu-jammy/1.10", "busy: creating, 1.10.0"
		coab, old            = "coab: ready, 1.9.0, ubuntu-xenial/621.50", "old: ready, 1.0.0, ubuntu-jammy/1.10"
	)
	lists(r, broker.InstanceFilter{}, coabGarbled, garbled, failed, busy, coab, old, "new: ready, 1.10.0, ubuntu-jammy/1.20")
	lists(r, broker.InstanceFilter{Outdated: true}, failed, coab, old)
	lists(r, broker.InstanceFilter{State: "failed"}, coabGarbled, garbled, failed)
	lists(r, broker.InstanceFilter{State: "update-failed", Service: "db"}, failed)
	lists(r, broker.InstanceFilter{State: "in progress"}, busy)
	lists(r, broker.InstanceFilter{State: "deleted"}, "gone: deleted, 1.0.0")
	lists(r, broker.InstanceFilter{Service: "other"})
	r.Remove(r.Templates, r.Paths("garbled").Dir) // all that told its service
	lists(r, broker.InstanceFilter{Service: "other"}, garbled)
	r.Pass(time.Hour)
	lists(r, broker.InstanceFilter{State: "create failed"}, "busy: create failed, 1.10.0")

	r.Contains(shown(r, "garbled").Description, "not valid JSON")
	for ref, want := range map[string]string{"coab": "coab", "d_coab": "coab", "coab-": "coab-garbled", "d_o": "old", "go": "gone"} {
		if got := shown(r, ref).InstanceID; got != want {
			t.Errorf("%s names %s, want %s", ref, got, want)
		}
	}
	for ref, want := range map[string]string{"g": "garbled, gone", "nobody": "no such instance", "": "no such instance"} {
		_, err := r.Broker.Doctor.Show(t.Context(), ref)
		r.Contains(fmt.Sprint(err), want)
	}
}

func TestTheListSeesWhatIsDeployedOverASettledInstance(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Ready("i1")
	r.Recorded("i1")
	r.Write(r.Secrets, r.Paths("i1").Manifest, "coab_completion_marker: {epoq: \"7.1\", maintenance_info: {version: 3.0.0}}\n")
	lists(r, broker.InstanceFilter{}, "i1: update failed, 3.0.0")
	finds(r, "d_i1: superseded", "d_i1: broken-model") // git has no frozen model of 3.0.0
}

func TestShowGivesDesiredAgainstDeployed(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Set(brokertest.ErrandExtensions)
	r.Declare("tls", "a.b")
	r.WithChildren(brokertest.OwnDeployment)
	r.Ready("i1", brokertest.Parameters(`{"size":2,"tls":{"on":true}}`))
	r.Bind("i1", "b1").Is(http.StatusCreated)
	r.PutChild("child", "i1").Token()
	r.BackupID("i1")
	r.ReportRun("i1", completion.Succeeded)
	_, err := r.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{})
	r.Must(err)
	r.Deploy("i1")
	r.Patch("i1", brokertest.Plan("large"), brokertest.Parameters(`{"size":3,"tls":null,"a.b":"1"}`)).Token()
	r.FailDeploy("i1")
	report, err := completion.Report{
		Epoq: r.Record("i1").Desired.Epoq, Action: completion.Deploy, State: completion.Failed, Reason: "db/0 did not start.", Task: 42, Detail: "no disk",
	}.Encode()
	r.Must(err)
	r.Write(r.Secrets, r.Paths("i1").Report, string(report))

	d := shown(r, "i1")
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
		cmp.Diff(&doctor.Failure{
			Cause: completion.Reported, Reason: "The deployment failed: db/0 did not start. The change may be partly applied.",
			Extent: completion.Partial, Task: 42, Detail: "no disk", Manifest: r.Paths("i1").Failure,
		}, d.Failure),
	} {
		if diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
	r.Contains(d.Advice, "`epoq rollback i1`")
	if len(d.Children) != 1 || d.Children[0].Plan != "only" || len(d.Bindings) != 1 || d.Bindings[0].BindingID != "b1" {
		t.Errorf("children %+v, bindings %+v", d.Children, d.Bindings)
	}
	if len(d.Runs) != 1 || d.Runs[0].Extension != "backup" || d.Runs[0].State != completion.Succeeded {
		t.Errorf("runs %+v", d.Runs)
	}
	visit(r, "/ui/instances/i1").Is(http.StatusOK, `href="/ui/instances/child"`, ">b1<", ">backup<", "epoq redeploy</bdi>", "may be partly applied", "parameters.size")
	if child := shown(r, "child"); child.ParentID != "i1" || child.Deployed != nil {
		t.Errorf("a child that never deployed: %+v", child)
	}
}
