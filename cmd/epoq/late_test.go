package main

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func (d *databases) changeTimeout(from, to string) {
	d.commit("templates", func() { d.edit(postgresService, "timeout: "+from, "timeout: "+to) })
}

func TestASuccessThatComesLateIsKept(t *testing.T) {
	d := newDatabases(t, "timeout: 1h")
	d.changeTimeout("1h", "1s")
	before := len(d.director.Tasks())
	finish := d.director.Inject(simulator.Fault{At: simulator.PostDeploy, Hold: true})
	d.update(`{"connections":100}`, `"failed"`, "Timed out")
	d.eventually("the task has got far", func() bool {
		return len(d.director.Tasks()) > before && d.director.Manifest("p_a") == d.epoq(0, "render", "a")
	})

	d.changeTimeout("1s", "1h")
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"parameters":{"pgVersion":"17"}`)
	finish()
	d.broker.ends("a", `"failed"`, "would have undone", "Nothing was changed.")
	d.rename("orders", `"succeeded"`)
	d.runs("connections: 100", `pg_version: "15"`)
	d.contains(d.epoq(0, "doctor"), "agree")
}

func TestTimeWithoutGitFailsNothing(t *testing.T) {
	const timeout = 6 * time.Second
	d := newDatabases(t, "timeout: 1h")
	d.changeTimeout("1h", timeout.String())
	// Git goes down as the director gets the task, and stays so until after the deadline.
	before := len(d.director.Tasks())
	var fixed atomic.Bool
	d.restart(func() {
		d.overHTTP(func(git http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if len(d.director.Tasks()) > before && !fixed.Load() {
					http.Error(w, "down", http.StatusServiceUnavailable)
					return
				}
				git.ServeHTTP(w, r)
			})
		})
	})
	d.ask(http.StatusAccepted, http.MethodPatch, "a", `"parameters":{"connections":100}`)
	defer time.AfterFunc(timeout+2*time.Second, func() { fixed.Store(true) }).Stop()
	d.broker.ends("a", `"succeeded"`)
	if !fixed.Load() {
		t.Error("git was never down")
	}
}
