package pipeline

import (
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

// failsWith runs a pipeline, and checks the failure that it reports for the instance a.
func (s *site) failsWith(obstacle completion.Obstacle, parts ...string) {
	s.Helper()
	s.contains("error", s.once(), "failed")
	report := s.actual("a").Report
	s.equal("state and obstacle", []string{string(report.State), string(report.Obstacle)}, []string{"failed", string(obstacle)})
	s.contains("report and log", report.Reason+" "+report.Detail+s.log.String(), parts...)
}

func TestAnOlderInstanceIsNotCalledDeletedUntilItsDirectorIsKnown(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.write(s.secrets, s.reader.Paths("r_a").Report, "") // as after COA, or format 1
	manifest := s.sim.Manifest("r_a")
	s.must(s.sim.Remove("r_a"))
	s.delete("a")
	s.failsWith(completion.OtherDirector, "not known to be gone", "--deleted")

	s.must(s.sim.SetManifest("r_a", manifest))
	s.update("a")
	s.must(s.once())
	s.equal("director", s.actual("a").Report.Director, s.sim.UUID())
	s.must(s.sim.Remove("r_a"))
	epoq := s.delete("a")
	s.must(s.once())
	s.equal("deleted", s.actual("a").Report.Says(epoq, completion.Succeeded), true)
}

func TestAnInstanceThatIsIgnoredWhileItsTaskWaitsFailsTheDeploy(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	epoq := s.update("a")
	lift := s.sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: "POST /deployments", Hold: true})
	s.run(s.worker())
	s.awaitReport("a", epoq, completion.InProgress)
	s.must(s.sim.Ignore("r_a", "redis", true))
	lift()
	report := s.awaitReport("a", epoq, completion.Failed).Report
	s.equal("obstacle", report.Obstacle, completion.IgnoredInstances)
}

func TestADeleteWithIgnoredInstancesSaysSo(t *testing.T) {
	s := newSite(t)
	s.deployed("a", withErrands)
	s.must(s.sim.Ignore("r_a", "redis", true))
	s.delete("a")
	s.failsWith(completion.IgnoredInstances, "bosh -d r_a unignore")
	s.equal("deployments", s.sim.Deployments(), []string{"r_a"})
}

func TestNothingRetainedIsDeletedUntilTheDirectorsClockAgrees(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.sim.SetClock(func() time.Time { return time.Now().Add(-100 * time.Hour) })
	epoq := s.delete("a", succeeded, func(r *record.Record) { r.Deletion.RetainUntil = time.Now().Add(-time.Hour) })
	s.run(s.worker())
	s.await("the log to say why", func() bool { return strings.Contains(s.log.String(), "nothing is deleted until that agrees") })
	s.wantTasks("deploy done")
	findings, err := s.worker().checks.Compare(t.Context())
	s.must(err)
	s.contains("findings", findings, "clock", "differ by 100h")

	s.sim.SetClock(time.Now)
	s.awaitReport("a", epoq, completion.Succeeded)
}

func TestAnEditOfALinkedModelThatLosesADiskIsHeldBack(t *testing.T) {
	s := newSite(t)
	s.write(s.templates, modelPath, model+"  persistent_disk: 100\n")
	s.deployed("a", linked)
	s.write(s.templates, modelPath, model+"  persistent_disk: 10\n")
	s.failsWith(completion.DestructiveChange, "shrinks its persistent disk")
	s.wantTasks("deploy done")
	s.update("a")
	s.failsWith(completion.DestructiveChange, "--force")
	s.update("a", func(r *record.Record) { lastOf(r).Allow.Destructive = true })
	s.must(s.once())
	s.contains("manifest", s.sim.Manifest("r_a"), "persistent_disk: 10\n")
}

const teamAdmin = "bosh.teams.data.admin"

func TestAMissingScopeFailsTheWorkAndIsNamed(t *testing.T) {
	t.Parallel()
	for lacking, scopes := range map[string][]string{
		"bosh.releases.upload": {teamAdmin},
		"bosh.read":            {teamAdmin, "bosh.releases.upload"},
		"bosh.admin":           {"bosh.read"},
	} {
		t.Run(lacking, func(t *testing.T) {
			s := newSite(t)
			s.sim.SetScopes(scopes...)
			s.write(s.templates, modelPath, strings.Replace(model, `version: "16.0.0"`, `version: "17.0.0", url: "https://releases.example.com/redis-17.0.0.tgz", sha1: abc`, 1))
			s.create("a")
			s.failsWith(completion.MissingScope, lacking)
			s.lacks("reason", s.actual("a").Report.Reason, "bosh.")
			commits := len(s.history())
			s.must(s.once())
			s.equal("commits", len(s.history()), commits)
		})
	}
}

func TestATeamsClientCanDoAllButCancel(t *testing.T) {
	s := newSite(t)
	s.sim.SetScopes(teamAdmin)
	s.deployed("a", withErrands)
	s.update("a")
	s.must(s.once())

	lift := s.sim.Inject(simulator.Fault{At: simulator.Errand, Hold: true})
	epoq := s.delete("a")
	s.run(s.worker())
	s.awaitTask("errand backup processing")
	s.amend("a", func(r *record.Record) { lastOf(r).Outcome = completion.Failed })
	s.await("the log to say so", func() bool { return strings.Contains(s.log.String(), "cannot be cancelled") })
	lift()
	report := s.awaitReport("a", epoq, completion.Failed).Report
	s.contains("report", report.Reason+report.Detail, "could not be cancelled", "bosh.admin")

	s.awaitReport("a", s.delete("a"), completion.Succeeded)
}

func TestAnErrandThatPrintsTooMuchSaysSo(t *testing.T) {
	s := newSite(t)
	s.sim.Inject(simulator.Fault{At: simulator.Errand, Stdout: strings.Repeat("x", 3<<20)})
	s.create("a", withErrands)
	s.failsWith("", "printed more than the director accepts")
}

func TestAReleaseOfWhichTheDirectorHasNoLatestIsNamed(t *testing.T) {
	s := newSite(t)
	s.write(s.templates, modelPath, strings.Replace(model, `"16.0.0"`, "7.latest", 1))
	s.create("a")
	s.failsWith("", "redis/7.latest")
}

func TestANamedDiskThatMissedAnEditOfItsTypeIsNotDeployedOver(t *testing.T) {
	s := newSite(t)
	s.sim.SetDiskType("fast", 1024)
	s.write(s.templates, modelPath, model+"  persistent_disks: [{name: data, type: fast}]\n")
	s.deployed("a", linked)
	s.must(s.sim.Ignore("r_a", "redis", true))
	s.sim.SetDiskType("fast", 2048)
	task, err := s.worker().director.Deploy(t.Context(), "", []byte(s.sim.Manifest("r_a")))
	s.must(err)
	s.await("the deploy by hand", func() bool {
		byHand, err := s.worker().director.Task(t.Context(), task)
		return err == nil && byHand.State.Finished()
	})
	s.must(s.sim.Ignore("r_a", "redis", false))
	s.update("a")
	s.failsWith(completion.DestructiveChange, "skipped an ignored instance")
	s.equal("orphaned disks", len(s.sim.OrphanedDisks()), 0)
}

func TestAnotherCIWithNoDirectorDoesNotRenderOverNamedDisks(t *testing.T) {
	s := newSite(t)
	s.write(s.templates, modelPath, model+"  persistent_disks: [{name: data, type: fast}]\n")
	s.deployed("a", linked)
	s.update("a")
	checker := s.worker().checks
	_, err := ci.New(checker).RenderGuarded(t.Context(), "a")
	s.must(err)
	checker.Director = nil
	_, err = ci.New(checker).RenderGuarded(t.Context(), "a")
	s.contains("the refusal", err, "cloud config", "no director is configured")
}
