package archive_test

import (
	"net/http"
	"slices"
	"testing"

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
