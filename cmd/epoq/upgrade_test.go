package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// asks checks the tasks that something gives the director.
func (d *databases) asks(want string, act func()) {
	d.t.Helper()
	before := len(d.director.Tasks())
	act()
	var got []string
	for _, task := range d.director.Tasks()[before:] {
		switch {
		case task.Kind == simulator.Errand:
			got = append(got, strings.TrimSpace(task.Errand+" "+task.Instances))
		case task.Recreate:
			got = append(got, "recreate")
		default:
			got = append(got, "deploy")
		}
	}
	mustEqual(d.t, "the director's tasks", want, strings.Join(got, ", "))
}

func TestAnOperatorUpgradesHoldsAndRecreatesOneInstance(t *testing.T) {
	d := newDatabases(t)
	d.contains(d.epoq(0, "upgrade", "a", "--wait"), "Nothing to do")
	d.release()
	d.commit("templates", func() {
		d.edit(postgresService, "errands: {", "errands: {pre_upgrade: [{name: backup, instances: [postgres/0]}], ")
	})
	d.untouched(func() {
		d.contains(d.epoq(0, "upgrade", "a", "--dry-run"), "would be upgraded", "must pass first: backup", `"1.720"`)
	})

	d.fails(simulator.Errand)
	d.asks("backup postgres/0", func() {
		d.contains(d.epoq(1, "upgrade", "a", "--wait"), "the errand backup exited with code 1", "Nothing was changed.")
	})
	d.contains(d.epoq(0, "show", "a"), "--skip-pre-upgrade")
	d.asks("deploy, smoke-tests", func() { d.rename("other", `"succeeded"`) })
	d.runs(`version: "1.719"`)
	d.asks("backup postgres/0, deploy, smoke-tests", func() { d.epoq(0, "upgrade", "a", "--wait") })
	d.runs(`version: "1.720"`)

	d.asks("backup postgres/0, deploy, smoke-tests", func() { d.contains(d.epoq(0, "rollback", "a", "--wait"), "epoq hold a --reason") })
	d.contains(d.epoq(2, "hold", "a", "--reason", "slow", "--until", "1.2.2099"), "neither a date")
	d.contains(d.epoq(0, "hold", "a", "--reason", "1.1.0 is slow", "--until", "2099-02-01"), "stays at version 1.0.0", "2099-02-01 00:00 UTC")
	d.contains(d.epoq(0, "instances"), "1.0.0 (outdated, held)", "1.1.0 is slow")
	d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "a", `"maintenance_info":{"version":"1.1.0"}`), "1.1.0 is slow")
	d.contains(d.rollout(1), "Left behind: it is held")

	d.asks("recreate, smoke-tests", func() {
		d.contains(d.epoq(0, "rollout", "start", "--all", "--recreate", "--wait"), "The recreation of postgres is finished")
	})
	d.contains(d.epoq(0, "unhold", "a"), "can be upgraded again")
	d.asks("deploy, smoke-tests", func() { d.epoq(0, "rollout", "start", "--instance", "a", "--skip-pre-upgrade", "--wait") })
	d.runs(`version: "1.720"`)
}

func TestAnOverrideSettlesDrift(t *testing.T) {
	d := newDatabases(t)
	d.must(d.director.SetManifest("p_a", strings.Replace(d.director.Manifest("p_a"), "persistent_disk: 10", "persistent_disk: 50", 1)))
	d.rename("other", `"failed"`)
	d.finds("drift", "an override")

	d.git("templates", "pull")
	d.write("templates/overrides/a/disk-operators.yml", "- {type: replace, path: /instance_groups/0/persistent_disk, value: 50}\n")
	d.contains(d.epoq(0, "diff", "--dir", "templates", "--config", "epoq.yml"), "The overrides of a", "+ disk-operators.yml| ", "persistent_disk: 50")
	d.git("templates", "add", ".")
	d.git("templates", "commit", "--message", "Keep the larger disk")
	d.git("templates", "push")
	d.repair("redeploy")
	d.runs("persistent_disk: 50")
	d.epoq(0, "doctor")
}

func TestOneCommandRollsOutSeveralServices(t *testing.T) {
	d := newDatabases(t)
	d.commit("templates", func() {
		d.write("templates/services/reports.yml", strings.NewReplacer("alias: p", "alias: r", "postgres-service", "reports", "name: postgres", "name: reports",
			"id: small", "id: reports-small", "id: large", "id: reports-large", "1.0.0", "0.9.0").Replace(d.read(postgresService)))
	})
	d.broker.accepted(http.MethodPut, "r", `{"service_id":"reports","plan_id":"reports-small","organization_guid":"o1","space_guid":"s1"}`)
	d.broker.ends("r", `"succeeded"`)
	d.release()
	d.commit("templates", func() { d.edit("templates/services/reports.yml", "0.9.0", "1.1.0") })

	d.restart(func() {
		d.contains(d.rollout(0, "--service", "reports"), "2 instances of 2 services", "--service postgres --service reports --wait")
		d.contains(d.epoq(0, "rollout", "pause"), "postgres to 1.1.0 is paused", "reports to 1.1.0 is paused")
		d.fails(simulator.Deploy)
	})
	d.contains(d.epoq(1, "rollout", "resume", "--wait"), "In all, for postgres, reports: 1 of 2 done, 1 failed.")
	d.contains(d.epoq(0, "doctor"), " has stopped. `epoq rollout status` says")
	d.contains(d.epoq(0, "rollout", "resume", "--wait"), "In all, for postgres, reports: 2 of 2 done.")
	if out := d.epoq(0, "rollout", "start", "--all", "--json"); !strings.HasPrefix(out, "[") {
		t.Errorf("not a list: %s", out)
	}
}

func TestAnotherCIDoesPreUpgradeAndRecreateOrFailsFirst(t *testing.T) {
	in, script := withShellLoop(t)
	broker := in.serve()
	broker.create("i1")
	in.run(0, script)
	in.commit("templates", func() {
		in.edit("templates/services/redis.yml", "errands: {", "errands: {pre_upgrade: [{name: backup, instances: [redis/0]}], ", "version: 1.0.0", "version: 1.1.0")
	})
	in.epoq(0, "upgrade", "i1")
	in.contains(in.epoq(0, "pending"), "before: backup (on redis/0); after: smoke-tests")
	in.contains(in.epoq(1, "render", "i1"), "--does pre_upgrade")
	in.write("director/fail", "r_i1 run-errand")
	in.write("director/calls", "")
	in.run(1, script)
	in.contains(in.epoq(0, "show", "i1"), "the errand backup failed. Nothing was changed.")
	in.write("director/fail", "")
	in.epoq(0, "redeploy", "i1")
	in.run(0, script)

	in.epoq(0, "rollout", "start", "--all", "--recreate")
	in.eventually("the recreate is pending", func() bool { return strings.Contains(in.epoq(0, "pending", "--json"), `"recreate": true`) })
	in.contains(in.epoq(1, "render", "i1", "--does", "pre_upgrade"), "--does recreate")
	in.run(0, script)
	in.epoq(0, "rollout", "status", "--wait")
	const backup, tests = "r_i1 run-errand backup --instance=redis/0\n", "r_i1 run-errand smoke-tests\n"
	mustEqual(t, "what bosh was asked for", backup+backup+"r_i1 deploy\n"+tests+"r_i1 deploy --recreate\n"+tests, in.read("director/calls"))

	// A pass that died before its report has taken the backup already.
	in.commit("templates", func() { in.edit("templates/services/redis.yml", "version: 1.1.0", "version: 1.2.0") })
	in.epoq(0, "upgrade", "i1")
	in.write("director/r_i1.yml", in.epoq(0, "render", "i1", "--does", "pre_upgrade"))
	in.write("director/calls", "")
	in.run(0, script)
	mustEqual(t, "what bosh was asked for", "r_i1 deploy\n"+tests, in.read("director/calls"))
}

func TestAHoldStopsAnUpgradeThatTheDirectorHasNotBeenGiven(t *testing.T) {
	d := newDatabases(t)
	d.release()
	d.commit("templates", func() { d.edit(postgresService, "errands: {", "errands: {pre_upgrade: [backup], ") })
	d.asks("backup", func() {
		before := len(d.director.Tasks())
		finish := d.director.Inject(simulator.Fault{At: simulator.Errand, Match: "backup", Hold: true})
		d.epoq(0, "upgrade", "a")
		d.eventually("the backup runs", func() bool { return len(d.director.Tasks()) > before })
		d.epoq(2, "hold", "a", "--reason", "not now", "--until", "0001-01-01")
		d.epoq(0, "hold", "a", "--reason", "not now")
		d.restart(finish)
		d.eventually("the upgrade has failed", func() bool { return d.listed()["a"] == "update failed" })
	})
	d.contains(d.epoq(0, "show", "a"), "held: not now. Nothing was changed.")
	d.contains(d.rollout(0, "--exclude", "a"), "no chosen instance of postgres")

	d.commit("templates", func() { d.edit(postgresService, "errands: {", "layout: linked\nerrands: {") })
	d.contains(d.epoq(1, "check", "--strict"), "before the pre_upgrade errands")
}
