package instances_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/instances"
)

func holdA(r *brokertest.Replica, until time.Time) instances.Holding {
	r.T.Helper()
	holding, err := r.Broker.Instances.Hold(r.T.Context(), "a", "the year's accounts", until)
	r.Must(err)
	return holding
}

func TestAHeldInstanceTakesEveryChangeButAnUpgrade(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a")
	holdA(r, w.Now().Add(48*time.Hour))
	r.Finish("a", r.Patch("a", brokertest.Plan("medium")))
	w.Release("1.1.0", "1.20")

	before := w.Tips()
	r.Patch("a", brokertest.Version("1.1.0")).Is(http.StatusUnprocessableEntity, "1.1.0", "held until", "the year's accounts")
	r.Patch("a", brokertest.Plan("large")).Is(http.StatusUnprocessableEntity, "the year's accounts")
	_, err := r.Broker.Instances.Upgrade(t.Context(), "a", broker.RepairOptions{Force: true})
	w.FailsWith(err, "it is held", "the year's accounts")
	if w.Tips() != before {
		t.Fatal("a refusal wrote to git")
	}
	r.Finish("a", r.Patch("a", brokertest.Parameters(`{"size":2}`)))
	w.Contains(w.Desired("a"), `version: "1.0.0"`)

	w.Pass(49 * time.Hour)
	r.Finish("a", r.Patch("a", brokertest.Version("1.1.0")))
	detail, err := r.Broker.Doctor.Show(t.Context(), "a")
	w.Must(err)
	if detail.Hold != nil || detail.Version != "1.1.0" {
		t.Fatalf("%+v", detail.Instance)
	}
}

func TestAHoldKeepsAFailedUpgradeFromBeingCompleted(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a")
	w.Release("1.1.0", "1.20")
	r.Patch("a", brokertest.Version("1.1.0")).Token()
	w.Contains(strings.Join(holdA(r, time.Time{}).Warnings, ""), "has begun")
	w.FailDeploy("a")
	w.Contains(strings.Join(holdA(r, time.Time{}).Warnings, ""), "epoq rollback a")

	r.Patch("a", brokertest.Parameters(`{"size":2}`)).Is(http.StatusUnprocessableEntity, "held")
	_, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
	w.FailsWith(err, "held", "--force")
	_, err = r.Broker.Instances.Rollback(t.Context(), "a", broker.RepairOptions{})
	w.Must(err)
	w.Deploy("a")
	r.Finish("a", r.Patch("a", brokertest.Parameters(`{"size":2}`)))
	w.Contains(w.Desired("a"), `version: "1.0.0"`)
}

func TestAHoldIsRefusedWhatItCannotKeep(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a")
	before := w.Tips()
	for _, c := range []struct {
		id, reason string
		until      time.Time
		want       string
	}{
		{"b", "why", time.Time{}, "no record"},
		{"a", " ", time.Time{}, "one line"},
		{"a", "two\nlines", time.Time{}, "one line"},
		{"a", strings.Repeat("é", 301), time.Time{}, "300 characters"},
		{"a", "why", w.Now().Add(-time.Second), "has passed"},
	} {
		_, err := r.Broker.Instances.Hold(t.Context(), c.id, c.reason, c.until)
		w.FailsWith(err, c.want)
	}
	_, err := r.Broker.Instances.Unhold(t.Context(), "a")
	w.Must(err)
	if w.Tips() != before {
		t.Fatal("git has changed")
	}
}

func TestATenantsWindowKeepsWithinTheBounds(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	window := func(cron, length string) string {
		return brokertest.Parameters(`{"maintenanceWindow":{"cron":"` + cron + `","length":"` + length + `"}}`)
	}
	w.Set("maintenance_windows: yes")
	r.Put("a", window("0 1 29 2 *", "1m")).Is(http.StatusBadRequest, "at most 366 days")
	r.Ready("a", window("0 1 1 1 *", "1m"))

	w.Edit(brokertest.ServiceFile, "maintenance_windows: yes", "maintenance_windows: {max_gap: 168h, min_length: 30m}")
	r.Patch("a", window("0 1 * * SUN", "29m")).Is(http.StatusBadRequest, "at least 30m")
	r.Patch("a", window("0 1 1,15 * *", "4h")).Is(http.StatusBadRequest, "at most 7 days")
	r.Patch("a", window("* * * 1-11 *", "4h")).Is(http.StatusBadRequest, "at most 7 days")
	r.Patch("a", window("0 1 1 1 *", "1m")).Is(http.StatusOK) // Kubernetes sends it again with every change
	r.Patch("a", window("CRON_TZ=Europe/Paris 30 2 * * SUN", "30m")).Is(http.StatusOK)
	r.Patch("a", window("0 0 1 * *", "576h")).Is(http.StatusOK)
	r.Get("a").Is(http.StatusOK, "576h")
}

func TestAHoldAfterARollbackKeepsTheLowerVersionThoughItFails(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a")
	w.Release("1.1.0", "1.20")
	r.Finish("a", r.Patch("a", brokertest.Version("1.1.0")))
	_, err := r.Broker.Instances.Rollback(t.Context(), "a", broker.RepairOptions{})
	w.Must(err)
	w.Contains(holdA(r, time.Time{}).Version, "1.0.0")
	w.FailDeploy("a")
	w.Contains(strings.Join(holdA(r, time.Time{}).Warnings, ""), "epoq redeploy a")
	r.Patch("a", brokertest.Named("other")).Is(http.StatusUnprocessableEntity, "held")
	_, err = r.Broker.Instances.Upgrade(t.Context(), "a", broker.RepairOptions{})
	w.FailsWith(err, "held")
	_, err = r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{DryRun: true})
	w.Must(err)

	_, err = r.Broker.Instances.Unhold(t.Context(), "a")
	w.Must(err)
	_, err = r.Broker.Instances.Upgrade(t.Context(), "a", broker.RepairOptions{})
	w.Must(err)
	w.Contains(w.Record("a").Desired.Version, "1.1.0")
}

func TestAnUndeleteBreaksNoHold(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	w.Set("retain_deleted: 72h")
	r.Ready("a")
	w.Release("1.1.0", "1.20")
	r.Patch("a", brokertest.Version("1.1.0")).Token()
	w.FailDeploy("a")
	holdA(r, time.Time{})
	deleteRetained(r, "a")
	_, err := r.Broker.Instances.Undelete(t.Context(), "a", broker.RepairOptions{})
	w.FailsWith(err, "held", "--force")
}
