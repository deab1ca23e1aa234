package binding_test

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestAnOperatorsOperationIsHiddenFromThePlatform(t *testing.T) {
	for name, begin := range map[string]func(*brokertest.Replica) error{
		"redeploy": func(r *brokertest.Replica) error {
			_, err := r.Broker.Instances.Redeploy(r.T.Context(), "i1", broker.RepairOptions{})
			return err
		},
		"rollback": func(r *brokertest.Replica) error {
			_, err := r.Broker.Instances.Rollback(r.T.Context(), "i1", broker.RepairOptions{})
			return err
		},
		"upgrade": func(r *brokertest.Replica) error {
			r.Release("1.1.0", "1.20")
			_, err := r.Broker.Instances.Upgrade(r.T.Context(), "i1", broker.RepairOptions{})
			return err
		},
		"recreate": func(r *brokertest.Replica) error {
			_, err := r.Broker.Rollouts.Start(r.T.Context(), broker.RolloutRequest{Service: "db", Recreate: true, Policy: record.RolloutPolicy{MaxInFlight: 1}})
			r.Run()
			return err
		},
		"rollout": func(r *brokertest.Replica) error {
			r.Edit(brokertest.ServiceFile, "credentials: {", "credentials: {port: 2, ")
			r.Release("1.1.0", "1.20")
			_, err := r.Broker.Rollouts.Start(r.T.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
			r.Run()
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := brokertest.NewWorld(t).Idle()
			r.Ready("i1", brokertest.Parameters(`{"size":3}`))
			r.Bind("i1", "old").Is(http.StatusCreated)
			update := r.Patch("i1", brokertest.Parameters(`{"size":4}`))
			r.Bind("i1", "new").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
			r.Get("i1").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
			r.Finish("i1", update)

			r.Must(begin(r))
			r.Eventually("the operation has begun", func() bool { return len(r.Record("i1").Operations) == 3 })
			const running = `{"credentials":{"host":"d_i1.bosh","size":4}}`
			r.Bind("i1", "new").Is(http.StatusCreated, running)
			r.Send(http.MethodGet, brokertest.BindingPath("i1", "old"), "").Is(http.StatusOK, running)
			r.Unbind("i1", "old").Is(http.StatusOK)
			r.Get("i1").Is(http.StatusOK, `"size":4`, `"version":"1.0.0"`)
			r.Patch("i1", brokertest.Named("sales")).Is(http.StatusUnprocessableEntity, "ConcurrencyError")

			for range 2 { // while it runs, and once it has failed
				r.Poll("i1", update.Token(), completion.Succeeded)
				r.Poll("i1", "another-brokers", completion.Succeeded)
				r.Report("i1", completion.Failed, "no disk")
			}
		})
	}
}

func TestAnOperatorsSuccessIsNotThePlatforms(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	r.Patch("i1", brokertest.Plan("large")).Token()
	r.Report("i1", completion.Failed, "no disk")
	_, err := r.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{Force: true})
	r.Must(err)
	r.Deploy("i1")
	r.Poll("i1", "another-brokers", completion.Failed, "no disk")
}

func TestANestedBrokerBindsDuringARedeployButNotARebuild(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("i1")
	_, err := n.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{})
	n.Must(err)
	n.Bind("i1", "b1").Is(http.StatusCreated, "credentials")
	n.Unbind("i1", "b1").Is(http.StatusOK)
	n.Deploy("i1")
	n.Recorded("i1")

	_, err = n.Broker.Instances.Redeploy(t.Context(), "i1", broker.RepairOptions{Allow: record.Allowances{Missing: true}})
	n.Must(err)
	n.Bind("i1", "b2").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
}
