package instances_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func beginRedeploy(r *brokertest.Replica, id string) {
	r.T.Helper()
	_, err := r.Broker.Instances.Redeploy(r.T.Context(), id, broker.RepairOptions{})
	r.Must(err)
}

func TestADeleteWaitsForAnUpdateThatThePlatformDoesNotKnowOf(t *testing.T) {
	t.Parallel()
	for outcome, end := range map[completion.State]func(*brokertest.Replica){
		completion.Succeeded: func(r *brokertest.Replica) { r.Deploy("i1") },
		completion.Failed:    func(r *brokertest.Replica) { r.Report("i1", completion.Failed, "no disk") },
	} {
		t.Run(string(outcome), func(t *testing.T) {
			r := brokertest.NewWorld(t).Idle()
			r.Ready("i1")
			r.Bind("i1", "b1").Is(http.StatusCreated)
			beginRedeploy(r, "i1")
			r.Unbind("i1", "b1").Is(http.StatusOK)
			token := r.Delete("i1").Token()
			if again := r.Delete("i1").Token(); again != token {
				t.Errorf("a repeat has the operation %s, and not %s", again, token)
			}
			if rec := r.Record("i1"); rec.Last().Kind != record.Update || !r.Enabled("i1") {
				t.Fatal("a pipeline would give up the update")
			}
			r.Poll("i1", token, completion.InProgress, "will be deleted when the update")

			end(r)
			r.Sync()
			r.Poll("i1", token, completion.InProgress)
			r.Bind("i1", "b2").Is(http.StatusUnprocessableEntity, "deleting")
			r.Patch("i1", brokertest.Named("other")).Is(http.StatusUnprocessableEntity, "deleting")
			_, err := r.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{})
			r.FailsWith(err, "updating")

			r.World.Replica().Sync() // any replica goes on from git
			r.Eventually("the deployment is to be deleted", func() bool { return r.Record("i1").DeletionRequested(r.Now()) })
			if update := r.Record("i1").Operations[1]; update.Outcome != outcome {
				t.Errorf("the update is on record as %+v", update)
			}
			r.Report("i1", completion.Succeeded, "")
			r.Sync()
			r.Await("i1", token, completion.Succeeded)
		})
	}
}

func TestAQueuedDeleteHasTheGuardsOfAnyOther(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 72h")
	w.WithChildren(brokertest.OwnDeployment)
	r := w.Replica()
	r.Ready("i1")
	r.Finish("c1", r.PutChild("c1", "i1"))
	beginRedeploy(r, "i1")
	r.Delete("i1").Is(http.StatusUnprocessableEntity, "has children")

	r.Ready("i2")
	beginRedeploy(r, "i2")
	token := r.Delete("i2").Token()
	r.PutChild("c2", "i2").Is(http.StatusBadRequest, "being deleted")
	r.Pass(31 * time.Minute) // the update times out
	r.Await("i2", token, completion.Succeeded)
	if left := r.Record("i2").Deletion.RetainUntil.Sub(r.Now()); left < 71*time.Hour+50*time.Minute {
		t.Errorf("the deployment is retained for %s", left)
	}
}

func TestAQueuedDeleteDoesNotStartOnceThePlatformMayHaveGivenUp(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	beginRedeploy(r, "i1")
	token := r.Delete("i1").Token()
	r.Deploy("i1")
	r.Pass(8 * 24 * time.Hour)
	r.Run()
	r.Await("i1", token, completion.Failed)
	r.Poll("i1", token, completion.Failed, "Nothing was deleted")
	r.Bind("i1", "b1").Is(http.StatusCreated)
	if !r.Enabled("i1") {
		t.Error("the deployment is disabled")
	}
}

func TestAQueuedDeleteFailsIfCOAWouldLeaveOutItsErrands(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Edit(brokertest.ServiceFile, "maintenance_info: {version: 1.0.0}\n", "")
	r.Ready("i1")
	beginRedeploy(r, "i1")
	token := r.Delete("i1").Token()
	r.Set("errands: {pre_delete: [final-backup]}")
	r.Deploy("i1")
	r.Run()
	r.Await("i1", token, completion.Failed)
	r.Poll("i1", token, completion.Failed, "Nothing was deleted")
}
