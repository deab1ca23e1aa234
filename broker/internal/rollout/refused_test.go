package rollout_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

// withFailedCanary has the instances a, b and c, of which a has failed to reach 2.0.0. The rollout has yet to note that.
func withFailedCanary(t *testing.T) *brokertest.Replica {
	r := brokertest.NewWorld(t).Idle()
	fleetOf(r, "a", "b", "c")
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 2.0.0")
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
	advances(r, "a")
	r.Report("a", completion.Failed, "no start")
	return r
}

func upgradeIsRefused(r *brokertest.Replica) {
	r.T.Helper()
	r.Patch("b", brokertest.Version("2.0.0")).Is(http.StatusUnprocessableEntity, "version 2.0.0, which failed")
	if got := rolloutNow(r).RefusedVersions; !slices.Equal(got, []string{"2.0.0"}) {
		r.T.Fatalf("the status has the refused versions %q", got)
	}
}

func TestAFailedCanaryKeepsTenantsFromItsVersionUntilAResume(t *testing.T) {
	r := withFailedCanary(t)
	upgradeIsRefused(r)
	advances(r)
	r.Patch("b", brokertest.Plan("large")).Is(http.StatusUnprocessableEntity, "The change of plan would upgrade")
	r.Finish("b", r.Patch("b", brokertest.Parameters(`{"size":2}`)))
	r.Ready("new", brokertest.Version("2.0.0"))
	upgradeIsRefused(r)

	_, err := r.Rollouts().Resume(t.Context(), "db", broker.RolloutResumption{})
	r.Must(err)
	r.Patch("b", brokertest.Version("2.0.0")).Token()
}

func TestARefusedVersionOutlastsItsRolloutUntilAnUpgradeSucceeds(t *testing.T) {
	r := withFailedCanary(t)
	_, err := r.Rollouts().Abort(t.Context(), "db")
	r.Must(err)
	upgradeIsRefused(r)
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
	upgradeIsRefused(r)

	advances(r, "a")
	r.Deploy("a")
	r.Patch("b", brokertest.Version("2.0.0")).Token()
}
