package simulation

import (
	"fmt"
	"strings"
	"time"
)

// What every seed has in common. The times are short, since waiting costs the replicas' polls.
const (
	tenants      = 3
	maxInstances = 4
	maxPerOrg    = 3
	timeout      = 90 * time.Second
	taskDuration = 2 * time.Second
)

// A scenario is what a seed chooses before it starts. Each has only some kinds of
// fault, or the commonest would keep the others from ever mattering.
type scenario struct {
	seed        uint64
	modes       []mode
	gitPoll     time.Duration
	retention   time.Duration
	smokeTests  bool
	backups     bool
	autoUpgrade bool
	maxInFlight int
	window      window
	faults      []fault
	failingRate float64 // of the director's tasks
	hangingRate float64
	usesName    bool // the model has the instance's name, so a rename needs a deploy

	commandFaultRate float64 // of backups
}

func newScenario(seed uint64) scenario {
	s := scenario{seed: seed}
	d := s.dice("scenario", 0)
	s.modes = chooseModes(s.dice("modes", 0))
	if s.mayAdopt() {
		s.modes = append(s.modes, adoptions)
	}
	if seed >= twoDirectorsFrom && s.has(builtinPipeline) {
		s.modes = append(s.modes, twoDirectors)
	}
	s.gitPoll = oneOf(d, 5*time.Second, 10*time.Second, 20*time.Second)
	s.retention = oneOf(d, 0, 2*time.Minute)
	s.smokeTests, s.backups, s.autoUpgrade = d.chance(0.35), d.chance(0.35), d.chance(0.2)
	s.maxInFlight = oneOf(d, 1, 1, 2)
	s.window = oneOf(d, always, evenMinutes)
	s.failingRate, s.hangingRate = oneOf(d, 0, 0.1, 0.3), oneOf(d, 0, 0, 0.05, 0.15)
	for _, f := range faults {
		if d.chance(f.shareIn(s)) {
			s.faults = append(s.faults, f)
		}
	}
	s.smokeTests = s.smokeTests && !s.has(underCOA) // it commits the manifest before it runs any errand
	s.usesName = d.chance(0.5)
	return s.withBackups()
}

func (s scenario) String() string {
	var names []string
	for _, f := range s.faults {
		names = append(names, f.name)
	}
	return fmt.Sprintf("modes %s; git is polled every %s, retention %s, auto_upgrade %t, %d in flight, window %q; %.0f%% of tasks fail and %.0f%% hang; faults: %s",
		s.modes, s.gitPoll, s.retention, s.autoUpgrade, s.maxInFlight, s.window, 100*s.failingRate, 100*s.hangingRate, strings.Join(names, ", "))
}

// A window is a cron expression, and is open for a minute.
type window string

const (
	always      window = ""
	evenMinutes window = "*/2 * * * *"
	oddMinutes  window = "1-59/2 * * * *"
)

func (w window) openAt(t time.Time) bool {
	return w == always || (w == evenMinutes) == (t.Minute()%2 == 0)
}
