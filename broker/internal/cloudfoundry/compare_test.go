package cloudfoundry_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

func TestDifferencesBetweenInstances(t *testing.T) {
	l := newLab(t)
	l.Set("retain_deleted: 72h")
	l.create("fine", "purged", "lost", "deleted", "moved", "undone", "garbled", "gone")
	l.FailsWith(l.cf.Create(t.Context(), foundation.Instance{GUID: "refused", Offering: "db", Plan: "small"}, []byte(`{"size":101}`)), "400")
	l.Put("creating").Token()
	l.agrees()

	l.Release("1.1.0", "1.20")
	l.register("default", l.Address)
	l.cf.Purge("purged")
	l.Remove(l.Templates, brokertest.RecordPath("lost"), l.Paths("lost").Dir)
	l.Poll("deleted", l.Delete("deleted").Token(), completion.Succeeded)
	l.Must(l.cf.Delete(t.Context(), "gone"))
	l.Finish("moved", l.Patch("moved", brokertest.Plan("large")))
	l.deploying("undone", func() error { return l.cf.Upgrade(t.Context(), "undone") })
	_, err := l.Broker.Instances.Rollback(t.Context(), "undone", broker.RepairOptions{})
	l.Must(err)
	l.Deploy("undone")
	l.Garble("garbled")

	findings, want := l.findings(), []string{
		"purged cloud-foundry: The Cloud Controller of default does not have it",
		`lost cloud-foundry: The Cloud Controller of default has it, as "my-lost", and git has no record of it`,
		"`epoq undelete deleted`",
		`moved platform: It runs on the plan large, and the Cloud Controller of default has it, as "my-moved", on small`,
		`undone cloud-foundry: It has version 1.0.0, and the Cloud Controller of default has it, as "my-undone", at version 1.1.0`,
	}
	if l.Contains(findings, want...); strings.Count(findings, "\n") != len(want) {
		t.Error(findings)
	}
}

func TestPlatformsAreComparedApart(t *testing.T) {
	w, paris, tokyo := brokertest.NewWorld(t), newSite(t), newSite(t)
	w.Edit(brokertest.ServiceFile, "{id: large,", "{platforms: [paris], id: large,")
	both := func(o *broker.Options) { o.Platform = []broker.Login{brokertest.Paris, brokertest.Tokyo} }
	l := lab{w.Idle(both, paris.as("paris"), tokyo.as("tokyo")), paris}
	l.Contains(l.findings(), "paris was not compared: it shows no broker named epoq: run `epoq register paris`", "`epoq register tokyo`")
	l.register("paris", l.Address)
	l.register("tokyo", l.Address)
	l.create("i1", "old")
	l.Edit(brokertest.RecordPath("old"), `"owner": "paris",`, "")
	l.agrees()

	paris.Purge("old")
	if findings := l.findings(); !strings.HasPrefix(findings, "old cloud-foundry: It has no platform on record") || strings.Count(findings, "\n") != 1 {
		t.Error(findings)
	}
	c, err := w.Idle(both, paris.as("paris")).Broker.Doctor.CompareCloudFoundry(t.Context(), 0)
	if err != nil || len(c.Findings) > 0 || c.Unplaced != 1 {
		t.Errorf("without tokyo: %+v, %v", c, err)
	}
	swapped := lab{w.Idle(both, paris.as("tokyo"), tokyo.as("paris")), paris}
	l.Contains(swapped.findings(), `i1 cloud-foundry: The Cloud Controller of tokyo has it, as "my-i1", but it belongs to the platform paris`,
		"i1 cloud-foundry: The Cloud Controller of paris does not have it")
}

func TestARunningBrokerIsGivenTimeToMendADifference(t *testing.T) {
	l := newLab(t)
	l.Release("1.1.0", "1.20")
	reads := l.cf.count("GET /v3/service_instances")
	l.cf.before.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/v3/service_instances" && l.cf.count("GET /v3/service_instances") == reads+1 {
			l.Run() // once the old catalog has been seen
		}
		return false
	}))
	if c, err := l.Broker.Doctor.CompareCloudFoundry(t.Context(), time.Minute); err != nil || len(c.Findings) > 0 || len(c.Compared) != 1 {
		t.Errorf("got %+v, %v", c, err)
	}
}
