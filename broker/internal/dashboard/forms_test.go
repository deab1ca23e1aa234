package dashboard_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
	"github.com/epoq-broker/epoq/templates/record"
)

func (s *site) setsWindow(cron, length string) {
	window, err := json.Marshal(map[string]string{"cron": cron, "length": length})
	s.Must(err)
	s.Patch("i1", brokertest.Parameters(`{"maintenanceWindow":`+string(window)+`}`)).Is(http.StatusOK)
}

func TestAWindowThatTheFormCannotExpressIsKeptUnlessChanged(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	for _, c := range []struct{ cron, zone string }{
		{"30 1 * * SAT", "UTC"}, {"0 2 * * MON-FRI", "UTC"}, {"TZ=Asia/Tokyo 0 2 1 * *", "Asia/Tokyo"}, {"0 2 * * 6", "UTC"},
	} {
		s.setsWindow(c.cron, "150m")
		shown := u.open("i1").Is(http.StatusOK, `"kept" selected`, `"2h30m0s" selected`, fmt.Sprintf(`id="zone" value="%s" list`, c.zone))
		s.unchanged(func() {
			u.submit(shown.window("kept", "kept", "2h30m0s", c.zone)).Is(http.StatusOK)
			u.submit(shown.window("kept", "3", "2h30m0s", c.zone)).Is(http.StatusBadRequest, "both a day and an hour")
			u.submit(shown.window("kept", "kept", "2h30m0s", "Europe/Paris")).Is(http.StatusBadRequest, "both a day and an hour")
		})
		u.submit(shown.window("kept", "kept", "8h0m0s", c.zone)).Is(http.StatusOK, "<code>"+c.cron+"</code>, for 8 hours")
	}
	u.submit(u.open("i1").window("SUN", "3", "4h0m0s", "UTC")).Is(http.StatusOK, "Sundays at 03:00")
}

func TestAStaleFormSaysWhyAndKeepsWhatWasTyped(t *testing.T) {
	s := newSite(t, shape{})
	s.create(s.paris, "i1", "orders", "")
	u := s.as(foundation.Developer, "i1")
	typed := []string{`"TUE" selected`, `"5" selected`, `value="Asia/Tokyo"`, `data-edited="true"`}
	stale := u.open("i1").window("TUE", "5", "4h0m0s", "Asia/Tokyo")
	s.setsWindow("30 1 * * SAT", "3h")
	var refused page
	s.unchanged(func() { refused = u.submit(stale).Is(http.StatusConflict, append(typed, "Something has changed")...) })
	again := refused.window("TUE", "5", "4h0m0s", "Asia/Tokyo")

	s.Patch("i1", brokertest.Parameters(`{"size":8}`)).Token()
	s.Lacks(u.submit(again).Is(http.StatusConflict, append(typed, "is updating")...).Text, reloads)
	u.open("i1").Is(http.StatusOK, reloads)
	s.Deploy("i1")
	s.visitor().submit(again).Is(http.StatusForbidden, "Your session has ended", "Tuesdays at 05:00 (Asia/Tokyo)")
	u.submit(again).Is(http.StatusOK, "Your window: Tuesdays")
}

func TestAFailedUpgradeHasANextStepAndTheHistoryHasVersionsAndNames(t *testing.T) {
	s := newSite(t, shape{})
	s.Edit(brokertest.ServiceFile, "catalog:\n", "catalog:\n  metadata: {supportUrl: \"https://help.example.com/db\"}\n")
	s.create(s.paris, "i1", "orders", "")
	s.Release("1.1.0", "1.11")
	u := s.as(foundation.Developer, "i1")
	upgrade := u.open("i1").form("Upgrade now")
	u.submit(upgrade)
	s.FailDeploy("i1")
	u.submit(upgrade).Is(http.StatusOK, "asked for already", "You can try the upgrade again", `href="https://help.example.com/db"`, `the id <span class="id">i1<`)
	name := s.Record("i1").Last().UserName
	s.Lacks(s.as(foundation.Auditor, "i1").open("i1").Is(http.StatusOK, "from 1.0.0 to 1.1.0", "version 1.0.0", "by "+name+"<").Text, foundation.Developer.UserID())

	_, err := s.Broker.Instances.Hold(t.Context(), "i1", "it broke", time.Time{})
	s.Must(err)
	s.Lacks(u.open("i1").Is(http.StatusOK, "operator can finish this").Text, "upgrade again")
}

func TestMaintenanceThatWaitsForAHoldHasItsDate(t *testing.T) {
	for name, start := range map[string]func(*site){
		"a rollout": func(s *site) {
			s.create(s.paris, "i2", "keeps the rollout going", "")
			s.Release("1.1.0", "1.11")
			_, err := s.Broker.Rollouts.Start(s.T.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
			s.Must(err)
		},
		"auto_upgrade cannot start": func(s *site) {
			s.Set("auto_upgrade: {max_in_flight: 1}")
			s.Release("1.1.0", "1.11")
		},
		"auto_upgrade has finished without it": func(s *site) {
			s.create(s.paris, "i2", "other", "")
			s.Set("auto_upgrade: {max_in_flight: 1}")
			s.Release("1.1.0", "1.11")
			s.Sync()
			s.Run()
			s.Eventually("the other's turn has come", func() bool { return s.Record("i2").Desired.Version == "1.1.0" })
			s.Deploy("i2")
			s.Sync()
			s.Eventually("the rollout has ended", func() bool {
				rollouts, err := s.Broker.Rollouts.List(s.T.Context())
				return err == nil && !rollouts[0].Ended.IsZero()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, shape{})
			s.create(s.paris, "i1", "orders", "")
			until := s.Now().Add(3 * time.Hour).Truncate(time.Hour).UTC()
			_, err := s.Broker.Instances.Hold(t.Context(), "i1", "an audit", until)
			s.Must(err)
			start(s)
			s.as(foundation.Developer, "i1").open("i1").Is(http.StatusOK, "An upgrade to 1.1.0", `not start before <strong><time datetime="`+until.Format(time.RFC3339))
		})
	}
}
