package gitstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestBusyReplicaDoesNotStarveAnother(t *testing.T) {
	t.Parallel()
	f, busy := started(t)
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for ctx.Err() == nil {
				if _, err := busy.Update(t.Context(), increment); err != nil {
					t.Error(err)
				}
			}
		})
	}
	defer wg.Wait()
	defer cancel()
	rival := f.store()
	for i := range 2 {
		update(t, rival, put("rival", fmt.Sprint(i)))
	}
}

// Each caller adds its own line to one file, and tries again when git is
// unavailable, as a platform would.
func TestReplicasUnderRandomFaults(t *testing.T) {
	t.Parallel()
	f, _ := started(t)
	update(t, f.store(), put("log", "start\n"))
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	f.intercept(always, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		roll := random.IntN(20)
		mu.Unlock()
		switch roll {
		case 0:
			dropConnection(w, r)
		case 1:
			w.WriteHeader(http.StatusOK)
		case 2:
			f.reply(r)
			dropConnection(w, r)
		case 3:
			reply := f.reply(r)
			_, _ = w.Write(reply[:len(reply)/2])
		default:
			f.backend.ServeHTTP(w, r)
		}
	})

	var acknowledged []string
	var wg sync.WaitGroup
	for replica := range 3 {
		s := f.store()
		for caller := range 4 {
			wg.Go(func() {
				for n := 0; n < 5; {
					line := fmt.Sprintf("%d.%d.%d\n", replica, caller, n)
					_, err := s.Update(t.Context(), func(snapshot *Snapshot) (Change, error) {
						log, err := snapshot.ReadFile("log")
						if err != nil || strings.Contains(string(log), line) {
							return Change{}, err
						}
						return put("log", string(log)+line)(snapshot)
					})
					if errors.Is(err, ErrUnavailable) {
						continue
					}
					if log, _ := s.Snapshot().ReadFile("log"); err != nil || !strings.Contains(string(log), line) {
						t.Errorf("%q is not in the snapshot: %v", line, err)
					}
					mu.Lock()
					acknowledged = append(acknowledged, line)
					mu.Unlock()
					n++
				}
			})
		}
	}
	wg.Wait()
	f.wantHistory(2 + len(acknowledged))
	log := slices.Collect(strings.Lines(f.git("show", "main:log") + "\n"))
	for _, line := range acknowledged {
		if !slices.Contains(log, line) {
			t.Errorf("%q is lost", line)
		}
	}
}

func TestDecisionsDoNotWaitInTurnForAHungStore(t *testing.T) {
	t.Parallel()
	_, s := started(t)
	f := newFixture(t)
	other := f.store(func(o *Options) { o.Timeout = time.Second })
	f.intercept(always, hang)
	release := blockWriter(t, s)
	var results []<-chan outcome
	for range 5 {
		results = append(results, enqueue(t.Context(), t, s, func(snapshot *Snapshot) (Change, error) {
			_, err := other.AsOf(t.Context(), snapshot.Fetched())
			return Change{}, err
		}))
	}
	release()
	for _, result := range results {
		wantUnavailable(t, (<-result).err, "timed out")
	}
	equal(t, "checks", f.checks.Load(), 1)

	f.heal()
	other.remote.timeout = time.Minute
	refresh(t, other)
}
