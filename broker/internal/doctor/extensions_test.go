package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

// backups starts a replica whose service has a backup with more keys, and one instance.
func backups(t *testing.T, keys string) *brokertest.Replica {
	r := brokertest.NewWorld(t).Idle(withConsole)
	r.Set(`extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump` + keys + `}]`)
	r.Ready("i1")
	return r
}

func backUp(r *brokertest.Replica, state completion.State) (run string) {
	r.T.Helper()
	run = r.BackupID("i1")
	r.ReportRun("i1", state)
	return run
}

// backupIs checks the health of i1's backup, and that doctor has one finding, with each of parts, or none.
func backupIs(r *brokertest.Replica, health string, parts ...string) {
	r.T.Helper()
	findings, err := r.Broker.Doctor.Examine(r.T.Context(), 0)
	r.Must(err)
	var lines []string
	for _, f := range findings {
		if f.Kind != "unfinished" { // no loop runs
			lines = append(lines, f.InstanceID+" "+string(f.Kind)+": "+f.String()+" | "+f.Output)
		}
	}
	if len(lines) != min(len(parts), 1) {
		r.T.Fatalf("the findings are %q", lines)
	}
	r.Contains(strings.Join(lines, ""), parts...)
	detail, err := r.Broker.Doctor.Show(r.T.Context(), "i1")
	r.Must(err)
	var shown []string
	for _, e := range detail.Extensions {
		shown = append(shown, string(e.Health))
	}
	if strings.Join(shown, " ") != health {
		r.T.Fatalf("the backup is %q, want %q", shown, health)
	}
}

func TestAFailureStandsUntilASuccess(t *testing.T) {
	r := backups(t, "")
	r.Pass(1000 * time.Hour)
	backupIs(r, "new")
	run := backUp(r, completion.Failed)
	backupIs(r, "failed", "i1 run-failed: The latest run of backup, "+run, "no success on record", "`epoq action run i1 backup --wait`", "| the disk is full")
	r.Contains(r.Scrape(), `epoq_extension_instances{extension="backup",service="db",state="failed"} 1`,
		`epoq_extension_instances{extension="backup",service="db",state="ok"} 0`, `epoq_findings{kind="run-failed"} 1`)
	visit(r, "/ui/").Is(http.StatusOK, "The latest run of backup", "<pre>the disk is full")
	visit(r, "/ui/instances/i1").Is(http.StatusOK, "Last success: none on record", "<pre>the disk is full")

	backUp(r, completion.Cancelled)
	backUp(r, completion.InProgress)
	backupIs(r, "failed", run)
	r.Pass(time.Hour)
	backupIs(r, "failed", "timed out")
	r.ReportRun("i1", completion.Succeeded)
	backupIs(r, "ok")

	backUp(r, completion.Failed)
	r.Delete("i1").Token()
	backupIs(r, "")
}

func TestTheLastSuccessAndFailureOutliveTheHistory(t *testing.T) {
	r := backups(t, "")
	backUp(r, completion.Succeeded)
	success, failure := backUp(r, completion.Succeeded), backUp(r, completion.Failed)
	for range 11 {
		backUp(r, completion.Cancelled)
	}
	backupIs(r, "failed", failure, "Its last success was at", "| the disk is full")
	detail, err := r.Broker.Doctor.Show(t.Context(), "i1")
	r.Must(err)
	if e := detail.Extensions[0]; e.LastSuccess.ID != success || e.LastFailure.ID != failure || len(detail.Runs) != 12 {
		t.Fatalf("got %+v and %+v, among %d runs", e.LastSuccess, e.LastFailure, len(detail.Runs))
	}
	backUp(r, completion.Succeeded)
	backUp(r, completion.Succeeded)
	detail, err = r.Broker.Doctor.Show(t.Context(), "i1")
	r.Must(err)
	if detail.Extensions[0].LastFailure.ID != failure || len(detail.Runs) != 11 {
		t.Fatalf("got %+v, among %d runs", detail.Extensions[0].LastFailure, len(detail.Runs))
	}
}

func TestASuccessIsDueWithinMaxAge(t *testing.T) {
	r := backups(t, ", max_age: 26h")
	r.Put("never-deployed").Token()
	r.Report("never-deployed", completion.Failed, "no disk")
	r.Pass(25 * time.Hour)
	backupIs(r, "new")
	r.Pass(2 * time.Hour)
	backupIs(r, "overdue", "i1 run-overdue: A successful run of backup is overdue. It has no success on record")
	backUp(r, completion.Succeeded)
	r.Pass(25 * time.Hour)
	backUp(r, completion.Cancelled)
	backupIs(r, "ok")
	r.Pass(2 * time.Hour)
	r.BackupID("i1")
	backupIs(r, "overdue", "Its last success was at")
}

func TestWithoutMaxAgeASuccessIsDueByTheSecondTick(t *testing.T) {
	first := time.Now().UTC().Add(2 * time.Hour)
	r := backups(t, fmt.Sprintf(`, schedule: "%d %d * * *"`, first.Minute(), first.Hour()))
	backUp(r, completion.Succeeded)
	r.Pass(26*time.Hour - 10*time.Minute)
	backupIs(r, "ok")
	r.BackupID("i1")
	r.Pass(20 * time.Minute)
	backupIs(r, "ok") // that run may yet succeed
	r.ReportRun("i1", completion.Cancelled)
	backupIs(r, "overdue", "run-overdue")
}

func TestRunsThatCannotBeReadAreNotGood(t *testing.T) {
	r := backups(t, "")
	backUp(r, completion.Succeeded)
	backUp(r, completion.Succeeded)
	runs := r.Runs("i1")
	r.Write(r.Secrets, runs.ReportPath(runs.Last), "{")
	const unknown = `epoq_extension_instances{extension="backup",service="db",state="unknown"} 1`
	backupIs(r, "unknown", "i1 unreadable: "+runs.ReportPath(runs.Last))
	r.Contains(r.Scrape(), unknown)

	r.Write(r.Templates, strings.Replace(brokertest.RecordPath("i1"), "instances", "runs", 1), "{")
	backupIs(r, "unknown", "i1 unreadable: .epoq/runs")
	r.Garble("i1")
	r.Sync()
	r.Contains(r.Scrape(), unknown)
}
