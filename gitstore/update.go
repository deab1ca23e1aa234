package gitstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueue = 1024 // waiting writes; further ones fail at once
	maxBatch = 64   // writes in one push
)

var (
	errQueueFull = errors.New("too many writes are waiting; try again later")
	errReadOnly  = errors.New("it is open for reading only")
)

// Update commits the Change that decide makes of the tip, and returns the
// snapshot with that commit, or the one that decide saw if it changed nothing.
// An error from decide is returned as it is.
//
// Update is linearizable: it returns decide's result, be it no change or an
// error, only once the snapshot that decide saw has proved to be the tip at
// some moment during the call. Until then it fetches and calls decide again,
// even, rarely, on a tip that has its own earlier commit. So decide must be
// idempotent.
//
// Concurrent calls share one push, each with its own commit, and each decide
// sees the commits before its own. It runs on the caller's goroutine while the
// others wait. It may read another Store, but must not wait on this one.
//
// A write that fails may still land, as when the server finishes a push that has timed out.
// The last snapshot stays readable through every fault:
//
//   - Another writer pushes first: the write is decided again, up to maxAttempts times.
//   - The reply is lost, empty or garbled: the write succeeds if the tip is its commit or a child of that.
//     While the tip has not moved the push is repeated, up to maxSends times.
//   - A hook declines the push: the batch is halved until the commit is alone. That write fails with
//     [ErrDeclined] and the hook's text, and the others land.
//   - The server hangs: the waiting writes fail together, in about two timeouts.
//   - The host limits the rate, or refuses the login: it is left alone for a time, in which writes fail.
//   - The caller gives up: its commit is not pushed, unless the push has begun.
//   - The branch never existed: the first commit creates it.
//   - The branch is deleted: reads and writes fail until it is back. A Store that is made later cannot tell that it existed.
//   - The branch is rewound: the Store follows it, and never restores the dropped commits.
func (s *Store) Update(ctx context.Context, decide func(*Snapshot) (Change, error)) (*Snapshot, error) {
	if err := ctx.Err(); err != nil {
		return nil, s.interrupted("write", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // tells the writer that the caller has gone, also on a panic
	r := &request{
		ctx:       ctx,
		batchSize: maxBatch,
		ask:       make(chan *Snapshot),
		answer:    make(chan decision, 1),
		done:      make(chan outcome, 1),
	}
	if !s.writer.enqueue(r) {
		return nil, s.unavailable("write", errQueueFull)
	}
	for {
		select {
		case snapshot := <-r.ask:
			change, err := decide(snapshot)
			r.answer <- decision{change, err}
		case o := <-r.done:
			return o.snapshot, o.err
		case <-ctx.Done():
			return nil, s.interrupted("write", ctx.Err())
		}
	}
}

// A request is a call of Update, as the writer sees it.
type request struct {
	ctx     context.Context
	arrived time.Time
	ask     chan *Snapshot
	answer  chan decision
	done    chan outcome

	// Only the writer uses these.
	batchSize int // the largest batch that the request may be the first of
	attempts  int
	commit    *commit // of the current attempt, if it made one
	outcome   outcome // of the current attempt, sent once its snapshot is confirmed
}

type decision struct {
	change Change
	err    error
}

type outcome struct {
	snapshot *Snapshot
	err      error
}

func (r *request) cancelled() bool { return r.ctx.Err() != nil }

// decide has the caller decide on snapshot. It reports false if the caller has
// cancelled.
func (r *request) decide(snapshot *Snapshot) (decision, bool) {
	if r.cancelled() {
		return decision{}, false
	}
	select {
	case r.ask <- snapshot:
	case <-r.ctx.Done():
		return decision{}, false
	}
	select {
	case d := <-r.answer:
		return d, !r.cancelled()
	case <-r.ctx.Done():
		return decision{}, false
	}
}

// A writer serves a Store's requests in batches, on a goroutine that lives for
// as long as there are any.
type writer struct {
	store *Store

	mu      sync.Mutex
	queue   []*request // oldest first
	running bool

	contended atomic.Pointer[time.Time] // when it last lost a second race in a row

	// Only the goroutine uses these.
	lastFailed     bool // the last read or push failed
	pace           pace
	lastLargeBatch time.Time
	lastSuspect    bool // the last batch was a part of one that the remote declined
}

func (w *writer) enqueue(r *request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) >= maxQueue {
		w.queue = slices.DeleteFunc(w.queue, (*request).cancelled)
		if len(w.queue) >= maxQueue {
			return false
		}
	}
	r.arrived = time.Now()
	w.queue = append(w.queue, r)
	if !w.running {
		w.running = true
		go w.run()
	}
	return true
}

func (w *writer) waiting() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.queue)
}

func (w *writer) run() {
	var again []*request
	for {
		if len(again) > 0 || w.waiting() > 0 {
			time.Sleep(w.pace.pause(time.Now()))
			w.waitForMore(len(again))
		}
		batch := w.nextBatch(again)
		if len(batch) == 0 {
			return
		}
		if len(batch) >= largeBatch {
			w.lastLargeBatch = time.Now()
		}
		ctx, release := batchContext(batch)
		again = w.attempt(ctx, batch)
		release()
	}
}

const (
	largeBatch     = 8 // requests in one batch
	batchWaitStep  = 3 * time.Millisecond
	batchWaitSteps = 8
)

// waitForMore waits while requests keep arriving, if there was a large batch in
// the last second. Callers that were answered together tend to write again
// together, and the first of them would otherwise get a push to itself.
func (w *writer) waitForMore(retries int) {
	if time.Since(w.lastLargeBatch) > time.Second {
		return
	}
	for step, before := 0, -1; step < batchWaitSteps; step++ {
		waiting := w.waiting()
		if waiting == before || waiting+retries >= maxBatch {
			return
		}
		before = waiting
		time.Sleep(batchWaitStep)
	}
}

// suspect reports whether the request was in a batch that the remote declined.
func (r *request) suspect() bool { return r.batchSize < maxBatch }

// nextBatch puts again back in the queue, and removes a batch from it. Suspects and
// the others take turns, so that the search for a declined commit holds up no later
// one. When it returns none, the goroutine must end.
func (w *writer) nextBatch(again []*request) []*request {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = slices.DeleteFunc(slices.Insert(w.queue, 0, again...), (*request).cancelled)
	if len(w.queue) == 0 {
		w.queue, w.running = nil, false
		return nil
	}
	slices.SortStableFunc(w.queue, func(a, b *request) int { return a.arrived.Compare(b.arrived) })
	first := w.queue[max(0, slices.IndexFunc(w.queue, func(r *request) bool { return r.suspect() != w.lastSuspect }))]
	w.lastSuspect = first.suspect()
	var batch []*request
	w.queue = slices.DeleteFunc(w.queue, func(r *request) bool {
		taken := r.suspect() == first.suspect() && len(batch) < first.batchSize
		if taken {
			batch = append(batch, r)
		}
		return taken
	})
	return batch
}

// fail ends the batch with err, and also the queued requests that arrived
// before the given time: they were already waiting when the remote failed, and
// a hung remote would otherwise cost a timeout for each batch.
func (w *writer) fail(ctx context.Context, batch []*request, before time.Time, err error) {
	if ctx.Err() != nil { // the callers cancelled; the remote is not at fault
		return
	}
	w.lastFailed = true
	w.store.mu.Lock()
	w.store.noteFailure()
	w.store.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	n := 0
	for n < len(w.queue) && w.queue[n].arrived.Before(before) {
		n++
	}
	for _, r := range slices.Concat(batch, w.queue[:n]) {
		r.done <- outcome{err: err}
	}
	w.queue = slices.Delete(w.queue, 0, n)
}

// batchContext returns a context that ends when all the callers have cancelled.
func batchContext(batch []*request) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var gone atomic.Int32
	stops := make([]func() bool, len(batch))
	size := int32(len(batch))
	for i, r := range batch {
		stops[i] = context.AfterFunc(r.ctx, func() {
			if gone.Add(1) == size {
				cancel()
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}
