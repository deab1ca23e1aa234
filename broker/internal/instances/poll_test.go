package instances_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func TestPollsFollowTheDeploy(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	token := r.Put("i1").Token()
	for _, sent := range []string{token, "", "invented", "%7B%22a%22", "delete-0"} {
		if waiting := r.Poll("i1", sent, completion.InProgress, "Waiting for the pipeline"); waiting.Header.Get("Retry-After") != "10" {
			t.Errorf("Retry-After is %q", waiting.Header.Get("Retry-After"))
		}
	}
	r.Report("i1", completion.InProgress, "Updating instance")
	r.Poll("i1", token, completion.InProgress, "Updating instance")
	r.Report("i1", completion.Failed, "no\x1b[2J space\nleft")
	r.Lacks(r.Poll("i1", token, completion.Failed, "no [2J space left").Text, "instance_usable", "update_repeatable")
	r.Deploy("i1")
	r.Poll("i1", token, completion.Succeeded)
}

func TestAReplicaWithNothingCachedAnswersAnOldToken(t *testing.T) {
	w := brokertest.NewWorld(t)
	token := w.Idle().Put("i1").Token()
	w.Deploy("i1")
	w.Idle().PollNow("i1", token).Is(http.StatusOK, "succeeded")
}

func TestAStaleReplicaLooksAgainBeforeItSaysNo(t *testing.T) {
	w := brokertest.NewWorld(t)
	other, r := w.Idle(), w.Idle()
	r.Sync()
	create := other.Put("i1").Token()
	r.PollNow("i1", "").Is(http.StatusOK, "in progress")

	w.Deploy("i1")
	w.Pass(31 * time.Minute)
	r.PollNow("i1", create).Is(http.StatusOK, "succeeded")

	update := other.Patch("i1", brokertest.Named("sales")).Token()
	r.PollNow("i1", update).Is(http.StatusOK, "in progress")

	// Its secrets are newer than its templates, so the marker seems to be another's.
	w.Deploy("i1")
	other.Finish("i1", other.Patch("i1", brokertest.Named("stock")))
	_, err := r.Fleet.Stores.Secrets.Refresh(t.Context())
	w.Must(err)
	r.PollNow("i1", "").Is(http.StatusOK, "succeeded")
}

func TestLatePollsGetTheirOwnOperationsAnswer(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	create := r.Put("i1").Token()
	r.Deploy("i1")
	failed := r.Patch("i1", brokertest.Named("a")).Token()
	r.Report("i1", completion.Failed, "disk full")
	running := r.Patch("i1", brokertest.Named("b")).Token()
	r.Poll("i1", create, completion.Succeeded)
	r.Poll("i1", failed, completion.Failed, "disk full")
	r.Poll("i1", running, completion.InProgress)
	for n := range 10 {
		r.Deploy("i1")
		r.Patch("i1", brokertest.Named(fmt.Sprint("name", n))).Token()
	}
	if kept := len(r.Record("i1").Operations); kept != 10 {
		t.Errorf("the record keeps %d operations", kept)
	}
}

func TestASuccessOutlivesTheSecretsRepository(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Ready("i1")
	r.Recorded("i1")
	r.Remove(r.Secrets, "coab-depls")
	r.Pass(time.Hour)
	r.Poll("i1", "", completion.Succeeded)
	r.Get("i1").Is(http.StatusOK)
}

func TestPollsDoNotReachGit(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("ready")
	r.Put("creating").Token()
	r.Put("failed").Token()
	r.FailDeploy("failed")
	r.Poll("failed", "", completion.Failed)
	var requests atomic.Int32
	r.Fault(func(w http.ResponseWriter, request *http.Request, git http.Handler) {
		requests.Add(1)
		git.ServeHTTP(w, request)
	})
	for range 10 {
		r.PollNow("ready", "").Is(http.StatusOK, "succeeded")
		r.PollNow("creating", "").Is(http.StatusOK, "in progress")
		r.PollNow("failed", "").Is(http.StatusOK, "failed")
	}
	if n := requests.Load(); n != 0 {
		t.Errorf("polls made %d requests to git", n)
	}
}

func TestWhileGitIsUnreachable(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Ready("ready")
	r.Ready("deleting")
	deletion := r.Delete("deleting").Token()
	creation := r.Put("creating").Token()
	r.Recorded("ready")
	r.Sync()
	lift := r.Refuse(".git")
	r.Pass(time.Hour)

	r.PollNow("ready", "").Is(http.StatusOK, "succeeded")
	r.Get("ready").Is(http.StatusOK)
	r.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK)
	r.Send(http.MethodGet, "/readyz", "").Is(http.StatusOK)
	r.PollNow("creating", creation).Is(http.StatusOK, "in progress")
	r.PollNow("deleting", deletion).Is(http.StatusOK, "in progress")
	for _, answer := range []brokertest.Response{
		r.Put("new"), r.Put("ready"), r.Patch("ready", brokertest.Named("x")), r.Delete("ready"), r.Delete("unknown"),
		r.Get("unknown"), r.PollNow("unknown", ""), r.PollNow("ready", "update-9.1"), r.Bind("ready", "b1"), r.Unbind("ready", "b1"),
	} {
		r.Lacks(answer.Is(http.StatusServiceUnavailable).Text, "127.0.0.1", ".git")
	}
	r.Contains(r.Put("new").Header.Get("Retry-After"), "10")

	lift()
	r.Poll("creating", creation, completion.Failed, "Timed out")
}

func TestOneUnreadableFileAffectsOneInstance(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Ready("good")
	r.Put("record").Token()
	token := r.Put("manifest").Token()
	path := strings.TrimSpace(r.Git(brokertest.TemplatesRepo, "grep", "-l", `"instance_id": "record"`, "main", "--", ".epoq"))
	r.Write(r.Templates, strings.TrimPrefix(path, "main:"), `{"format": 4}`)
	r.Write(r.Secrets, r.Paths("manifest").Manifest, "coab_completion_marker: [\n")

	r.Poll("manifest", token, completion.InProgress)
	for _, answer := range []brokertest.Response{r.PollNow("record", ""), r.Get("record"), r.Delete("record"), r.Put("record")} {
		r.Lacks(answer.Is(http.StatusInternalServerError).Text, ".epoq")
	}
	r.Finish("good", r.Patch("good", brokertest.Named("sales")))
	r.Recorded("good")
	r.Contains(r.Log.String(), "record.json", "needs a newer Epoq", "d_manifest.yml")
}
