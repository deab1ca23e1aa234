package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The tests in this file keep the promise that what a release has stored opens in
// every later one. Never change their bundles.

func openFixture(t *testing.T, format string) *installation {
	in := newDirectory(t)
	for _, name := range []string{"templates", "secrets"} {
		bundle, err := filepath.Abs("testdata/" + format + "/" + name + ".bundle")
		in.must(err)
		in.git(".", "clone", "--bare", bundle, name+".git")
	}
	in.env = []string{"PASSWORD=" + password}
	in.write("epoq.yml", `listen: 127.0.0.1:0
auth: {platform: [{username: cf, password: "${PASSWORD}"}]}
git: {templates: {url: templates.git}, secrets: {url: secrets.git}}
pipeline: {kind: external}
`)
	return in
}

// The bundles are what `epoq demo --dir` leaves, with two more services whose instances are in every state.
func TestFormat1Opens(t *testing.T) {
	in := openFixture(t, "format-1")
	var instances []struct{ Name, State, Version string }
	in.must(json.Unmarshal([]byte(in.epoq(0, "instances", "--state", "all", "--json")), &instances))
	var got []string
	for _, i := range instances {
		got = append(got, fmt.Sprint(i.Name, ": ", i.State, " ", i.Version))
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{
		"carts: ready 1.2.1", "db: ready 1.0.0", "invoices: ready ", "my Odd.ID: ready 1.0.0", "my create-failed: create failed 1.0.0",
		"my creating: creating 1.0.0", "my linked: ready 1.0.0", "my ready: ready 1.0.0", "my retained: deleted 1.0.0",
		"my update-failed: update failed 1.0.0", "my updating: updating 1.0.0", "orders: deleted 1.1.0", "prices: ready 1.2.1",
		"search: ready 1.2.1", "sessions: deleted 1.0.0",
	}, got); diff != "" {
		t.Errorf("the instances:\n%s", diff)
	}

	const carts, cluster = "1a6f3c58-92d4-4e07-b5a1-8c2e7d4f6b93", "52d0b7c9-9e3f-4a16-8b75-c0a4e1f6d283"
	for id, deployment := range map[string]string{carts: "r_" + carts, "linked": "l_linked"} {
		in.contains(in.epoq(0, "render", id), in.git("secrets.git", "show", "main:coab-depls/"+deployment+"/"+deployment+".yml"))
	}
	in.contains(in.pending(), "creating deploy 1.", "updating deploy 2.")
	in.contains(in.epoq(0, "rollout", "status"), "redis to 1.2.1 is finished", "3 of 3 done")
	in.contains(in.epoq(0, "action", "list", cluster, "--json"), "Stored the backup b1")
	in.contains(in.epoq(0, "show", cluster), "invoices")
	in.contains(in.epoq(0, "rollback", carts), "from 1.2.1 to 1.1.0")
	in.contains(in.epoq(0, "render", carts), `version: "1.720"`)
	in.contains(in.epoq(0, "undelete", "retained"), "epoq 3.")

	broker := in.serve()
	in.contains(broker.poll("update-failed"), "no disk")
	in.contains(broker.send(http.StatusOK, http.MethodGet, instance("Odd.ID"), ""), `{"big":9007199254740993,"text":"é \"x\""}`)
	const ids = `"service_id":"pinned","plan_id":"pinned-plan"`
	broker.send(http.StatusOK, http.MethodPut, "/v2/service_instances/ready/service_bindings/b1", `{`+ids+`,"app_guid":"app"}`)
	if again := broker.accepted(http.MethodPatch, "updating", `{"service_id":"pinned","parameters":{"n":2}}`); !strings.HasPrefix(again, "2.") {
		t.Errorf("the running update, sent again, is %s", again)
	}
	in.contains(broker.accepted(http.MethodPatch, "ready", `{`+ids+`,"parameters":{"big":9007199254740993,"x-osb-cmdb":{"team":"a"}}}`), "2.")
	in.contains(in.epoq(0, "render", "ready"), "previous_values", "9007199254740993")

	// A file gets a newer format only when it changes.
	in.contains(in.git("templates.git", "grep", "-h", `"format"`, "main", "--", ".epoq/instances/*/ready.json"), `"format": 3`)
	in.contains(in.git("templates.git", "grep", "-h", `"format"`, "main", "--", ".epoq/instances/*/linked.json"), `"format": 1`)
}

// The bundles have instances of testdata/postgres, each named for what became of it.
func TestFormat2Opens(t *testing.T) {
	in := openFixture(t, "format-2")
	mustEqual(t, "states", map[string]string{
		"a": "ready", "rebuilt": "ready", "rolled-back": "ready", "secret": "ready", "lost": "unreadable",
		"applied": "update failed", "drifted": "update failed", "partial": "update failed",
	}, in.listed())
	in.contains(in.epoq(1, "doctor"), "p_drifted: drift:", "is 20 there and 10 in git", "p_lost: restore:")
	in.contains(in.epoq(0, "rollout", "status"), "6 of 7 done, 1 left behind", "destructive changes allowed")
	in.contains(in.epoq(0, "show", "partial"), "may be partly applied", "parameters.disk 50")
	in.contains(in.epoq(0, "show", "retained", "--json"), `"state": "cancelled"`)
	in.contains(in.epoq(0, "show", "secret", "--json"), `"platform": "default"`, `"login": "default/cf"`, `"ownerPassword": "((epoq_secret_0_`)
	in.contains(in.epoq(1, "rollback", "rolled-back"), "its last change was a rollback")
	in.contains(in.epoq(1, "rollback", "applied"), "parameters.disk: from 100 to 10", "--force")
	in.contains(in.epoq(0, "undelete", "retained"), "epoq 4.")

	d := &databases{installation: in, broker: in.serve()}
	d.ask(http.StatusInternalServerError, http.MethodDelete, "lost")
	for id, disk := range map[string]string{"applied": "100", "partial": "50", "drifted": "10"} {
		d.ask(http.StatusAccepted, http.MethodPatch, id, `"parameters":{"connections":99}`)
		in.contains(in.epoq(0, "render", id), "persistent_disk: "+disk+"\n")
	}
}

// The bundles are what TestMakeFixture leaves.
func TestFormat3Opens(t *testing.T) {
	in := openFixture(t, "format-3")
	states := map[string]string{
		"z-in-flight": "updating", "retried": "create failed",
		"applied": "update failed", "partial": "update failed", "forced": "update failed", "shrunk": "update failed",
	}
	for id := range strings.FieldsSeq(`a adopted canary child cluster copy drifted excluded from-coab gone-back held late missing
		orders rolled-back server slow timed-out unanswered unhealthy waits z-waiting`) {
		states[id] = "ready"
	}
	mustEqual(t, "states", states, in.listed())
	in.contains(in.epoq(1, "doctor"), "ill_drifted: drift:", "ill_missing: missing:", "ill_unhealthy: unhealthy:", "ill_unhealthy: disk:",
		"lossy_gone-back: restore:", "shop_copy: half-restored:", "shop_orders: unknown-director: Its director south", "typed_late: platform:")
	in.contains(in.epoq(0, "rollout", "status"), "auto to 1.2.0 is paused", "2 of 7 done, 1 in flight, 2 waiting, 2 left behind", "it is held: an audit")
	for id, deployment := range map[string]string{"server": "db_server", "adopted": "service-instance_adopted", "cluster": "m_cluster", "late": "typed_late"} {
		mustEqual(t, "the manifest of "+id, in.git("secrets.git", "show", "main:coab-depls/"+deployment+"/"+deployment+".yml"), in.epoq(0, "render", id))
	}
	in.contains(in.epoq(0, "log", "orders"), "tenant u1 via default/cf", "bind by-reference", "run restore from ", "run backup before-upgrade, for which the upgrade waits")
	in.contains(in.epoq(0, "show", "copy"), "my orders (orders), from the backup ")
	in.contains(in.epoq(0, "show", "server"), "my child", "writer")
	in.contains(in.epoq(0, "show", "partial"), "may be partly applied", "parameters.disk 50")
	in.contains(in.epoq(0, "show", "rolled-back", "--json"), `"origin": "rollback"`, `"origin": "rollout"`)
	in.contains(in.epoq(0, "rollback", "a"), "from 1.1.0 to 1.0.0")
	in.contains(in.epoq(1, "rollback", "applied"), "parameters.disk: from 100 to 10", "--force")
	in.contains(in.epoq(0, "undelete", "retained"), "epoq 3.")
	in.contains(in.epoq(1, "undelete", "edited"), "notes.txt")

	// The step in flight ends, the rollout takes its next, and tenants go on.
	step := regexp.MustCompile(`z-in-flight deploy (2\.\d+)`).FindStringSubmatch(in.pending())
	if step == nil {
		t.Fatalf("z-in-flight is not among what is pending: %s", in.pending())
	}
	in.write("manifest.yml", in.epoq(0, "render", "z-in-flight"))
	in.epoq(0, "report", "z-in-flight", "--epoq", step[1], "--manifest", "manifest.yml")
	broker := in.serve()
	broker.ends("z-in-flight", `"succeeded"`)
	in.contains(broker.accepted(http.MethodPatch, "held", `{"service_id":"postgres","parameters":{"connections":99}}`), "2.")
	in.contains(in.epoq(0, "render", "held"), "connections: 99")
	in.eventually("the rollout has taken its next step", func() bool { return strings.Contains(in.pending(), "z-waiting deploy 2.") })
}
