package archive_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestADrillProvesABackupAndLeavesNothing(t *testing.T) {
	s := newSite(t, fileCommands+"\nerrands: {post_deploy: [db]}\nretain_deleted: 3d\nmax_instances: 2")
	s.ends("a", s.Put("a", brokertest.Parameters(`{"password":"a-password-of-thirty-letters-or-more"}`)), completion.Succeeded)
	s.writes("a", "monday")
	s.backsUpA()
	drill := func(afterRestore func(id string), want completion.State, description string) {
		t.Helper()
		started, err := s.Broker.Instances.StartDrill(t.Context(), "a", record.LatestBackup)
		s.Must(err)
		s.settle()
		afterRestore(started.InstanceID)
		for range 2 {
			s.Must(s.Broker.Instances.AdvanceDrills(t.Context()))
			s.settle()
		}
		status, err := s.Broker.Instances.DrillOutcome(t.Context(), started)
		s.Must(err)
		if status.State != want || slices.Contains(s.sim.Deployments(), started.Deployment) {
			t.Fatalf("the drill is %+v, and the director has %v", status, s.sim.Deployments())
		}
		s.Contains(status.Description, description)
		s.stores(started.InstanceID)
	}
	drill(func(id string) {
		s.holds(id, "monday")
		s.ends("b", s.Put("b"), completion.Succeeded) // the drill takes no tenant's place
		s.Put("c").Is(http.StatusBadRequest, "limit")
	}, completion.Succeeded, "errands have passed")
	drill(func(string) { s.sim.Inject(simulator.Fault{At: simulator.Errand, Times: 1, ExitCode: 1}) }, completion.Failed, "exited with code 1")
	s.breaks("restore")
	drill(func(string) {}, completion.Failed, "could not be restored")
	s.holds("a", "monday")
}

func TestADrillIsDeletedAgainAfterAFailure(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	s.backsUpA()
	started, err := s.Broker.Instances.StartDrill(t.Context(), "a", record.LatestBackup)
	s.Must(err)
	s.settle()
	s.sim.Inject(simulator.Fault{At: simulator.Delete, Times: 1, Reason: "the disk is busy"})
	remains := func() bool {
		s.Must(s.Broker.Instances.AdvanceDrills(t.Context()))
		s.settle()
		return slices.Contains(s.sim.Deployments(), started.Deployment)
	}
	for range 2 {
		if !remains() {
			t.Fatal("the delete has not failed, or was tried again at once")
		}
	}
	s.Pass(time.Hour)
	if remains() {
		t.Error("the director still has the drill")
	}
}
