package pipeline

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

func (s *site) runs(id string) *record.Runs {
	s.Helper()
	runs, err := s.reader.Runs(s.tip(s.templates), id)
	s.must(err)
	return runs
}

// request asks for a run as the broker does, with or without a record of the instance.
func (s *site) request(id, errand string, timeout time.Duration) completion.Epoq {
	s.Helper()
	runs, now := s.runs(id), time.Now()
	runs.InstanceID, runs.Deployment, runs.Service, runs.Organization, runs.Space = id, "r_"+id, "redis", "o1", "s1"
	if rec, _ := s.reader.Record(s.templates.Snapshot(), id); rec != nil {
		runs.Epoq = rec.Last().Epoq
	}
	runs.Add(record.RunRequest{ID: completion.Next(now, runs.Last), Extension: "x", Errand: errand, Requested: now, Deadline: now.Add(timeout)})
	s.putRuns(runs)
	return runs.Last
}

func (s *site) putRuns(runs *record.Runs) {
	s.Helper()
	var edits templates.Edits
	s.must(edits.PutRuns(runs))
	s.commit(s.templates, edits)
}

func (s *site) runReport(id string, run completion.Epoq) completion.RunReport {
	s.Helper()
	report, err := (&record.Runs{Deployment: "r_" + id}).Report(s.tip(s.secrets), run)
	s.must(err)
	return report
}

func (s *site) cancel(id string, run completion.Epoq) {
	s.Helper()
	var edits templates.Edits
	s.must(edits.PutRunReport(s.tip(s.secrets), s.runs(id), completion.RunReport{Report: completion.Report{Epoq: run, Action: completion.Run, State: completion.Cancelled}}))
	s.commit(s.secrets, edits)
}

func TestRunsAndTheirResults(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	before := s.actual("a")
	good := s.request("a", "smoke", time.Hour)
	s.must(s.once())
	report := s.runReport("a", good)
	s.equal("report", []any{report.State, report.ExitCode, report.Output, report.Started.IsZero()}, []any{completion.Succeeded, new(0), "Ran smoke\n", false})

	s.sim.Inject(simulator.Fault{At: simulator.Errand, Times: 1, ExitCode: 7, Reason: strings.Repeat("é", 9000) + " disk full"})
	bad := s.request("a", "smoke", time.Hour)
	s.contains("error", s.once(), "exited with code 7")
	report = s.runReport("a", bad)
	s.equal("report", []any{report.State, report.ExitCode, len(report.Output) <= work.MaxOutput}, []any{completion.Failed, new(7), true})
	s.contains("output", report.Output, "…é", "disk full")
	s.lacks("log", s.log.String(), "disk full")

	s.request("a", "unknown", time.Hour)
	s.contains("error", s.once(), "does not exist")
	s.cancel("a", s.request("a", "warm", time.Hour))
	s.must(s.once())
	s.request("a", "warm", -time.Second)
	s.must(s.once())
	s.equal("the deploy's files", s.actual("a"), before)

	s.request("a", "warm", time.Hour)
	s.delete("a") // as a broker does whose clock has passed the deadline
	s.must(s.once())
	s.wantTasks("deploy done", "errand smoke done", "errand smoke done", "errand unknown error", "delete done")
	s.amend("a", buried)
	s.must(s.once())
	s.lacks("files", s.git("secrets.git", "ls-tree", "-r", "--name-only", "main"), "r_a")
}

func TestARunHappensOnceAcrossCrashes(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	for n, fault := range []simulator.Fault{
		{At: simulator.Errand, Hold: true},
		{At: simulator.DirectorRequest, Match: "POST /deployments", Hold: true, After: true},
	} {
		lift := s.sim.Inject(fault)
		run := s.request("a", "backup", time.Hour)
		kill := s.spawn()
		s.await("the errand's task", func() bool { return len(s.tasks()) == 2+n })
		kill()
		lift()
		stop, stopRival := s.run(s.worker()), s.run(s.worker())
		s.await("the result", func() bool { return s.runReport("a", run).State == completion.Succeeded })
		stop()
		stopRival()
		s.contains("output", s.runReport("a", run).Output, fmt.Sprint("backup b", n+1))
	}
	s.wantTasks("deploy done", "errand backup done", "errand backup done")
}

func TestACancellationThatOvertakesAClaimWins(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	run := s.request("a", "backup", time.Hour)
	hook := func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/secrets.git/git-receive-pack" {
			s.onRequest.Store(nil)
			s.cancel("a", run)
		}
		return false
	}
	s.onRequest.Store(&hook)
	s.must(s.once())
	s.equal("state", s.runReport("a", run).State, completion.Cancelled)
	s.wantTasks("deploy done")
}

func TestARunHoldsUpNoDeployAndStopsAtItsDeadline(t *testing.T) {
	s := newSite(t)
	s.deployed("a")
	s.sim.Inject(simulator.Fault{At: simulator.Errand, Hold: true})
	run := s.request("a", "backup", time.Hour)
	p := s.worker()
	p.parallel = 1
	s.run(p)
	s.awaitTask("errand backup processing")
	s.awaitReport("b", s.create("b"), completion.Succeeded)

	runs := s.runs("a")
	runs.Requests[0].Deadline = time.Now()
	s.putRuns(runs)
	s.await("the result", func() bool { return s.runReport("a", run).Final() })
	s.contains("reason", s.runReport("a", run).Reason, "timed out")
	s.wantTasks("deploy done", "errand backup cancelled", "deploy done")
}

func TestOnlyRunsServesWhatCOABDeployed(t *testing.T) {
	s := newSite(t)
	manifest := func(id, marked string) string {
		return strings.NewReplacer("((deployment_name))", "r_"+id, "((parameters))", "{}").Replace(model) + "coab_completion_marker: {instance_id: " + marked + "}\n"
	}
	s.byHand(manifest("old", "old"))
	s.byHand(manifest("taken", "another"))
	s.create("waiting")
	before := work.IDOf(s.tip(s.secrets), root)
	runs := map[string]completion.Epoq{}
	for _, id := range []string{"old", "taken", "absent"} {
		runs[id] = s.request(id, "backup", time.Hour)
	}
	s.contains("error", s.onceWith(s.worker().OnlyRuns()), "not this instance's", "not deployed")
	s.equal("state", s.runReport("old", runs["old"]).State, completion.Succeeded)
	s.wantTasks("deploy done", "deploy done", "errand backup done")
	s.equal("COA's directory", work.IDOf(s.tip(s.secrets), root), before)
}

func TestAnotherCIsRuns(t *testing.T) {
	c := newOutsideCI(t)
	c.deployed("a")
	run := c.request("a", "backup", time.Hour)
	asked := ci.Work{InstanceID: "a", Deployment: "r_a", Action: completion.Run, Run: run, Errands: []string{"backup"}}
	c.equal("work", c.pending(), []ci.Work{asked})
	c.must(c.commands.ClaimRun(t.Context(), "a", run))
	c.contains("second claim", c.commands.ClaimRun(t.Context(), "a", run), "do not run it")
	asked.Claimed = true
	c.equal("work", c.pending(), []ci.Work{asked})
	impatient := c.worker()
	impatient.timing.lease = 0
	c.must(c.onceWith(impatient))
	c.wantTasks("deploy done")

	for range 2 {
		c.must(c.commands.ReportRun(t.Context(), "a", run, ci.RunOutcome{ExitCode: new(0), Output: "done"}))
	}
	c.contains("another result", c.commands.ReportRun(t.Context(), "a", run, ci.RunOutcome{Failed: "no"}), "nothing was written")
	c.equal("after the report", []any{c.runReport("a", run).Output, c.pending()}, []any{"done", []ci.Work{}})

	run = c.request("a", "backup", time.Hour)
	c.cancel("a", run)
	c.contains("claim", c.commands.ClaimRun(t.Context(), "a", run), "cancelled")
	c.contains("report", c.commands.ReportRun(t.Context(), "a", run, ci.RunOutcome{ExitCode: new(0)}), "cancelled")
	c.contains("claim", c.commands.ClaimRun(t.Context(), "a", c.request("a", "backup", -time.Second)), "timed out")
	c.contains("claim", c.commands.ClaimRun(t.Context(), "b", run), "no such run")
}

func TestHostedChildrenAreNoWork(t *testing.T) {
	c := newOutsideCI(t)
	child := newRecord("child", func(r *record.Record) {
		r.Desired.Frozen, r.Parent = "", record.Parent{InstanceID: "a", Deployment: "r_a"}
		r.History = r.History.With(r.Desired, record.Succeeded)
		begin(r, record.Delete)
		r.Deletion.Cleared = true
	})
	var edits templates.Edits
	c.must(edits.PutRecord(child))
	c.commit(c.templates, edits)
	c.equal("work", c.pending(), []ci.Work{})
	c.amend("child", overdue)
	findings, err := c.worker().checks.Compare(t.Context())
	c.must(err)
	c.equal("findings", len(findings), 0)
}
