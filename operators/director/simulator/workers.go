package simulator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
)

// task is a Task with its work and its output.
//
// Work runs with d.mu held and lets go of it only to wait, in pause and
// applyMatched, so whatever it does between two waits is atomic.
type task struct {
	Task
	description string
	teams       []string // of its deployment
	work        func(*task) (summary string, err error)

	ctx              context.Context // ends on cancellation and on Close
	cancel           context.CancelFunc
	started, changed time.Time
	summary          string
	pruned           bool
	events, results  []byte // JSON lines
}

// register gives a task its id.
func (d worker) register(t *task) {
	t.ID, t.State, t.changed = len(d.tasks)+1, "queued", time.Now()
	t.User = cmp.Or(t.User, d.Client())
	t.ctx, t.cancel = context.WithCancel(d.ctx)
	if dep := d.deployments[t.Deployment]; dep != nil {
		t.teams = dep.teams
	}
	d.tasks = append(d.tasks, t)
}

// submit queues a task and redirects to it.
func (d worker) submit(w http.ResponseWriter, t *task) {
	d.register(t)
	d.queue = append(d.queue, t)
	if d.busyWorkers < d.options.Workers && d.ctx.Err() == nil {
		d.busyWorkers++
		d.running.Go(d.drainQueue)
	}
	redirect(w, t)
}

// redirect gives a relative Location, because bosh-cli would follow an absolute
// one with whatever scheme it has.
func redirect(w http.ResponseWriter, t *task) {
	w.Header().Set("Location", fmt.Sprintf("/tasks/%d", t.ID))
	w.WriteHeader(http.StatusFound)
}

func (d worker) drainQueue() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.queue) > 0 {
		t := d.queue[0]
		d.queue = d.queue[1:]
		if t.State != "timeout" {
			d.run(t)
		}
	}
	d.busyWorkers--
}

func (d worker) run(t *task) {
	defer t.cancel()
	defer d.updateMachines()
	var summary string
	err := t.checkpoint()
	if err == nil {
		t.State, t.started, t.changed = "processing", time.Now(), time.Now()
		summary, err = t.work(t)
	}
	t.State, t.changed = "done", time.Now()
	if err != nil {
		code := codeGeneric
		if f, ok := errors.AsType[*failure](err); ok {
			code = f.code
		}
		t.log(object{"error": object{"code": code, "message": err.Error()}})
		t.State, t.Reason, summary = "error", err.Error(), err.Error()
		if code == codeTaskCancelled {
			t.State, summary = "cancelled", "task cancelled"
		}
	}
	t.summary = shorten(summary)
}

// shorten cuts a task's result at a word near 128 characters.
func shorten(result string) string {
	runes := []rune(strings.TrimSpace(result))
	if len(runes) <= 128 {
		return string(runes)
	}
	head := string(runes[:129])
	if space := strings.LastIndexAny(head, " \n"); space >= 0 {
		head = head[:space]
	}
	return head + "..."
}

func (t *task) checkpoint() error {
	if t.ctx.Err() != nil {
		return fail(codeTaskCancelled, "Task %d cancelled", t.ID)
	}
	return nil
}

// pause waits without d.mu, and returns early if the task is cancelled.
func (d worker) pause(t *task, duration time.Duration) error {
	d.mu.Unlock()
	select {
	case <-time.After(duration):
	case <-t.ctx.Done():
	}
	d.mu.Lock()
	return t.checkpoint()
}

// applyFault holds or fails the task, if a fault is injected at that point.
func (d worker) applyFault(t *task, at Point) (Fault, error) {
	return d.applyMatched(t, d.matchFault(at, t.Deployment, t.Errand+t.URL))
}

// applyMatched is applyFault for a fault that has been matched.
func (d worker) applyMatched(t *task, f *fault) (Fault, error) {
	d.mu.Unlock()
	f.wait(t.ctx)
	d.mu.Lock()
	if err := t.checkpoint(); err != nil {
		return f.Fault, err
	}
	if f.Reason != "" && f.ExitCode == 0 {
		return f.Fault, errors.New(f.Reason)
	}
	return f.Fault, nil
}

// workThenApplyFault waits for the rest of the task's duration, and then calls
// applyFault.
func (d worker) workThenApplyFault(t *task, at Point) (Fault, error) {
	if err := d.pause(t, d.options.TaskDuration-d.preparation()); err != nil {
		return Fault{}, err
	}
	return d.applyFault(t, at)
}

// preparation is the share of a task's duration that goes to its first stage.
func (d worker) preparation() time.Duration { return d.options.TaskDuration / 4 }

// withLock makes work run under the lock of the task's deployment, once it has
// checked that the deployment is still there.
func (d worker) withLock(work func(*task, *deployment) (string, error)) func(*task) (string, error) {
	return func(t *task) (string, error) {
		f := d.matchFault(Lock, t.Deployment, "")
		for deadline := time.Now().Add(d.options.LockTimeout); ; {
			holder := d.locks[t.Deployment]
			if holder == nil && f.active() {
				holder = &task{description: "scan and fix"}
			}
			if holder == nil {
				break
			}
			if time.Now().After(deadline) {
				return "", fail(codeGeneric, "Failed to acquire lock for lock:deployment:%s uid: %s. Locking task id is %d, description: '%s'",
					t.Deployment, uuid.NewString(), holder.ID, holder.description)
			}
			if err := d.pause(t, 5*time.Millisecond); err != nil {
				return "", err
			}
		}
		d.locks[t.Deployment] = t
		defer delete(d.locks, t.Deployment)
		dep, err := d.findDeployment(t.Deployment)
		if err != nil {
			return "", err
		}
		return work(t, dep)
	}
}

// stage does work that the event log shows as a stage of one step.
func (t *task) stage(stage, step string, work func() error) error {
	event := object{"stage": stage, "tags": []string{}, "total": 1, "task": step, "index": 1, "state": "started", "progress": 0}
	t.log(event)
	err := work()
	event["state"], event["progress"] = "finished", 100
	if err != nil {
		event["state"], event["data"] = "failed", object{"error": err.Error()}
	}
	t.log(event)
	return err
}

// instantStage logs a stage that takes no time and cannot fail.
func (t *task) instantStage(stage, step string) {
	_ = t.stage(stage, step, func() error { return nil })
}

func (t *task) log(event object) {
	event["time"] = time.Now().Unix()
	t.events = appendLine(t.events, event)
}

func appendLine(lines []byte, value object) []byte {
	line, _ := json.Marshal(value) // only strings and integers
	return append(append(lines, line...), '\n')
}
