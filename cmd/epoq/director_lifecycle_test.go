package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// This file has the cases of TestDirector that go through `epoq serve`, each with one instance, a.

const (
	probeService = "templates/services/probe.yml"
	probeModel   = "templates/coab-depls/probe/template/probe.yml"
)

// install starts a broker and its pipeline, with more lines in the service file.
func (c *trial) install(settings ...string) {
	c.configure(settings...)
	c.broker = c.serve()
}

// configure is install, but starts nothing.
func (c *trial) configure(settings ...string) {
	c.initialize()
	c.serveGit()
	c.write("director-ca.pem", c.CACert)
	c.env = append(c.env, "DIRECTOR_SECRET="+c.ClientSecret)
	c.edit("epoq.yml", "kind: external", "kind: builtin")
	c.write("epoq.yml", c.read("epoq.yml")+fmt.Sprintf("director: {url: %q, ca_cert: director-ca.pem, client: %q, client_secret: \"${DIRECTOR_SECRET}\"}\n", c.URL, c.Client))
	c.commit("templates", func() {
		c.git("templates", "rm", "services/redis.yml")
		c.write(probeService, c.file("service.yml")+strings.Join(settings, "\n")+"\n")
		c.write(probeModel, c.file("manifest.yml"))
		for _, ops := range []string{"unset.yml", "varied.yml", "quoting.yml", "small.yml", "large.yml", "zoned.yml"} {
			c.write("templates/coab-depls/probe/template/"+ops, c.file(ops))
		}
	})
}

// ask sends a request that must be accepted, and returns its epoq.
func (c *trial) ask(method, plan string, values parameters) string {
	c.t.Helper()
	body := parameters{"service_id": "probe", "plan_id": plan, "parameters": c.withDefaults(values)}
	if method == http.MethodPut {
		body["organization_guid"], body["space_guid"] = "o1", "s1"
	}
	var answer struct{ Operation string }
	c.must(json.Unmarshal([]byte(c.broker.send(http.StatusAccepted, method, "/v2/service_instances/a?accepts_incomplete=true&service_id=probe&plan_id="+plan, c.encode(body))), &answer))
	_, epoq, _ := strings.Cut(answer.Operation, "-")
	return epoq
}

// told is ask, and waits for an answer that has each of parts.
func (c *trial) told(method, plan string, values parameters, parts ...string) {
	c.t.Helper()
	c.ask(method, plan, values)
	c.broker.ends("a", parts...)
}

const succeeded, failed = `"succeeded"`, `"failed"`

// tasks returns the deployment's deploys, errands and deletes, oldest first, as the director describes them.
func (c *trial) tasks() (descriptions []string) {
	c.t.Helper()
	tasks, err := c.operator.RecentTasks(1000, boshdirector.TasksFilter{Deployment: c.deployment})
	c.must(err)
	slices.SortFunc(tasks, func(a, b boshdirector.TaskResp) int { return a.ID - b.ID })
	for _, task := range tasks {
		descriptions = append(descriptions, strings.NewReplacer(" from deployment "+c.deployment, "", " "+c.deployment, "").Replace(task.Description))
	}
	return descriptions
}

// submits checks which tasks something gives to the director.
func (c *trial) submits(act func(), want ...string) {
	c.t.Helper()
	before := len(c.tasks())
	act()
	mustEqual(c.t, "the new tasks", strings.Join(want, ", "), strings.Join(c.tasks()[before:], ", "))
}

func (c *trial) agrees() {
	c.t.Helper()
	c.contains(c.epoq(0, "doctor"), "agree")
}

// awkward are values that Go and Ruby read differently, or that mean something in YAML or a shell.
var awkward = []any{
	"1,000", ":symbol", "yEs", "y", "off", "~", "null", "2026-01-02", "2026-01-02 03:04:05", "1:30", "0755", "08", "0x_", "0o17", "1e3", "1_0", "1.10", ".5", ".inf", "+1",
	"", " padded ", "two\nlines\n", "tab\there", "'\"\\$HOME`", "a: b # c", "<<", "=", "*", "ünï 日本 🙂", "\u2028", strings.Repeat("long words ", 20),
	1e6, 1e21, 0.000001, 1.5, -7.0, true, parameters{"on": parameters{"y": "n"}, "1": "2", "no": nil},
}

// reached checks the value that the job archive has been given.
func (c *trial) reached(want any) {
	c.t.Helper()
	var printed string
	if c.sim == nil {
		printed = c.results(c.errand(director.Done, "archive", "node/0"))[0].Stdout
	} else { // no job runs there
		group := c.sim.Resolved(c.deployment)["instance_groups"].([]any)[0].(parameters)
		printed = c.encode(group["jobs"].([]any)[2].(parameters)["properties"].(parameters)["value"])
	}
	var got any
	c.must(json.Unmarshal([]byte(printed), &got))
	mustEqual(c.t, "the job's value", want, got)
}

func anInstanceLivesAndDies(c *trial) {
	const deploy, smoke, archive = "create deployment", "run errand smoke", "run errand archive"
	c.install("errands: {pre_upgrade: [archive], post_deploy: [smoke], pre_delete: [{name: archive, instances: [node/0]}]}")
	c.submits(func() { c.told(http.MethodPut, "plain", nil, succeeded) }, deploy, smoke)
	_, disks := c.machines()
	c.submits(func() { c.told(http.MethodPatch, "plain", parameters{"value": awkward}, succeeded) }, deploy, smoke)
	c.reached(awkward)
	c.contains(c.epoq(0, "action", "run", "a", "archive", "--wait"), "succeeded")

	c.commit("templates", func() {
		c.edit(probeService, "version: 1.0.0", "version: 1.1.0")
		c.edit(probeModel, "((parameters.release))", `"2.0"`)
	})
	c.submits(func() { c.epoq(0, "upgrade", "a", "--wait") }, archive, deploy, smoke)
	c.contains(c.saved(), `version: "2.0"`)
	c.recreates(func() { c.epoq(0, "rollout", "start", "--service", "probe", "--recreate", "--wait") })
	_, disksNow := c.machines()
	mustEqual(c.t, "the disks", disks, disksNow)
	c.agrees()

	end := c.scripts(simulator.Fault{At: simulator.Errand, Match: "archive", ExitCode: 4})
	c.told(http.MethodPatch, "plain", parameters{"archiveExit": 4}, succeeded)
	c.submits(func() { c.told(http.MethodDelete, "plain", nil, failed, "the errand archive exited with code 4") }, archive)
	end()
	c.told(http.MethodPatch, "plain", nil, succeeded)
	c.submits(func() { c.told(http.MethodDelete, "plain", nil, succeeded) }, archive, "delete deployment")
	mustEqual(c.t, "whether the deployment exists", false, c.exists())
	c.agrees()
}

func failuresAreToldAsFarAsTheyGot(c *trial) {
	const unchanged, partial, applied = "Nothing was changed", "may be partly applied", "applied all the same"
	c.install("errands: {post_deploy: [smoke]}")
	c.told(http.MethodPut, "plain", nil, succeeded)
	for _, f := range []struct {
		plan           string
		values         parameters
		scripts        simulator.Fault
		reason, extent string
	}{
		{values: parameters{"release": "9.9"}, reason: "lacks release " + c.prefix + "/9.9", extent: unchanged},
		{values: parameters{"release": "9.latest"}, reason: "lacks release " + c.prefix + "/9.latest", extent: unchanged},
		{values: parameters{"os": c.name}, reason: "lacks stemcell " + c.name + "/latest", extent: unchanged},
		{values: parameters{"vmType": c.name}, reason: "names a vm type that the director does not have", extent: unchanged},
		{values: parameters{"network": c.name}, reason: "names a network that the director does not have", extent: unchanged},
		{plan: "unset", reason: "a credential that the service needs is not available", extent: unchanged},
		{plan: "quoting", reason: "a credential that the service needs is not available", extent: unchanged},
		{
			values: parameters{"fail": "template"}, scripts: simulator.Fault{At: simulator.Compile, Reason: "Unable to render instance groups for deployment."},
			reason: "could not be rendered", extent: unchanged,
		},
		{
			values: parameters{"job": "unbuildable"}, scripts: simulator.Fault{At: simulator.Compile, Reason: "Running packaging script: exit status 1"},
			reason: "compiling packages", extent: unchanged,
		},
		{
			values: parameters{"fail": "pre-start"}, scripts: simulator.Fault{At: simulator.Deploy, Reason: "1 of 1 pre-start scripts failed."},
			reason: "a pre-start script failed", extent: partial,
		},
		{
			values: parameters{"fail": "post-start"}, scripts: simulator.Fault{At: simulator.Deploy, Reason: "1 of 1 post-start scripts failed."},
			reason: "a post-start script failed", extent: partial,
		},
		{
			values: parameters{"fail": "post-deploy"}, scripts: simulator.Fault{At: simulator.PostDeploy, Reason: "1 of 1 post-deploy scripts failed."},
			reason: "a post-deploy script failed", extent: applied,
		},
		{
			values: parameters{"smokeExit": 3}, scripts: simulator.Fault{At: simulator.Errand, ExitCode: 3},
			reason: "the errand smoke exited with code 3", extent: applied,
		},
		{
			values: parameters{"flood": 3 << 20}, scripts: simulator.Fault{At: simulator.Errand, Stdout: strings.Repeat("x", 3<<20)},
			reason: "printed more than the director accepts", extent: applied,
		},
	} {
		end := c.scripts(f.scripts)
		epoq := c.ask(http.MethodPatch, cmp.Or(f.plan, "plain"), f.values)
		c.broker.ends("a")
		answer, saved := c.broker.poll("a"), strings.Contains(c.saved(), epoq)
		if !strings.Contains(answer, failed) || !strings.Contains(answer, f.reason) || !strings.Contains(answer, f.extent) || saved != (f.extent == applied) {
			c.t.Errorf("want %q and %q; the manifest is saved: %t; the answer is %s", f.reason, f.extent, saved, answer)
		}
		end()
	}
	c.told(http.MethodPatch, "plain", nil, succeeded)
	c.agrees()
}

// The director runs post-deploy scripts only in a deploy that updates an instance.
func aFailedScriptIsNotForgotten(c *trial) {
	const forgotten = "the post-deploy scripts of an earlier change did not pass, and have not run again"
	c.install()
	c.told(http.MethodPut, "plain", nil, succeeded)
	flaky := parameters{"fail": "post-deploy once"}
	c.scripts(simulator.Fault{At: simulator.PostDeploy, Times: 1, Reason: "1 of 1 post-deploy scripts failed."})
	c.told(http.MethodPatch, "plain", flaky, failed, "a post-deploy script failed.")
	c.contains(c.epoq(0, "show", "a"), "Before a redeploy, run `bosh -d "+c.deployment+" restart`")
	c.told(http.MethodPatch, "plain", flaky, failed, forgotten)
	c.contains(c.epoq(1, "redeploy", "a", "--wait"), forgotten)
	c.contains(c.epoq(0, "show", "a"), "bosh -d "+c.deployment+" restart")
	c.set("", "restart")
	c.epoq(0, "redeploy", "a", "--wait")
	c.agrees()
}

// The director keeps its old manifest then, so only the task tells.
func aDeployByHandThatFailsHalfWayIsDrift(c *trial) {
	c.install()
	c.told(http.MethodPut, "plain", nil, succeeded)
	c.scripts(simulator.Fault{At: simulator.Deploy, Times: 1, Reason: "1 of 1 pre-start scripts failed."})
	c.deploy(director.Failed, c.manifest("", parameters{"fail": "pre-start"}))
	c.submits(func() {
		c.told(http.MethodPatch, "plain", parameters{"value": "next"}, failed, "may be partly applied, and the broker cannot tell")
	})
	c.contains(c.epoq(1, "doctor"), "it was not this pipeline's", "--overwrite-drift --force")
	c.epoq(0, "redeploy", "a", "--overwrite-drift", "--force", "--wait")
	c.agrees()
}

func onlyAChangeByHandIsDrift(c *trial) {
	c.install()
	values := parameters{"value": awkward}
	c.told(http.MethodPut, "varied", values, succeeded)
	c.told(http.MethodPatch, "quoting", values, succeeded)
	posted := c.saved()
	for _, states := range [][]string{{"restart"}, {"recreate"}, {"stopped", "started"}} {
		for _, state := range states {
			c.set("", state)
		}
		if c.saved() == posted {
			c.t.Fatalf("%s has not rewritten the manifest", states)
		}
		c.agrees()
	}
	c.contains(c.saved(), "PRIVATE KEY")
	c.reached(awkward)
	values["value"] = "next"
	c.told(http.MethodPatch, "quoting", values, succeeded)

	c.must(c.operator.UpdateDeployment([]byte(strings.Replace(c.saved(), "persistent_disk: 1024", "persistent_disk: 2048", 1)), boshdirector.UpdateOpts{}))
	c.set("", "restart") // which must not hide it
	values["value"] = "last"
	c.submits(func() { c.told(http.MethodPatch, "quoting", values, failed, "changed outside the service") })
	c.contains(c.epoq(1, "doctor"), "/instance_groups/name=node/persistent_disk is 2048 there and 1024 in git", "--overwrite-drift --force")

	c.must(c.operator.DeleteDeployment(c.deployment, false))
	c.submits(func() { c.told(http.MethodPatch, "quoting", values, failed, "no empty one was built") })
	c.submits(func() { c.told(http.MethodDelete, "quoting", nil, succeeded) })
	if strings.Contains(c.git("secrets.git", "log", "--patch", "main"), "PRIVATE KEY") {
		c.t.Error("a variable that the director filled in has reached git")
	}
}

func unreachableMachinesStopAChange(c *trial) {
	c.install()
	c.told(http.MethodPut, "plain", nil, succeeded)
	next := parameters{"value": "next"}
	c.ignore("0", true)
	c.submits(func() {
		c.told(http.MethodPatch, "plain", next, failed, "ignored", "Nothing was changed")
		c.told(http.MethodDelete, "plain", nil, failed, "ignored")
	})
	c.contains(c.epoq(1, "doctor"), "bosh -d "+c.deployment+" unignore node/")
	c.ignore("0", false)
	for _, state := range []string{"stopped", "detached"} {
		c.set("node/0", state)
		c.submits(func() { c.told(http.MethodPatch, "plain", next, failed, "stopped", "Nothing was changed") })
		c.contains(c.epoq(1, "doctor"), "bosh -d "+c.deployment+" start")
	}
	c.set("", "started")
	c.told(http.MethodPatch, "plain", next, succeeded)
	c.reached("next")
	c.agrees()
}

// The director passes over a machine that is ignored or gone, and ends the task as done.
func anErrandThatSkipsAMachineFails(c *trial) {
	const skipped = "the errand archive did not run on every machine"
	c.install("errands: {pre_delete: [archive]}")
	c.told(http.MethodPut, "plain", parameters{"nodes": 2}, succeeded)
	c.ignore("1", true)
	c.contains(c.epoq(1, "action", "run", "a", "archive", "--wait"), skipped)
	c.ignore("1", false)
	c.set("node/1", "detached")
	c.submits(func() { c.told(http.MethodDelete, "plain", nil, failed, skipped) }, "run errand archive")
	c.set("node/1", "started")
	c.told(http.MethodDelete, "plain", nil, succeeded)
}

// running waits until a deploy is among the machines.
func (c *trial) running() (task int) {
	c.t.Helper()
	c.eventually("a task runs", func() bool {
		tasks, err := c.client.RunningTasks(c.ctx, c.deployment)
		c.must(err)
		if len(tasks) > 0 {
			task = tasks[0].ID
		}
		return task != 0
	})
	if progress := c.until(task, updating); progress.State.Finished() {
		c.t.Fatalf("the task has ended already: %+v", progress)
	}
	return task
}

func workOutlivesItsWorker(c *trial) {
	c.install()
	end := c.scripts(simulator.Fault{At: simulator.Deploy, Hold: true})
	c.submits(func() {
		c.ask(http.MethodPut, "plain", parameters{"nodes": 2, "sleep": slow})
		task := c.running()
		c.told(http.MethodDelete, "plain", nil, succeeded)
		c.ended(director.Cancelled, task)
	}, "create deployment", "delete deployment")
	mustEqual(c.t, "whether the deployment exists", false, c.exists())

	c.submits(func() {
		c.ask(http.MethodPut, "plain", parameters{"sleep": slow / 3})
		c.running()
		c.broker.kill()
		c.broker = c.serve()
		end()
		c.broker.ends("a", succeeded)
	}, "create deployment")
	c.agrees()
}

func thePipelineUploadsWhatIsMissing(c *trial) {
	url, sum := c.served("4.0")
	c.configure()
	c.commit("templates", func() {
		c.edit(probeModel, "((parameters.release))", fmt.Sprintf(`"4.0", url: %q, sha1: %q`, url, sum))
	})
	c.broker = c.serve()
	c.told(http.MethodPut, "plain", nil, succeeded)
	c.set("", "restart")
	c.agrees()
}
