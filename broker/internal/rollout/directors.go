package rollout

import (
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// Each director has MaxInFlight places of its own, so one that is down takes up nobody else's. Its steps
// would still hold up the canary stage, and stop the rollout when they time out. So a step that stalls is
// set aside for as long as another director has instances to move: it stays in flight, and is judged last.

// stallAfter is how long a step may wait for a pipeline to claim it.
const stallAfter = 5 * time.Minute

// anyDirector stands for that of an instance which cannot be read. It takes a place on each.
const anyDirector = ""

// directorState is what a look has found about the directors.
type directorState struct {
	// directorOf has, by id, that of each readable instance which takes a place.
	directorOf map[string]string
	// stalled are the directors that have a step set aside, and setAside those steps' instances.
	stalled, setAside map[string]bool
	// allStalled says that a step has stalled, and that the look showed no work on any other director.
	allStalled bool
	// silent are the directors that do not answer this replica. That changes only the order.
	silent map[string]bool
}

// hasPlaceOn reports whether a director may be given another upgrade.
func (p *progress) hasPlaceOn(director string) bool {
	taken := p.Elsewhere[anyDirector]
	if director != anyDirector {
		taken += p.Elsewhere[director]
	}
	ids := slices.Clone(p.Overdue)
	for _, step := range p.InFlight {
		ids = append(ids, step.InstanceID)
	}
	for _, id := range ids {
		if on := p.directorOf[id]; on == director || on == anyDirector {
			taken++
		}
	}
	return taken < p.Policy.MaxInFlight && !p.stalled[director]
}

// hasPlace reports whether any director that the rollout concerns has one.
func (p *progress) hasPlace() bool {
	directors := map[string]bool{}
	for _, w := range p.Waiting {
		directors[w.DirectorName()] = true
	}
	if len(directors) == 0 {
		for _, director := range p.directorOf {
			directors[director] = true
		}
	}
	if len(directors) == 0 {
		return p.hasPlaceOn(anyDirector)
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(directors)), p.hasPlaceOn)
}

func (p *progress) noteDirector(rec *record.Record) {
	if p.directorOf == nil {
		p.directorOf = map[string]string{}
	}
	p.directorOf[rec.InstanceID] = rec.DirectorName()
}

// setStalledAside notes the steps that are to wait for the other directors' instances.
func (p *progress) setStalledAside(instances []lifecycle.Instance, named map[string]*lifecycle.Instance, now time.Time) {
	directors, ids, inFlight := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, step := range p.InFlight {
		i := named[step.InstanceID]
		if i == nil {
			continue
		}
		p.noteDirector(i.Record)
		inFlight[step.InstanceID] = true
		if p.active() && p.hasStalled(step, i, now) {
			directors[i.Record.DirectorName()], ids[step.InstanceID] = true, true
		}
	}
	if len(ids) == 0 {
		return
	}
	needsCanary := !p.canariesPassed(now) && len(p.Canaries) == 0
	for n := range instances {
		rec := instances[n].Record
		_, isNamed := named[rec.InstanceID]
		if directors[rec.DirectorName()] || isNamed && !inFlight[rec.InstanceID] {
			continue
		}
		if needsCanary && !inOrganization(rec, p.Policy.CanaryOrganization) {
			continue
		}
		if standingOf(&p.Rollout, accountOf(&instances[n], now)) == waiting {
			p.stalled, p.setAside = directors, ids
			return
		}
	}
	p.allStalled = true
}

// hasStalled reports whether a step in flight has no result, and should have. A canary
// that runs out of time during its deploy has failed, since the version may be at fault.
func (p *progress) hasStalled(step record.RolloutStep, i *lifecycle.Instance, now time.Time) bool {
	status, claimed := p.outcome(step, i, now), i.Actual.Report.Epoq == step.Epoq
	if status.State == completion.InProgress {
		return !claimed && i.Actual.Deployed != step.Epoq && now.Sub(i.Record.Last().Started) > stallAfter
	}
	if claimed && step.Canary {
		return false
	}
	return status.State == completion.Failed && status.Cause == completion.TimedOut
}

func silentDirectors(f *fleet.Fleet) map[string]bool {
	silent := map[string]bool{}
	for _, d := range f.Directors {
		up, asked := d.Answers()
		silent[d.Name] = asked && !up
	}
	return silent
}

// lateness puts the instances of a silent director last, so that none is a canary while another can be.
func (p *progress) lateness(t turn) int {
	if p.silent[t.DirectorName()] {
		return 1
	}
	return 0
}
