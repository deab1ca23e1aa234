// Package pipeline is the built-in pipeline's worker. It gives jobs their turns, claims each
// step, follows its task and commits the result. Package work says what is asked, and
// package steps what each task is.
//
// Workers share nothing but git and the director. Each director task is
// preceded by a commit that claims it and is labelled with a context id derived
// from that claim, so any worker can carry on from where another stopped.
// A quick deploy is two commits, the claim and the result. Each errand adds one, and each upload two.
package pipeline

import (
	"cmp"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/steps"
	"github.com/epoq-broker/epoq/operators/work"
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
	// Director may be nil, if only the Checker is used.
	Director *director.Client
	// DirectorName is its name in the records. The pipeline sees only its instances. Empty means the default one.
	DirectorName string
	// Parallel is how many instances are worked on at once, and how many runs
	// besides. The default is 3.
	Parallel int
	// Logger may be nil.
	Logger *slog.Logger
	// If Redactor is nil or fails, what the director and errands say is left out of git and the log.
	Redactor work.Redactor
	// Variables may be nil. Then a deploy is refused if a disk depends on one of the director's variables.
	Variables checks.Variables
	// Deployer is the kind of pipeline that the configuration names, for the Checker's advice.
	Deployer lifecycle.Deployer
	Backups  steps.Backups
	// Clock dates reports, and is compared with the times in git. Nil means the machine's.
	Clock interface{ Now() time.Time }
}

// A Pipeline is one worker, for one director. It is safe for concurrent use.
type Pipeline struct {
	source   *work.Source
	checks   *checks.Checker
	director *director.Client
	parallel int
	log      *slog.Logger
	timing   timing
	backups  steps.Backups
	scope    scope
	// onlyAdopts is the id of the one instance to work on, if it awaits its marker.
	onlyAdopts string

	outage  *outage
	uploads *steps.Uploads
	// busy says that Run has tenants' work.
	busy *atomic.Bool
}

type timing struct {
	// lease is how long a claim with no task is left to its holder. All workers
	// must agree on it, which is why it is no option.
	lease time.Duration
	// transferLease is how long the claim of a transfer lasts without being renewed. They must agree on this too.
	transferLease time.Duration
	poll          time.Duration // the longest wait between two looks at a task
	stage         time.Duration // the least time between two commits of progress
	backoff       time.Duration // the first wait after trouble
	patience      time.Duration // how long Once bears with trouble
	stale         time.Duration // how old a job's view of git may be
	stall         time.Duration // how long a task may show no progress and keep its place
	rescan        time.Duration // between scans while git does not change
}

// New returns a Pipeline. It starts nothing.
func New(o Options) *Pipeline {
	source := &work.Source{
		Stores:   repos.Stores{Templates: o.Templates, Secrets: o.Secrets, Models: cmp.Or(o.Models, o.Templates)},
		Reader:   o.Reader,
		Director: o.DirectorName,
		Log:      cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		Redactor: o.Redactor,
		Clock:    o.Clock,
	}
	return &Pipeline{
		source:   source,
		checks:   &checks.Checker{Source: source, Director: o.Director, Variables: o.Variables, Deployer: o.Deployer},
		director: o.Director,
		parallel: cmp.Or(max(o.Parallel, 0), lifecycle.DefaultParallel),
		log:      source.Log,
		outage:   &outage{probing: semaphore.NewWeighted(1)},
		uploads:  &steps.Uploads{},
		backups:  o.Backups,
		busy:     &atomic.Bool{},
		timing: timing{
			lease:         15 * time.Second,
			transferLease: time.Minute,
			poll:          2 * time.Second,
			stage:         30 * time.Second,
			backoff:       500 * time.Millisecond,
			patience:      30 * time.Second,
			stale:         5 * time.Second,
			stall:         2 * time.Minute,
			rescan:        10 * time.Second,
		},
	}
}

// Checker returns the checks by which the pipeline goes, for doctor and for another CI's commands.
func (p *Pipeline) Checker() *checks.Checker { return p.checks }

// OnlyRuns returns a Pipeline that does the runs of extensions, and leaves
// deploys and deletes to another system. It writes nothing outside .epoq/.
func (p *Pipeline) OnlyRuns() *Pipeline {
	only := *p
	only.scope = onlyRuns
	return &only
}

// OnlyBackups returns a Pipeline that does backups and restores, and leaves all else to another CI.
func (p *Pipeline) OnlyBackups() *Pipeline {
	only := *p
	only.scope = onlyTransfers
	return &only
}

// A scope is the part of the work that is a pipeline's.
type scope int

const (
	everything scope = iota
	onlyRuns
	onlyTransfers
)

// scan is Source.Scan for the subjects that are this pipeline's.
func (p *Pipeline) scan(v repos.View, renderUntil time.Time) (needs []work.Need, complete bool, err error) {
	if p.onlyAdopts != "" {
		needs, err = p.source.ScanAdoption(v, p.onlyAdopts)
		return needs, true, err
	}
	if p.scope == everything {
		return p.source.Scan(v, p.source.Now(), renderUntil)
	}
	needs, err = p.source.ScanRuns(v, p.source.Now())
	return slices.DeleteFunc(needs, func(n work.Need) bool { return p.scope == onlyTransfers && !n.Transfer }), true, err
}
