package simulator

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Task is a task that was submitted.
type Task struct {
	ID int
	// Kind is [Deploy], [Delete], [Errand] or [Upload].
	Kind Point
	// State is queued, processing, cancelling, done, error, cancelled or timeout.
	State      string
	Deployment string
	// ContextID is empty on an upload, where the director ignores it.
	ContextID string
	// User is the client, or "operator" for a task that a method of the simulator ran.
	User string
	// Reason is the full message of a task that failed.
	Reason string

	Manifest      string // of a deploy
	Recreate      bool   // of a deploy
	DryRun        bool   // of a deploy
	Updated       bool   // of a deploy that has updated instances, and so runs post-deploy scripts
	Errand        string // of an errand
	Instances     string // of an errand for chosen instances, as in "db/0,proxy"
	URL, Checksum string // of an upload
}

// firstInstantID is the id of the first task that is done at once, such as one that lists instances.
const firstInstantID = 9_000_001

// Tasks returns every deploy, delete, errand and upload ever submitted, oldest
// first. Their ids count from 1, with no gaps.
func (d *Director) Tasks() []Task {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timeOutQueued()
	tasks := make([]Task, len(d.tasks))
	for i, t := range d.tasks {
		tasks[i] = t.Task
	}
	return tasks
}

// PruneTasks is the director's cleanup, which keeps only the newest tasks of each
// kind, besides those that are queued or running. [Director.Tasks] still has the others.
func (d *Director) PruneTasks(keep int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seen := map[Point]int{}
	for _, t := range slices.Backward(d.tasks) {
		if t.cancellable() || t.pruned {
			continue
		}
		seen[t.Kind]++
		t.pruned = seen[t.Kind] > keep
	}
}

func (t *task) cancellable() bool { return t.State == "queued" || t.State == "processing" }

// timeOutQueued ends the cancelled tasks that have waited too long for a worker.
// As on the director, that happens only when someone looks.
func (d *Director) timeOutQueued() {
	for _, t := range d.queue {
		if t.State == "cancelling" && time.Since(t.changed) > d.options.TaskTimeout {
			t.State = "timeout"
		}
	}
}

func (d directorAPI) describe(t *task) object {
	var started, finished int64
	if !t.started.IsZero() {
		started = t.started.Unix()
	}
	if !t.cancellable() {
		finished = t.changed.Unix()
	}
	return object{
		"id": t.ID, "state": t.State, "description": t.description,
		"timestamp": orNull(finished), "started_at": orNull(started), "result": orNull(t.summary),
		"user": cmp.Or(t.User, d.Client()), "deployment": orNull(t.Deployment), "context_id": t.ContextID,
	}
}

func (d *Director) findTask(r *http.Request) (*task, error) {
	id, _ := strconv.Atoi(r.PathValue("id"))
	if at := id - firstInstantID; at >= 0 && at < len(d.instant) {
		return d.instant[at], nil
	}
	if id < 1 || id > len(d.tasks) || d.tasks[id-1].pruned {
		return nil, fail(codeTaskNotFound, "Task %s not found", r.PathValue("id"))
	}
	return d.tasks[id-1], nil
}

func (t *task) matches(q url.Values) bool {
	if q.Has("context_id") && q.Get("context_id") != t.ContextID {
		return false
	}
	if q.Has("deployment") && (t.Deployment == "" || q.Get("deployment") != t.Deployment) {
		return false
	}
	return q.Get("state") == "" || slices.Contains(strings.Split(q.Get("state"), ","), t.State)
}

func (d directorAPI) listTasks(w http.ResponseWriter, r *http.Request) error {
	q := r.URL.Query()
	tasks := slices.DeleteFunc(slices.Clone(d.tasks), func(t *task) bool { return t.pruned || !d.listsTask(t) || !t.matches(q) })
	slices.SortFunc(tasks, func(a, b *task) int { return cmp.Or(b.changed.Compare(a.changed), b.ID-a.ID) })
	if q.Has("limit") {
		limit, _ := strconv.Atoi(q.Get("limit"))
		tasks = tasks[:min(max(limit, 1), len(tasks))]
	}
	d.timeOutQueued() // after the filter, so a list of running tasks can hold a finished one
	listed := []object{}
	for _, t := range tasks {
		listed = append(listed, d.describe(t))
	}
	reply(w, http.StatusOK, listed)
	return nil
}

func (d directorAPI) getTask(w http.ResponseWriter, r *http.Request) error {
	d.timeOutQueued()
	t, err := d.findTask(r)
	if err == nil {
		reply(w, http.StatusOK, d.describe(t))
	}
	return err
}

func (d directorAPI) getTaskOutput(w http.ResponseWriter, r *http.Request) error {
	t, err := d.findTask(r)
	if err != nil {
		return err
	}
	output, kept := map[string][]byte{"event": t.events, "result": t.results}[r.URL.Query().Get("type")]
	if !kept {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(output))
	return nil
}

func (d directorAPI) cancelTask(w http.ResponseWriter, r *http.Request) error {
	t, err := d.findTask(r)
	switch {
	case err != nil:
		return err
	case t.cancellable():
		if t.State == "processing" && d.options.CancelDelay > 0 {
			time.AfterFunc(d.options.CancelDelay, t.cancel)
		} else {
			t.cancel()
		}
		t.State = "cancelling"
		w.WriteHeader(http.StatusNoContent)
	default:
		http.Error(w, fmt.Sprintf("Cannot cancel task %d: invalid state (%s)", t.ID, t.State), http.StatusBadRequest)
	}
	return nil
}

func (d directorAPI) listLocks(w http.ResponseWriter, _ *http.Request) error {
	listed := []object{}
	for _, name := range slices.Sorted(maps.Keys(d.locks)) {
		listed = append(listed, object{
			"type": "deployment", "resource": []string{name}, "task_id": strconv.Itoa(d.locks[name].ID),
			"timeout": fmt.Sprintf("%d.000000", time.Now().Add(4*time.Minute).Unix()),
		})
	}
	reply(w, http.StatusOK, listed)
	return nil
}
