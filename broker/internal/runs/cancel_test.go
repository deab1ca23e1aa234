package runs_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestADeleteWaitsForARun(t *testing.T) {
	for name, secrets := range map[string]string{"two repositories": brokertest.SecretsRepo, "one repository": brokertest.TemplatesRepo} {
		t.Run(name, func(t *testing.T) {
			w := brokertest.NewWorldWith(t, secrets)
			w.Set(brokertest.ErrandExtensions)
			r := w.Replica()
			r.Ready("i1")
			run := r.BackupID("i1")
			token := r.Delete("i1").Token()
			getRun(r, "i1", run).Is(http.StatusOK, `"state":"pending"`)
			if rec := r.Record("i1"); rec.Last().Epoq.Supersedes(r.Runs("i1").Epoq) {
				t.Error("pipelines would take the run for overtaken")
			}
			w.ReportRun("i1", completion.InProgress)
			w.Pass(20 * time.Minute)
			r.Poll("i1", token, completion.InProgress, "such as a backup")
			if due, _ := r.Loop().Due(); len(due) > 0 || !r.Enabled("i1") {
				t.Fatalf("the delete goes on during the run: %v", due)
			}
			w.ReportRun("i1", completion.Succeeded)
			r.Sync()
			r.Eventually("the delete is cleared", func() bool { return r.Record("i1").Deletion.Cleared })
			w.Pass(20 * time.Minute) // the wait has not used up its timeout
			r.Poll("i1", token, completion.InProgress)
			w.Report("i1", completion.Succeeded, "")
			r.Await("i1", token, completion.Succeeded)
			getRun(r, "i1", run).Is(http.StatusNotFound)

			r.Ready("i1")
			r.Send(http.MethodGet, brokertest.RunsPath("i1"), "").Is(http.StatusOK, `{"runs":[]}`)
			getRun(r, "i1", run).Is(http.StatusNotFound)
			if again := r.BackUp("i1").Is(http.StatusAccepted, `"pending"`).Field("id"); !strings.HasPrefix(again, "2.") {
				t.Errorf("the ids start again, at %s", again)
			}
		})
	}
}

func TestAChildsDeleteWaitsOnlyForItsParentsEarlierRun(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	w.WithChildren(brokertest.OwnDeployment)
	r := w.Idle()
	r.Ready("parent")
	r.Finish("child", r.PutChild("child", "parent"))
	r.BackupID("parent")
	token := r.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Token()
	r.Poll("child", token, completion.InProgress, "such as a backup")
	w.ReportRun("parent", completion.Succeeded)
	r.BackupID("parent")
	_, err := r.Broker.Doctor.Repair(t.Context())
	if r.Must(err); !r.Record("child").Deletion.Cleared {
		t.Error("a later run keeps the child waiting")
	}
}

// The claim lands after the broker has seen the run pending, just ahead of its push.
func TestAClaimThatOvertakesACancellationWins(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r := w.Idle()
	r.Ready("i1")
	overtaken := func(cancel func(run string) brokertest.Response) brokertest.Response {
		run := r.BackupID("i1")
		claim := sync.OnceValue(func() bool { return w.ReportRun("i1", completion.InProgress) })
		lift := w.Fault(func(rw http.ResponseWriter, request *http.Request, git http.Handler) {
			if strings.Contains(request.URL.Path, "git-receive-pack") {
				claim()
			}
			git.ServeHTTP(rw, request)
		})
		answer := cancel(run)
		lift()
		getRun(r, "i1", run).Is(http.StatusOK, `"state":"in progress"`)
		w.ReportRun("i1", completion.Succeeded)
		getRun(r, "i1", run).Is(http.StatusOK, `"state":"succeeded"`)
		return answer
	}
	overtaken(func(run string) brokertest.Response { return cancelBackup(r, "i1", run) }).Is(http.StatusUnprocessableEntity, "ConcurrencyError")
}

func TestADeleteThatGitRefusesCancelsNothing(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r := w.Idle()
	r.Ready("i1")
	run, before := r.BackupID("i1"), r.Tips()
	w.Refuse(brokertest.PushesTo(brokertest.TemplatesRepo))
	r.Delete("i1").Is(http.StatusServiceUnavailable)
	getRun(r, "i1", run).Is(http.StatusOK, `"state":"pending"`)
	if r.Tips() != before {
		t.Error("git changed")
	}
}
