package dashboard_test

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestAVersionWhoseCanaryFailedCannotBeInstalled(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "canary", "trial", "")
	s.create(s.paris, "i1", "orders", "")
	s.Release("1.1.0", "1.11")
	u := s.as(foundation.Developer, "i1")
	upgrade := u.open("i1").form("Upgrade now")

	_, err := s.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{Canaries: 1, MaxInFlight: 1}})
	s.Must(err)
	s.Must(s.Rollouts().Advance(t.Context(), "db"))
	s.FailDeploy("canary")
	u.submit(upgrade).Is(http.StatusConflict, "version 1.1.0, which failed")
	s.Lacks(u.open("i1").Is(http.StatusOK, "It cannot be installed yet").Text, "Upgrade now")
	s.Lacks(s.Read(s.Templates, brokertest.RecordPath("i1")), "1.1.0")
}
