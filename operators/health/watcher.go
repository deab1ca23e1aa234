// Package health looks at a director's deployments between their deploys, and writes what
// it sees to the secrets repository. Package assess says what that means.
//
// One replica holds the director's round. It looks at one deployment at a time, and commits
// only what has changed. The commit that ends a round says that all the rest still holds,
// and keeps the next round for the same replica, so a quiet round is one commit.
package health

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A Watcher is one replica's part in the health checks of one director. Only one goroutine may use it.
type Watcher struct {
	checks   *checks.Checker
	source   *work.Source
	director *director.Client
	name     string // the director's
	interval time.Duration
	token    string
	// pipelineBusy reports whether this replica knows of tenants' work.
	pipelineBusy func() bool

	round *round // nil between rounds
	// latest has, by deployment, what this replica saw last, and news what of that git has yet to hear.
	latest    map[string]*record.Look
	news      map[string]*record.Look
	committed time.Time

	followUps  []subject
	nextSearch time.Time
	// emptyUntil is set when a round was due, and there was nothing to look at.
	emptyUntil time.Time
	// failedLooks has, by deployment, when a look between rounds last failed.
	failedLooks map[string]time.Time
	canaries    canaries
	// directorBusy says that the last look found other tasks on the director.
	directorBusy bool
	lastBusy     time.Time
}

// NewWatcher returns a watcher of a checker's director. It starts nothing.
func NewWatcher(checker *checks.Checker, interval time.Duration, pipelineBusy func() bool) *Watcher {
	return &Watcher{
		checks: checker, source: checker.Source, director: checker.Director, name: cmp.Or(checker.Source.Director, record.DefaultDirector),
		interval: interval, token: rand.Text(), pipelineBusy: pipelineBusy,
		latest: map[string]*record.Look{}, news: map[string]*record.Look{}, failedLooks: map[string]time.Time{},
	}
}

// tick is the longest that a watcher sleeps, and how long it gives way to other work before each look.
func (w *Watcher) tick() time.Duration { return min(w.interval/10, time.Second) }

// pace is how often it searches for deployments that need a look between rounds, and commits news during one.
func (w *Watcher) pace() time.Duration { return min(w.interval/4, 30*time.Second) }

// now is as it is written to git.
func (w *Watcher) now() time.Time { return w.source.Now().UTC().Truncate(time.Millisecond) }

// Run works until ctx ends. The caller must run the Stores' Watch.
func (w *Watcher) Run(ctx context.Context) {
	for troubles := 0; ctx.Err() == nil; {
		idle, err := w.safeStep(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			troubles++
			if troubles&(troubles-1) == 0 { // ever more rarely
				w.source.Log.Warn("health checks have to wait", "error", err, "tries", troubles)
			}
			sleep(ctx, work.RetryWait(w.tick(), troubles, w.pace()))
		case idle:
			troubles = 0
			sleep(ctx, w.tick())
		default:
			troubles = 0
		}
	}
}

// Once reads git afresh, and does all that is due by the source's clock.
func (w *Watcher) Once(ctx context.Context) error {
	if _, err := w.source.Stores.AsOf(ctx, time.Now()); err != nil {
		return err
	}
	w.nextSearch, w.canaries.nextSearch = time.Time{}, time.Time{}
	for {
		if idle, err := w.step(ctx); idle || err != nil {
			return err
		}
	}
}

// safeStep keeps a panic, which the next replica would meet too, from ending the broker.
func (w *Watcher) safeStep(ctx context.Context) (idle bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return w.step(ctx)
}

// step does the one thing that is next.
func (w *Watcher) step(ctx context.Context) (idle bool, _ error) {
	v, err := w.source.Stores.Cached()
	if err != nil {
		return true, nil //nolint:nilerr // git has not been read yet, and the stores log why
	}
	claim, err := w.claimIn(v)
	if err != nil {
		return false, err
	}
	holds := claim != nil && claim.Holder == w.token
	if err := w.lookAtCanaries(ctx, v, holds); err != nil {
		return false, err
	}
	switch {
	case !holds:
		return w.takeOver(ctx, v, claim)
	case w.round != nil:
		return false, w.continueRound(ctx, v, claim)
	case !w.now().Before(w.due(claim)) && !w.now().Before(w.emptyUntil):
		return w.beginRound(v), nil
	}
	return w.followUp(ctx, v)
}

// giveWay rests before a look while other work is under way. It does not wait for that
// to end, since on a busy site no round ever would.
func (w *Watcher) giveWay(ctx context.Context) {
	const lull = 5 // ticks, since more work often follows
	if w.directorBusy || w.pipelineBusy() {
		w.lastBusy = time.Now()
	}
	if time.Since(w.lastBusy) < lull*w.tick() {
		sleep(ctx, w.tick())
	}
}

// see looks at a deployment, and remembers what it saw.
func (w *Watcher) see(ctx context.Context, v repos.View, s subject) (*record.Look, error) {
	look, err := w.look(ctx, v, s)
	if err != nil {
		return nil, err
	}
	w.latest[s.deployment] = look
	delete(w.news, s.deployment)
	if w.isNews(v, look) {
		w.news[s.deployment] = look
	}
	return look, nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
