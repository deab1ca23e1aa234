package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// labOf has instances at version 1.0.0, each in an organization of its own name.
func labOf(t *testing.T, ids ...string) *lab {
	l := newLab(t)
	for _, id := range ids {
		l.create(id, id, nil)
	}
	return l
}

// is checks the state, and that the record mentions each of parts.
func (l *lab) is(state record.RolloutState, parts ...string) {
	l.t.Helper()
	rec := fmt.Sprintf("%+v", l.rollout)
	if l.rollout.State != state || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(rec, part) }) {
		l.t.Fatalf("want %s with %q: %s", state, parts, rec)
	}
}

func (l *lab) holds(want string, until time.Time) {
	l.t.Helper()
	if why, got := observe(l.rollout, l.fleet, l.now).WhyWaiting(l.service, l.now); !strings.Contains(why, want) || !got.Equal(until) {
		l.t.Fatalf("held because %q until %s, want %q until %s", why, got, want, until)
	}
}

func TestCanariesGoFirstAndSoak(t *testing.T) {
	l := labOf(t, "a", "b", "c", "d", "e", "f")
	l.start(record.RolloutPolicy{Canaries: 2, MaxInFlight: 3, Soak: record.Duration(time.Hour)})
	l.starts("a", "b")
	l.succeed("a")
	l.starts()
	l.succeed("b")
	l.starts()
	l.holds("soaking", l.now.Add(time.Hour))
	l.now = l.now.Add(time.Hour)
	l.starts("c", "d", "e")
	l.succeed("d")
	l.starts("f")
}

func TestAFailedCanaryStopsEverythingWhateverTheBudget(t *testing.T) {
	l := labOf(t, "a", "b", "c")
	l.start(record.RolloutPolicy{Canaries: 1, MaxInFlight: 3, MaxFailures: 9})
	l.starts("a")
	l.fail("a")
	l.starts()
	l.is(record.RolloutStopped, "the canary a failed")

	l.resume(false)
	l.starts("a")
	l.now = l.now.Add(31 * time.Minute)
	l.starts()
	l.is(record.RolloutStopped, "Timed out")

	l.resume(true)
	l.starts("b")
	l.succeed("b")
	l.starts("c")
	l.succeed("c")
	l.starts()
	l.is(record.RolloutFinished, "skip it:[a]")
}

func TestAFailureCountsEvenIfItsTenantMovesOnBeforeItIsSeen(t *testing.T) {
	l := labOf(t, "a", "b")
	l.start(record.RolloutPolicy{Canaries: 1, MaxInFlight: 1})
	l.starts("a")
	l.fail("a")
	l.delete("a")
	l.succeed("a")
	l.starts()
	l.is(record.RolloutStopped, "the canary a failed")
}

func TestRollingBackACanaryStopsTheSoak(t *testing.T) {
	l := labOf(t, "a", "b", "c")
	l.start(record.RolloutPolicy{Canaries: 1, MaxInFlight: 2, Soak: record.Duration(time.Hour)})
	l.starts("a")
	l.succeed("a")
	l.starts()
	l.rollBack("a")
	l.starts()
	l.succeed("a")
	l.now = l.now.Add(2 * time.Hour)
	l.starts()
	l.is(record.RolloutStopped, "the canary a was rolled back", "rolled it back:[a]")
	l.resume(false)
	l.starts("a")
}

func TestTheBudgetStopsNewUpgradesOnly(t *testing.T) {
	l := labOf(t, "a", "b", "c", "d", "e")
	l.start(record.RolloutPolicy{MaxInFlight: 2, MaxFailures: 1})
	l.starts("a", "b")
	l.fail("a")
	l.starts("c")
	l.fail("b")
	l.starts()
	l.is(record.RolloutStopped, "than the 1 allowed")
	if observe(l.rollout, l.fleet, l.now).Replaceable() == nil {
		t.Fatal("a new rollout may start while c is in flight")
	}
	l.succeed("c")
	l.starts()
	if err := observe(l.rollout, l.fleet, l.now).Replaceable(); err != nil {
		t.Fatal(err)
	}
}

func TestBusyDeletedAndAlreadyUpgradedInstances(t *testing.T) {
	l := labOf(t, "busy", "deleted", "first", "kept", "plain")
	l.start(record.RolloutPolicy{MaxInFlight: 9})
	l.patch("busy", "")
	l.patch("first", "2.0.0")
	l.delete("deleted")
	l.delete("kept")
	l.starts("plain")
	l.holds("busy", time.Time{})
	l.succeed("first")
	l.succeed("deleted")
	l.succeed("plain")
	l.fail("kept")
	l.starts()
	l.succeed("busy")
	l.starts("busy")
	l.succeed("busy")
	l.starts()
	l.is(record.RolloutFinished, "Skipped:1", "wants gone:[kept]")
}

func TestAnInstanceThatWasRolledBackIsNotUpgradedAgain(t *testing.T) {
	l := labOf(t, "a", "b")
	l.start(record.RolloutPolicy{MaxInFlight: 1})
	l.rollout.Started = l.now.Add(time.Hour) // by a machine whose clock is ahead
	l.starts("a")
	l.succeed("a")
	l.starts("b")
	l.rollBack("a")
	l.succeed("a")
	l.succeed("b")
	l.starts()
	l.is(record.RolloutFinished, "rolled it back:[a]")
}

func TestCanariesComeFromTheirOrganization(t *testing.T) {
	l := labOf(t, "a", "b", "staff")
	policy := record.RolloutPolicy{Canaries: 2, CanaryOrganization: "staff", MaxInFlight: 5}
	l.start(policy)
	l.starts("staff")
	l.succeed("staff")
	l.starts("a", "b")

	l = labOf(t, "a", "b", "staff")
	l.start(policy)
	l.delete("staff")
	l.succeed("staff")
	l.starts()
	l.is(record.RolloutStopped, "canary organization")
	l.resume(false)
	l.starts("a", "b")
}

func TestATenantsWindowReplacesTheOperatorsUnlessOverridden(t *testing.T) {
	l := labOf(t, "plain")
	l.create("own", "o", map[string]any{"maintenanceWindow": map[string]any{"cron": "0 5 * * *", "length": "1h"}})
	l.start(record.RolloutPolicy{MaxInFlight: 5, Window: record.Window{Cron: "0 22 * * *", Length: record.Duration(time.Hour)}})
	l.starts()
	l.holds("no window", l.now.Add(9*time.Hour))
	l.now = l.now.Add(9 * time.Hour)
	l.starts("plain")
	l.holds("no window", l.now.Add(7*time.Hour))
	l.rollout.Policy.IgnoreTenantWindows = true
	l.starts("own")
}

func TestPauseAndAbort(t *testing.T) {
	l := labOf(t, "a", "b", "c")
	l.start(record.RolloutPolicy{MaxInFlight: 1})
	l.starts("a")
	l.steer((*progress).Pause)
	l.succeed("a")
	l.starts()
	l.resume(false)
	l.starts("b")
	l.steer((*progress).Abort)
	l.fail("b")
	l.starts()
	l.is(record.RolloutAborted, "before its turn:[c]", "InstanceID:b")
}

func TestARedeployTakesEachInstanceOnce(t *testing.T) {
	l := labOf(t, "a", "b", "c")
	l.start(record.RolloutPolicy{MaxInFlight: 1})
	l.rollout.Redeploy, l.rollout.Target = true, record.RolloutTarget{}
	l.create("new", "o", nil)
	l.patch("b", "")
	l.succeed("b")
	l.starts("a")
	l.succeed("a")
	l.starts("c")
	l.succeed("c")
	l.starts()
	l.is(record.RolloutFinished)
	if version := l.instance("a").Record.History.Succeeded().Version; version != "1.0.0" {
		t.Fatalf("a redeploy moved an instance to %s", version)
	}
}

func TestRisen(t *testing.T) {
	svc := serviceAt(t, "2.0.0")
	for _, test := range []struct {
		seen map[string]string
		want bool
	}{
		{nil, true},
		{map[string]string{"small": "1.9.0"}, true},
		{map[string]string{"small": "2.0.0"}, false},
		{map[string]string{"small": "10.0.0"}, false},
		{map[string]string{"large": "2.0.0"}, false},
	} {
		last := &record.Rollout{Seen: maps.Clone(test.seen)}
		if got := len(newVersions(svc, last).Versions) > 0; got != test.want {
			t.Errorf("after %v: got %t", test.seen, got)
		}
		next := newRecord(record.Rollout{Target: svc.Target()}, last, time.Now())
		if len(newVersions(svc, &next).Versions) > 0 || test.seen["small"] == "10.0.0" && next.Seen["small"] != "10.0.0" {
			t.Errorf("after %v and a rollout of 2.0.0, seen is %v", test.seen, next.Seen)
		}
	}
}

func TestADeployThatOutlastsItsTimeoutKeepsItsPlace(t *testing.T) {
	l := labOf(t, "a", "b", "c")
	l.start(record.RolloutPolicy{MaxInFlight: 1, MaxFailures: 3})
	l.starts("a")
	l.now = l.now.Add(31 * time.Minute)
	l.starts()
	l.is(record.RolloutRunning, "Timed out")
	l.patch("a", "2.0.0") // which waits behind it
	l.starts()
	l.succeed("a")
	l.starts("b")
}
