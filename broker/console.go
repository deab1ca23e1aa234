package broker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/epoq-broker/epoq/broker/internal/console"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
)

// fleetLife is how long the console reuses its reading of commits that have not
// changed, and so how late it may be to show a timeout.
const fleetLife = 10 * time.Second

// consoleRoutes adds /ui/ and /api/v1/ to the group that only operators can open.
func (b *Broker) consoleRoutes(router chi.Router) {
	source := &consoleSource{broker: b}
	handler := console.New(source.read, func() time.Time { return b.now() })
	for _, pattern := range []string{"/ui", "/ui/*", "/api/v1/*"} {
		router.Handle(pattern, handler)
	}
}

// A consoleSource reads the fleet from memory, once for all who are looking.
type consoleSource struct {
	broker    *Broker
	stemcells templates.Stemcells

	mu      sync.Mutex
	commits [3]string
	fleet   *console.Fleet
}

// read also returns when git last confirmed all of what it read.
func (s *consoleSource) read() (*console.Fleet, time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := &s.broker.options
	confirmed := []time.Time{o.Secrets.Confirmed(), o.Templates.Confirmed(), o.Models.Confirmed()}
	v, err := s.broker.cached()
	if err != nil {
		return nil, time.Time{}, err
	}
	// Time stands still while git is out of reach, or operations would time out blind.
	v.now = slices.MinFunc(confirmed, time.Time.Compare)
	if commits := [3]string{v.secrets.Commit(), v.templates.Commit(), v.models.Commit()}; s.fleet == nil || commits != s.commits {
		if s.fleet, err = s.broker.consoleFleet(v, &s.stemcells); err != nil {
			return nil, time.Time{}, err
		}
		s.commits = commits
		time.AfterFunc(fleetLife, func() { s.expire(commits) })
	}
	return s.fleet, v.now, nil
}

// expire also lets go of the snapshots, which would otherwise stay until the next visit.
func (s *consoleSource) expire(commits [3]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.commits == commits {
		s.fleet = nil
	}
}

func (b *Broker) consoleFleet(v view, stemcells *templates.Stemcells) (*console.Fleet, error) {
	c, err := b.takeCensus(v, stemcells)
	if err != nil {
		return nil, err
	}
	return &console.Fleet{
		Instances: c.lines,
		Detail:    func(ref string) (status.Detail, error) { return b.detailOf(c, ref) },
		Overview:  sync.OnceValue(func() status.Overview { return status.Tally(c.lines) }),
		Rollouts:  sync.OnceValue(func() []status.Rollout { return b.consoleRollouts(c) }),
		Findings: sync.OnceValue(func() []status.Finding {
			var problems []string
			note(&problems, c.catalog.Problems...)
			return slices.Concat(serviceFindings(problems), b.editedModels(c), b.fleetFindings(c))
		}),
	}, nil
}

func (b *Broker) consoleRollouts(c *census) []status.Rollout {
	rollouts := []status.Rollout{}
	statuses, _ := b.rolloutStatuses(c.view) // an unreadable one is among the findings
	if len(statuses) == 0 {
		return rollouts
	}
	lines := make(map[string]*status.Instance, len(c.lines))
	for _, line := range c.lines {
		lines[line.InstanceID] = line
	}
	named := func(steps []templates.RolloutStep) []status.RolloutStep {
		list := make([]status.RolloutStep, len(steps))
		for n, step := range steps {
			line := cmp.Or(lines[step.InstanceID], &status.Instance{})
			list[n] = status.RolloutStep{InstanceID: step.InstanceID, Name: line.Name, Canary: step.Canary, Reason: cmp.Or(step.Reason, line.Description)}
		}
		return list
	}
	for _, r := range statuses {
		rollouts = append(rollouts, status.Rollout{
			Service: r.Service, ID: r.ID, Version: r.Version, Redeploy: r.Redeploy,
			State: r.State, Reason: r.Reason, Until: r.Until, Started: r.Started, Ended: r.Ended, Scope: r.Scope, Policy: r.Policy,
			Counts: r.Counts, InFlight: named(r.InFlight), Failed: named(r.Failed), LeftBehind: named(r.LeftBehind),
		})
	}
	return rollouts
}
