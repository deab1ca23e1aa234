package instances_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func rollback(r *brokertest.Replica, id string, force bool) broker.Repair {
	r.T.Helper()
	repair, err := r.Broker.Instances.Rollback(r.T.Context(), id, broker.RepairOptions{Force: force})
	r.Must(err)
	return repair
}

func redeploy(r *brokertest.Replica, id string) {
	r.T.Helper()
	_, err := r.Broker.Instances.Redeploy(r.T.Context(), id, broker.RepairOptions{})
	r.Must(err)
}

func TestRollbackUndoesTheLastChangeOnce(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.RefusesRollback("a", "no record")
	r.Ready("a", brokertest.Parameters(`{"size":2}`))
	r.RefusesRollback("a", "no previous values")
	w.Release("1.1.0", "1.20")
	w.Set("errands: {post_deploy: [new-smoke-tests]}")
	r.Finish("a", r.Patch("a", brokertest.Version("1.1.0"), brokertest.Named("renamed"), brokertest.Parameters(`{"size":3,"x-osb-cmdb":{"labels":{"a":"b"}}}`)))

	if repair := rollback(r, "a", false); repair.ToVersion != "1.0.0" || !slices.Equal(repair.Parameters, []string{"size"}) {
		t.Fatalf("%+v", repair)
	}
	w.Contains(w.Desired("a"), `epoq: "3.`, "size: 2", `version: "1.0.0"`, `name: "renamed"`, "x-osb-cmdb")
	w.Contains(w.Vars("a"), "size: 3", `version: "1.1.0"`)
	w.Contains(w.Manifest("a"), `"1.10"`)
	if errands := w.Record("a").Settings.Errands.PostDeploy; len(errands) > 0 {
		t.Fatalf("the old model would have to run %q", errands)
	}
	r.RefusesRollback("a", "it is updating")

	// A rollback that has failed is tried again like any other change.
	w.FailDeploy("a")
	redeploy(r, "a")
	w.Contains(w.Desired("a"), `epoq: "4.`, `version: "1.0.0"`)
	w.Deploy("a")
	r.RefusesRollback("a", "its last change was a rollback")
	r.Get("a").Is(http.StatusOK, `"size":2`, "1.0.0")
}

func TestRollbackAfterFailuresGoesToWhatLastSucceeded(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("a")
	r.Release("1.1.0", "1.20")
	r.Finish("a", r.Patch("a", brokertest.Version("1.1.0")))
	r.Patch("a", brokertest.Parameters(`{"size":3}`)).Token()
	r.FailDeploy("a")
	redeploy(r, "a")
	r.FailDeploy("a")
	rollback(r, "a", false)
	r.Contains(r.Desired("a"), `version: "1.1.0"`, "size: 1")
}

func TestARedeployDoesNotOpenTheWayToASecondRollback(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("a")
	r.Finish("a", r.Patch("a", brokertest.Parameters(`{"size":3}`)))
	rollback(r, "a", false)
	r.Deploy("a")
	redeploy(r, "a")
	r.Deploy("a")
	r.RefusesRollback("a", "its last change was a rollback")

	redeploy(r, "a")
	r.FailDeploy("a")
	rollback(r, "a", false)
	r.Contains(r.Desired("a"), "size: 1")
	r.Deploy("a")
	r.RefusesRollback("a", "its last change was a rollback")
}

func TestRollbackRestoresTheErrandsOfTheVersion(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("errands: {pre_delete: [dump]}") // the model never names it
	r.Ready("a")
	r.Release("1.1.0", "1.20")
	r.Edit(brokertest.ServiceFile, "{pre_delete: [dump]}", "{post_deploy: [admin]}") // the model has admin_password
	r.Finish("a", r.Patch("a", brokertest.Version("1.1.0")))
	rollback(r, "a", false)
	if errands := r.Record("a").Settings.Errands; len(errands.PostDeploy) > 0 || !slices.Equal(errands.PreDelete, []string{"dump"}) {
		t.Fatalf("the errands are %+v", errands)
	}
}

func TestRollbackOfAPlanThatTheServiceRefuses(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("grown")
	r.Patch("grown", brokertest.Plan("large")).Token()
	w.FailDeploy("grown")
	rollback(r, "grown", false)
	w.Contains(w.Desired("grown"), `plan_id: "small"`)
	w.Deploy("grown")

	r.Finish("grown", r.Patch("grown", brokertest.Plan("large")))
	r.RefusesRollback("grown", "--force")
	rollback(r, "grown", true)
	w.Contains(w.Desired("grown"), `plan_id: "small"`)
}

func TestRedeployKeepsValuesAndVersion(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a", brokertest.Parameters(`{"size":2}`))
	w.Release("1.1.0", "1.20")
	repair, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
	w.Must(err)
	w.Contains(w.Desired("a")+w.Manifest("a"), `epoq: "`+repair.Epoq.String(), `epoq: "2.`, "size: 2", `"1.10"`)
	w.Deploy("a")
	r.Poll("a", "", completion.Succeeded)

	r.Patch("a", brokertest.Version("1.1.0"), brokertest.Parameters(`{"size":3}`)).Token()
	w.FailDeploy("a")
	redeploy(r, "a")
	w.Contains(w.Desired("a"), "size: 3", `version: "1.1.0"`)
	w.Deploy("a")

	r.Delete("a").Token()
	w.Report("a", completion.Failed, "no")
	_, err = r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
	w.FailsWith(err, "deleting it failed")
}

func TestRollbackLooksPastARenameAndARedeploy(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("b")
	r.Release("1.1.0", "1.20")
	r.Finish("b", r.Patch("b", brokertest.Version("1.1.0")))
	r.Finish("b", r.Patch("b", brokertest.Named("sales")))
	redeploy(r, "b")
	r.Deploy("b")
	rollback(r, "b", false)
	r.Contains(r.Desired("b"), `version: "1.0.0"`, `name: "sales"`)
	r.Deploy("b")
	r.RefusesRollback("b", "its last change was a rollback")
}

func TestAnUpgradeCanBeUndoneAfterTheTenantsLaterChanges(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("c")
	r.Ready("d")
	_, err := r.Broker.Instances.Rollback(t.Context(), "c", broker.RepairOptions{VersionOnly: true})
	r.FailsWith(err, "no earlier pinned version")
	r.Release("1.1.0", "1.20")
	for id, sent := range map[string]string{"c": `{"size":7}`, "d": `{"x-osb-cmdb":{"a":"b"}}`} {
		r.Finish(id, r.Patch(id, brokertest.Version("1.1.0")))
		r.Finish(id, r.Patch(id, brokertest.Parameters(sent)))
	}
	_, err = r.Broker.Instances.Rollback(t.Context(), "c", broker.RepairOptions{VersionOnly: true})
	r.Must(err)
	r.Contains(r.Manifest("c"), `version: "1.10"`, "disk: 7G")
	r.Deploy("c")
	_, err = r.Broker.Instances.Rollback(t.Context(), "c", broker.RepairOptions{VersionOnly: true})
	r.FailsWith(err, "no earlier pinned version")

	rollback(r, "d", false)
	r.Contains(r.Desired("d"), `version: "1.0.0"`, "x-osb-cmdb")
}
