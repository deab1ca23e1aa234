package rollout_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/templates/record"
)

func hold(r *brokertest.Replica, id string, length time.Duration) {
	r.T.Helper()
	_, err := r.Broker.Instances.Hold(r.T.Context(), id, "an audit", r.Now().Add(length))
	r.Must(err)
}

func TestARolloutPassesAHeldInstanceByUntilItsHoldEnds(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "a", "b", "c", "d")
	hold(r, "a", time.Hour)
	w.Release("1.1.0", "1.20")
	w.Contains(fmt.Sprint(startRollout(r, broker.RolloutRequest{Policy: oneAtATime}).LeftBehind), "a", "it is held until", "an audit")
	advances(r, "b")
	hold(r, "c", time.Hour)
	w.Deploy("b")
	advances(r, "d")
	_, err := r.Broker.Instances.Unhold(t.Context(), "a")
	w.Must(err)
	w.Deploy("d")
	advances(r, "a")
	w.Deploy("a")
	advances(r)
	if got := rolloutNow(r); got.State != record.RolloutFinished || got.Counts != (broker.RolloutCounts{Total: 4, Done: 3, LeftBehind: 1}) {
		t.Fatalf("%+v", got)
	}

	// A redeploy keeps the version, so a hold is nothing to it.
	if plan := startRollout(r, broker.RolloutRequest{Policy: oneAtATime, Recreate: true}); len(plan.Moves) != 4 {
		t.Fatalf("%+v", plan)
	}
}

func TestARolloutIsFinishedOnlyOnceGitSaysSo(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "a", "b")
	hold(r, "a", time.Hour)
	w.Release("1.1.0", "1.20")
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
	advances(r, "b")
	w.Deploy("b")
	if got := rolloutNow(r); got.State != record.RolloutRunning || !got.Ended.IsZero() || got.Counts.Done != 1 {
		t.Fatalf("with nothing left to do, and no end in git: %+v", got)
	}

	// Until then it can still find work.
	_, err := r.Broker.Instances.Unhold(t.Context(), "a")
	w.Must(err)
	advances(r, "a")
	w.Deploy("a")
	advances(r)
	if got := rolloutNow(r); got.State != record.RolloutFinished || got.Reason != "" || got.Counts.Done != 2 {
		t.Fatalf("%+v", got)
	}
}

func TestAutoUpgradeReturnsToAnInstanceWhenItsHoldEnds(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "free", "long", "short")
	hold(r, "short", time.Hour)
	hold(r, "long", 3*time.Hour)
	w.Release("1.1.0", "1.20")
	w.Set("auto_upgrade: true")
	upgradesOnly := func(ids ...string) {
		t.Helper()
		w.Must(r.Rollouts().AutoUpgrade(t.Context(), "db"))
		advances(r, ids...)
		for _, id := range ids {
			w.Deploy(id)
			advances(r)
		}
	}
	upgradesOnly("free")
	_, err := r.Broker.Instances.Rollback(t.Context(), "free", broker.RepairOptions{})
	w.Must(err)
	w.Deploy("free")
	_, err = r.Broker.Doctor.Repair(t.Context())
	w.Must(err)
	upgradesOnly()
	w.Pass(2 * time.Hour)
	upgradesOnly("short")
	upgradesOnly()
	w.Pass(2 * time.Hour)
	upgradesOnly("long")
	upgradesOnly()
	if n := w.Commits(brokertest.TemplatesRepo, "start rollout"); n != 3 {
		t.Fatalf("%d rollouts have started", n)
	}
}

func TestADeadlineEndsTheWaitForTenantsWindowsAndNotForTheOperators(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	w.Set("maintenance_windows: true")
	opensIn := func(d time.Duration) string { return w.Now().UTC().Add(d).Format("4 15 2 * *") }
	r.Ready("a", brokertest.Parameters(`{"maintenanceWindow":{"cron":"`+opensIn(20*24*time.Hour)+`","length":"1h"}}`))
	w.Release("1.1.0", "1.20")
	operators := record.Window{Cron: opensIn(72 * time.Hour), Length: record.Duration(time.Hour)}
	startRollout(r, broker.RolloutRequest{Policy: record.RolloutPolicy{MaxInFlight: 1, Window: operators, Deadline: record.Duration(48 * time.Hour)}})
	if wait := rolloutNow(r).Until.Sub(w.Now()); wait.Round(time.Hour) != 72*time.Hour {
		t.Fatalf("it waits %s", wait)
	}
	w.Pass(49 * time.Hour)
	advances(r)
	w.Pass(23 * time.Hour)
	advances(r, "a")
}

func autoUpgrade(r *brokertest.Replica, inFlight ...string) {
	r.T.Helper()
	r.Must(r.Rollouts().AutoUpgrade(r.T.Context(), "db"))
	advances(r, inFlight...)
}

func TestAfterAHoldAutoUpgradeHasCanariesAndNoWithdrawnVersion(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "a", "h1", "h2")
	hold(r, "h1", time.Hour)
	hold(r, "h2", time.Hour)
	w.Release("1.1.0", "1.20")
	w.Set("auto_upgrade: {max_in_flight: 5}")
	autoUpgrade(r, "a")
	w.Deploy("a")
	autoUpgrade(r)
	w.Edit(brokertest.ServiceFile, "1.1.0", "1.0.0")
	w.Pass(2 * time.Hour)
	autoUpgrade(r)
	w.Edit(brokertest.ServiceFile, "1.0.0", "1.1.0")
	autoUpgrade(r, "h1")
}

func TestANewVersionDoesNotRestartTheDeadlineOfThoseWhoWait(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	w.Set("maintenance_windows: true")
	rare := brokertest.Parameters(`{"maintenanceWindow":{"cron":"` + w.Now().UTC().Add(200*24*time.Hour).Format("4 15 2 1 *") + `","length":"1h"}}`)
	r.Ready("old", rare)
	w.Set("auto_upgrade: {deadline: 100h, canaries: 0, max_in_flight: 5}")
	w.Edit(brokertest.ServiceFile, "1.0.0", "1.1.0")
	autoUpgrade(r)
	r.Ready("new", rare)
	for _, versions := range [][2]string{{"1.1.0", "1.2.0"}, {"1.2.0", "1.3.0"}} {
		w.Pass(40 * time.Hour)
		w.Edit(brokertest.ServiceFile, versions[0], versions[1])
		autoUpgrade(r)
	}
	w.Pass(21 * time.Hour)
	autoUpgrade(r, "old")
	w.Contains(w.Record("old").Desired.Version, "1.3.0")
	w.Deploy("old")
	autoUpgrade(r)
	w.Pass(40 * time.Hour)
	autoUpgrade(r, "new")
}
