package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestThePostgresExample(t *testing.T) {
	const small, large = `"plan_id":"6f1c0a52-7a0e-4d0b-9a55-3d1e8c2b7f10"`, `"plan_id":"b84d3e97-1c6f-4a28-8e03-95a7f4d0c6e2"`
	d := &databases{installation: newInstallation(t)}
	d.edit("epoq.yml", "kind: external", "kind: builtin")
	d.commit("templates", func() { d.must(os.CopyFS(filepath.Join(d.dir, "templates"), os.DirFS("../../docs/examples/postgres"))) })
	d.contains(d.epoq(0, "check", "--dir", "templates", "--strict"), "postgres/small", "postgres/large")
	d.director = d.withDirector()
	d.director.AddRelease(simulator.Release{Name: "postgres", Version: "56.0.4"})
	d.director.AddStemcell(simulator.Stemcell{Name: "noble", OS: "ubuntu-noble", Version: "1.100"})
	d.write("epoq.yml", d.read("epoq.yml")+fmt.Sprintf("credhub: {url: %q, ca_cert: director-ca.pem, client: %q, client_secret: %q, director_name: simulator}\n",
		d.director.CredHubURL(), d.director.Client(), d.director.ClientSecret()))
	d.broker = d.serve()

	d.ask(http.StatusAccepted, http.MethodPut, "a", small, `"organization_guid":"o1","space_guid":"s1","parameters":{"database":"orders"}`)
	d.broker.ends("a", `"succeeded"`)
	d.contains(d.director.Manifest("pg_a"), "name: pg_a\n", "- q-s0.postgres.default.pg-a.bosh\n", "version: 17\n", "name: orders\n")
	d.contains(d.broker.send(http.StatusCreated, http.MethodPut, "/v2/service_instances/a/service_bindings/b", `{"service_id":"postgres-service",`+small+`}`),
		`"uri":"postgres://app:`, `@q-s0.postgres.default.pg-a.bosh:5432/orders"`, `"port":5432`, "BEGIN CERTIFICATE")
	for parameters, want := range map[string]string{
		`{"pgVersion":16}`: "can only be increased", `{"diskMb":5120}`: "can only be increased", `{"database":"other"}`: "cannot be changed",
		`{"database":"a'; --"}`: "must match the pattern", `{"pgVersion":19}`: "must be 16, 17 or 18.",
	} {
		d.contains(d.ask(http.StatusBadRequest, http.MethodPatch, "a", `"parameters":`+parameters), want)
	}
	d.ask(http.StatusAccepted, http.MethodPatch, "a", large, `"parameters":{"pgVersion":18}`)
	d.broker.ends("a", `"succeeded"`)
	d.contains(d.director.Manifest("pg_a"), "shared_buffers: 2GB\n", "vm_type: large\n", "version: 18\n")
	d.delete(`"succeeded"`)
}

// The pipeline renders the frozen model for the plan that is applied, to tell a tenant's choice from the model's doing.
func TestATenantMayChooseAPlanWithFewerMachines(t *testing.T) {
	d := newDatabases(t)
	d.commit("templates", func() {
		d.edit(postgresModel, "instances: 1", "instances: ((nodes))")
		d.edit(postgresService, "version: 1.0.0", "version: 1.1.0", "catalog:", `vars: {nodes: 1}
supported_upgrades_from_to: {small: [large], large: [small]}
plans: {large: {vars: {nodes: 3}, errands: {post_deploy: [{name: smoke-tests, instances: [postgres/2, postgres/first]}]}}}
catalog:`)
	})
	lastErrand := func() string {
		tasks := d.director.Tasks()
		return tasks[len(tasks)-1].Errand + " on " + tasks[len(tasks)-1].Instances
	}
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"plan_id":"large"`)
	d.broker.ends("a", `"succeeded"`)
	d.runs("instances: 3")
	mustEqual(t, "the errand", "smoke-tests on postgres/2,postgres/first", lastErrand())
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"plan_id":"small"`)
	d.broker.ends("a", `"succeeded"`)
	d.runs("instances: 1")
	mustEqual(t, "the errand", "smoke-tests on ", lastErrand())

	d.commit("templates", func() { d.edit(postgresService, "version: 1.1.0", "version: 1.2.0", "postgres/2", "postgres/3") })
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"plan_id":"large"`)
	d.broker.ends("a", `"failed"`, "for a machine that the instance does not have")
}

func TestStrictMakesWarningsFail(t *testing.T) {
	in := newInstallation(t)
	in.git(".", "clone", "templates.git")
	in.epoq(0, "check", "--dir", "templates", "--strict")
	in.write("templates/coab-depls/redis/template/use_ssl.yml", "[]")
	in.contains(in.epoq(0, "check", "--dir", "templates"), "use_ssl.yml: no plan uses this file")
	in.contains(in.epoq(1, "check", "--dir", "templates", "--strict"), "1 warning, and --strict allows none")
	in.contains(in.epoq(0, "check", "--dir", "templates", "--config", "epoq.yml"), "use_ssl.yml", "add credhub")
	in.contains(in.epoq(2, "check", "--dir", "templates", "--config", "epoq.yml", "--coa"), "differs from the configuration")
}

func TestDiff(t *testing.T) {
	d := newDatabases(t)
	d.rename("```\n# @everyone <img src=x>", `"succeeded"`)
	d.restart(func() { d.git("templates", "pull") })
	d.contains(d.epoq(0, "diff", "--dir", "templates"), "Compared with origin/main.", "No catalog entry, setting or manifest changes.")

	d.edit(postgresModel, "1.719", "1.720")
	d.git("templates", "commit", "--all", "--message", "Not pushed")
	d.edit(postgresModel, "persistent_disk: ((parameters.disk))", "persistent_disk: 5")
	state := func() string {
		return d.git("templates", "status", "--porcelain") + d.git("templates.git", "log", "--format=%H", "--grep=Not pushed") + d.files("templates")
	}
	before := state()
	text := d.epoq(0, "diff", "--dir", "templates")
	d.contains(text, "Destructive\n", "Version not raised\n", `+ /stemcells/alias=default/version: "1.720"`, "Instances were not looked at")
	if strings.Contains(d.epoq(0, "diff", "--dir", "templates", "--base", "HEAD"), "1.720") {
		t.Error("--base HEAD shows what is committed")
	}
	mustEqual(t, "the repositories", before, state())

	d.edit(postgresService, "version: 1.0.0", "version: 1.1.0")
	configured := []string{"diff", "--dir", "templates", "--config", "epoq.yml"}
	d.contains(d.epoq(0, append(configured, "--markdown")...), "### Destructive\n\n````text\n", "### `postgres`: 1 instance, when upgraded\n\n````text\na  ``` # @everyone <img src=x")
	var result struct {
		Fleet       bool
		Destructive []struct{ Instances []struct{ Name string } }
	}
	d.must(json.Unmarshal([]byte(d.epoq(0, append(configured, "--json")...)), &result))
	if last := result.Destructive[len(result.Destructive)-1]; !result.Fleet || !strings.HasPrefix(last.Instances[0].Name, "```\n#") {
		t.Errorf("got %+v", result)
	}

	d.edit(postgresService, "alias: p", "alias: [p]")
	d.contains(d.epoq(1, configured...), "Errors\n", "alias: must be a single value", "may be incomplete")
	d.contains(d.epoq(1, "diff", "--dir", "templates", "--base", "nowhere"), "name another with --base")
	d.contains(d.epoq(1, "diff", "--dir", "."), "must be a clone")
	d.epoq(2, "diff")
	d.epoq(2, append(configured, "--json", "--markdown")...)
	d.epoq(2, append(configured, "--base", "main")...)
}

func TestNoTextLeavesItsPlaceOnAPage(t *testing.T) {
	var text, markdown strings.Builder
	for _, p := range []page{textPage{&text}, markdownPage{&markdown}} {
		p.heading("%s and %s", "`a` %s", "[b](c)\n# d")
		p.block("diff", []string{"+ e\n`````\r\x1b[2J\u202e"})
	}
	mustEqual(t, "text", "`a` %s and [b](c) # d\n  + e `````\ufffd\ufffd[2J\ufffd\n\n", text.String())
	mustEqual(t, "Markdown", "### `` `a` %s `` and `[b](c) # d`\n\n``````diff\n+ e `````\ufffd\ufffd[2J\ufffd\n``````\n\n", markdown.String())
}
