package instances_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

func TestDeleteFromRequestToTombstone(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Ready("i1")
	r.Bind("i1", "b1").Is(http.StatusCreated)
	r.Send(http.MethodDelete, brokertest.InstancePath("i1")+brokertest.Async+"&service_id=other&plan_id=small", "").Is(http.StatusBadRequest, "another service")
	token := r.Send(http.MethodDelete, brokertest.InstancePath("i1")+brokertest.Async+"&service_id=db-service&plan_id=unheard-of", "", "X-Broker-API-Originating-Identity", "").Token()
	if r.Enabled("i1") || r.Has(r.Templates, r.Paths("i1").Dir) || !r.Record("i1").DeletionRequested(time.Now()) {
		t.Fatal("the instance is not dismantled when the request is answered")
	}
	r.Poll("i1", token, completion.InProgress)

	r.Report("i1", completion.Succeeded, "")
	r.Poll("i1", token, completion.Succeeded)
	r.Eventually("the deletion is on record", func() bool { return !r.Record("i1").Deletion.Gone.IsZero() })
	view, err := r.Fleet.Fresh(t.Context())
	r.Must(err)
	view.Regressions() // the watch for restores sees the tombstone, as it would within a month
	r.Pass(29 * 24 * time.Hour)
	r.Poll("i1", "", completion.Succeeded)
	if text := r.Delete("i1").Is(http.StatusGone).Text; text != "{}\n" {
		t.Errorf("410 has the body %s", text)
	}

	r.Pass(2 * 24 * time.Hour)
	r.Eventually("the tombstone is gone", func() bool { return !r.Has(r.Templates, ".epoq/instances") && !r.Has(r.Templates, ".epoq/bindings") })
	r.PollNow("i1", token).Is(http.StatusGone)
	r.PollNow("i1", "").Is(http.StatusNotFound)
}

func TestDeleteOfWhatNeverDeployed(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	create := r.Put("i1").Token()
	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)
	r.Poll("i1", create, completion.Failed, "Stopped")
	// Machines may be left all the same, so it stays the pipeline's work, however late.
	if !r.Record("i1").DeletionRequested(time.Now().Add(90 * 24 * time.Hour)) {
		t.Error("the deployment is not left for the pipeline to delete")
	}
}

func TestDeleteWaitsForAClaimedDeploy(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Put("i1").Token()
	r.Report("i1", completion.InProgress, "compiling")
	token := r.Delete("i1").Token()
	r.Poll("i1", token, completion.InProgress)
	r.Report("i1", completion.Succeeded, "")
	r.Poll("i1", token, completion.Succeeded)
}

func TestAFailedDeleteIsWithdrawn(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*brokertest.Replica){
		"disk is busy": func(r *brokertest.Replica) { r.Report("i1", completion.Failed, "disk is busy") },
		"Timed out":    func(r *brokertest.Replica) { r.Pass(31 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			r := brokertest.NewWorld(t).Replica()
			r.Ready("i1", brokertest.Parameters(`{"size":4}`))
			token := r.Delete("i1").Token()
			fail(r)
			r.Lacks(r.Poll("i1", token, completion.Failed, name, `"instance_usable":true`).Text, "update_repeatable")
			r.Recorded("i1")
			if r.Record("i1").DeletionRequested(time.Now()) {
				t.Error("the record still asks for the deletion")
			}
			r.Finish("i1", r.Patch("i1"))
			if !r.Enabled("i1") {
				t.Error("the deployment is not enabled again")
			}
			r.Get("i1").Is(http.StatusOK, `"size":4`)
			r.Poll("i1", token, completion.Failed)
		})
	}
}

func TestADeleteThatOutlivesItsTimeout(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Ready("i1")
	token := r.Delete("i1").Token()
	r.Report("i1", completion.InProgress, "stopping")
	r.Pass(31 * time.Minute)
	r.Recorded("i1")
	r.Poll("i1", token, completion.Failed)
	r.Patch("i1").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	r.Report("i1", completion.Succeeded, "")
	r.Patch("i1").Is(http.StatusNotFound)
	r.Delete("i1").Is(http.StatusGone)
}

func TestRetainDeleted(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Set("retain_deleted: 72h")
	r.Ready("i1", brokertest.Parameters(`{"size":4}`))
	undelete := func(id string) string {
		if _, err := r.Broker.Instances.Undelete(t.Context(), id, broker.RepairOptions{}); err != nil {
			return err.Error()
		}
		return "done"
	}
	r.Contains(undelete("i1")+undelete("unknown"), "it is ready, not deleted", "no record")

	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)
	if r.Enabled("i1") || r.Record("i1").DeletionRequested(time.Now()) {
		t.Fatal("a retained deployment is enabled, or is to be deleted")
	}
	r.Put("i1").Is(http.StatusConflict, "still kept")
	r.Contains(undelete("i1"), "done")
	r.Deploy("i1")
	r.Get("i1").Is(http.StatusOK, `"size":4`)
	if !r.Enabled("i1") {
		t.Error("the deployment is not enabled again")
	}

	r.Delete("i1").Token()
	r.Pass(73 * time.Hour)
	r.Contains(undelete("i1"), "retention ended")
	r.Eventually("the deployment is to be deleted", func() bool { return r.Record("i1").DeletionRequested(r.Now()) })
}

func TestOneRepositoryForBoth(t *testing.T) {
	r := brokertest.NewWorldWith(t, brokertest.TemplatesRepo).Replica()
	r.Write(r.Templates, "coab-depls/db/enable-deployment.yml", "---\n") // the model's own deployment
	r.Ready("i1")
	r.Finish("i1", r.Patch("i1", brokertest.Plan("large")))
	token := r.Delete("i1").Token()
	if got := r.Git(brokertest.TemplatesRepo, "ls-tree", "--name-only", "main:coab-depls/d_i1"); got != "d_i1.yml\n" {
		t.Errorf("a dismantled instance has the files:\n%s", got)
	}
	r.Poll("i1", token, completion.InProgress)
	r.Report("i1", completion.Succeeded, "")
	r.Poll("i1", token, completion.Succeeded)
}

func TestALiveDeploymentIsNeverCalledGone(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("i1")
	wrongBranch := w.Idle(func(o *broker.Options) {
		var err error
		o.Templates, err = gitstore.New(gitstore.Options{URL: w.URL + "/" + brokertest.TemplatesRepo, Branch: "mian"})
		w.Must(err)
	})
	wrongBranch.Delete("i1").Is(http.StatusServiceUnavailable)
	wrongBranch.PollNow("i1", "delete-2.1").Is(http.StatusServiceUnavailable)

	w.Write(w.Templates, "services/renamed.yml", w.Read(w.Templates, brokertest.ServiceFile))
	w.Idle(func(o *broker.Options) { o.Reader = templates.NewReader("coab-depls", []string{"renamed"}) }).Delete("i1").Is(http.StatusInternalServerError)

	w.Remove(w.Templates, "services/renamed.yml", ".epoq/instances", w.Paths("i1").Dir)
	r.Delete("i1").Is(http.StatusInternalServerError)
	w.Remove(w.Secrets, w.Paths("i1").Enable)
	r.Delete("i1").Is(http.StatusGone)
}

func TestADeleteIsWithdrawnBeforeItsTimeoutIsTold(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	ahead := w.Idle(func(o *broker.Options) { o.Now = func() time.Time { return w.Now().Add(time.Hour) } })
	r.Ready("i1")
	ahead.Poll("i1", r.Delete("i1").Token(), completion.Failed, "Timed out")
	if r.Record("i1").DeletionRequested(w.Now()) {
		t.Error("a pipeline with the right clock would still delete it")
	}
}
