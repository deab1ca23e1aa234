package main

import (
	"net/http"
	"slices"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The edit of the model that renames its instance group, and so loses the disk.
const oldGroup, newGroup = "- name: postgres\n  instances", "- name: database\n  instances"

func TestARolloutHoldsBackADestructiveChange(t *testing.T) {
	d := newDatabases(t)
	d.release(oldGroup, newGroup)
	d.untouched(func() {
		d.contains(d.rollout(1, "--dry-run"), "destructive", "--allow-destructive")
		d.contains(d.rollout(1, "--wait"), "destructive")
		d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", `"maintenance_info":{"version":"1.1.0"}`), "could lose data")
		d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", `"plan_id":"large"`), "could lose data")
	})
	d.contains(d.rollout(0, "--allow-destructive", "--dry-run"), "estructive", "postgres")
	d.rollout(0, "--allow-destructive", "--wait")
	d.runs("name: database")
}

// The broker remembers what a change destroys, which must not pass from one instance or model to another.
func TestOneReleaseGrowsOneDiskAndWouldShrinkAnother(t *testing.T) {
	d := newDatabases(t)
	d.create("b", `{"disk":100}`)
	d.release("((parameters.disk))", "50")
	d.upgrade("1.1.0")
	d.runs("persistent_disk: 50")
	for range 2 {
		d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "b", `"maintenance_info":{"version":"1.1.0"}`), "could lose data")
	}
	d.commit("templates", func() {
		d.edit(postgresService, "version: 1.1.0", "version: 1.2.0")
		d.edit(postgresModel, "persistent_disk: 50", "persistent_disk: 100")
	})
	d.ask(http.StatusAccepted, http.MethodPatch, "b", `"maintenance_info":{"version":"1.2.0"}`)
	d.broker.ends("b", `"succeeded"`)
}

func TestNoRequestCarriesInADestructiveEditOfALinkedModel(t *testing.T) {
	d := newDatabases(t, "layout: linked", "retain_deleted: 1h")
	d.fails(simulator.Compile)
	d.update(`{"connections":70}`, `"failed"`)
	d.untouched(func() {
		d.commit("templates", func() { d.edit(postgresModel, oldGroup, newGroup) })
		for _, change := range []string{`"parameters":{"connections":71}`, `"plan_id":"large"`} {
			d.refusedOrFails(change)
		}
		d.delete(`"succeeded"`)
		d.epoq(0, "undelete", "a")
		d.eventually("the undelete has ended", func() bool { return d.listed()["a"] == "update failed" })
	})
	d.finds("destructive", "epoq redeploy a --force")
	d.repair("redeploy", "--force")
	d.runs("name: database")
}

func TestATenantShrinksOnlyADisposableServicesDisk(t *testing.T) {
	d := newDatabases(t)
	d.update(`{"disk":20}`, `"succeeded"`)
	d.untouched(func() {
		for _, disk := range []string{"5", "null"} {
			d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", `"parameters":{"disk":`+disk+`}`), "shrinks its persistent disk (from 20 to")
		}
	})
	d.commit("templates", func() { d.edit(postgresService, "catalog:", "disposable: true\ncatalog:") })
	d.update(`{"disk":5}`, `"succeeded"`)
	d.runs("persistent_disk: 5")
}

func TestOnlyADefaultThatTheSchemaRefusesIsReplaced(t *testing.T) {
	d := newDatabases(t)
	d.commit("templates", func() {
		d.edit(postgresService, "default: 10}", "default: 5}", "default: 64}", "default: 100, minimum: 100}", "version: 1.0.0", "version: 1.1.0")
	})
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"maintenance_info":{"version":"1.1.0"},"parameters":{"pgVersion":"16"}`)
	d.broker.ends("a", `"succeeded"`)
	d.runs("persistent_disk: 10", "connections: 100")

	d.commit("templates", func() {
		d.edit(postgresService, "default: 5}", "default: 5, maximum: 5}", "version: 1.1.0", "version: 1.2.0")
	})
	d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", `"maintenance_info":{"version":"1.2.0"},"parameters":{"pgVersion":"17"}`), "could lose data")
}

// withPlanVars releases a model with some edits, whose plans differ in their vars, and upgrades a to it by force.
func (d *databases) withPlanVars(small, large string, edits ...string) {
	d.commit("templates", func() {
		d.edit(postgresService, "version: 1.0.0", "version: 1.0.1")
		d.edit(postgresModel, edits...)
		d.write("templates/coab-depls/postgres/template/postgres-vars.yml", small)
		d.write("templates/coab-depls/postgres/template/postgres-vars_large.yml", large)
	})
	d.repair("upgrade", "--force")
}

func (d *databases) listPlanChanges() {
	d.commit("templates", func() {
		d.edit(postgresService, "catalog:", "supported_upgrades_from_to: {small: [large], large: [small]}\ncatalog:")
	})
}

// movesTo changes the plan of a, and checks that only new nodes get empty disks.
func (d *databases) movesTo(plan string) {
	d.t.Helper()
	before := d.director.Disks("p_a")
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"plan_id":"`+plan+`"`)
	d.broker.ends("a", `"succeeded"`)
	after := d.director.Disks("p_a")
	fresh := slices.DeleteFunc(slices.Clone(after), func(disk simulator.Disk) bool {
		return slices.ContainsFunc(before, func(old simulator.Disk) bool { return old.Content == disk.Content })
	})
	if len(fresh) != max(len(after)-len(before), 0) {
		d.t.Fatalf("the disks %+v have become %+v", before, after)
	}
}

func (d *databases) cannotMoveTo(plan, loss string, fields ...string) {
	d.t.Helper()
	d.untouched(func() {
		d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", append(fields, `"plan_id":"`+plan+`"`)...), loss, "create a new instance")
	})
}

func TestOnlyAListedChangeOfPlanTakesNodesAway(t *testing.T) {
	d := newDatabases(t)
	d.withPlanVars("{nodes: 1, zones: [z1]}", "{nodes: 3, zones: [z1, z2, z3]}", "instances: 1", "instances: ((nodes))", "[((parameters.zone))]", "((zones))")
	d.movesTo("large")
	d.cannotMoveTo("small", "gets fewer instances (from 3 to 1)")
	d.contains(d.epoq(0, "check"), "change of the plan large to small is refused", "supported_upgrades_from_to")
	d.listPlanChanges()
	d.cannotMoveTo("small", "shrinks its persistent disk", `"parameters":{"disk":5}`)
	d.movesTo("small")
}

func TestNoChangeOfPlanEmptiesANamedDisk(t *testing.T) {
	d := newDatabases(t)
	d.withPlanVars("{type: 5GB}", "{type: 50GB}", "persistent_disk: ((parameters.disk))", "persistent_disks: [{name: data, type: ((type))}]")
	d.listPlanChanges()
	d.cannotMoveTo("large", "gets an empty disk")
	d.contains(d.epoq(0, "check"), "warning", "only `disposable: true` allows that")
}

func TestTheCloudConfigSaysWhatADiskTypeHolds(t *testing.T) {
	d := newDatabases(t)
	d.director.SetDiskType("basic", 1024)
	d.director.SetDiskType("roomy", 8192)
	d.withPlanVars("{type: basic}", "{type: roomy}", "persistent_disk: ((parameters.disk))", "persistent_disk_type: ((type))")
	d.movesTo("large")
	d.cannotMoveTo("small", "shrinks its persistent disk (from roomy to basic)")

	d.director.SetDiskType("roomy", 2048)
	d.untouched(func() { d.update(`{"connections":70}`, `"failed"`, "could lose data", "Nothing was changed.") })
	d.finds("destructive", "the cloud config has changed the type roomy", "epoq redeploy a --force")
}

func TestARollbackToALowerReleaseNeedsForce(t *testing.T) {
	d := newDatabases(t)
	d.director.AddRelease(simulator.Release{Name: "postgres", Version: "2"})
	d.release(`version: "1"}`, `version: "2"}`)
	d.upgrade("1.1.0")
	d.untouched(func() { d.contains(d.epoq(1, "rollback", "a"), "an older version of the release postgres", "--force") })
	d.repair("rollback", "--force")
}

func TestADiskIsJudgedByTheValuesInCredHub(t *testing.T) {
	d := newDatabases(t)
	d.restart(func() { d.withCredHubOf(d.director) })
	d.director.SetCredential("/zones", "json", []any{"south"})
	d.withPlanVars("{}", "{}", "[((parameters.zone))]", "((/zones))")
	d.director.SetCredential("/zones", "json", []any{"south", "north"})
	d.update(`{"disk":20}`, `"succeeded"`)
	d.untouched(func() {
		d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", `"parameters":{"disk":5}`), "shrinks")
		d.director.SetCredential("/zones", "json", []any{"north"})
		d.update(`{"connections":70}`, `"failed"`, "leaves an availability zone", "Nothing was changed.")
		d.finds("destructive", "by the values of ((/zones))")
		d.director.DeleteCredential("/zones")
		d.update(`{"connections":71}`, `"failed"`, "cannot be told", "Nothing was changed.")
		d.finds("destructive", "they depend on ((/zones))")
	})
}

func TestAListedChangeOfPlanCarriesNoOtherLossIn(t *testing.T) {
	d := newDatabases(t)
	d.withPlanVars("{nodes: 3}", "{nodes: 3}", "instances: 1", "instances: ((nodes))")
	d.listPlanChanges()
	d.commit("templates", func() {
		d.edit(postgresService, "version: 1.0.1", "version: 1.1.0")
		d.edit(postgresModel, "((nodes))", "1")
	})
	d.cannotMoveTo("large", "gets fewer instances")
}

func TestALargerDiskTypeAllowsNoOtherDiskToShrink(t *testing.T) {
	d := newDatabases(t)
	d.restart(func() { d.withCredHubOf(d.director) })
	d.director.SetDiskType("basic", 1024)
	d.director.SetDiskType("roomy", 8192)
	d.director.SetCredential("/size", "json", 500)
	d.withPlanVars("{type: basic}", "{type: roomy}", "persistent_disk: ((parameters.disk))", "persistent_disk_type: ((type))",
		"instance_groups:", "instance_groups:\n- {name: log, instances: 1, stemcell: default, persistent_disk: ((/size)), jobs: []}")
	d.director.SetCredential("/size", "json", 100)
	d.untouched(func() {
		d.ask(http.StatusAccepted, http.MethodPatch, "a", `"plan_id":"large"`)
		d.broker.ends("a", `"failed"`, "log shrinks its persistent disk")
	})
}
