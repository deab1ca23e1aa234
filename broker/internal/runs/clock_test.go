package runs_test

import (
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/completion"
)

func TestBackupsGoOnAfterAClockWasAYearAhead(t *testing.T) {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	w := brokertest.NewWorld(t)
	passTo(w, 4*time.Hour+time.Minute)
	w.Set(nightly)
	w.Edit(brokertest.ServiceFile, "timeout: 30m", "timeout: 2h")
	r := w.Idle()
	backsUp := func(want int) {
		t.Helper()
		r.Sync()
		due := r.Runner().Due(map[runs.Order]bool{})
		if len(due) != want {
			t.Fatalf("%d runs are due, want %d", len(due), want)
		}
		w.Must(runs.StartAll(r.Runner(), t.Context(), due, runs.Retries{}))
		for _, o := range due {
			w.ReportRun(o.InstanceID, completion.Succeeded)
		}
	}
	r.Ready("i1")
	w.Pass(year)
	r.Ready("made-then")
	backsUp(1)
	w.Pass(3*day - year)

	v, err := r.Fleet.Fresh(t.Context())
	w.Must(err)
	for _, id := range []string{"i1", "made-then"} {
		i, err := v.Instance(id)
		w.Must(err)
		if watched, err := runs.Watch(v, i, v.ServiceOf(i.Record), runs.ToLastSuccess); err != nil || watched[0].Health != runs.Overdue {
			t.Errorf("%s: got %+v, %v", id, watched, err)
		}
	}
	backsUp(2)
	backsUp(0)
	w.Pass(year - 3*day) // a replica that still has the wrong clock does not repeat its run
	backsUp(0)
}
