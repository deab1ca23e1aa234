package rollout_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestAutoUpgradeStartsOnceForEachVersion(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "a", "b")
	w.Release("1.1.0", "1.20")
	w.Set("auto_upgrade: true")
	one, two := w.Replica(), w.Replica()
	flies := func(version string) {
		w.Eventually("the canary is at "+version, func() bool {
			one.Sync()
			two.Sync()
			return w.Record("a").Desired.Version == version
		})
	}
	flies("1.1.0")
	w.FailDeploy("a")
	_, err := r.Broker.Rollouts.Abort(t.Context(), "db")
	w.Must(err)
	w.Must(r.Rollouts().AutoUpgrade(t.Context(), "db"))
	if n := w.Commits(brokertest.TemplatesRepo, "start rollout"); n != 1 || !rolloutNow(r).Automatic {
		t.Fatalf("%d rollouts have started: %+v", n, rolloutNow(r))
	}
	w.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.1.1")
	flies("1.1.1")
	if n := w.Commits(brokertest.TemplatesRepo, "start rollout"); n != 2 || w.Record("b").Desired.Version != "1.0.0" {
		t.Fatalf("%d rollouts have started, and b has %s", n, w.Record("b").Desired.Version)
	}
}
