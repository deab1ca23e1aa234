package director_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func ids(tasks []director.Task, err error) (ids []int) {
	for _, t := range ok(tasks, err) {
		ids = append(ids, t.ID)
	}
	return ids
}

func TestFindingTasks(t *testing.T) {
	sim, c := start(t, simulator.Options{Workers: 1})
	ctx := t.Context()
	finish(t, c, ok(c.Deploy(ctx, "a&b", manifest("r_1"))), director.Done)
	sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	ok(c.Deploy(ctx, "a", manifest("r_1")))
	ok(c.Deploy(ctx, "a&b", manifest("r_2")))
	ok(c.Deploy(ctx, "a&b", manifest("r_1")))

	if got := ids(c.Tasks(ctx, "a&b")); !slices.Equal(got, []int{1, 3, 4}) {
		t.Errorf("tasks of the context = %v", got)
	}
	if got := ids(c.RunningTasks(ctx, "r_1")); !slices.Equal(got, []int{2, 4}) {
		t.Errorf("running tasks = %v", got)
	}
	if task := ok(c.Task(ctx, 4)); task.State != director.Queued {
		t.Errorf("with the only worker busy, task = %+v", task)
	}
	_, err := c.Task(ctx, 5)
	wantKind(t, err, notFound)
	_, err = c.Tasks(ctx, "")
	wantKind(t, err, refused)
}

func TestCancel(t *testing.T) {
	sim, c := start(t, simulator.Options{Workers: 1})
	ctx := t.Context()
	sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	running, queued := ok(c.Deploy(ctx, "x", manifest("r_1"))), ok(c.Deploy(ctx, "x", manifest("r_2")))
	follow(t, c.Follow(running), updating)

	for _, id := range []int{queued, queued, running, running} {
		if err := c.Cancel(ctx, id); err != nil {
			t.Fatal(err)
		}
	}
	for _, id := range []int{running, queued} {
		if p := finish(t, c, id, director.Cancelled); p.Reason == "" || sim.Manifest(p.Deployment) != "" {
			t.Errorf("progress = %+v", p)
		}
	}
	wantKind(t, c.Cancel(ctx, 99), notFound)
}

func TestFollowerGivesTheStageAndTheFullReason(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	reason := strings.Repeat("The disk is full. ", 20) + "\nSee the logs."
	lift := sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true, Reason: reason})
	f := c.Follow(ok(c.Deploy(t.Context(), "x", manifest("r_1"))))
	p := follow(t, f, updating)
	if p.State != director.Processing || !strings.HasPrefix(p.Step, "redis/") || p.Reason != "" {
		t.Errorf("progress = %+v", p)
	}

	sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: "GET /tasks/1/output", Times: 1, Status: http.StatusInternalServerError})
	_, err := f.Poll(t.Context())
	wantKind(t, err, unavailable)
	if again := ok(f.Poll(t.Context())); again != p {
		t.Errorf("with nothing new, progress = %+v", again)
	}
	if requests := sim.Requests(simulator.DirectorRequest); requests[len(requests)-1].Status != http.StatusRequestedRangeNotSatisfiable {
		t.Error("old events were read again")
	}

	lift()
	p = follow(t, f, finished)
	if p.Reason != reason || len(p.Result) > 140 || p.Locked() {
		t.Errorf("progress = %+v", p)
	}
}

func TestLockFailure(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	lift := sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	holder := ok(c.Deploy(t.Context(), "x", manifest("r_1")))
	follow(t, c.Follow(holder), updating)

	p := finish(t, c, ok(c.Delete(t.Context(), "y", "r_1")), director.Failed)
	if !p.Locked() || !strings.Contains(p.Reason, "Locking task id is 1") {
		t.Errorf("progress = %+v", p)
	}
	lift()
	finish(t, c, holder, director.Done)
}

func TestFollowerCopesWithHalfLinesAndIgnoredRanges(t *testing.T) {
	const events = `{"stage":"One"}` + "\nnot json\n" + `{"stage":"Two"}` + "\n" + `{"type":"warning","message":"m"}` + "\n"
	for _, ranges := range []bool{true, false} {
		var written atomic.Int64
		f := scripted(t, withBasicInfo(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/tasks/1" {
				fmt.Fprint(w, `{"id":1,"state":"processing"}`)
				return
			}
			from := 0
			if ranges {
				ok(fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from))
				w.WriteHeader(http.StatusPartialContent)
			}
			fmt.Fprint(w, events[from:written.Load()])
		})).Follow(1)

		var stages []string
		for n := range len(events) + 1 {
			written.Store(int64(n))
			stages = append(stages, ok(f.Poll(t.Context())).Stage)
		}
		if got := slices.Compact(stages); !slices.Equal(got, []string{"", "One", "Two"}) {
			t.Errorf("ranges=%v: stages = %q", ranges, got)
		}
	}
}

func TestTimedOutTaskHasAReason(t *testing.T) {
	c := scripted(t, withBasicInfo(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/tasks/1" {
			fmt.Fprint(w, `{"id":1,"state":"timeout","result":null}`)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}))
	if p := finish(t, c, 1, director.TimedOut); !strings.Contains(p.Reason, "timeout") {
		t.Errorf("reason = %q", p.Reason)
	}
}
