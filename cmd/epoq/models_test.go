package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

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
