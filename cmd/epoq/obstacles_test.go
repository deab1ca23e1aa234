package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestALostDeploymentIsNotBuiltAnew(t *testing.T) {
	d := newDatabases(t)
	d.must(d.director.Remove("p_a"))
	d.release()
	d.untouched(func() {
		// Which of the two depends on whether a health check has come first.
		if said := d.rollout(1, "--wait"); !strings.Contains(said, "Left behind: it is unhealthy") {
			d.contains(said, "the canary a failed")
		}
	})
	d.untouched(func() { d.rename("orders", `"failed"`, "no empty one was built", "Nothing was changed.") })
	d.finds("missing", "epoq redeploy a --rebuild-missing")
	d.counts("missing")
	d.fails(simulator.Deploy)
	d.epoq(0, "redeploy", "a", "--rebuild-missing")
	d.eventually("the rebuild has ended", func() bool { return d.listed()["a"] == "update failed" })
	d.finds("missing", "epoq redeploy a --rebuild-missing")
	d.contains(d.repair("redeploy", "--rebuild-missing"), "data must be restored")
	d.contains(d.epoq(0, "doctor"), "agree")

	// The allowance was for one deploy. A delete on the right director needs none.
	d.must(d.director.Remove("p_a"))
	d.untouched(func() {
		d.rename("sales", `"failed"`)
		d.delete(`"succeeded"`)
	})
}

func TestAnotherDirectorIsLeftAlone(t *testing.T) {
	d := newDatabases(t)
	first := d.director
	d.connect()
	d.untouched(func() {
		d.update(`{"connections":70}`, `"failed"`, "not connected to the director")
		d.finds("director", first.UUID(), d.director.UUID(), "epoq redeploy a --accept-director --rebuild-missing")
		d.counts("director")
	})
	d.repair("redeploy", "--accept-director", "--rebuild-missing")
	d.update(`{"connections":71}`, `"succeeded"`)

	d.connect()
	d.untouched(func() { d.delete(`"failed"`, "not connected to the director") })
	advice := regexp.MustCompile(`epoq (report a --epoq \S+ --deleted)`).FindStringSubmatch(d.epoq(1, "doctor"))
	if advice == nil {
		t.Fatal("doctor does not say how to end the delete")
	}
	d.epoq(0, strings.Fields(advice[1])...)
	d.ask(http.StatusGone, http.MethodDelete, "a")
}

func TestAChangeByHandSurvives(t *testing.T) {
	d := newDatabases(t)
	d.must(d.director.Restart("p_a")) // which rewrites the manifest, and is no drift
	d.contains(d.epoq(0, "doctor"), "agree")
	d.rename("orders", `"succeeded"`)

	raise := func(from, to string) {
		d.must(d.director.SetManifest("p_a", strings.Replace(d.director.Manifest("p_a"), "persistent_disk: "+from, "persistent_disk: "+to, 1)))
	}
	raise("10", "200")
	d.untouched(func() { d.rename("sales", `"failed"`, "changed outside the service") })
	d.runs("persistent_disk: 200")
	d.finds("drift", "/instance_groups/name=postgres/persistent_disk is 200 there and 10 in git", "--overwrite-drift")
	d.counts("drift")

	// Asking for the same ends the drift, and so does overwriting it.
	d.update(`{"disk":200}`, `"succeeded"`)
	raise("200", "300")
	d.finds("drift", "300 there and 200 in git", "destructive", "epoq redeploy a --overwrite-drift --force")
	d.untouched(func() {
		d.epoq(0, "redeploy", "a", "--overwrite-drift")
		d.eventually("the redeploy has ended", func() bool { return d.listed()["a"] == "update failed" })
	})
	d.repair("redeploy", "--overwrite-drift", "--force")
	d.must(d.director.SetManifest("p_a", d.director.Manifest("p_a")+"tags: {by: hand}\n"))
	d.finds("drift", "/tags", "`epoq redeploy a --overwrite-drift`")
	d.repair("redeploy", "--overwrite-drift")
	d.runs("persistent_disk: 200")

	raise("200", "300")
	d.delete(`"succeeded"`)
}

func TestAChangeThatWouldNotReachAMachineFails(t *testing.T) {
	t.Parallel()
	for kind, fix := range map[string]string{"ignored": "bosh -d p_a unignore postgres/", "stopped": "bosh -d p_a start"} {
		t.Run(kind, func(t *testing.T) {
			d := newDatabases(t)
			set := d.director.Ignore
			if kind == "stopped" {
				set = d.director.Stop
			}
			d.must(set("p_a", "postgres", true))
			d.release()
			var said string
			d.untouched(func() {
				d.update(`{"connections":70}`, `"failed"`, kind)
				said = d.rollout(1, "--wait")
			})
			d.finds(kind, fix)
			d.counts(kind)
			d.must(set("p_a", "postgres", false))
			if kind == "stopped" && strings.Contains(said, "Left behind: it is unhealthy") { // a health check has come first
				d.repair("upgrade")
			} else {
				d.contains(said, "the canary a failed", kind)
				d.contains(d.epoq(0, "rollout", "resume", "--wait"), "1 of 1 done")
			}
			d.runs(`version: "1.720"`, "connections: 64")
		})
	}
}

func TestAFailedCreateIsNotCalledDeletedOnAnotherDirector(t *testing.T) {
	d := newDatabases(t)
	create := func() {
		d.ask(http.StatusAccepted, http.MethodPut, "b", `"plan_id":"small","organization_guid":"o1","space_guid":"s1"`)
		d.broker.ends("b", `"failed"`)
	}
	d.fails(simulator.Deploy)
	create()
	d.connect()
	create()
	if advice := d.epoq(0, "show", "b"); strings.Contains(advice, "epoq redeploy") {
		t.Errorf("the advice cannot be followed:\n%s", advice)
	}
	d.ask(http.StatusAccepted, http.MethodDelete, "b")
	d.broker.ends("b", `"failed"`, "not connected to the director")
}
