package gitstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// blockWriter keeps the writer busy until release, so that the requests queued
// meanwhile form a batch. It causes no traffic of its own.
func blockWriter(t *testing.T, s *Store) (release func()) {
	ctx, cancel := context.WithCancel(t.Context())
	entered, released := make(chan struct{}), make(chan struct{})
	async(func() (*Snapshot, error) {
		return s.Update(ctx, func(*Snapshot) (Change, error) {
			close(entered)
			<-released
			return Change{}, nil
		})
	})
	<-entered
	return func() {
		cancel() // first, or the decision would be worth a check
		close(released)
	}
}

// enqueue starts an Update and waits until it is behind the blocked writer.
func enqueue(ctx context.Context, t *testing.T, s *Store, decide func(*Snapshot) (Change, error)) <-chan outcome {
	t.Helper()
	before := s.writer.waiting()
	result := async(func() (*Snapshot, error) { return s.Update(ctx, decide) })
	eventually(t, "the request is queued", func() bool { return s.writer.waiting() > before })
	return result
}

func TestBatchIsOnePushWithACommitEach(t *testing.T) {
	t.Parallel()
	f, s := started(t, func(o *Options) { o.AuthorName, o.AuthorEmail = "Broker", "b@example.com" })
	fetched := s.Snapshot().Fetched()
	release := blockWriter(t, s)
	var results []<-chan outcome
	for range 20 {
		results = append(results, enqueue(t.Context(), t, s, increment))
	}
	checks, pushes := f.checks.Load(), f.pushes.Load()
	release()
	for i, result := range results {
		o := <-result
		must(t, o.err)
		equal(t, "counter", read(t, o.snapshot, "counter"), fmt.Sprint(i+2))
		equal(t, "fetched", o.snapshot.Fetched(), fetched)
	}
	equal(t, "pushes", f.pushes.Load()-pushes, 1)
	equal(t, "checks", f.checks.Load()-checks, 0)
	equal(t, "last commit", f.git("log", "-1", "--format=%an <%ae> %B", "main"), "Broker <b@example.com> Write counter")
	f.wantHistory(21)
}

func TestTwentyEqualRequestsMakeOneCommit(t *testing.T) {
	t.Parallel()
	f, s := started(t)
	var results []<-chan outcome
	for range 20 {
		results = append(results, async(func() (*Snapshot, error) { return s.Update(t.Context(), put("a", "x")) }))
	}
	for _, result := range results {
		o := <-result
		must(t, o.err)
		equal(t, "file", read(t, o.snapshot, "a"), "x")
	}
	f.wantHistory(2)
}

func TestDecisionOnAStaleSnapshotIsNotHandedBack(t *testing.T) {
	t.Parallel()
	errStale, errFresh := errors.New("stale"), errors.New("fresh")
	for name, stale := range map[string]func(*Snapshot) (Change, error){
		"error":          func(*Snapshot) (Change, error) { return Change{}, errStale },
		"zero change":    func(*Snapshot) (Change, error) { return Change{}, nil },
		"alters nothing": put("counter", "1"),
		"bad path":       put("counter/below", "x"),
		"change":         put("other", "x"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, s := started(t)
			tip := f.commit("main", file("counter", "7"))
			decide := func(snapshot *Snapshot) (Change, error) {
				if snapshot.Commit() != tip {
					return stale(snapshot)
				}
				return Change{}, errFresh
			}
			_, err := s.Update(t.Context(), decide)
			equal(t, "error", err, errFresh)
			f.wantHistory(2)

			f.intercept(always, status(http.StatusServiceUnavailable))
			_, err = s.Update(t.Context(), decide)
			wantUnavailable(t, err, "HTTP 503")
		})
	}
}

func TestAlways(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.store()
	equal(t, "commit", update(t, s, func(*Snapshot) (Change, error) { return Change{Message: "Nothing"}, nil }).Commit(), "")
	for range 2 {
		update(t, s, func(*Snapshot) (Change, error) { return Change{Message: "Move the branch", Always: true}, nil })
	}
	f.wantHistory(2)
	equal(t, "commit", refresh(t, f.store()).Commit(), s.Snapshot().Commit())
}

func TestReadOnly(t *testing.T) {
	t.Parallel()
	f, _ := started(t)
	pushes := f.pushes.Load()
	s := f.store(func(o *Options) { o.ReadOnly = true })
	_, err := s.Update(t.Context(), increment)
	wantUnavailable(t, err, "reading only")
	update(t, s, put("counter", "1"))
	equal(t, "pushes", f.pushes.Load(), pushes)
}

func TestPanicReachesOnlyItsCaller(t *testing.T) {
	t.Parallel()
	f, s := started(t)
	release := blockWriter(t, s)
	before := enqueue(t.Context(), t, s, increment)
	recovered := make(chan any)
	go func() {
		defer func() { recovered <- recover() }()
		_, _ = s.Update(t.Context(), func(*Snapshot) (Change, error) { panic("boom") })
	}()
	eventually(t, "both are queued", func() bool { return s.writer.waiting() == 2 })
	after := enqueue(t.Context(), t, s, increment)
	release()
	equal(t, "panic", <-recovered, "boom")
	must(t, (<-before).err)
	must(t, (<-after).err)
	f.wantHistory(3)
}

func TestCancelledRequestIsNotPushed(t *testing.T) {
	t.Parallel()
	f, s := started(t)
	release := blockWriter(t, s)

	inQueue, cancelInQueue := context.WithCancel(t.Context())
	early := enqueue(inQueue, t, s, func(*Snapshot) (Change, error) {
		t.Error("decide was called after Update had returned")
		return Change{}, nil
	})
	inBatch, cancelInBatch := context.WithCancel(t.Context())
	late := enqueue(inBatch, t, s, put("cancelled", "x"))
	survivor := enqueue(t.Context(), t, s, func(snapshot *Snapshot) (Change, error) {
		cancelInBatch() // the one before has decided by now
		return increment(snapshot)
	})
	cancelInQueue()
	errs := []error{(<-early).err}
	release()
	for _, err := range append(errs, (<-late).err) {
		if !errors.Is(err, context.Canceled) || !errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want a cancellation", err)
		}
	}
	must(t, (<-survivor).err)
	equal(t, "files", f.git("ls-tree", "--name-only", "main"), "counter")
	f.wantHistory(2)
}

func TestPushEndsWithItsLastCaller(t *testing.T) {
	t.Parallel()
	f, s := started(t, func(o *Options) { o.Timeout = time.Hour })
	ctx, cancel := context.WithCancel(t.Context())
	f.intercept(once(isPush), func(w http.ResponseWriter, r *http.Request) {
		cancel()
		hang(w, r)
	})
	_, err := s.Update(ctx, increment)
	equal(t, "cancelled", errors.Is(err, context.Canceled), true)
	update(t, s, increment)
	f.wantHistory(2)
}

func TestQueueIsBounded(t *testing.T) {
	t.Parallel()
	_, s := started(t)
	release := blockWriter(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	for range maxQueue {
		async(func() (*Snapshot, error) { return s.Update(ctx, increment) })
	}
	eventually(t, "the queue is full", func() bool { return s.writer.waiting() == maxQueue })
	_, err := s.Update(t.Context(), increment)
	wantUnavailable(t, err, "too many writes")

	cancel()
	result := async(func() (*Snapshot, error) { return s.Update(t.Context(), increment) })
	eventually(t, "those who left make room", func() bool { return s.writer.waiting() == 1 })
	release()
	must(t, (<-result).err)
}

func TestDecisionsMayReadEachOthersStore(t *testing.T) {
	t.Parallel()
	_, a := started(t)
	_, b := started(t)
	var deciding atomic.Int32
	cross := func(own, other *Store) <-chan outcome {
		return async(func() (*Snapshot, error) {
			return own.Update(t.Context(), func(snapshot *Snapshot) (Change, error) {
				for deciding.Add(1); deciding.Load() < 2; {
					runtime.Gosched()
				}
				if _, err := other.Refresh(t.Context()); err != nil {
					return Change{}, err
				}
				return increment(snapshot)
			})
		})
	}
	first, second := cross(a, b), cross(b, a)
	must(t, (<-first).err)
	must(t, (<-second).err)
}

func TestRaceToCreateTheBranch(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.intercept(once(isPush), func(w http.ResponseWriter, r *http.Request) {
		f.commit("main", file("counter", "5"))
		f.backend.ServeHTTP(w, r)
	})
	equal(t, "counter", read(t, update(t, f.store(), increment), "counter"), "6")
	f.wantHistory(2)
}

func TestStartFrom(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	models := f.commit("models", file("counter", "10"))
	s := f.store(func(o *Options) { o.StartFrom = "models" })
	equal(t, "commit", refresh(t, s).Commit(), models)

	models = f.commit("models", file("counter", "20"))
	equal(t, "counter", read(t, update(t, s, increment), "counter"), "21")
	equal(t, "parent", f.git("rev-parse", "main^"), models)
	equal(t, "models", f.git("rev-parse", "models"), models)

	f.commit("models", file("counter", "30"))
	equal(t, "counter once the branch exists", read(t, refresh(t, s), "counter"), "21")

	// Somebody else creates the branch, at the very commit that is shown.
	s = f.store(func(o *Options) { o.Branch, o.StartFrom = "work", "models" })
	refresh(t, s)
	f.git("branch", "work", "models")
	equal(t, "counter", read(t, update(t, s, increment), "counter"), "31")

	s = f.store(func(o *Options) { o.Branch, o.StartFrom = "never", "models" })
	refresh(t, s)
	f.git("branch", "-D", "models")
	_, err := s.Refresh(t.Context())
	wantUnavailable(t, err, "start from models")
}

// traffic counts the bytes of the fixture's pushes and fetches.
func (f *fixture) traffic() *atomic.Int64 {
	var n atomic.Int64
	f.intercept(func(r *http.Request) bool { return isPush(r) || isFetch(r) }, func(w http.ResponseWriter, r *http.Request) {
		reply := f.reply(r)
		n.Add(r.ContentLength + int64(len(reply)))
		_, _ = w.Write(reply)
	})
	return &n
}

func wideTree(n int) []string {
	var commands []string
	for i := range n {
		commands = append(commands, file(instanceDir(i)+"/vars.yml", fmt.Sprint(i)))
	}
	return commands
}

func TestPacksAreThin(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", wideTree(3000)...) // a tree of 200 KB
	writer, reader := f.store(), f.store()
	refresh(t, writer)
	refresh(t, reader)
	moved := f.traffic()
	path := instanceDir(5000) + "/vars.yml"
	update(t, writer, put(path, "new"))
	equal(t, "file", read(t, refresh(t, reader), path), "new")
	if n := moved.Load(); n > 4000 {
		t.Errorf("pushing and fetching one file took %d bytes", n)
	}
	f.wantHistory(2)
}

func TestBatchMakesShortChainsOfDeltas(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", wideTree(100)...)
	s := f.store()
	release := blockWriter(t, s)
	var results []<-chan outcome
	for n := range maxBatch {
		results = append(results, enqueue(t.Context(), t, s, put(instanceDir(200+n)+"/vars.yml", "new")))
	}
	release()
	for _, result := range results {
		must(t, (<-result).err)
	}
	equal(t, "pushes", f.pushes.Load(), 1)
	f.wantHistory(1 + maxBatch)

	depth, dir := 0, path.Dir(instanceDir(0))
	for tree := f.git("rev-parse", "main:"+dir); ; depth++ {
		if tree = f.gitWith(tree, "cat-file", "--batch-check=%(deltabase)"); strings.Trim(tree, "0") == "" {
			break
		}
	}
	equal(t, "deltas to the last tree", depth, 8)
}

func TestServerThatTakesNoThinPacks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit("main", wideTree(100)...)
	f.intercept(func(r *http.Request) bool { return strings.Contains(r.RequestURI, receivePack) }, func(w http.ResponseWriter, r *http.Request) {
		if !isPush(r) {
			fmt.Fprint(w, strings.Replace(string(f.reply(r)), " delete-refs ", " no-thin abc ", 1))
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, pack, _ := strings.Cut(string(body), "0000PACK")
		newFixture(t).gitWith("PACK"+pack, "index-pack", "--stdin") // fails on a delta without its base
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		f.backend.ServeHTTP(w, r)
	})
	update(t, f.store(), put(instanceDir(200)+"/vars.yml", "new"))
	f.wantHistory(2)
}

func TestBusyWriterLeavesGaps(t *testing.T) {
	t.Parallel()
	var p pace
	now := time.Now()
	turn := func(push, gap time.Duration) (n int) {
		for ; p.pause(now) == 0 && n < 1000; n++ {
			p.pushed(now, now.Add(push))
			p.won(now, now.Add(push))
			now = now.Add(push)
		}
		equal(t, "pause", p.pause(now), gap)
		now = now.Add(gap)
		return n
	}
	const near, far = 10 * time.Millisecond, 200 * time.Millisecond
	equal(t, "pushes in a row", turn(near, 75*time.Millisecond), soloTurn.pushes)
	equal(t, "pushes after a gap", turn(near, 75*time.Millisecond), soloTurn.pushes)
	p.lost(now, now)
	now = now.Add(3 * near)
	equal(t, "pushes after a lost race", turn(near, 6*near), contendedTurn.pushes)
	equal(t, "the wait of one that has had its turn", p.sitOut(now), 8*near)
	now = now.Add(contentionWindow)
	equal(t, "pushes once it is forgotten", turn(near, 6*near), soloTurn.pushes)

	p = pace{}
	equal(t, "pushes to a distant host", turn(far, 1500*time.Millisecond), 40)
}
