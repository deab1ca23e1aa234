// Package fleet is what git says of instances: views of the repositories, fresh
// or from memory, the instances in them, and commits that are decided on them.
package fleet

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/repos"
	"github.com/epoq-broker/epoq/templates/service"
)

// ReadTimeout is how long a read waits for git before it makes do with memory.
const ReadTimeout = 5 * time.Second

// A Fleet is one replica's way to the repositories. It must not be copied.
type Fleet struct {
	Stores repos.Stores
	Reader *templates.Reader
	Log    *slog.Logger
	Now    func() time.Time
	// ReadOnly refuses every change, with ReadOnlyMessage if that is set.
	ReadOnly        bool
	ReadOnlyMessage string

	// Platforms are the names of those that have a login.
	Platforms []string
	// Directors are in the order of their names. There is at least one.
	Directors  []*Director
	Deployer   lifecycle.Deployer
	Dashboards Dashboards

	// announced is the catalog whose problems have been logged.
	announced atomic.Pointer[service.Catalog]
	instances atomic.Pointer[instanceCache]
	confirmed sync.Map // by instance id, a lifecycle.Verdict
	seen      seenRecords
	serving   atomic.Pointer[time.Time]
}

// A View is the state of the repositories on which one decision is made.
type View struct {
	repos.View
	// Models is the branch of that name, or in a trial a working copy. It is nil where a decision needs none.
	Models fs.FS
	Reader *templates.Reader
	// Now is the time of the decision. In a fresh view the secrets were read no
	// earlier, so a timeout is reported only after git has been read.
	Now time.Time
	// Stale is why a view that should have been fresh is from memory.
	Stale error
	// Caller decides which instances exist. Lists and parents are not affected.
	Caller Caller

	fleet *Fleet
}

func (f *Fleet) view(v repos.View, now time.Time) View {
	view := View{View: v, Reader: f.Reader, Now: now, fleet: f}
	if v.Models != nil {
		view.Models = v.Models
	}
	return view
}

// Trying returns the view as it would be if a working copy's service files and models were pushed.
func (v View) Trying(checkout fs.FS) View {
	f := &Fleet{Stores: v.fleet.Stores, Reader: v.Reader.Apart(), Log: slog.New(slog.DiscardHandler), Now: v.fleet.Now, ReadOnly: true, Deployer: v.fleet.Deployer, Directors: v.fleet.Directors}
	trial := f.view(v.View, v.Now)
	trial.Models = checkout
	return trial
}

// UnlessStale returns a refusal that rests on v, or why v is too old to refuse anything.
func (v View) UnlessStale(refusal error) error {
	if v.Stale != nil {
		return v.Stale
	}
	return refusal
}

// Cached returns the view in memory.
func (f *Fleet) Cached() (View, error) {
	now := f.Now()
	v, err := f.Stores.Cached()
	if err != nil {
		return View{}, err
	}
	f.cacheOf(v) // or an idle cache would keep old snapshots alive
	return f.view(v, now), nil
}

// Fresh returns a view that the remotes have confirmed.
func (f *Fleet) Fresh(ctx context.Context) (View, error) {
	now := f.Now()
	v, err := f.Stores.AsOf(ctx, time.Now())
	if err != nil {
		return View{}, err
	}
	return f.view(v, now).For(ctx), nil
}

// Best returns a fresh view, or else the one in memory, marked stale.
// That one's time is when the repositories were last confirmed.
func (f *Fleet) Best(ctx context.Context) (View, error) {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	v, stale := f.Fresh(ctx)
	if stale == nil {
		return v, nil
	}
	confirmed := f.Confirmation()
	v, err := f.Cached()
	if err != nil {
		return View{}, stale
	}
	v.Now, v.Stale = confirmed, stale
	return v.For(ctx), nil
}

// Confirmation returns the time up to which memory has all that a pipeline could report.
func (f *Fleet) Confirmation() time.Time {
	return slices.MinFunc([]time.Time{f.Stores.Secrets.Confirmed(), f.Stores.Templates.Confirmed()}, time.Time.Compare)
}

// StartServing notes that the replica knows nothing of git's outages until now.
func (f *Fleet) StartServing() { f.serving.Store(new(f.Now())) }

func (f *Fleet) gitOutages() (seen lifecycle.GitOutages) {
	if since := f.serving.Load(); since != nil {
		seen.Since = *since
	}
	for n, outage := range [...]gitstore.Outage{f.Stores.Templates.Outage(), f.Stores.Secrets.Outage()} {
		seen.Outages[n] = lifecycle.Span{Began: outage.Began, Ended: outage.Ended}
	}
	return seen
}

// LookUp returns an instance whose KnownState allows a request that commits nothing.
// It reads git afresh, because the platform asks any replica straight after a
// success. When git is down it answers from memory, but never refuses from there.
func (f *Fleet) LookUp(ctx context.Context, id string, allows func(lifecycle.State) error) (View, lifecycle.Instance, error) {
	v, err := f.Best(ctx)
	if err != nil {
		return View{}, lifecycle.Instance{}, err
	}
	i, err := v.InstanceWithValues(id)
	if err != nil {
		return v, i, err
	}
	if err := allows(i.KnownState(v.Now)); err != nil {
		err = v.UnlessStale(cmp.Or(v.Vanished(i, id), err))
		if i.Record == nil && lifecycle.Is(err, lifecycle.Gone) {
			err = cmp.Or(v.ConfirmUnknown(ctx, id), err)
		}
		if lifecycle.Is(err, lifecycle.NotFound) && v.AwaitsAdoption(ctx, id) {
			err = lifecycle.ErrAdopting
		}
		return v, i, err
	}
	return v, i, nil
}
