package broker_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// The model is written apart from the lifecycle package, for one instance that
// has one parameter and a pipeline that never fails.
type (
	modelState struct {
		running string // the method of the operation under way
		exists  bool
		size    int
		counter int
	}
	modelInput struct {
		id, method string
		size       int
	}
	modelOutput struct {
		status  int
		counter int // of the token
	}
)

func (s modelState) apply(in modelInput) (modelState, modelOutput) {
	repeat := s.running == in.method && (in.method == http.MethodDelete || s.size == in.size)
	status := func(status int) (modelState, modelOutput) { return s, modelOutput{status: status} }
	switch {
	case repeat:
		return s, modelOutput{202, s.counter}
	case !s.exists && in.method == http.MethodPatch:
		return status(404)
	case !s.exists && in.method == http.MethodDelete:
		return status(410)
	case !s.exists, in.method == http.MethodDelete && s.running != http.MethodPatch:
	case in.method != http.MethodPut && s.running != "", s.running == http.MethodDelete:
		return status(422)
	case s.running == "" && s.size == in.size:
		return status(200)
	case in.method == http.MethodPut:
		return status(409)
	}
	return modelState{in.method, true, in.size, s.counter + 1}, modelOutput{202, s.counter + 1}
}

// step lets the running operation finish at any moment, and a request that got
// 503 take effect or not.
func (s modelState) step(in modelInput, out modelOutput) (next []modelState) {
	finished := s
	finished.running, finished.exists = "", s.exists && s.running != http.MethodDelete
	for _, before := range []modelState{s, finished} {
		if after, want := before.apply(in); out.status == http.StatusServiceUnavailable {
			next = append(next, before, after)
		} else if out == want {
			next = append(next, after)
		}
	}
	return next
}

func linearizable(history []porcupine.Operation) bool {
	model := porcupine.NondeterministicModel{
		Partition: func(all []porcupine.Operation) (parts [][]porcupine.Operation) {
			byID := map[string][]porcupine.Operation{}
			for _, op := range all {
				byID[op.Input.(modelInput).id] = append(byID[op.Input.(modelInput).id], op)
			}
			for _, part := range byID {
				parts = append(parts, part)
			}
			return parts
		},
		Init: func() []any { return []any{modelState{}} },
		Step: func(state, in, out any) (next []any) {
			for _, s := range state.(modelState).step(in.(modelInput), out.(modelOutput)) {
				next = append(next, s)
			}
			return next
		},
	}
	return porcupine.CheckOperations(model.ToModel(), history)
}

func TestTheModelRefusesTwoWinners(t *testing.T) {
	put := func(size, status int) porcupine.Operation {
		return porcupine.Operation{Input: modelInput{"i", http.MethodPut, size}, Output: modelOutput{status, map[int]int{202: 1}[status]}, Return: 1}
	}
	if linearizable([]porcupine.Operation{put(1, 202), put(2, 202)}) || !linearizable([]porcupine.Operation{put(1, 409), put(2, 202)}) {
		t.Error("the model cannot tell two winners from one")
	}
}

func TestThreeReplicasUnderFaultsAreLinearizable(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs git for each request")
	}
	const seed, clients, requests = 1, 6, 20
	w := brokertest.NewWorldOnRealGit(t)
	instances := []string{"i1", "i2", "i3"}
	faults := &faultyGit{World: w, random: rand.New(rand.NewPCG(seed, 0)), struck: map[string]int{}}
	w.Fault(faults.serve)
	replicas := w.Replicas()
	ctx, stop := context.WithCancel(t.Context())
	var pipeline, platforms sync.WaitGroup
	pipeline.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			catchUp(w, instances[n%len(instances)])
		}
	})

	histories, start := make([][]porcupine.Operation, clients), time.Now()
	for client := range clients {
		platforms.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(client+1)))
			for range requests {
				in := modelInput{instances[random.IntN(len(instances))], []string{"PUT", "PUT", "PATCH", "PATCH", "PATCH", "DELETE"}[random.IntN(6)], 2 + random.IntN(2)}
				op := porcupine.Operation{ClientId: client, Input: in, Call: int64(time.Since(start))}
				out := sendModel(replicas[random.IntN(len(replicas))], in)
				if op.Output, op.Return = out, int64(time.Since(start)); out.status == http.StatusServiceUnavailable {
					op.Return = math.MaxInt64
				}
				histories[client] = append(histories[client], op)
			}
		})
	}
	platforms.Wait()
	stop()
	pipeline.Wait()
	faults.stop() // the replicas still write, and fsck takes an object that arrives meanwhile for missing

	var history []porcupine.Operation
	statuses := map[int]int{}
	for _, ops := range histories {
		for _, op := range ops {
			history = append(history, op)
			statuses[op.Output.(modelOutput).status]++
		}
	}
	faults.mu.Lock()
	defer faults.mu.Unlock()
	t.Logf("answers: %v; faults: %v", statuses, faults.struck)
	if !linearizable(history) {
		t.Errorf("the history is not linearizable: %+v", history)
	}
	if statuses[http.StatusAccepted] < 10 || len(faults.struck) < 3 {
		t.Error("too little happened for the history to prove anything")
	}
	w.Git(brokertest.TemplatesRepo, "fsck", "--strict")
	w.Git(brokertest.SecretsRepo, "fsck", "--strict")
}

func sendModel(r *brokertest.Replica, in modelInput) (out modelOutput) {
	var answer brokertest.Response
	switch size := brokertest.Parameters(fmt.Sprintf(`{"size":%d}`, in.size)); in.method {
	case http.MethodPut:
		answer = r.Put(in.id, size)
	case http.MethodPatch:
		answer = r.Patch(in.id, size)
	default:
		answer = r.Delete(in.id)
	}
	_, epoq, _ := strings.Cut(answer.Field("operation"), "-")
	_, _ = fmt.Sscanf(epoq, "%d.", &out.counter) // stays 0 with no token
	out.status = answer.Status
	return out
}

// catchUp is a pipeline's pass over one instance, and another writer on the branch.
func catchUp(w *brokertest.World, id string) {
	paths := w.Paths(id)
	_, err := w.Secrets.Update(context.Background(), func(secrets *gitstore.Snapshot) (gitstore.Change, error) {
		change := gitstore.Change{Message: "Catch up"}
		snapshot, err := w.Templates.Refresh(context.Background())
		if err != nil {
			return change, err
		}
		rec, err := w.Reader.Record(snapshot, id)
		_, disabled := secrets.Stat(paths.Enable)
		switch {
		case rec == nil:
		case rec.DeletionRequested(time.Now()):
			change.Remove(paths.Manifest)
		case rec.Last().Kind != record.Delete && disabled == nil:
			change.Write(paths.Manifest, fmt.Appendf(nil, "coab_completion_marker: {epoq: %q}\n", rec.Desired.Epoq), 0o644)
		}
		return change, err
	})
	if err != nil {
		w.T.Error(err)
	}
}

// faultyGit spoils some of the replicas' requests. It takes their pushes one at
// a time, and checks after each that nothing is enabled without its templates.
type faultyGit struct {
	*brokertest.World
	mu     sync.Mutex
	random *rand.Rand
	struck map[string]int
	late   sync.WaitGroup
	// pushing is read-locked by each push, and locked for good by stop.
	pushing sync.RWMutex
}

// stop waits for the pushes that are under way, and refuses all later ones.
func (f *faultyGit) stop() {
	f.pushing.Lock()
	f.late.Wait()
}

func (f *faultyGit) serve(w http.ResponseWriter, r *http.Request, git http.Handler) {
	if !strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
		git.ServeHTTP(w, r)
		return
	}
	if !f.pushing.TryRLock() {
		http.Error(w, "stopped", http.StatusServiceUnavailable)
		return
	}
	defer f.pushing.RUnlock()
	body, _ := io.ReadAll(r.Body)
	r = r.Clone(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	push := func(w http.ResponseWriter) {
		f.mu.Lock()
		defer f.mu.Unlock()
		git.ServeHTTP(w, r)
		f.checkEnabled()
	}
	switch f.choose() {
	case "lost reply":
		push(httptest.NewRecorder())
		panic(http.ErrAbortHandler)
	case "late push":
		f.late.Go(func() {
			time.Sleep(30 * time.Millisecond) // the fault itself: it lands after the client has looked
			push(httptest.NewRecorder())
		})
		panic(http.ErrAbortHandler)
	case "empty reply":
	case "down":
		http.Error(w, "down", http.StatusServiceUnavailable)
	case "gc":
		_, _ = f.Host.Git(filepath.Base(filepath.Dir(r.URL.Path)), "gc", "--quiet") // two at once may refuse
		push(w)
	default:
		push(w)
	}
}

func (f *faultyGit) choose() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	kinds := []string{"lost reply", "lost reply", "late push", "empty reply", "down", "gc"}
	if n := f.random.IntN(4 * len(kinds)); n < len(kinds) {
		f.struck[kinds[n]]++
		return kinds[n]
	}
	return ""
}

func (f *faultyGit) checkEnabled() {
	list := func(repository string) string {
		out, _ := f.Host.Git(repository, "ls-tree", "-r", "--name-only", "main") // an empty one fails
		return out
	}
	written := list(brokertest.TemplatesRepo)
	for file := range strings.Lines(list(brokertest.SecretsRepo)) {
		if dir, ok := strings.CutSuffix(file, "enable-deployment.yml\n"); ok && !strings.Contains(written, dir+"template/coab-vars.yml") {
			f.T.Errorf("%s is enabled without its templates", dir)
		}
	}
}
