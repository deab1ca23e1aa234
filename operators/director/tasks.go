package director

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
)

// State is where a task is in its life.
type State string

// The states of a task. The last four are final.
const (
	Queued     State = "queued"
	Processing State = "processing"
	Cancelling State = "cancelling"
	Done       State = "done"
	Failed     State = "error"
	Cancelled  State = "cancelled"
	TimedOut   State = "timeout" // the director lost its worker
)

// Finished reports whether the state is final.
func (s State) Finished() bool {
	return s == Done || s == Failed || s == Cancelled || s == TimedOut
}

// Task is a director's task at the moment it was read.
type Task struct {
	ID          int    `json:"id"`
	State       State  `json:"state"`
	Description string `json:"description"` // such as "create deployment"
	Deployment  string `json:"deployment"`
	ContextID   string `json:"context_id"`
	// Result is cut near 128 characters; [Progress.Reason] is the full text.
	Result string `json:"result"`
}

// DryRun reports whether the task is a deploy that only renders.
func (t Task) DryRun() bool { return t.Description == "create deployment (dry run)" }

// Task returns one task, or [ErrNotFound]. The director prunes old tasks.
func (c *Client) Task(ctx context.Context, id int) (Task, error) {
	t, err := read(ctx, c, func(bosh boshdirector.Client) (boshdirector.TaskResp, error) { return bosh.Task(id) })
	if err == nil && t.State == "" {
		err = unavailable("the answer is not a task")
	}
	if err != nil {
		return Task{}, while(err, "read task %d", id)
	}
	return newTask(t), nil
}

// Tasks returns the tasks submitted with a context id, oldest first.
func (c *Client) Tasks(ctx context.Context, contextID string) ([]Task, error) {
	if contextID == "" {
		return nil, &RefusedError{Description: "an empty context id would match everyone's tasks"}
	}
	listed, err := read(ctx, c, func(bosh boshdirector.Client) ([]boshdirector.TaskResp, error) {
		return bosh.FindTasksByContextId(contextID)
	})
	if err != nil {
		return nil, while(err, "list the tasks of context %q", contextID)
	}
	return oldestFirst(listed), nil
}

// RunningTasks returns a deployment's unfinished deploys, deletes and errands,
// whoever submitted them, oldest first.
func (c *Client) RunningTasks(ctx context.Context, deployment string) ([]Task, error) {
	// bosh-cli's CurrentTasks leaves the filter out when the name is empty.
	query := url.Values{"deployment": {deployment}, "state": {"queued,processing,cancelling"}}
	listed, err := readPath[[]boshdirector.TaskResp](ctx, c, "/tasks?"+query.Encode())
	if err != nil {
		return nil, while(err, "list the running tasks of %q", deployment)
	}
	// The director filters by state before it marks tasks as timed out, so the
	// list can hold a finished one.
	return slices.DeleteFunc(oldestFirst(listed), func(t Task) bool { return t.State.Finished() }), nil
}

// Deploys returns the deploys that the director still remembers of a deployment, whoever
// submitted them, oldest first. An operator's restart, recreate, stop or start counts as one.
func (c *Client) Deploys(ctx context.Context, deployment string) ([]Task, error) {
	tasks, err := c.DeploysSince(ctx, deployment, time.Time{})
	return slices.DeleteFunc(tasks, Task.DryRun), err
}

// DeploysSince is [Client.Deploys] with the dry runs, and without those that had ended by a time.
func (c *Client) DeploysSince(ctx context.Context, deployment string, since time.Time) ([]Task, error) {
	listed, err := readPath[[]boshdirector.TaskResp](ctx, c, "/tasks?"+url.Values{"deployment": {deployment}}.Encode())
	if err != nil {
		return nil, while(err, "list the deploys of %q", deployment)
	}
	listed = slices.DeleteFunc(listed, func(t boshdirector.TaskResp) bool { return t.FinishedAt != 0 && t.FinishedAt < since.Unix() })
	return slices.DeleteFunc(oldestFirst(listed), func(t Task) bool { return t.Description != "create deployment" && !t.DryRun() }), nil
}

// readResult returns the result of a finished task, which has a JSON value on each line.
func readResult[T any](ctx context.Context, c *Client, taskID int, accepted ...int) (values []T, _ error) {
	res, err := c.do(ctx, request{method: http.MethodGet, path: fmt.Sprintf("/tasks/%d/output?type=result", taskID)})
	if err != nil {
		return nil, err
	}
	if !slices.Contains(accepted, res.StatusCode) {
		return nil, res.failure()
	}
	for decoder := json.NewDecoder(bytes.NewReader(res.body)); ; {
		var value T
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return nil, unavailable("the task's output is not the JSON that a director sends")
		}
		values = append(values, value)
	}
}

func newTask(t boshdirector.TaskResp) Task {
	return Task{
		ID: t.ID, State: State(t.State), Description: t.Description,
		Deployment: t.Deployment, ContextID: t.ContextId, Result: t.Result,
	}
}

func oldestFirst(listed []boshdirector.TaskResp) []Task {
	tasks := make([]Task, len(listed))
	for i, t := range listed {
		tasks[i] = newTask(t)
	}
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Compare(a.ID, b.ID) })
	return tasks
}

// Cancel asks the director to stop a task. The task holds its deployment's lock
// until it is finished, and may yet end [Done]. Cancelling a task that is
// already finished or cancelling is not an error.
func (c *Client) Cancel(ctx context.Context, id int) error {
	res, err := c.do(ctx, request{method: http.MethodDelete, path: fmt.Sprintf("/task/%d", id)})
	// The director gives this refusal no error code, only its text.
	tooLate := res.StatusCode == http.StatusBadRequest && bytes.HasPrefix(res.body, []byte("Cannot cancel task"))
	if err == nil && res.StatusCode != http.StatusNoContent && !tooLate {
		err = res.failure()
	}
	return while(err, "cancel task %d", id)
}
