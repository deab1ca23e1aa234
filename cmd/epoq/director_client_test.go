package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// This file has the cases of TestDirector that ask the director through Epoq's client alone.

func (c *trial) submitted(task int, err error) int {
	c.t.Helper()
	c.must(err)
	return task
}

// until follows a task until it is finished, or its progress meets a condition.
func (c *trial) until(task int, condition func(director.Progress) bool) (progress director.Progress) {
	c.t.Helper()
	follower := c.client.Follow(task)
	c.eventually(fmt.Sprintf("task %d has got far enough", task), func() bool {
		var err error
		progress, err = follower.Poll(c.ctx)
		c.must(err)
		return progress.State.Finished() || condition(progress)
	})
	return progress
}

// ended waits for a task to finish in a state.
func (c *trial) ended(state director.State, task int) director.Progress {
	c.t.Helper()
	progress := c.until(task, func(director.Progress) bool { return false })
	if progress.State != state {
		c.t.Fatalf("task %d should end as %s: %+v", task, state, progress)
	}
	return progress
}

func updating(progress director.Progress) bool { return progress.Updating }

func (c *trial) deploy(state director.State, manifest []byte) director.Progress {
	c.t.Helper()
	return c.ended(state, c.submitted(c.client.Deploy(c.ctx, "", manifest)))
}

func (c *trial) errand(state director.State, name string, instances ...string) director.Progress {
	c.t.Helper()
	return c.ended(state, c.submitted(c.client.RunErrand(c.ctx, "", c.deployment, name, instances...)))
}

func (c *trial) results(progress director.Progress) []director.ErrandResult {
	c.t.Helper()
	results, err := c.client.ErrandResults(c.ctx, progress.ID)
	c.must(err)
	return results
}

func (c *trial) saved() string {
	c.t.Helper()
	manifest, err := c.client.Manifest(c.ctx, c.deployment)
	c.must(err)
	return string(manifest)
}

func (c *trial) exists() bool {
	c.t.Helper()
	has, err := c.client.Has(c.ctx, c.deployment)
	c.must(err)
	names, err := c.client.Deployments(c.ctx)
	c.must(err)
	mustEqual(c.t, "whether it is listed", has, slices.Contains(names, c.deployment))
	return has
}

func (c *trial) instances() []director.Instance {
	c.t.Helper()
	instances, err := c.client.Instances(c.ctx, c.deployment)
	c.must(err)
	return instances
}

// hasInstances compares the instances with lines such as "node/0" and "node/1 ignored".
func (c *trial) hasInstances(want ...string) {
	c.t.Helper()
	var got []string
	for _, i := range c.instances() {
		line := fmt.Sprintf("%s/%d", i.Group, i.Index)
		if i.Ignored {
			line += " ignored"
		}
		if i.Stopped {
			line += " stopped"
		}
		got = append(got, line)
	}
	mustEqual(c.t, "the instances", want, got)
}

func taskIDs(tasks []director.Task) (ids []int) {
	for _, task := range tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

func theDirectorSaysWhoItIs(c *trial) {
	want, err := c.operator.Info()
	c.must(err)
	before := time.Now()
	info, err := c.client.Info(c.ctx)
	c.must(err)
	if info.UUID == "" || info.UUID != want.UUID || info.Name != want.Name {
		c.t.Errorf("Epoq reads %+v, and the bosh CLI %s and %s", info, want.Name, want.UUID)
	}
	clock, err := c.client.Clock(c.ctx)
	c.must(err)
	for _, date := range []time.Time{info.Date, clock} {
		if date.Before(before.Add(-2*time.Minute)) || date.After(time.Now().Add(2*time.Minute)) {
			c.t.Errorf("the director's clock says %s, and this machine's %s", date, before)
		}
	}

	scopes, err := c.client.Scopes(c.ctx)
	c.must(err)
	if want.Auth.Type == "uaa" && !slices.Contains(scopes, "bosh.admin") && !slices.Contains(scopes, "bosh."+info.UUID+".admin") {
		c.t.Errorf("the suite needs an admin, and the client has the scopes %q", scopes)
	}
	// The name is nobody's, so no account can be locked.
	stranger, err := director.New(director.Options{URL: c.URL, CACert: c.CACert, Client: c.name, ClientSecret: "wrong"})
	c.must(err)
	if _, err := stranger.Deployments(c.ctx); !errors.Is(err, director.ErrUnauthorized) {
		c.t.Errorf("a wrong login gets %v", err)
	}
}

func aMissingScopeIsNamed(c *trial) {
	c.withLogins()
	c.as(c.reader, "bosh.read", func(reader *director.Client) {
		c.must(errorOf(reader.Deployments(c.ctx)))
		c.lacks("bosh.admin", errorOf(reader.Deploy(c.ctx, "", c.manifest("", nil))))
		c.lacks("bosh.releases.upload", errorOf(reader.UploadRelease(c.ctx, "file:///"+c.name, checksum(""))))
	})
}

func (c *trial) lacks(scope string, err error) {
	c.t.Helper()
	if lacking, ok := errors.AsType[*director.ScopeError](err); !ok || !slices.Contains(lacking.Scopes, scope) {
		c.t.Errorf("the refusal should name %s: %v", scope, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func whatIsMissingOrMalformedIsRefused(c *trial) {
	for call, err := range map[string]error{
		"Manifest":  errorOf(c.client.Manifest(c.ctx, c.deployment)),
		"Delete":    errorOf(c.client.Delete(c.ctx, "", c.deployment)),
		"Instances": errorOf(c.client.Instances(c.ctx, c.deployment)),
		"Variables": errorOf(c.client.Variables(c.ctx, c.deployment)),
		"RunErrand": errorOf(c.client.RunErrand(c.ctx, "", c.deployment, "smoke")),
		"Task":      errorOf(c.client.Task(c.ctx, math.MaxInt32)),
	} {
		if !errors.Is(err, director.ErrNotFound) {
			c.t.Errorf("%s of what is not there: %v", call, err)
		}
	}
	for code, err := range map[int]error{
		440001: errorOf(c.client.Deploy(c.ctx, c.name, []byte("name: ["))),
		40001:  errorOf(c.client.Deploy(c.ctx, c.name, []byte("releases: []"))),
		70010:  errorOf(c.client.Deploy(c.ctx, strings.Repeat("x", 65), c.manifest("", nil))),
	} {
		if refused, ok := errors.AsType[*director.RefusedError](err); !ok || refused.Code != code {
			c.t.Errorf("the refusal should have the code %d: %v", code, err)
		}
	}
	tasks, err := c.client.Tasks(c.ctx, c.name)
	c.must(err)
	running, err := c.client.RunningTasks(c.ctx, c.deployment)
	c.must(err)
	if len(tasks)+len(running) > 0 || c.exists() {
		c.t.Errorf("a refusal has left a deployment, or the tasks %v and %v", tasks, running)
	}
}

func deploysAreTasksThatCanBeFoundAgain(c *trial) {
	label := c.name + strings.Repeat("x", 64-len(c.name))
	manifest := append(c.manifest("", nil), "# A comment, and a key of ours: ünï\ncoab_completion_marker: {epoq: \"1.10\"}\n"...)
	first := c.ended(director.Done, c.submitted(c.client.Deploy(c.ctx, label, manifest)))
	if first.ContextID != label || first.Deployment != c.deployment || !first.Changing || !first.Updating || first.InStep || first.SkippedIgnored {
		c.t.Errorf("the deploy ended as %+v", first)
	}
	mustEqual(c.t, "the saved manifest", string(manifest), c.saved())
	c.hasInstances("node/0")
	c.must(c.client.Cancel(c.ctx, first.ID)) // too late, which is no error
	c.ended(director.Done, first.ID)

	// A context id is only a label: the director runs whatever bears it.
	ids := []int{first.ID}
	idle := c.ended(director.Done, c.submitted(c.client.Deploy(c.ctx, label, append(manifest, "# again\n"...))))
	if idle.Updating || idle.Changing || !strings.HasSuffix(c.saved(), "# again\n") {
		c.t.Errorf("a deploy that changes no instance should only save its manifest: %+v", idle)
	}
	ids = append(ids, idle.ID)
	c.recreates(func() {
		ids = append(ids, c.ended(director.Done, c.submitted(c.client.Recreate(c.ctx, label, manifest))).ID)
	})
	ids = append(ids, c.ended(director.Done, c.submitted(c.client.RunErrand(c.ctx, label, c.deployment, "smoke"))).ID)
	ids = append(ids, c.ended(director.Done, c.submitted(c.client.Delete(c.ctx, label, c.deployment))).ID)
	if c.exists() {
		c.t.Error("the deployment is still there")
	}
	tasks, err := c.client.Tasks(c.ctx, label)
	c.must(err)
	mustEqual(c.t, "the tasks with the context id", ids, taskIDs(tasks))

	tasks, err = c.client.Deploys(c.ctx, c.deployment)
	c.must(err)
	mustEqual(c.t, "the deploys", ids[:3], taskIDs(tasks))

	disks, err := c.operator.OrphanDisks()
	c.must(err)
	disks = slices.DeleteFunc(disks, func(disk boshdirector.OrphanDiskResp) bool { return disk.DeploymentName != c.deployment })
	mustEqual(c.t, "the number of orphaned disks", 1, len(disks))
}

func aFailedFirstDeployLeavesADeployment(c *trial) {
	if progress := c.deploy(director.Failed, c.manifest("", parameters{"release": "9.9"})); progress.Changing || progress.Code != 30006 {
		c.t.Errorf("without its release, a deploy ended as %+v", progress)
	}
	if !c.exists() || c.saved() != "" {
		c.t.Fatal("there should be a deployment with no manifest")
	}
	_, err := c.client.Deploy(c.ctx, "", []byte("name: "+strings.ReplaceAll(c.deployment, "_", "-")))
	if refused, ok := errors.AsType[*director.RefusedError](err); !ok || refused.Code != 190009 {
		c.t.Errorf("a name that DNS spells alike gets %v", err)
	}

	c.scripts(simulator.Fault{At: simulator.Deploy, Reason: "1 of 1 pre-start scripts failed."})
	if progress := c.deploy(director.Failed, c.manifest("", parameters{"fail": "pre-start"})); !progress.Changing || !progress.InStep || c.saved() != "" {
		c.t.Errorf("among the machines, a deploy ended as %+v", progress)
	}
	c.hasInstances("node/0")
	c.ended(director.Done, c.submitted(c.client.Delete(c.ctx, "", c.deployment)))
	if c.exists() {
		c.t.Error("the deployment is still there")
	}
}

// slow is the seconds of a pre-start script that outlasts a director's wait for a lock, and its time to notice a cancel.
const slow = 45

func oneTaskRunsAtATimeUntilItIsCancelled(c *trial) {
	manifest := c.manifest("", parameters{"nodes": 2})
	c.deploy(director.Done, manifest)
	c.scripts(simulator.Fault{At: simulator.Deploy, Hold: true})
	task := c.submitted(c.client.Deploy(c.ctx, "", c.manifest("", parameters{"nodes": 2, "sleep": slow})))
	c.until(task, updating)
	c.hasInstances("node/0", "node/1") // which takes no lock
	running, err := c.client.RunningTasks(c.ctx, c.deployment)
	c.must(err)
	mustEqual(c.t, "the running tasks", []int{task}, taskIDs(running))

	for _, second := range []int{
		c.submitted(c.client.Deploy(c.ctx, "", manifest)),
		c.submitted(c.client.RunErrand(c.ctx, "", c.deployment, "smoke")),
		c.submitted(c.client.Delete(c.ctx, "", c.deployment)),
	} {
		if progress := c.ended(director.Failed, second); !progress.Locked() || progress.Changing {
			c.t.Errorf("a second task ended as %+v", progress)
		}
	}

	c.must(c.client.Cancel(c.ctx, task))
	c.must(c.client.Cancel(c.ctx, task))
	if progress := c.ended(director.Cancelled, task); !progress.Changing {
		c.t.Errorf("the cancelled task ended as %+v", progress)
	}
	mustEqual(c.t, "the saved manifest", string(manifest), c.saved())
	c.hasInstances("node/0", "node/1")
}

func errandsReportEachInstance(c *trial) {
	c.deploy(director.Done, c.manifest("varied", parameters{"nodes": 2, "smokeExit": 3}))
	var nodes []string
	for _, i := range c.instances() {
		if i.Group == "node" {
			nodes = append(nodes, "node/"+i.ID)
		}
	}
	c.scripts(simulator.Fault{At: simulator.Errand, Match: "smoke", ExitCode: 3})
	for chosen, want := range map[string][]string{"": nodes, "node": nodes, "node/1": nodes[1:], "node/first": {slices.Min(nodes)}} {
		codes := map[string]int{}
		progress := c.errand(director.Done, "smoke", strings.Fields(chosen)...)
		for _, result := range c.results(progress) {
			codes[result.Instance] = result.ExitCode
		}
		mustEqual(c.t, "the instances for "+chosen, slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(codes)))
		mustEqual(c.t, "the exit code", 3, codes[want[0]])
		mustEqual(c.t, "whether an instance was skipped", false, progress.SkippedByErrand)
	}
	c.contains(c.errand(director.Failed, "smoke", "node/7").Reason, "No instances match selection criteria")
	mustEqual(c.t, "the results from an instance that lacks the job", nil, c.results(c.errand(director.Done, "lone", "node/0")))
	c.contains(c.errand(director.Failed, "nothing").Reason, "Errand 'nothing' doesn't exist")

	// An errand's own machine is gone afterwards, and that is not being stopped.
	if results := c.results(c.errand(director.Done, "lone")); len(results) != 1 || results[0].ExitCode != 0 {
		c.t.Errorf("an errand on its own machine gave %+v", results)
	}
	c.hasInstances("apart/0", "node/0", "node/1")
}

func aDeployPassesOverIgnoredAndStoppedInstances(c *trial) {
	two := func(value string) []byte { return c.manifest("", parameters{"nodes": 2, "value": value}) }
	ranOnOne := func(progress director.Progress) {
		c.t.Helper()
		if results := c.results(progress); len(results) != 1 || !progress.SkippedByErrand {
			c.t.Errorf("the errand should say that it skipped an instance: %+v, %+v", progress, results)
		}
	}
	c.deploy(director.Done, two("first"))
	c.ignore("1", true)
	c.hasInstances("node/0", "node/1 ignored")
	if progress := c.deploy(director.Done, two("second")); !progress.SkippedIgnored {
		c.t.Errorf("the deploy gave no warning: %+v", progress)
	}
	ranOnOne(c.errand(director.Done, "smoke"))
	mustEqual(c.t, "the code of a refused delete", 190021, c.ended(director.Failed, c.submitted(c.client.Delete(c.ctx, "", c.deployment))).Code)
	c.ignore("1", false)

	c.set("node/1", "stopped")
	c.deploy(director.Done, two("third"))
	c.hasInstances("node/0", "node/1 stopped")
	c.contains(c.errand(director.Failed, "smoke").Reason, "is stopped, unable to run errand")
	c.errand(director.Done, "smoke", "node/0")

	c.set("node/1", "detached")
	c.deploy(director.Done, two("fourth"))
	c.hasInstances("node/0", "node/1 stopped")
	ranOnOne(c.errand(director.Done, "smoke"))
	c.set("node/0", "stopped")
	c.ended(director.Done, c.submitted(c.client.Delete(c.ctx, "", c.deployment)))
}

func uploadsAreChecked(c *trial) {
	url, sum := c.served("3.0")
	has := func() bool {
		releases, err := c.client.Releases(c.ctx)
		c.must(err)
		return slices.Contains(releases, director.Release{Name: c.prefix, Version: "3.0"})
	}
	mustEqual(c.t, "the code for a release's wrong checksum", 30015, c.ended(director.Failed, c.submitted(c.client.UploadRelease(c.ctx, url, checksum("")))).Code)
	// No stemcell is uploaded: the suite has none that an infrastructure would take.
	mustEqual(c.t, "the code for a stemcell's", 50007, c.ended(director.Failed, c.submitted(c.client.UploadStemcell(c.ctx, url, checksum("")))).Code)
	mustEqual(c.t, "whether the director has the release", false, has())
	for range 2 { // the second is harmless
		c.ended(director.Done, c.submitted(c.client.UploadRelease(c.ctx, url, sum)))
		mustEqual(c.t, "whether the director has the release", true, has())
	}
}
