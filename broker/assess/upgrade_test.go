package assess

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

func TestVersions(t *testing.T) {
	failsAfter := func(extent completion.Extent) func(*story) {
		return func(s *story) {
			s.upgrades()
			s.fails("")
			s.Actual.Report.Extent = extent
		}
	}
	type versions struct{ running, proven, lowest, highest string }
	for name, c := range map[string]struct {
		happens func(*story)
		want    versions
	}{
		"an upgrade that has succeeded":    {func(s *story) { s.upgrades(); s.deploys() }, versions{"2.0.0", "2.0.0", "2.0.0", "2.0.0"}},
		"a failure that changed nothing":   {failsAfter(completion.Unchanged), versions{"1.0.0", "1.0.0", "1.0.0", "1.0.0"}},
		"a failure that is partly applied": {failsAfter(completion.Partial), versions{"1.0.0", "1.0.0", "1.0.0", "2.0.0"}},
		"a failure that is applied":        {failsAfter(completion.Applied), versions{"2.0.0", "1.0.0", "2.0.0", "2.0.0"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := ready(t, "")
			c.happens(s)
			a := Assess(s.Observed, s.now)
			lowest, highest := a.Versions()
			if got := (versions{a.Running.Version, a.Proven().Version, lowest, highest}); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestACreateWithNoReportIsKnownToHaveFailedOnlyAtItsDeadline(t *testing.T) {
	s := &story{T: t, now: start}
	s.offers("1.0.0", "small", "")
	s.decides(lifecycle.Provision(s.Instance, s.Service, lifecycle.Request{InstanceID: "i1", ServiceID: "db", PlanID: "small", Organization: "o", Space: "s"}, s.now))
	if Assess(s.Observed, s.now).Gone() {
		t.Error("it is gone while it is being created")
	}
	a := Assess(s.Observed, start.Add(3*time.Hour))
	if a.GoneBefore(start.Add(time.Minute)) || !a.GoneBefore(start.Add(2*time.Hour)) {
		t.Errorf("it should be gone from its deadline on, and is %s", a.Phase)
	}
}
