package rollout_test

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestACredHubThatIsDownHoldsUpOnlyItsOwnInstances(t *testing.T) {
	w := brokertest.NewWorld(t)
	hubs := map[string]*simulator.Director{"north": w.Simulate(simulator.Options{}), "south": w.Simulate(simulator.Options{})}
	w.Set("public_parameters: [password]")
	r := w.Idle(brokertest.WithDirectors("north", "south"), func(o *broker.Options) {
		for name, hub := range hubs {
			o.Director(name).CredHub = new(brokertest.CredHubOf(hub))
		}
	})
	r.Ready("n1", brokertest.Parameters(`{"password":"in-git-in-git-in-git-in-git-in-git"}`))
	r.Ready("s1", brokertest.Parameters(`{"password":"in-git-in-git-in-git-in-git-in-git"}`))
	r.Edit(brokertest.ServiceFile, "public_parameters: [password]", "") // so each step must first store a secret
	r.Release("1.1.0", "1.11")
	_, err := r.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
	r.Must(err)

	lift := hubs["north"].Inject(simulator.Fault{At: simulator.CredHubRequest, Drop: true})
	advance := r.Rollouts().WithQueue("db")
	r.FailsWith(advance(t.Context()), "CredHub")
	r.Must(advance(t.Context()))
	r.Contains(r.Record("n1").Desired.Version+" "+r.Record("s1").Desired.Version, "1.0.0 1.1.0")

	lift()
	r.Pass(6 * time.Minute)
	r.Must(advance(t.Context()))
	r.Contains(r.Record("n1").Desired.Version, "1.1.0")
}
