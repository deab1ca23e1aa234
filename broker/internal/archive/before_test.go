package archive_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/ci"
)

func (s *site) runsVersion(id, version string) {
	s.T.Helper()
	s.Contains(s.sim.Manifest("d_"+id), "version: "+version)
}

func TestAnUpgradeWaitsForItsBackup(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	s.ends("a", s.Patch("a", brokertest.Parameters(`{"size":2}`)), completion.Succeeded)
	s.stores("a")
	s.Release("2.0.0", "1.10")

	fix := s.breaks("backup")
	accepted := s.Patch("a", brokertest.Version("2.0.0"))
	if pending, err := ci.New(s.worker.Checker()).Pending(t.Context()); err != nil || len(pending) > 0 {
		t.Fatalf("another CI is given %v, %v", pending, err)
	}
	s.ends("a", accepted, completion.Failed, "Nothing was changed", "exited with code 3")
	s.runsVersion("a", "1.0.0")
	detail, err := s.Broker.Doctor.Show(t.Context(), "a")
	s.Must(err)
	s.Contains(fmt.Sprint(detail), "`epoq redeploy a --skip-backup`")

	// The version that never started does not come along with a later change.
	s.ends("a", s.Patch("a", brokertest.Parameters(`{"size":3}`)), completion.Succeeded)
	s.runsVersion("a", "1.0.0")
	fix()
	s.ends("a", s.Patch("a", brokertest.Version("2.0.0")), completion.Succeeded)
	s.runsVersion("a", "2.0.0")
	s.stores("a", backups.BeforeUpgrade)
	if version := s.listedOfA()[0].Version; version != "1.0.0" {
		t.Errorf("the backup is of version %s", version)
	}

	for _, options := range []broker.RepairOptions{{}, {Force: true, SkipBackup: true}, {Force: true}} {
		_, err := s.Broker.Instances.Redeploy(t.Context(), "a", options)
		s.Must(err)
		s.settle()
	}
	s.stores("a", backups.BeforeDestructive, backups.BeforeUpgrade)
}

func TestANewVersionInAParameterIsAnUpgrade(t *testing.T) {
	s := newSite(t, fileCommands)
	s.Edit(brokertest.ServiceFile, "size: {type", "engine: {type: object}\n              size: {type")
	s.creates("a", "monday")
	s.ends("a", s.Patch("a", brokertest.Parameters(`{"engine":{"pgVersion":18}}`)), completion.Succeeded)
	s.ends("a", s.Patch("a", brokertest.Parameters(`{"engine":{"pgVersion":18,"workers":2}}`)), completion.Succeeded)
	s.stores("a", backups.BeforeUpgrade)
}

func TestABackupHasItsOwnTimeout(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	s.Release("2.0.0", "1.10")
	token := s.Patch("a", brokertest.Version("2.0.0")).Token()
	_, err := s.Loop().Finish(t.Context())
	s.Must(err)
	s.Pass(3 * time.Hour)
	s.Poll("a", token, completion.InProgress, "Taking a backup first")
	s.Pass(2 * time.Hour)
	s.Poll("a", token, completion.Failed, "Nothing was changed", "no pipeline started it")
	s.settle()
	s.runsVersion("a", "1.0.0")
}

func TestADeleteWaitsForItsBackup(t *testing.T) {
	s := newSite(t, fileCommands)
	s.creates("a", "monday")
	s.creates("b", "monday")
	s.asks("a", "backup", "").Is(http.StatusAccepted)
	s.ends("a", s.Delete("a"), completion.Succeeded)
	s.stores("a", backups.Final, backups.Requested)

	s.breaks("backup")
	s.ends("b", s.Delete("b"), completion.Failed, "Nothing was changed")
	s.runsVersion("b", "1.0.0")
	s.Contains(s.findings(), "`epoq delete b --skip-backup`")

	// The operator takes over a delete whose backup is still pending.
	token := s.Delete("b").Token()
	_, err := s.Loop().Finish(t.Context())
	s.Must(err)
	s.Poll("b", token, completion.InProgress, "Taking a backup first. Waiting for a pipeline.")
	plan, err := s.Broker.Instances.PlanDelete(t.Context(), "b", lifecycle.Skips{Backup: true})
	s.Must(err)
	_, err = s.Broker.Instances.Delete(t.Context(), plan)
	s.Must(err)
	s.settle()
	s.Poll("b", token, completion.Succeeded)
	s.stores("b")
}

func TestTransfersKeepOtherWorkAway(t *testing.T) {
	s := newSite(t, fileCommands+"\n"+brokertest.ErrandExtensions)
	s.WithChildren(brokertest.OwnDeployment + "\n" + fileCommands)
	s.creates("a", "monday")
	s.ends("c", s.PutChild("c", "a"), completion.Succeeded)
	s.writes("c", "child")

	s.asks("a", "epoq-backup", "").Is(http.StatusAccepted) // the service has its own "backup"
	for _, refused := range []brokertest.Response{s.asks("a", "backup", ""), s.asks("c", "backup", ""), s.Patch("a", brokertest.Plan("medium"))} {
		refused.Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	}
	s.settle()
	s.stores("a", backups.Requested)
	s.asks("c", "backup", "").Is(http.StatusAccepted)
	s.asks("a", "backup", "").Is(http.StatusUnprocessableEntity)
}

func TestCOACannotWaitForABackup(t *testing.T) {
	s := newSite(t, fileCommands, func(o *broker.Options) { o.Deployer = broker.COA })
	s.Ready("a")
	s.Release("2.0.0", "1.10")
	s.Patch("a", brokertest.Version("2.0.0")).Is(http.StatusBadRequest)
	s.Contains(s.Log.String(), "before_upgrade: false")
	s.Edit(brokertest.ServiceFile, "backups:", "backups:\n  before_upgrade: false")
	s.Patch("a", brokertest.Version("2.0.0")).Is(http.StatusAccepted)
}
