// Package pipeline makes a BOSH director match the templates repository, and
// writes what happened to the secrets repository. It also gives another CI the
// pieces to do the same: the pending work, the manifest, and a way to report.
//
// Workers share nothing but git and the director. Each director task is
// preceded by a commit that claims it and is labelled with a context id derived
// from that claim, so any worker can carry on from where another stopped.
package pipeline

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jpillora/backoff"
	"golang.org/x/sync/semaphore"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/repos"
)

// Options say what a Pipeline works on.
type Options struct {
	// Templates and Secrets may be the same Store.
	Templates, Secrets *gitstore.Store
	// Models is where service files and linked models are read. Nil means Templates.
	Models *gitstore.Store
	Reader *templates.Reader
	// Director may be nil for Pending, Render and Report.
	Director *director.Client
	// Parallel is how many instances are worked on at once, and how many runs
	// besides. The default is 3.
	Parallel int
	// Logger may be nil.
	Logger *slog.Logger
	// If Redactor is nil or fails, what the director and errands say is left out of git and the log.
	Redactor Redactor
	// Variables may be nil. Then a deploy is refused if a disk depends on one of the director's variables.
	Variables Variables
	// Clock dates reports, and is compared with the times in git. Nil means the machine's.
	Clock interface{ Now() time.Time }
}

// A Pipeline is one worker. It is safe for concurrent use.
type Pipeline struct {
	stores    repos.Stores
	reader    *templates.Reader
	director  *director.Client
	parallel  int
	log       *slog.Logger
	timing    timing
	onlyRuns  bool
	redactor  Redactor
	variables Variables
	clock     interface{ Now() time.Time }

	outage     outage
	runs       templates.RunLister
	idleRuns   sync.Map // instance id to the idleRuns that need nothing
	successes  sync.Map // instance id to success, for pinned instances
	renderings sync.Map // instance id to *rendering, for linked instances
	uploading  sync.Map // name of an upload step to the *job that is at it
}

type timing struct {
	// lease is how long a claim with no task is left to its holder. All workers
	// must agree on it, which is why it is no option.
	lease    time.Duration
	poll     time.Duration // the longest wait between two looks at a task
	stage    time.Duration // the least time between two commits of progress
	backoff  time.Duration // the first wait after trouble
	patience time.Duration // how long Once bears with trouble
	stale    time.Duration // how old a job's view of git may be
	stall    time.Duration // how long a task may show no progress and keep its place
	rescan   time.Duration // between scans while git does not change
}

var errNoDirector = errors.New("no director is configured: set director.url and its credentials")

// New returns a Pipeline. It starts nothing.
func New(o Options) *Pipeline {
	return &Pipeline{
		stores:    repos.Stores{Templates: o.Templates, Secrets: o.Secrets, Models: cmp.Or(o.Models, o.Templates)},
		reader:    o.Reader,
		director:  o.Director,
		parallel:  cmp.Or(max(o.Parallel, 0), 3),
		log:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		redactor:  o.Redactor,
		variables: o.Variables,
		clock:     o.Clock,
		outage:    outage{probing: semaphore.NewWeighted(1)},
		timing: timing{
			lease:    15 * time.Second,
			poll:     2 * time.Second,
			stage:    30 * time.Second,
			backoff:  500 * time.Millisecond,
			patience: 30 * time.Second,
			stale:    5 * time.Second,
			stall:    2 * time.Minute,
			rescan:   10 * time.Second,
		},
	}
}

// OnlyRuns returns a Pipeline that runs the errands of extensions, and leaves
// deploys and deletes to another system. It writes nothing outside .epoq/.
func (p *Pipeline) OnlyRuns() *Pipeline {
	only := New(Options{p.stores.Templates, p.stores.Secrets, p.stores.Models, p.reader, p.director, p.parallel, p.log, p.redactor, p.variables, p.clock})
	only.timing, only.onlyRuns = p.timing, true
	return only
}

// now is the time of day, which may be wrong. Waits and leases do not go by it.
func (p *Pipeline) now() time.Time {
	if p.clock == nil {
		return time.Now()
	}
	return p.clock.Now()
}

// retryWait returns first for n = 1, twice that for n = 2, and so on up to limit.
func retryWait(first time.Duration, n int, limit time.Duration) time.Duration {
	return (&backoff.Backoff{Min: first, Max: limit}).ForAttempt(float64(max(n-1, 0)))
}
