package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/templates"
)

// readingLife is how long the console reuses its reading of commits that have not
// changed, and so how late it may be to show a timeout.
const readingLife = 10 * time.Second

// A reading is the fleet at some commits. Requests share it, and change nothing in it.
// Its functions put off work that most requests do not need.
type reading struct {
	*doctor.Census
	commits  [3]string
	tally    func() tally
	findings func() []doctor.Finding
	rollouts func() rollouts
	// inventory asks the directors, which only a search for a stemcell or a release needs.
	inventory func() doctor.Inventory
}

// A reader reads the fleet from memory, once for all who are looking.
type reader struct {
	doctor    doctor.Doctor
	stemcells templates.Stemcells

	mu     sync.Mutex
	latest *reading
}

// read also returns when git last confirmed all of what it read.
func (r *reader) read() (*reading, time.Time, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stores := r.doctor.Fleet.Stores
	confirmed := []time.Time{stores.Secrets.Confirmed(), stores.Templates.Confirmed(), stores.Models.Confirmed()}
	v, err := r.doctor.Fleet.Cached()
	if err != nil {
		return nil, time.Time{}, err
	}
	// Time stands still while git is out of reach, since an operation may have finished unseen.
	v.Now = slices.MinFunc(confirmed, time.Time.Compare)
	commits := [3]string{v.Secrets.Commit(), v.Templates.Commit(), v.View.Models.Commit()}
	if r.latest != nil && r.latest.commits == commits {
		return r.latest, v.Now, nil
	}
	census, err := r.doctor.TakeCensus(v, &r.stemcells)
	if err != nil {
		return nil, time.Time{}, err
	}
	r.latest = &reading{
		Census: census, commits: commits,
		tally:    sync.OnceValue(func() tally { return tallyOf(census.Instances) }),
		findings: sync.OnceValue(census.Findings),
		rollouts: sync.OnceValue(func() rollouts { return namedRollouts(census) }),
		// It outlives the request that asks first, and has a timeout of its own.
		inventory: sync.OnceValue(func() doctor.Inventory { return r.doctor.TakeInventory(context.Background()) }),
	}
	time.AfterFunc(readingLife, func() { r.expire(commits) })
	return r.latest, v.Now, nil
}

// expire also lets go of the snapshots, which would otherwise stay until the next visit.
func (r *reader) expire(commits [3]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest != nil && r.latest.commits == commits {
		r.latest = nil
	}
}
