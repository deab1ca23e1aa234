package instances_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

func skipPreDelete(r *brokertest.Replica, id string) broker.Deletion {
	r.T.Helper()
	plan, err := r.Broker.Instances.PlanDelete(r.T.Context(), id, lifecycle.Skips{PreDelete: true})
	r.Must(err)
	deletion, err := r.Broker.Instances.Delete(r.T.Context(), plan)
	r.Must(err)
	if left := r.Record(id).Settings.Errands.PreDelete; len(left) > 0 || !slices.Equal(deletion.Skipped, []string{"dump"}) {
		r.T.Fatalf("it skips %v, and the record has %v", deletion.Skipped, left)
	}
	return deletion
}

func TestTheOperatorTakesOverAPlatformsDelete(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("errands: {pre_delete: [dump]}")
	r := w.Idle()
	r.Ready("i1")
	token := r.Delete("i1").Token()
	skipPreDelete(r, "i1")
	r.Poll("i1", token, completion.InProgress)

	// The skip is for that delete alone.
	r.Report("i1", completion.Failed, "the disk is busy")
	token = r.Delete("i1").Token()
	skipPreDelete(r, "i1")
	r.Report("i1", completion.Succeeded, "")
	r.Poll("i1", token, completion.Succeeded)
	r.Delete("i1").Is(http.StatusGone)
}

func TestTheOperatorsDeleteKeepsARetention(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("errands: {pre_delete: [dump]}\nretain_deleted: 1h")
	r := w.Replica()
	r.Ready("kept")
	r.Ready("stuck")
	r.Delete("kept").Token()
	token := r.Delete("stuck").Token()
	r.Recorded("stuck")

	until := r.Record("kept").Deletion.RetainUntil
	if deletion := skipPreDelete(r, "kept"); !deletion.RetainUntil.Equal(until) || r.Record("kept").DeletionRequested(r.Now()) {
		t.Fatalf("the retention ends at %s", deletion.RetainUntil)
	}
	_, err := r.Broker.Instances.Undelete(t.Context(), "kept", broker.RepairOptions{})
	if r.Must(err); len(r.Record("kept").Settings.Errands.PreDelete) == 0 {
		t.Error("an instance that is brought back has lost its errand")
	}

	w.Pass(61 * time.Minute)
	r.Eventually("the retention has ended", func() bool { return r.Record("stuck").Deletion.Cleared })
	r.Report("stuck", completion.Failed, "the errand dump failed.")
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	r.Must(err)
	r.Contains(findings[len(findings)-1].String(), "`epoq delete stuck --skip-pre-delete`")
	deletion := skipPreDelete(r, "stuck")
	r.Poll("stuck", token, completion.Succeeded)
	if status, err := r.Broker.Instances.DeleteOutcome(t.Context(), "stuck", deletion.Epoq); status.State != completion.InProgress || !r.Record("stuck").DeletionRequested(r.Now()) {
		t.Errorf("the deployment's deletion is %v (%v)", status, err)
	}
}

func TestTheOperatorsDeleteHasTheGuardsOfAnyOther(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.WithChildren(brokertest.OwnDeployment)
	r := w.Idle()
	r.Ready("parent")
	plan, err := r.Broker.Instances.PlanDelete(t.Context(), "parent", lifecycle.Skips{})
	r.Must(err)
	r.Finish("child", r.PutChild("child", "parent"))
	_, err = r.Broker.Instances.Delete(t.Context(), plan)
	r.FailsWith(err, "has children")
	r.Patch("parent", brokertest.Plan("large")).Token()
	_, err = r.Broker.Instances.Delete(t.Context(), plan)
	r.FailsWith(err, "another operation meanwhile")
	for id, says := range map[string]string{"parent": "it is updating", "nobody": "no record"} {
		_, err = r.Broker.Instances.PlanDelete(t.Context(), id, lifecycle.Skips{PreDelete: true})
		r.FailsWith(err, says)
	}
}
