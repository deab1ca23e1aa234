package director

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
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

// Task returns one task, or [ErrNotFound]. The director prunes old tasks.
func (c *Client) Task(ctx context.Context, id int) (Task, error) {
	var t Task
	err := c.get(ctx, fmt.Sprintf("/tasks/%d", id), &t)
	if err == nil && t.State == "" {
		err = unavailable("the answer is not a task")
	}
	if err != nil {
		return Task{}, while(err, "read task %d", id)
	}
	return t, nil
}

// Tasks returns the tasks submitted with a context id, oldest first.
func (c *Client) Tasks(ctx context.Context, contextID string) ([]Task, error) {
	if contextID == "" {
		return nil, &RefusedError{Description: "an empty context id would match everyone's tasks"}
	}
	tasks, err := c.tasks(ctx, url.Values{"context_id": {contextID}})
	return tasks, while(err, "list the tasks of context %q", contextID)
}

// RunningTasks returns a deployment's unfinished deploys, deletes and errands,
// whoever submitted them, oldest first.
func (c *Client) RunningTasks(ctx context.Context, deployment string) ([]Task, error) {
	tasks, err := c.tasks(ctx, url.Values{"deployment": {deployment}, "state": {"queued,processing,cancelling"}})
	// The director marks a task as timed out after it has selected it.
	tasks = slices.DeleteFunc(tasks, func(t Task) bool { return t.State.Finished() })
	return tasks, while(err, "list the running tasks of %q", deployment)
}

func (c *Client) tasks(ctx context.Context, query url.Values) ([]Task, error) {
	var tasks []Task
	if err := c.get(ctx, "/tasks?"+query.Encode(), &tasks); err != nil {
		return nil, err
	}
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Compare(a.ID, b.ID) })
	return tasks, nil
}

// Cancel asks the director to stop a task. The task holds its deployment's lock
// until it is finished, and may yet end [Done]. Cancelling a task that is
// already finished or cancelling is not an error.
func (c *Client) Cancel(ctx context.Context, id int) error {
	res, err := c.do(ctx, request{method: http.MethodDelete, path: fmt.Sprintf("/task/%d", id)})
	tooLate := res.status == http.StatusBadRequest && bytes.HasPrefix(res.body, []byte("Cannot cancel task"))
	if err == nil && res.status != http.StatusNoContent && !tooLate {
		err = res.failure()
	}
	return while(err, "cancel task %d", id)
}
