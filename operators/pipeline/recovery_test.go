package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/ci"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

const workerVariable = "EPOQ_TEST_WORKER"

// TestMain turns the test binary into a worker when spawn starts it.
func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) == "" {
		os.Exit(m.Run())
	}
	var urls addresses
	if err := json.Unmarshal([]byte(os.Getenv(workerVariable)), &urls); err != nil {
		panic(err)
	}
	p, err := urls.worker(slog.Default())
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent
		cancel()
	}()
	watchAndRun(ctx, p)
}

// spawn starts a worker process, and returns the function that sends it SIGKILL.
func (s *site) spawn() (kill func()) {
	urls, err := json.Marshal(s.urls)
	s.must(err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(urls)), &s.log
	_, err = cmd.StdinPipe()
	s.must(err)
	s.must(cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.Cleanup(kill)
	return kill
}

func TestKilledWhileATaskRuns(t *testing.T) {
	s := newSite(t)
	s.write(s.templates, modelPath, strings.Replace(model, `"16.0.0"`, `"17.0.0", url: "https://files.invalid/redis-17.0.0.tgz", sha1: bb`, 1))
	hold := func(at simulator.Point, match string) func() {
		return s.sim.Inject(simulator.Fault{At: at, Match: match, Hold: true})
	}
	upload, deploy, errand, deletion := hold(simulator.Upload, ""), hold(simulator.Deploy, ""), hold(simulator.Errand, "smoke"), hold(simulator.Delete, "")
	killAt := func(task string, lift func()) {
		kill := s.spawn()
		s.awaitTask(task)
		s.await("the upload's task to be on record", func() bool { r := s.actual("a").Report; return r.Step.Kind != completion.UploadTask || r.Task != 0 })
		kill()
		lift()
	}
	created := s.create("a", withErrands)
	killAt("upload processing", upload)
	killAt("deploy processing", deploy)
	killAt("errand smoke processing", errand)
	p := s.worker()
	p.timing.lease = time.Hour // a task that exists is attached to with no wait
	s.must(s.onceWith(p))
	s.equal("marker", s.actual("a").Deployed, created)

	s.delete("a")
	killAt("delete processing", deletion)
	s.must(s.onceWith(p))
	s.equal("present", s.actual("a").Present(), false)
	s.wantTasks("upload done", "deploy done", "errand smoke done", "errand warm done", "errand backup done", "delete done")
}

func TestKilledBeforeTheDirectorsAnswer(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: "POST /deployments", Hold: true, After: true})
	epoq := s.create("a")
	kill := s.spawn()
	s.awaitTask("deploy done")
	kill()
	lift()
	s.must(s.once())
	s.equal("marker", s.actual("a").Deployed, epoq)
	s.wantTasks("deploy done")
}

func TestKilledBetweenClaimAndSubmit(t *testing.T) {
	s := newSite(t)
	s.lease = shortLease
	epoq := s.create("a")
	pushed, killed := make(chan struct{}), make(chan struct{})
	hook := func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/secrets.git/git-receive-pack" {
			return false
		}
		s.onRequest.Store(nil)
		s.host.ServeHTTP(unanswered{w}, r)
		close(pushed)
		<-killed
		return true
	}
	s.onRequest.Store(&hook)
	kill := s.spawn()
	<-pushed
	kill()
	close(killed)
	s.equal("claim", s.actual("a").Report.Says(epoq, completion.InProgress), true)
	s.wantTasks()

	start := time.Now()
	s.run(s.worker())
	s.run(s.worker())
	s.awaitTask("deploy done")
	if waited := time.Since(start); waited < shortLease {
		t.Errorf("the claim was taken over after %s, within its lease", waited)
	}
	s.awaitReport("a", epoq, completion.Succeeded)
	s.wantTasks("deploy done")
}

// unanswered lets a handler do its work and keeps its answer from the client.
type unanswered struct{ http.ResponseWriter }

func (unanswered) Write(p []byte) (int, error) { return len(p), nil }

func TestLostAnswerToAPush(t *testing.T) {
	s := newSite(t)
	epoq := s.create("a")
	hook := func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/secrets.git/git-receive-pack" {
			return false
		}
		s.onRequest.Store(nil)
		s.host.ServeHTTP(unanswered{w}, r)
		return true
	}
	s.onRequest.Store(&hook)
	p := s.worker()
	p.timing.lease = time.Hour // its own claim costs a worker no lease
	s.must(s.onceWith(p))
	s.equal("marker", s.actual("a").Deployed, epoq)
	s.wantTasks("deploy done")
}

func TestNoTaskFollowsASlowClaim(t *testing.T) {
	s := newSite(t)
	s.lease = shortLease
	s.create("a")
	hook := func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/secrets.git/git-receive-pack" {
			s.onRequest.Store(nil)
			time.Sleep(shortLease / 2)
		}
		return false
	}
	s.onRequest.Store(&hook)
	s.must(s.once())
	s.contains("the second commit", s.history()[1], "Claim deploy")
	s.wantTasks("deploy done")
}

func TestWorkerThatLosesTheClaimAttaches(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	epoq := s.create("a")
	pushing, overtaken := make(chan struct{}), make(chan struct{})
	hook := func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/secrets.git/git-receive-pack" {
			s.onRequest.Store(nil)
			close(pushing)
			select {
			case <-overtaken:
			case <-t.Context().Done():
			}
		}
		return false
	}
	s.onRequest.Store(&hook)
	s.run(s.worker())
	<-pushing
	stop := s.run(s.worker())
	s.awaitTask("deploy processing")
	stop()
	before := len(s.sim.Requests(simulator.DirectorRequest))
	close(overtaken)
	s.await("the loser to poll", func() bool { return len(s.sim.Requests(simulator.DirectorRequest)) > before+5 })
	lift()
	s.awaitReport("a", epoq, completion.Succeeded)
	s.wantTasks("deploy done")
	s.equal("commits", len(s.history()), 2)
}

func TestTwoWorkersSubmitEachTaskOnce(t *testing.T) {
	s := newSite(t)
	var records []*record.Record
	var want []string
	for n := range 4 {
		records = append(records, newRecord(fmt.Sprint("i", n), withErrands))
		want = append(want, "deploy done", "errand smoke done", "errand warm done", "errand backup done", "delete done")
	}
	both := func() {
		errs := make(chan error)
		for range 2 {
			p := s.worker()
			go func() { errs <- p.Once(t.Context()) }()
		}
		s.equal("errors", fmt.Sprint(<-errs, <-errs), "<nil> <nil>")
	}
	s.place(records...)
	both()
	for _, r := range records {
		s.delete(r.InstanceID)
	}
	both()
	s.equal("tasks", slices.Sorted(slices.Values(s.tasks())), slices.Sorted(slices.Values(want)))
}

func TestDroppedConnections(t *testing.T) {
	for name, fault := range map[string]simulator.Fault{
		"answers to submits": {Match: "POST /deployments", After: true, Drop: true},
		"a submit":           {Match: "POST /deployments", Times: 1, Drop: true},
		"a proxy's error":    {Match: "POST /deployments/r_a/errands", After: true, Status: 502},
		"polls":              {Match: "GET /tasks/", Times: 3 * pollTries, Status: 503},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.lease, fault.At = shortLease, simulator.DirectorRequest
			s.sim.Inject(fault)
			epoq := s.deployed("a", withErrands)
			s.equal("marker", s.actual("a").Deployed, epoq)
			s.wantTasks("deploy done", "errand smoke done", "errand warm done")
		})
	}
}

func TestDirectorDown(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Drop: true})
	a, b := newRecord("a"), newRecord("b")
	s.place(a, b)
	p := s.worker()
	p.timing.patience = 500 * time.Millisecond
	s.contains("error", s.onceWith(p), "instance a", "instance b", "director unavailable")
	if requests := len(s.sim.Requests(simulator.DirectorRequest)); requests > 40 {
		t.Errorf("%d requests show no backoff", requests)
	}
	s.equal("commits", len(s.history()), 0)

	before := len(s.sim.Requests(simulator.DirectorRequest))
	s.run(p)
	s.await("more tries", func() bool { return len(s.sim.Requests(simulator.DirectorRequest)) > before+4 })
	lift()
	s.awaitReport("a", a.Desired.Epoq, completion.Succeeded)
	s.awaitReport("b", b.Desired.Epoq, completion.Succeeded)
}

func TestOnceStopsAtWrongCredentials(t *testing.T) {
	s := newSite(t)
	s.create("a")
	s.urls.Director.ClientSecret = "wrong"
	p := s.worker()
	p.timing.patience = time.Hour
	s.contains("error", s.onceWith(p), "instance a", "not authorized")
	s.equal("commits", len(s.history()), 0)
}

func TestLockIsANewAttemptAndNoFailure(t *testing.T) {
	s := newSite(t)
	lift := s.sim.Inject(simulator.Fault{At: simulator.Lock, Deployment: "r_a"})
	a, b := newRecord("a"), newRecord("b")
	s.place(a, b)
	p := s.worker()
	p.parallel = 1
	s.contains("error", s.onceWith(p), "instance a", "lock")
	s.equal("states", []any{s.actual("a").Report.State, s.actual("b").Deployed}, []any{completion.InProgress, b.Desired.Epoq})
	lift()
	s.must(s.once())
	s.equal("marker", s.actual("a").Deployed, a.Desired.Epoq)
	s.lacks("history", s.history(), "failed")
	seen := map[string]bool{}
	for _, task := range s.sim.Tasks() {
		s.equal("context id used twice", seen[task.ContextID], false)
		seen[task.ContextID] = true
	}
}

func TestAnotherCIsTaskIsWaitedFor(t *testing.T) {
	s := newSite(t)
	s.lease = shortLease
	epoq := s.create("a")
	p := s.worker()
	manifest, err := ci.New(p.checks).Render(t.Context(), "a")
	s.must(err)
	s.write(s.secrets, s.reader.Paths("r_a").Report, fmt.Sprintf(`{"format":1,"epoq":%q,"action":"deploy","state":"in progress"}`, epoq))
	lift := s.sim.Inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	_, err = p.director.Deploy(t.Context(), "claimedElsewhere", manifest)
	s.must(err)
	deleted := s.delete("a")
	s.run(p)
	s.await("the worker to see the task", func() bool { return strings.Contains(s.log.String(), "another task holds the lock") })
	s.wantTasks("deploy processing")
	lift()
	s.awaitReport("a", deleted, completion.Succeeded)
	s.wantTasks("deploy done", "delete done")
}
