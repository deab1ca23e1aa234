package rollout

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// sees plays a health check, a second later.
func (l *lab) sees(id string, healthy bool) {
	l.now = l.now.Add(time.Second)
	look := &record.Look{At: l.now}
	if !healthy {
		look.Faults = []record.MachineFault{{Fault: record.FailingProcess}}
	}
	l.instance(id).Sightings = &record.Sightings{Round: &record.Round{Interval: record.Duration(24 * time.Hour)}, Look: look, Current: true}
}

// watchedLab is labOf, with each instance seen healthy.
func watchedLab(t *testing.T, ids ...string) *lab {
	l := labOf(t, ids...)
	for _, id := range ids {
		l.sees(id, true)
	}
	return l
}

var soaking = record.RolloutPolicy{Canaries: 1, MaxInFlight: 3, Soak: record.Duration(time.Hour)}

// soaks takes the canary a to the start of its soak.
func (l *lab) soaks() {
	l.start(soaking)
	l.starts("a")
	l.succeed("a")
	l.starts()
}

func TestAnUnhealthyInstanceIsLeftBehindUntilItRecovers(t *testing.T) {
	l := watchedLab(t, "a", "b", "c")
	l.sees("a", false)
	l.sees("c", false)
	l.start(record.RolloutPolicy{MaxInFlight: 3})
	l.starts("b")
	l.sees("a", true)
	l.starts("a")
	l.succeed("a")
	l.succeed("b")
	l.starts()
	l.is(record.RolloutFinished, "moves it anyway:[c]")
}

func TestACanaryMustBeSeenHealthyAfterItsSoak(t *testing.T) {
	l := watchedLab(t, "a", "b")
	l.soaks()
	l.sees("a", true)
	l.now = l.now.Add(time.Hour)
	l.starts()
	l.holds("has yet to find the canary a healthy", time.Time{})
	l.sees("a", true)
	l.instance("a").Sightings.Current = false // its tenant has changed it since
	l.starts()
	l.sees("a", true)
	l.starts("b")
}

func TestACanaryThatIsDeletedInItsSoakIsReplaced(t *testing.T) {
	l := watchedLab(t, "a", "b", "c")
	l.soaks()
	l.delete("a")
	l.starts("b")
}

func TestAFixedVersionGoesFirstToTheCanaryThatTheLastMadeUnhealthy(t *testing.T) {
	l := watchedLab(t, "a", "b")
	l.start(soaking)
	l.rollout.FailedBefore = []record.RolloutStep{{InstanceID: "b", Canary: true, Unhealthy: true}}
	l.sees("b", false)
	l.starts("b")
}

func TestAResumeProvesTheFailedCanaryBeforeAnyOther(t *testing.T) {
	for name, meanwhile := range map[string]func(l *lab){
		"as it failed":              func(*lab) {},
		"rolled back":               func(l *lab) { l.rollBack("a"); l.succeed("a"); l.starts() },
		"unhealthy":                 func(l *lab) { l.sees("a", false) },
		"in an older Epoq's record": func(l *lab) { l.rollout.FailedCanaries = nil },
	} {
		t.Run(name, func(t *testing.T) {
			l := watchedLab(t, "a", "b", "c")
			l.start(record.RolloutPolicy{Canaries: 2, MaxInFlight: 1})
			l.starts("a")
			l.fail("a")
			l.starts()
			meanwhile(l)
			l.rollout.Policy.MaxInFlight, l.now = 3, l.now.Add(time.Second)
			l.resume(false)
			l.starts("a")
			l.succeed("a")
			l.starts()
			l.sees("a", true)
			l.starts("b")
		})
	}
}

func TestAResumeStopsIfTheFailedCanaryCannotBeTried(t *testing.T) {
	for why, meanwhile := range map[string]func(l *lab){
		"it is gone": func(l *lab) { l.delete("canary"); l.succeed("canary") },
		lifecycle.HeldPrefix: func(l *lab) {
			l.rollBack("canary")
			l.succeed("canary")
			l.instance("canary").Record.Hold = &record.Hold{Reason: "it broke"}
		},
	} {
		l := labOf(t, "canary", "other")
		l.start(soaking)
		l.starts("canary")
		l.fail("canary")
		l.starts()
		meanwhile(l)
		l.resume(false)
		l.starts()
		l.is(record.RolloutStopped, "cannot be tried again: "+why)
		l.resume(true)
		l.starts("other")
	}
}

func TestACanaryMustStayHealthyAlsoIfNoOtherInstanceWaits(t *testing.T) {
	l := watchedLab(t, "a")
	l.soaks()
	l.sees("a", false)
	l.starts()
	l.is(record.RolloutStopped, "the canary a failed")

	l.now = l.now.Add(time.Second)
	l.resume(false)
	l.starts()
	l.holds("has yet to find the canary a healthy", time.Time{})
	l.sees("a", true)
	l.starts()
	l.now = l.now.Add(time.Hour)
	l.sees("a", true)
	l.starts()
	l.is(record.RolloutFinished, "")
}

func TestAResumeAlsoProvesACanaryThatFellIllDuringTheStop(t *testing.T) {
	l := watchedLab(t, "a", "b", "c")
	l.start(record.RolloutPolicy{Canaries: 3, MaxInFlight: 1})
	l.starts("a")
	l.succeed("a")
	l.starts("b")
	l.fail("b")
	l.starts()
	l.sees("a", false)
	l.now = l.now.Add(time.Second)
	l.resume(false)
	l.starts("b")
	l.succeed("b")
	l.sees("b", true)
	l.starts()
	l.sees("a", true)
	l.starts("c")
}
