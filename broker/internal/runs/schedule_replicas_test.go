package runs_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/completion"
)

const nightly = `extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump, schedule: "0 3 * * *", plans: [small]}]`

// passTo moves the clock on to the next time of day, in UTC.
func passTo(w *brokertest.World, timeOfDay time.Duration) {
	const day = 24 * time.Hour
	now := w.Now()
	w.Pass((now.Truncate(day).Add(timeOfDay).Sub(now) + day) % day)
}

func TestEachTickRunsOnceWhateverTheReplicas(t *testing.T) {
	w := brokertest.NewWorld(t)
	passTo(w, 4*time.Hour+time.Minute) // so that the instances are younger than today's tick
	w.Set(nightly)
	w.Edit(brokertest.ServiceFile, "timeout: 30m", "timeout: 2h")
	a, b := w.Replica(), w.Replica()
	a.Ready("i1")
	a.Ready("i2")
	a.Ready("other", brokertest.Plan("large"))
	scheduled := func(id string, n int) {
		t.Helper()
		w.Eventually(fmt.Sprint(id, " has ", n, " runs"), func() bool {
			a.Sync()
			b.Sync()
			return len(w.Runs(id).Requests) >= n
		})
	}

	passTo(w, 2*time.Hour+59*time.Minute)
	update := a.Patch("i2", brokertest.Named("sales"))
	b.Sync()
	passTo(w, 4*time.Hour)
	scheduled("i1", 1)
	a.Send(http.MethodGet, brokertest.RunsPath("i1"), "").Is(http.StatusOK, `"scheduled":true`, `"pending"`)
	w.ReportRun("i1", completion.Succeeded)
	if n := len(w.Runs("i2").Requests); n != 0 {
		t.Fatalf("an instance that is updating has %d runs", n)
	}
	a.Finish("i2", update)
	scheduled("i2", 1)

	w.Pass(24 * time.Hour)
	scheduled("i1", 2)
	scheduled("i2", 2)
	w.ReportRun("i1", completion.Succeeded)
	w.ReportRun("i2", completion.Succeeded)
	for _, r := range []*brokertest.Replica{a, b} {
		r.Sync()
		if len(r.Runner().Due(map[runs.Order]bool{})) > 0 {
			t.Error("a tick that has had its run is still due")
		}
	}
	if n := w.Commits(brokertest.TemplatesRepo, "request backup"); n != 4 {
		t.Errorf("two ticks on two instances made %d runs", n)
	}
}

func TestARunThatGitDeclinesStopsNoOther(t *testing.T) {
	w := brokertest.NewWorldOnRealGit(t)
	passTo(w, 4*time.Hour+time.Minute)
	w.Set(nightly)
	r := w.Idle()
	ids := []string{"a-declined", "b", "c", "d", "e", "f"}
	for _, id := range ids {
		r.Ready(id)
	}
	hook := "#!/bin/sh\nread -r old new _\n! git diff --name-only $old $new | grep -q a-declined\n"
	w.Host.PreReceive(brokertest.TemplatesRepo, hook)
	passTo(w, 4*time.Hour)
	r.Sync()
	due := r.Runner().Due(map[runs.Order]bool{})
	slices.SortFunc(due, func(a, b runs.Order) int { return strings.Compare(a.InstanceID, b.InstanceID) })
	retries := runs.Retries{}
	if err := runs.StartAll(r.Runner(), t.Context(), due, retries); err != nil {
		t.Fatal(err)
	}
	if n := w.Commits(brokertest.TemplatesRepo, "request backup"); n != len(ids)-1 || len(retries) != 1 {
		t.Errorf("%d runs have started, and %d wait for another try", n, len(retries))
	}
}
