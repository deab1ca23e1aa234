package pipeline

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestLifeOfAnInstance(t *testing.T) {
	for name, secretsRepo := range map[string]string{"two repositories": "secrets.git", "one repository": "templates.git"} {
		t.Run(name, func(t *testing.T) {
			s := newSiteWith(t, secretsRepo)
			s.run(s.worker())
			s.awaitReport("a", s.create("a", withErrands), completion.Succeeded)
			updated := s.update("a", withParameters(map[string]any{"size": json.Number("2")}))
			s.equal("marker", s.awaitReport("a", updated, completion.Succeeded).Deployed, updated)
			s.equal("manifest", s.secret(s.reader.Paths("r_a").Manifest), s.sim.Manifest("r_a"))

			s.equal("present", s.awaitReport("a", s.delete("a"), completion.Succeeded).Present(), false)
			s.equal("deployments", len(s.sim.Deployments()), 0)
			s.amend("a", buried)
			s.await("the report to be pruned", func() bool { return s.actual("a").Report.Epoq.IsZero() })
			s.wantTasks("deploy done", "errand smoke done", "errand warm done", "deploy done", "errand smoke done", "errand warm done", "errand backup done", "delete done")
		})
	}
}

func TestQuickDeployIsTwoCommitsOfTheRenderedManifest(t *testing.T) {
	s := newSite(t)
	epoq := s.create("a")
	before := s.git("templates.git", "rev-parse", "main")
	s.must(s.once())
	s.must(s.once())
	s.wantTasks("deploy done")
	s.equal("history", s.history(), []string{"Claim deploy of r_a at epoq " + epoq.String(), "Report succeeded deploy of r_a at epoq " + epoq.String()})
	s.equal("templates", s.git("templates.git", "rev-parse", "main"), before)
	rendered, err := ci.New(s.worker().checks).Render(t.Context(), "a")
	s.must(err)
	s.equal("posted", s.sim.Manifest("r_a"), string(rendered))
}

func TestAwkwardStringsArriveIntact(t *testing.T) {
	s := newSite(t)
	parameters := map[string]any{}
	for n, text := range []string{"1,000", ":sym", "yEs", "0x_", "1e3", "1.10", "0755", "2024-01-02", "2024-01-02 03:04:05", "12:30", "~", "", " a ", "a: b # c", "é\n\t\"ü\"", "<<", "deployment_name"} {
		parameters[fmt.Sprint("value", n)], parameters["key"+fmt.Sprint(n)] = text, map[string]any{strings.ReplaceAll(text, "<<", "<"): "x"}
	}
	s.deployed("a", withParameters(parameters))
	s.equal("parameters", s.sim.Resolved("r_a")["coab_completion_marker"].(map[string]any)["parameters"], parameters)
}

func TestFailedDeployIsReportedAndWaitsForANewEpoq(t *testing.T) {
	s := newSite(t)
	const said = "'redis/5f3c-11 (0)' is not running after update. Review 10.0.0.7 of r_other with hunter2-password"
	s.sim.Inject(simulator.Fault{At: simulator.Deploy, Deployment: "r_a", Times: 1, Reason: said})
	failed := s.create("a", withParameters(map[string]any{"password": "hunter2-password"}))
	s.create("b")
	err := s.once()
	s.contains("error", err, "instance a", "did not start")
	s.lacks("error", err, "instance b", "hunter2")

	actual := s.actual("a")
	s.equal("failure file", actual.Failed, failed)
	s.equal("manifest", actual.HasManifest, false)
	s.equal("reason", actual.Report.Reason, "instance redis/0 did not start.")
	s.equal("detail", actual.Report.Detail, said)
	s.equal("manifest tried", s.secret(s.reader.Paths("r_a").Failure), s.sim.Tasks()[actual.Report.Task-1].Manifest)
	s.contains("log", &s.log, "10.0.0.7", fmt.Sprint("task=", actual.Report.Task))
	s.lacks("log and history", s.log.String()+s.git("secrets.git", "log", "main"), "hunter2")

	s.must(s.once())
	s.equal("tasks", len(s.tasks()), 2)
	again := s.update("a")
	s.must(s.once())
	actual = s.actual("a")
	s.equal("after the retry", []any{actual.Deployed, actual.HasFailure}, []any{again, false})
}

func TestMarkerOnTheDirectorIsNotSuccess(t *testing.T) {
	for name, c := range map[string]struct {
		fault  simulator.Fault
		reason string
		tasks  []string
	}{
		"post-deploy script": {
			simulator.Fault{At: simulator.PostDeploy, Reason: "1 of 2 post-deploy scripts failed. Failed Jobs: redis."},
			"a post-deploy script failed.", []string{"deploy error"},
		},
		"errand": {
			simulator.Fault{At: simulator.Errand, Match: "smoke", ExitCode: 3, Reason: "token=abcdef"},
			"the errand smoke exited with code 3.", []string{"deploy done", "errand smoke done"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.sim.Inject(c.fault)
			epoq := s.create("a", withErrands)
			err := s.once()
			s.contains("error", err, c.reason)
			s.contains("director's manifest", s.sim.Manifest("r_a"), epoq.String())
			actual := s.actual("a")
			s.equal("result", []any{actual.HasManifest, actual.Failed, actual.Report.Reason}, []any{false, epoq, c.reason})
			s.contains("detail", actual.Report.Detail, c.fault.Reason)
			s.lacks("log and error", fmt.Sprint(&s.log, err), "abcdef")
			s.wantTasks(c.tasks...)
		})
	}
}

func TestBrokenInstancesDoNotBlockOthers(t *testing.T) {
	s := newSite(t)
	s.place(newRecord("thief"), newRecord("broken"), newRecord("report"), newRecord("good"))
	s.write(s.templates,
		root+"/r_thief/template/z-operators.yml", "- {type: replace, path: /name, value: r_good}\n",
		root+"/r_broken/template/r_broken.yml", "name: ((parameters.size))\n",
		".epoq/instances/00/junk.json", "{")
	s.write(s.secrets, s.reader.Paths("r_report").Report, `{"format": 3}`)
	p := s.worker()
	p.parallel = 1
	s.contains("error", s.onceWith(p), "instance thief", "instance broken", "instance report", "junk.json")
	s.wantTasks("deploy done")
	s.equal("owner", work.MarkerOf([]byte(s.sim.Manifest("r_good"))).Foreign(&record.Record{InstanceID: "other"}), `its marker is that of instance "good"`)
	s.contains("reason", s.actual("broken").Report.Reason, "parameters.size")
	s.lacks("reason", s.actual("thief").Report.Reason, "r_good")
	s.equal("newer report", s.secret(s.reader.Paths("r_report").Report), `{"format": 3}`)
}

func TestUploads(t *testing.T) {
	const (
		stemcellSource = `"1.721", url: "https://files.invalid/bosh-stemcell-1.721-warden-ubuntu-jammy-go_agent.tgz", sha1: aa`
		releaseSource  = `"17.0.0", url: "https://files.invalid/redis-17.0.0.tgz", sha1: bb`
	)
	needing := func(s *site, stemcell, release string) {
		s.write(s.templates, modelPath, strings.NewReplacer(`"1.720"`, stemcell, `"16.0.0"`, release).Replace(model))
	}
	t.Run("once for all instances", func(t *testing.T) {
		s := newSite(t)
		needing(s, stemcellSource, releaseSource)
		s.place(newRecord("a"), newRecord("b"), newRecord("c"))
		s.must(s.once())
		s.wantTasks("upload done", "upload done", "deploy done", "deploy done", "deploy done")
		s.equal("checksums", s.sim.Tasks()[0].Checksum+s.sim.Tasks()[1].Checksum, "aabb")
	})
	t.Run("no source", func(t *testing.T) {
		s := newSite(t)
		needing(s, `"1.721"`, `"17.0.0", url: "https://files.invalid/redis-17.0.0.tgz"`)
		s.create("a")
		s.contains("error", s.once(), "the director lacks stemcell ubuntu-jammy/1.721 and release redis/17.0.0.")
	})
	t.Run("failure", func(t *testing.T) {
		s := newSite(t)
		needing(s, `"1.720"`, releaseSource)
		s.sim.Inject(simulator.Fault{At: simulator.Upload, Reason: "cannot reach files.invalid"})
		s.create("a")
		s.contains("error", s.once(), "cannot reach")
		s.equal("reason", s.actual("a").Report.Reason, "the release redis/17.0.0 could not be uploaded.")
		s.wantTasks("upload error")
	})
	t.Run("another version at the URL", func(t *testing.T) {
		s := newSite(t)
		needing(s, `"1.720"`, strings.Replace(releaseSource, "17.0.0", "18.0.0", 1))
		s.create("a")
		s.contains("error", s.once(), "lacks release redis/18.0.0")
		s.wantTasks("upload done", "deploy error")
	})
}

func TestUpdateWaitsForTheOlderTask(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	s.create("a", withErrands)
	p := s.worker()
	s.run(p)
	s.awaitTask("deploy processing")
	newer := s.update("a")
	s.tip(p.source.Stores.Templates)
	s.wantTasks("deploy processing")
	lift()
	actual := s.awaitReport("a", newer, completion.Succeeded)
	s.equal("files", []any{actual.Deployed, actual.HasFailure}, []any{newer, false})
	s.wantTasks("deploy done", "deploy done", "errand smoke done", "errand warm done")
}

func TestStageIsCommittedOnlyOnChange(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	epoq := s.create("a")
	p := s.worker()
	p.timing.stage = 200 * time.Millisecond
	s.run(p)
	s.await("the stage", func() bool { return s.actual("a").Report.Stage == "updating instance" })
	commits, polls := len(s.history()), len(s.sim.Requests(simulator.DirectorRequest))
	s.await("more polls", func() bool { return len(s.sim.Requests(simulator.DirectorRequest)) > polls+20 })
	lift()
	s.awaitReport("a", epoq, completion.Succeeded)
	s.equal("commits", len(s.history()), commits+1)
}

func TestParallelIsABound(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	s.place(newRecord("a"), newRecord("b"), newRecord("c"))
	p := s.worker()
	p.parallel = 2
	s.run(p)
	s.await("two deploys and many polls", func() bool { return len(s.tasks()) >= 2 && len(s.sim.Requests(simulator.DirectorRequest)) > 80 })
	s.wantTasks("deploy processing", "deploy processing")
	lift()
	s.await("the third", func() bool { return len(s.tasks()) == 3 })
}

func TestLinkedInstanceFollowsItsModel(t *testing.T) {
	s := newSite(t)
	s.place(newRecord("pinned"), newRecord("a", linked))
	p := s.worker() // one for all, so that its cache is tested
	s.must(s.onceWith(p))
	s.amend("a", func(r *record.Record) { succeeded(r); r.History = r.History.With(r.Desired, record.Succeeded) })
	after := func(text string, tasks int) error {
		t.Helper()
		s.write(s.templates, modelPath, text)
		err := s.onceWith(p)
		s.must(s.onceWith(p))
		s.equal("tasks", len(s.tasks()), tasks)
		return err
	}
	s.must(after("# only a comment\n"+model, 2))
	s.must(after(model+"tags: {v: two}\n", 3))
	s.contains("manifest", s.secret(s.reader.Paths("r_a").Manifest), "v: two")
	s.lacks("pinned manifest", s.sim.Manifest("r_pinned"), "v: two")

	s.sim.Inject(simulator.Fault{At: simulator.Deploy, Times: 1, Reason: "no"})
	s.contains("error", after(model+"tags: {v: three}\n", 4), "instance a")
	s.contains("manifest", s.secret(s.reader.Paths("r_a").Manifest), "v: two")
	s.contains("error", after("[", 4), "cannot be rendered")
	s.must(after(model+"tags: {v: two}\n", 5))
	s.equal("failure file", s.actual("a").HasFailure, false)
}

func TestAnEditOfALinkedModelIsNotDeployedWithValuesThatHaveFailed(t *testing.T) {
	s := newSite(t)
	s.deployed("a", linked)
	s.amend("a", func(r *record.Record) { r.History = r.History.With(r.Desired, record.Succeeded) })
	s.sim.Inject(simulator.Fault{At: simulator.Compile, Times: 1, Reason: "no"})
	s.update("a", func(r *record.Record) { r.Desired.Parameters = map[string]any{"size": "large"} })
	s.contains("error", s.once(), "instance a")
	s.write(s.templates, modelPath, model+"tags: {v: two}\n")
	s.must(s.once())
	s.equal("tasks", len(s.tasks()), 2)
}
