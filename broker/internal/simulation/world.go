// Package simulation runs three replicas of the real broker and pipeline on virtual
// time, among tenants, an operator and faults, and judges them by what the director
// and the platform see. docs/internals/simulation.md has the method.
package simulation

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/gitstore/memgit"
)

// turmoil is how long tenants, the operator and faults are at work.
const turmoil = 4 * time.Minute

// A world is one seed's run.
//
// Its actors hold mu at all times, but in sleep and outside. So do the servers
// while they answer. Epoq itself never runs with it held.
type world struct {
	mu     sync.Mutex
	ctx    context.Context // ends with the run
	stop   context.CancelFunc
	start  time.Time
	actors sync.WaitGroup // those who end by themselves once the turmoil is over
	others sync.WaitGroup

	scenario
	story
	transfers

	hosts                  map[string]http.Handler
	troubles               []*trouble
	templates, secrets     *memgit.Repository
	restoredTo, restoredAt time.Duration
	lastCommit             time.Duration
	lastAdvice             time.Duration // when the operator last asked doctor, in a world at rest
	directors              []*bosh
	replicas               [3]*replica
	platform               platform
	operator               operator
	worker                 worker // unless the pipeline is the built-in one
	errands                errands
	instances              []*instance
	refusedValues          map[string]bool // by nested brokers
	crashed                bool
	restoredUnseen         bool          // no replica was up to notice
	values                 int           // that tenants have chosen
	skew                   time.Duration // of the one clock that is or was wrong
}

// Run plays one seed. It must be called in a bubble of testing/synctest.
// A verbose story also has each commit and each line of the replicas' logs.
func Run(seed uint64, verbose bool) Result {
	w := &world{start: time.Now(), scenario: newScenario(seed), hosts: map[string]http.Handler{}, refusedValues: map[string]bool{}}
	w.story = story{verbose: verbose, counts: map[string]int{}}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tell(nil, "%s", w.scenario)

	for _, m := range w.modes {
		w.counts["mode: "+string(m)]++
	}

	if w.has(backedUp) {
		defer w.startStore()()
	}
	w.startGit()
	w.startDirectors()
	w.startNestedBrokers()
	w.startLogins()
	w.operator.install(w)
	for n := range w.replicas {
		w.replicas[n] = newReplica(w, n)
	}
	switch {
	case w.has(anotherCI):
		w.startOtherCI()
	case w.has(underCOA):
		w.startCOA()
	}
	w.platform.register(w)
	for n := range tenants {
		w.spawn(&w.actors, func() { w.tenant(n) })
	}
	w.spawn(&w.actors, w.operator.work)
	w.causeFaults()
	if w.has(backedUp) {
		w.useBackups()
	}
	w.spawn(&w.others, func() {
		w.sleep(turmoil + 3*patience)
		w.violate(nil, everythingSettle, "a tenant or the operator still waits")
	})
	w.sleep(turmoil - w.now())
	w.settle()

	w.stop()
	w.outside(func() {
		for _, b := range w.directors {
			b.Close()
		}
		w.actors.Wait()
		w.others.Wait()
		time.Sleep(time.Hour) // for what is still on its way
	})
	return w.result()
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) inTurmoil() bool { return w.now() < turmoil && w.ctx.Err() == nil }

func (w *world) spawn(group *sync.WaitGroup, act func()) {
	group.Go(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		act()
	})
}

// outside lets the others act while something waits.
func (w *world) outside(wait func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	wait()
}

// sleep reports whether the run is still on.
func (w *world) sleep(d time.Duration) bool {
	w.outside(func() { wait(w.ctx, d) })
	return w.ctx.Err() == nil
}

// wait reports whether d passed before ctx ended.
func wait(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// must ends the run on an error of the simulation's own.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
