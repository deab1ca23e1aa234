package broker

import (
	"net/http"
	"slices"
	"testing"

	"github.com/epoq-broker/epoq/completion"
)

func (r *replica) rollback(id string, force bool) Repair {
	r.t.Helper()
	repair, err := r.broker.Rollback(r.t.Context(), id, force)
	r.must(err)
	return repair
}

func (r *replica) refusesRollback(id, why string) {
	r.t.Helper()
	before := r.tips()
	_, err := r.broker.Rollback(r.t.Context(), id, false)
	if r.failsWith(err, why); r.tips() != before {
		r.t.Fatal("a refusal wrote to git")
	}
}

func TestRollbackUndoesTheLastChangeOnce(t *testing.T) {
	w := newWorld(t)
	r := w.idle()
	r.refusesRollback("a", "no record")
	r.ready("a", parameters(`{"size":2}`))
	r.refusesRollback("a", "no previous values")
	w.release("1.1.0", "1.20")
	w.set("errands: {post_deploy: [new-smoke-tests]}")
	r.finish("a", r.patch("a", version("1.1.0"), named("renamed"), parameters(`{"size":3,"x-osb-cmdb":{"labels":{"a":"b"}}}`)))

	if repair := r.rollback("a", false); repair.ToVersion != "1.0.0" || !slices.Equal(repair.Parameters, []string{"size"}) {
		t.Fatalf("%+v", repair)
	}
	w.contains(w.desired("a"), `epoq: "3.`, "size: 2", `version: "1.0.0"`, `name: "renamed"`, "x-osb-cmdb")
	w.contains(w.vars("a"), "size: 3", `version: "1.1.0"`)
	w.contains(w.manifest("a"), `"1.10"`)
	if errands := w.record("a").Terms.Errands.PostDeploy; len(errands) > 0 {
		t.Fatalf("the old model would have to run %q", errands)
	}
	r.refusesRollback("a", "it is updating")

	// A rollback that has failed is tried again, and not undone.
	w.failDeploy("a")
	r.rollback("a", false)
	w.contains(w.desired("a"), `epoq: "4.`, `version: "1.0.0"`)
	w.deploy("a")
	r.refusesRollback("a", "its last change was a rollback")
	r.get("a").is(http.StatusOK, `"size":2`, "1.0.0")
}

func TestRollbackLooksPastARedeployThatFailed(t *testing.T) {
	w := newWorld(t)
	r := w.idle()
	r.ready("a")
	w.release("1.1.0", "1.20")
	r.finish("a", r.patch("a", version("1.1.0")))
	_, err := r.broker.Redeploy(t.Context(), "a")
	w.must(err)
	w.failDeploy("a")
	r.rollback("a", false)
	w.contains(w.desired("a"), `version: "1.0.0"`)
	w.deploy("a")

	_, err = r.broker.Redeploy(t.Context(), "a")
	w.must(err)
	w.failDeploy("a")
	r.refusesRollback("a", "its last change was a rollback")
}

func TestRollbackOfAPlanThatTheServiceRefuses(t *testing.T) {
	w := newWorld(t)
	r := w.idle()
	r.ready("grown")
	r.patch("grown", plan("large")).token()
	w.failDeploy("grown")
	r.rollback("grown", false)
	w.contains(w.desired("grown"), `plan_id: "small"`)
	w.deploy("grown")

	r.finish("grown", r.patch("grown", plan("large")))
	r.refusesRollback("grown", "--force")
	r.rollback("grown", true)
	w.contains(w.desired("grown"), `plan_id: "small"`)
}

func TestRedeployKeepsValuesAndVersion(t *testing.T) {
	w := newWorld(t)
	r := w.idle()
	r.ready("a", parameters(`{"size":2}`))
	w.release("1.1.0", "1.20")
	repair, err := r.broker.Redeploy(t.Context(), "a")
	w.must(err)
	w.contains(w.desired("a")+w.manifest("a"), `epoq: "`+repair.Epoq.String(), `epoq: "2.`, "size: 2", `"1.10"`)
	w.deploy("a")
	r.poll("a", "", completion.Succeeded)

	r.patch("a", version("1.1.0"), parameters(`{"size":3}`)).token()
	w.failDeploy("a")
	_, err = r.broker.Redeploy(t.Context(), "a")
	w.must(err)
	w.contains(w.desired("a"), "size: 2", `version: "1.1.0"`)
	w.deploy("a")

	r.delete("a").token()
	w.report("a", completion.Failed, "no")
	_, err = r.broker.Redeploy(t.Context(), "a")
	w.failsWith(err, "deleting it failed")
}

func TestRollbackLooksPastARenameAndARedeploy(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("b")
	r.release("1.1.0", "1.20")
	r.finish("b", r.patch("b", version("1.1.0")))
	r.finish("b", r.patch("b", named("sales")))
	_, err := r.broker.Redeploy(t.Context(), "b")
	r.must(err)
	r.deploy("b")
	r.rollback("b", false)
	r.contains(r.desired("b"), `version: "1.0.0"`, `name: "sales"`)
	r.deploy("b")
	r.refusesRollback("b", "its last change was a rollback")
}

func TestAnUpgradeCanBeUndoneAfterTheTenantsLaterChanges(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("c")
	r.ready("d")
	_, err := r.broker.RollbackVersion(t.Context(), "c")
	r.failsWith(err, "no earlier pinned version")
	r.release("1.1.0", "1.20")
	for id, sent := range map[string]string{"c": `{"size":7}`, "d": `{"x-osb-cmdb":{"a":"b"}}`} {
		r.finish(id, r.patch(id, version("1.1.0")))
		r.finish(id, r.patch(id, parameters(sent)))
	}
	_, err = r.broker.RollbackVersion(t.Context(), "c")
	r.must(err)
	r.contains(r.manifest("c"), `version: "1.10"`, "disk: 7G")
	r.deploy("c")
	_, err = r.broker.RollbackVersion(t.Context(), "c")
	r.failsWith(err, "no earlier pinned version")

	r.rollback("d", false)
	r.contains(r.desired("d"), `version: "1.0.0"`, "x-osb-cmdb")
}
