package director_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInstancesDisturbNoOtherTask(t *testing.T) {
	sim, c := start(t, simulator.Options{Workers: 1})
	ctx := t.Context()
	wantKind(t, errorOf(c.Instances(ctx, "r_1")), notFound)
	must(t, sim.SetManifest("r_1", string(manifest("r_1"))))
	sim.Inject(simulator.Fault{At: simulator.Deploy, Times: 1, Hold: true})

	before := ok(c.Instances(ctx, "r_1"))
	if len(before) != 2 || !reflect.DeepEqual(before[0], director.Instance{Group: "redis", ID: before[0].ID, Bootstrap: true, HasVM: true, Disks: []string{}, DiskUse: map[string]int{"system": 40, "ephemeral": 7}}) || before[1].Group != "smoke tests" || before[1].Stopped {
		t.Fatalf("instances = %+v", before)
	}
	id := ok(c.Deploy(ctx, "x", manifest("r_1")))
	follow(t, c.Follow(id), updating)
	if during := ok(c.Instances(ctx, "r_1")); !reflect.DeepEqual(during, before) {
		t.Errorf("during a deploy, instances = %+v", during)
	}
	if tasks := sim.Tasks(); id != 1 || len(tasks) != 1 || tasks[0].State != "processing" {
		t.Errorf("tasks = %+v", tasks)
	}
}

func TestIgnoredInstance(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	ctx := t.Context()
	must(t, sim.SetManifest("r_1", string(manifest("r_1"))))
	must(t, sim.Ignore("r_1", "redis", true))
	if got := ok(c.Instances(ctx, "r_1"))[0]; !got.Ignored || got.Stopped {
		t.Errorf("instance = %+v", got)
	}
	changed := string(manifest("r_1")) + "# changed"
	if p := finish(t, c, ok(c.Deploy(ctx, "x", []byte(changed))), director.Done); !p.SkippedIgnored || p.Changing || sim.Manifest("r_1") != changed {
		t.Errorf("progress = %+v", p)
	}
	for removal, code := range map[string]int{"name: r_1": 190021, "{name: r_1, instance_groups: [{name: redis, instances: 0}]}": 190020} {
		if p := finish(t, c, ok(c.Deploy(ctx, "x", []byte(removal))), director.Failed); p.Code != code {
			t.Errorf("%s: progress = %+v", removal, p)
		}
	}
	if p := finish(t, c, ok(c.Delete(ctx, "x", "r_1")), director.Failed); p.Code != 190021 || p.Changing {
		t.Errorf("progress = %+v", p)
	}

	must(t, sim.Ignore("r_1", "redis", false))
	if p := finish(t, c, ok(c.Deploy(ctx, "x", manifest("r_1"))), director.Done); p.SkippedIgnored {
		t.Errorf("progress = %+v", p)
	}
	finish(t, c, ok(c.Delete(ctx, "x", "r_1")), director.Done)
}

func TestStoppedInstance(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	ctx := t.Context()
	must(t, sim.SetManifest("r_1", string(manifest("r_1"))))
	must(t, sim.Stop("r_1", "redis", true))
	finish(t, c, ok(c.Deploy(ctx, "x", manifest("r_1"))), director.Done)
	if got := ok(c.Instances(ctx, "r_1"))[0]; !got.Stopped || got.Ignored {
		t.Errorf("after a deploy, instance = %+v", got)
	}
	if p := finish(t, c, ok(c.RunErrand(ctx, "x", "r_1", "smoke tests")), director.Failed); p.Code != 510000 || !strings.Contains(p.Reason, "is stopped") {
		t.Errorf("progress = %+v", p)
	}
	must(t, sim.Stop("r_1", "redis", false))
	finish(t, c, ok(c.RunErrand(ctx, "x", "r_1", "smoke tests")), director.Done)
}

// listing returns the client of a director that lists instances as task 7.
func listing(t *testing.T, task, output http.HandlerFunc) *director.Client {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("GET /deployments/r_1/instances", http.RedirectHandler("/tasks/7", http.StatusFound))
	mux.Handle("GET /tasks/7", task)
	mux.Handle("GET /tasks/7/output", output)
	return scripted(t, withBasicInfo(mux.ServeHTTP))
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestInstancesWaitForTheirTask(t *testing.T) {
	var polls atomic.Int64
	c := listing(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"state":%q}`, []string{"queued", "processing", "done"}[polls.Add(1)-1])
	}, answering(200, `{"job_name":"db","id":"b","index":1,"state":"detached","vm_cid":null,"job_state":null,"ignore":false}
{"job_name":"backup","id":"c","index":0,"state":"started","vm_cid":null,"job_state":null,"ignore":false}
{"job_name":"db","id":"a","index":0,"state":"started","vm_cid":"vm-1","job_state":"stopped","ignore":true,"disk_cids":["disk-1"]}
`))
	want := []director.Instance{{Group: "backup", ID: "c"}, {Group: "db", ID: "a", Ignored: true, HasVM: true, Failing: true, Disks: []string{"disk-1"}}, {Group: "db", ID: "b", Index: 1, Stopped: true}}
	if got := ok(c.Instances(t.Context(), "r_1")); !reflect.DeepEqual(got, want) || polls.Load() != 3 {
		t.Errorf("after %d polls, instances = %+v", polls.Load(), got)
	}
}

func TestInstancesAreNeverGuessed(t *testing.T) {
	done, none := answering(200, `{"state":"done"}`), answering(200, "")
	for name, c := range map[string]*director.Client{
		"not JSON":       listing(t, done, answering(200, "<html>")),
		"another result": listing(t, done, answering(200, `{"exit_code":0}`)),
		"no state":       listing(t, done, answering(200, `{"job_name":"db","id":"a"}`)),
		"no output":      listing(t, done, answering(204, "")),
		"failed task":    listing(t, answering(200, `{"state":"error"}`), none),
		"lost task":      listing(t, answering(404, `{"code":10000,"description":"Task 7 not found"}`), none),
	} {
		if err := errorOf(c.Instances(t.Context(), "r_1")); kind(err) != unavailable {
			t.Errorf("%s: error = %v", name, err)
		}
	}
	if got := ok(listing(t, done, none).Instances(t.Context(), "r_1")); len(got) != 0 {
		t.Errorf("instances = %+v", got)
	}
}

func TestInstancesStopWaitingWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := listing(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"state":"queued"}`)
		cancel()
	}, answering(200, ""))
	if err := errorOf(c.Instances(ctx, "r_1")); kind(err) != unavailable || !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
}
