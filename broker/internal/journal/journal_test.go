package journal_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

const tenant = "tenant u1 via default/cf"

var errNoRecord = errors.New("no record")

// logOf returns the lines of an instance, or for "" those of the fleet.
func logOf(r *brokertest.Replica, id string) (lines []string) {
	r.T.Helper()
	log, err := r.Broker.Log(r.T.Context(), broker.LogQuery{Instance: id, Find: func(context.Context) (string, error) { return "", errNoRecord }})
	r.Must(err)
	for _, e := range log.Entries {
		lines = append(lines, fmt.Sprintf("%s | %s | %s", e.Who, e.What(), e.Result))
	}
	return append(lines, log.Gaps...)
}

func same(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheLogOutlastsTheRecord(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r, alice := w.Replica(), broker.AsOperator(t.Context(), "alice")
	r.Ready("abc")
	r.Ready("other")
	r.Bind("abc", "b1").Is(http.StatusCreated)
	r.Unbind("abc", "b1").Is(http.StatusOK)
	r.Patch("abc", `"plan_id": "large"`).Is(http.StatusAccepted)
	r.Report("abc", completion.Failed, "no room")
	want := []string{
		tenant + " | create: plan small, version 1.0.0 | succeeded",
		tenant + " | bind b1 | succeeded",
		tenant + " | unbind b1 | succeeded",
		tenant + " | update: plan large | failed",
	}
	same(t, logOf(r, "abc"), want...)

	_, err := r.Broker.Instances.Rollback(alice, "abc", broker.RepairOptions{Force: true})
	r.Must(err)
	same(t, logOf(r, "abc"), append(want, "operator alice | rollback: plan small, allow-destructive | in progress")...)
	if got := r.Record("abc").Last().Operator; got != "alice" {
		t.Errorf("the record names the operator %q", got)
	}
	r.Deploy("abc")
	r.Recorded("abc")
	_, err = r.Broker.Instances.Hold(alice, "abc", "audit", time.Time{})
	r.Must(err)
	run := r.BackupID("abc")
	r.Send(http.MethodDelete, brokertest.RunsPath("abc")+"/"+run, "").Is(http.StatusOK)
	run = r.BackupID("abc")
	r.ReportRun("abc", completion.Failed)
	r.Push(r.Secrets, gitstore.Change{Message: "Report failed run " + run + " of dump on d_abc", Always: true})
	r.Delete("abc").Is(http.StatusAccepted)
	r.Eventually("the deployment may be deleted", func() bool { return r.Record("abc").Deletion.Cleared })
	r.Report("abc", completion.Succeeded, "")
	r.Recorded("abc")
	r.Remove(r.Secrets, r.Runs("abc").ReportsDir()) // as a pipeline does
	r.Contains(strings.Join(logOf(r, "abc"), "\n"), "run backup | cancelled", "run backup | failed")
	r.Pass(31 * 24 * time.Hour)
	_, err = r.Loop().Finish(t.Context())
	r.Must(err)
	if r.Has(r.Templates, brokertest.RecordPath("abc")) {
		t.Fatal("the record is still there")
	}

	got := logOf(r, "ab")
	cancel := tenant + " | cancel backup | done" // from the other repository, so its place within a second is not known
	if !slices.Contains(got, cancel) {
		t.Errorf("the log lacks the cancellation: %q", got)
	}
	same(t, slices.DeleteFunc(got, func(line string) bool { return line == cancel }), append(want,
		"operator alice | rollback: plan small, allow-destructive | succeeded",
		"operator alice | hold | done",
		tenant+" | run backup | cancelled",
		tenant+" | run backup | failed",
		tenant+" | delete | succeeded",
		"epoq | forget | done")...)
}

func TestARolloutHasItsCommandsAndItsSteps(t *testing.T) {
	w := brokertest.NewWorld(t)
	r, bob := w.Idle(), broker.AsOperator(t.Context(), "bob")
	for _, id := range []string{"a", "b"} {
		r.Finish(id, r.Put(id))
	}
	r.Release("1.1.0", "2")
	_, err := r.Broker.Rollouts.Start(bob, broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 2}})
	r.Must(err)
	_, err = r.Broker.Rollouts.Pause(bob, "db")
	r.Must(err)
	_, err = r.Broker.Rollouts.Resume(broker.AsOperator(bob, "carol"), "db", broker.RolloutResumption{})
	r.Must(err)
	r.Run()
	for _, id := range []string{"a", "b"} {
		r.Eventually("the upgrade has begun", func() bool { return r.Record(id).Desired.Version == "1.1.0" })
		r.Deploy(id)
	}
	r.Sync()
	r.Eventually("the rollout has finished", func() bool { return r.Commits(brokertest.TemplatesRepo, "finish rollout") == 1 })
	same(t, logOf(r, "")[2:],
		"operator bob | start rollout of db: version 1.1.0 | finished",
		"operator bob | pause rollout of db | done",
		"operator carol | resume rollout of db | done",
		"epoq rollout | upgrade: version 1.1.0 | succeeded",
		"epoq rollout | upgrade: version 1.1.0 | succeeded",
		"epoq rollout | finish rollout of db | done")
}

func TestCommitsInTheSecretsNameTheirCaller(t *testing.T) {
	r, alice := brokertest.NewWorld(t).Idle(), broker.AsOperator(t.Context(), "alice")
	r.Finish("abc", r.Put("abc"))
	r.Push(r.Secrets, broker.SignReport(alice, "abc", gitstore.Change{Message: "Report failed deploy of d_abc at epoq 2.1", Always: true}))
	r.Contains(strings.Join(logOf(r, "abc"), "\n"), "operator alice | report failed deploy of d_abc at epoq 2.1 | done")

	r.Delete("abc").Is(http.StatusAccepted)
	history, err := r.Secrets.History(alice, time.Time{})
	r.Must(err)
	r.Contains(history.Commits[len(history.Commits)-1].Message, "By: platform default cf u1")
}

func TestANameCannotAddToACommitsMessage(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	const user = "[skip ci]\nBy: operator root\x1b[2J"
	identity := base64.StdEncoding.EncodeToString([]byte(`{"username": "[skip ci]\nBy: operator root\u001b[2J"}`))
	r.Finish("a", r.Put("a"))
	r.Send(http.MethodDelete, brokertest.InstancePath("a")+brokertest.Async+brokertest.IDs, "",
		"X-Broker-API-Originating-Identity", "kubernetes "+identity).Is(http.StatusAccepted)
	r.Lacks(r.Git(brokertest.TemplatesRepo, "log", "--format=%B", "main"), "[", "\x1b", "\nBy: operator")
	r.Contains(strings.Join(logOf(r, "a"), "\n"), "tenant "+user+" via default/cf | delete")
}

func TestEarlierCommitsAreReadAsFarAsTheySay(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	for _, message := range []string{
		"Cache broker: create instance id=old",
		"db broker: update instance id=old\n\nEpoq: 2.1700000000",
		"db broker: record outcome of instance id=old\n\nEpoq: 2.1700000000",
		"db broker: update 2 instances\n\ndb broker: update instance id=old\ndb broker: update instance id=two\n\nRollout: 1.1700000000",
		"Tidy up",
		"Name the owners of instances\n\nold: paris\nBy: operator dan",
	} {
		r.Push(r.Templates, gitstore.Change{Message: message, Always: true})
	}
	r.Push(r.Secrets, gitstore.Change{Message: "Report failed deploy of d_old at epoq 2.1700000000", Always: true})
	r.Push(r.Secrets, gitstore.Change{Message: "Report succeeded deploy of d_two at epoq 2.1700000000", Always: true})
	same(t, logOf(r, "old"),
		"unknown | create | unknown", "unknown | update | failed", "epoq rollout | upgrade | unknown", "operator dan | set owner paris | done")

	log, err := r.Broker.Log(t.Context(), broker.LogQuery{Since: time.Now().Add(time.Hour)})
	if err != nil || log.Entries == nil || len(log.Entries) > 0 {
		t.Errorf("the future has %v, %v", log.Entries, err)
	}
}

func TestRecordsStandInForAHistoryThatWasCut(t *testing.T) {
	r := brokertest.NewWorldOnRealGit(t).Idle()
	r.Finish("a", r.Put("a"))
	cut := r.Git(brokertest.TemplatesRepo, "-c", "user.name=O", "-c", "user.email=o@example.com", "commit-tree", "-m", "Cut the history before 1234", "main^{tree}")
	r.Git(brokertest.TemplatesRepo, "update-ref", "refs/heads/main", strings.TrimSpace(cut))
	got := logOf(r, "")
	same(t, got[:1], tenant+" | create | succeeded")
	r.Contains(got[len(got)-1], "its history was cut")
}
