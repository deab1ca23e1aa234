package rollout

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// labOnDirectors puts each instance on the director that its first letter names.
func labOnDirectors(t *testing.T, ids ...string) *lab {
	l := labOf(t, ids...)
	for _, id := range ids {
		l.instance(id).Record.PlaceOn(id[:1])
	}
	return l
}

func (l *lab) claim(id string) {
	i := l.instance(id)
	i.Actual.Report.Epoq, i.Actual.Report.State = i.Record.Last().Epoq, completion.InProgress
}

func TestADeadDirectorHoldsUpOnlyItsOwnInstances(t *testing.T) {
	l := labOnDirectors(t, "n1", "n2", "s1", "s2", "s3")
	l.start(record.RolloutPolicy{MaxInFlight: 1})
	l.starts("n1", "s1")
	l.claim("n1")
	l.succeed("s1")
	l.now = l.now.Add(20 * time.Minute)
	l.starts("s2")
	l.now = l.now.Add(20 * time.Minute) // n1 has timed out
	l.succeed("s2")
	l.starts("s3")
	l.succeed("s3")
	l.starts()
	l.is(record.RolloutStopped, "n1", "Timed out")
}

func TestARolloutGoesOnWhenItsDirectorIsBack(t *testing.T) {
	l := labOnDirectors(t, "n1", "n2", "s1")
	l.start(record.RolloutPolicy{MaxInFlight: 1})
	l.starts("n1", "s1")
	l.now = l.now.Add(10 * time.Minute)
	l.claim("s1")
	l.starts()
	l.succeed("n1")
	l.starts("n2")
	l.succeed("n2")
	l.succeed("s1")
	l.starts()
	l.is(record.RolloutFinished)
}

func TestACanaryThatNoPipelineTakesIsReplacedFromAnotherDirector(t *testing.T) {
	l := labOnDirectors(t, "n1", "n2", "s1", "s2")
	l.start(record.RolloutPolicy{Canaries: 1, MaxInFlight: 2})
	l.starts("n1")
	l.now = l.now.Add(stallAfter + time.Second)
	l.starts("s1")
	l.succeed("s1")
	l.starts("s2")
	l.fail("n1")
	l.starts()
	l.is(record.RolloutStopped, "the canary n1 failed")
}

func TestACanaryThatHangsStopsEveryDirector(t *testing.T) {
	l := labOnDirectors(t, "n1", "s1")
	l.start(record.RolloutPolicy{Canaries: 1, MaxInFlight: 2})
	l.starts("n1")
	l.claim("n1")
	l.now = l.now.Add(stallAfter + time.Second)
	l.starts()
	l.now = l.now.Add(time.Hour)
	l.starts()
	l.is(record.RolloutStopped, "the canary n1 failed")
}

func TestARolloutKeepsToTheDirectorOfItsScope(t *testing.T) {
	l := labOnDirectors(t, "n1", "s1")
	l.start(record.RolloutPolicy{MaxInFlight: 2})
	l.rollout.Scope.Director = "s"
	l.starts("s1")
	l.succeed("s1")
	l.starts()
	l.is(record.RolloutFinished)
}

func TestTheCanaryIsNotTakenFromASilentDirector(t *testing.T) {
	l := labOnDirectors(t, "n1", "s1")
	l.start(record.RolloutPolicy{Canaries: 1, MaxInFlight: 1})
	p := observe(l.rollout, l.fleet, l.now)
	p.silent = map[string]bool{"n": true}
	if first := p.nextTurns(l.service, l.now, 1)[0].InstanceID; first != "s1" {
		t.Errorf("%s goes first", first)
	}
}
