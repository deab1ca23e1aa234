package doctor

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/console"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
)

// fleetLife is how long the console reuses its reading of commits that have not
// changed, and so how late it may be to show a timeout.
const fleetLife = 10 * time.Second

// Console returns the handler of the console's pages and API. poll is how often git is read.
func (d Doctor) Console(poll time.Duration) http.Handler {
	source := &consoleSource{doctor: d}
	return console.New(source.read, d.Fleet.Now, poll)
}

// A consoleSource reads the fleet from memory, once for all who are looking.
type consoleSource struct {
	doctor    Doctor
	stemcells templates.Stemcells

	mu      sync.Mutex
	commits [3]string
	fleet   *console.Fleet
}

// read also returns when git last confirmed all of what it read.
func (s *consoleSource) read() (*console.Fleet, time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stores := s.doctor.Fleet.Stores
	confirmed := []time.Time{stores.Secrets.Confirmed(), stores.Templates.Confirmed(), stores.Models.Confirmed()}
	v, err := s.doctor.Fleet.Cached()
	if err != nil {
		return nil, time.Time{}, err
	}
	// Time stands still while git is out of reach, since an operation may have finished unseen.
	v.Now = slices.MinFunc(confirmed, time.Time.Compare)
	if commits := [3]string{v.Secrets.Commit(), v.Templates.Commit(), v.View.Models.Commit()}; s.fleet == nil || commits != s.commits {
		if s.fleet, err = s.doctor.consoleFleet(v, &s.stemcells); err != nil {
			return nil, time.Time{}, err
		}
		s.commits = commits
		time.AfterFunc(fleetLife, func() { s.expire(commits) })
	}
	return s.fleet, v.Now, nil
}

// expire also lets go of the snapshots, which would otherwise stay until the next visit.
func (s *consoleSource) expire(commits [3]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.commits == commits {
		s.fleet = nil
	}
}

func (d Doctor) consoleFleet(v fleet.View, stemcells *templates.Stemcells) (*console.Fleet, error) {
	c, err := takeCensus(v, stemcells)
	if err != nil {
		return nil, err
	}
	return &console.Fleet{
		Instances:  c.lines,
		Incomplete: c.catalog.Incomplete,
		Detail:     func(ref string) (status.Detail, error) { return c.detail(ref) },
		Overview:   sync.OnceValue(func() status.Overview { return status.Tally(c.lines) }),
		Rollouts:   sync.OnceValue(c.namedRollouts),
		Findings:   sync.OnceValue(func() []status.Finding { return c.allFindings() }),
	}, nil
}

func (c *census) namedRollouts() []status.NamedRollout {
	rollouts := []status.NamedRollout{}
	statuses := c.rollouts()
	if len(statuses) == 0 {
		return rollouts
	}
	lines := make(map[string]*status.Instance, len(c.lines))
	for _, line := range c.lines {
		lines[line.InstanceID] = line
	}
	for _, r := range statuses {
		rollouts = append(rollouts, r.Named(lines))
	}
	return rollouts
}
