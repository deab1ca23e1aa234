package pipeline

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestDeleteDuringCreateNeverLooksAbsentEarly(t *testing.T) {
	s := newSite(t)
	s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	s.create("a", withErrands)
	s.run(s.worker())
	s.awaitTask("deploy processing")
	claimed := s.git("secrets.git", "rev-parse", "main")
	s.equal("present", s.awaitReport("a", s.delete("a"), completion.Succeeded).Present(), false)
	s.wantTasks("deploy cancelled", "delete done")
	s.equal("deployments", len(s.sim.Deployments()), 0)

	paths := s.reader.Paths("r_a")
	for _, commit := range strings.Fields(s.git("secrets.git", "rev-list", claimed+"..main~1")) {
		failure := s.git("secrets.git", "ls-tree", commit, paths.Failure)
		if report := s.git("secrets.git", "show", commit+":"+paths.Report); failure == "" && !strings.Contains(report, "in progress") {
			t.Errorf("the deployment looks absent at %s: %s", commit, report)
		}
	}
}

func TestDeleteOfWhatNeverDeployed(t *testing.T) {
	s := newSite(t)
	s.sim.Inject(simulator.Fault{At: simulator.Deploy, Reason: "no"})
	s.create("failed", withErrands)
	s.contains("error", s.once(), "instance failed")
	s.create("untouched", withErrands)
	epoqs := map[string]completion.Epoq{"failed": s.delete("failed"), "untouched": s.delete("untouched", succeeded)}
	s.must(s.once())
	for id, epoq := range epoqs {
		actual := s.actual(id)
		s.equal(id, []any{actual.Present(), actual.Report.Says(epoq, completion.Succeeded)}, []any{false, true})
	}
	s.wantTasks("deploy error", "delete done")
}

func TestFailedPreDeleteErrandKeepsTheDeployment(t *testing.T) {
	s := newSite(t)
	s.deployed("a", func(r *record.Record) { r.Settings.Errands.PreDelete = []string{"backup"} })
	s.sim.Inject(simulator.Fault{At: simulator.Errand, ExitCode: 1})
	s.delete("a")
	s.contains("error", s.once(), "the errand backup exited with code 1.")
	s.must(s.once())
	s.wantTasks("deploy done", "errand backup done")
	s.equal("manifest", s.actual("a").HasManifest, true)
}

func TestDeleteThatTheTenantTakesForDoneIsRetried(t *testing.T) {
	s := newSite(t)
	s.deployed("a", func(r *record.Record) { r.Settings.Errands.PreDelete = []string{"backup"} })
	s.sim.Inject(simulator.Fault{At: simulator.Delete, Times: 1, Reason: "CPI error: disk busy"})
	epoq := s.delete("a", succeeded)
	s.contains("error", s.once(), "disk busy")

	report := s.actual("a").Report
	report.At = report.At.Add(-10 * time.Second) // the wait before the first retry
	data, err := report.Encode()
	s.must(err)
	s.write(s.secrets, s.reader.Paths("r_a").Report, string(data))
	s.must(s.once())
	s.equal("confirmed", s.actual("a").Report.Says(epoq, completion.Succeeded), true)
	s.wantTasks("deploy done", "errand backup done", "delete error", "delete done")
}

func TestDeleteThatTimesOutIsCancelled(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.sim.Inject(simulator.Fault{At: simulator.Delete, Hold: true})
	epoq := s.delete("a")
	s.run(s.worker())
	s.awaitTask("delete processing")
	s.amend("a", func(r *record.Record) { lastOf(r).Deadline = time.Now().Add(time.Second) })
	actual := s.awaitReport("a", epoq, completion.Failed)
	s.contains("reason", actual.Report.Reason, "timed out")
	s.equal("manifest", actual.HasManifest, true)
	s.wantTasks("deploy done", "delete cancelled")
}

func TestDeleteThatFinishedUnwatchedIsReportedAsDone(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	lift := s.sim.Inject(simulator.Fault{At: simulator.Delete, Hold: true})
	epoq := s.delete("a")
	stop := s.run(s.worker())
	s.awaitTask("delete processing")
	stop()
	s.amend("a", overdue)
	lift()
	s.awaitTask("delete done")
	s.must(s.once())
	s.equal("confirmed", s.actual("a").Report.Says(epoq, completion.Succeeded), true)
}

func TestDeleteWithdrawnAfterTheClaimIsNotSubmitted(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.delete("a")
	var first sync.Once
	hook := func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/secrets.git/git-receive-pack" {
			first.Do(func() { s.amend("a", func(r *record.Record) { lastOf(r).Outcome = completion.Failed }) })
		}
		return false
	}
	s.onRequest.Store(&hook)
	p := s.worker()
	p.timing.stale = time.Hour
	s.contains("error", s.onceWith(p), "withdrawn")
	s.wantTasks("deploy done")
}

func TestEmptyRepositoriesDeleteNothing(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.deployed("b")
	s.amend("b", succeeded)
	for _, emptied := range []string{"templates.git", "secrets.git"} {
		s.git(emptied, "update-ref", "-d", "refs/heads/main")
		s.must(s.once())
	}
	s.wantTasks("deploy done", "deploy done")
}

func TestRewoundRepositoriesOverwriteNothing(t *testing.T) {
	mark := func(s *site) (rewind func(repos ...string)) {
		tips := map[string]string{}
		for _, repo := range []string{"templates.git", "secrets.git"} {
			tips[repo] = s.git(repo, "rev-parse", "main")
		}
		return func(repos ...string) {
			for _, repo := range repos {
				s.git(repo, "update-ref", "refs/heads/main", tips[repo])
			}
		}
	}
	t.Run("to before a deploy", func(t *testing.T) {
		s := newSite(t)
		s.create("a")
		rewind := mark(s)
		newer := s.update("a")
		s.must(s.once())
		rewind("templates.git")
		s.must(s.once())
		rewind("secrets.git")
		s.contains("error", s.once(), "supersedes")
		s.equal("marker in git", s.actual("a").Deployed, newer)
		s.wantTasks("deploy done")
	})
	t.Run("to a delete of an earlier life", func(t *testing.T) {
		s := newSite(t)
		s.create("a")
		s.delete("a", succeeded)
		rewind := mark(s)
		s.update("a")
		s.must(s.once())
		rewind("templates.git", "secrets.git")
		s.contains("error", s.once(), "supersedes")
		s.wantTasks("deploy done")
	})
	t.Run("losing only the result", func(t *testing.T) {
		s := newSite(t)
		epoq := s.create("a", withErrands)
		rewind := mark(s)
		s.must(s.once())
		rewind("secrets.git")
		s.must(s.once())
		s.equal("marker in git", s.actual("a").Deployed, epoq)
		s.wantTasks("deploy done", "errand smoke done", "errand warm done")
	})
}

// byHand deploys a manifest as an operator would.
func (s *site) byHand(manifest string) {
	s.Helper()
	id, err := s.worker().director.Deploy(s.Context(), "by-hand", []byte(manifest))
	s.must(err)
	s.await("the deploy by hand", func() bool { return s.sim.Tasks()[id-1].State == "done" })
}

func TestMarkerOfCOABIsTakenOver(t *testing.T) {
	s := newSite(t)
	s.byHand("name: r_a\ncoab_completion_marker: {instance_id: a, context: {space_guid: s1}}\n")
	epoq := s.deployed("a")
	s.equal("marker", s.actual("a").Deployed, epoq)
}

func TestDeleteThatLosesToOneByHandHasSucceeded(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	epoq := s.delete("a")
	s.sim.Inject(simulator.Fault{At: simulator.Delete, Times: 1, Reason: "no"})
	lift := s.sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: "GET /tasks/2", Hold: true})
	s.run(s.worker())
	s.awaitTask("delete error")
	_, err := s.worker().director.Delete(t.Context(), "by-hand", "r_a")
	s.must(err)
	s.awaitTask("delete done")
	lift()
	s.awaitReport("a", epoq, completion.Succeeded)
}

func TestAnotherOwnersDeploymentIsLeftAlone(t *testing.T) {
	for name, manifest := range map[string]string{
		"no marker":        "name: r_a\n",
		"another tenant":   "name: r_a\ncoab_completion_marker: {epoq: \"1.1\", instance_id: a, context: {organization_guid: o1, space_guid: claimedElsewhere}}\n",
		"another instance": "name: r_a\ncoab_completion_marker: {epoq: \"9.1\", instance_id: claimedElsewhere, parameters: {password: theirs}}\n",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.byHand(manifest)
			s.create("a", withErrands)
			s.contains("deploy", s.once(), "not this instance's")
			s.delete("a")
			s.contains("delete", s.once(), "not this instance's")
			actual := s.actual("a")
			s.lacks("reason", actual.Report.Reason, "claimedElsewhere")
			s.equal("their manifest in git", actual.HasManifest, false)
			s.wantTasks("deploy done")
		})
	}
}
