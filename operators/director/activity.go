package director

import (
	"context"
	"slices"
	"strings"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
)

// UnfinishedTasks is [Client.RunningTasks] for all that the client may see, uploads included.
func (c *Client) UnfinishedTasks(ctx context.Context) ([]Task, error) {
	listed, err := readPath[[]boshdirector.TaskResp](ctx, c, "/tasks?state=queued,processing,cancelling")
	if err != nil {
		return nil, while(err, "list the running tasks")
	}
	return slices.DeleteFunc(oldestFirst(listed), func(t Task) bool { return t.State.Finished() }), nil
}

// IsErrand reports whether the task runs one.
func (t Task) IsErrand() bool { return strings.HasPrefix(t.Description, "run errand ") }

// ExpectsVM says, by id, which of a deployment's instances should have a VM. An errand's should not.
// The director answers from its database, with no task.
func (c *Client) ExpectsVM(ctx context.Context, deployment string) (expects map[string]bool, err error) {
	defer func() { err = while(err, "list the instances of %q", deployment) }()
	name, err := segment(deployment)
	if err != nil {
		return nil, err
	}
	type line struct {
		ID        string `json:"id"`
		ExpectsVM bool   `json:"expects_vm"`
	}
	listed, err := readPath[[]line](ctx, c, "/deployments/"+name+"/instances")
	expects = map[string]bool{}
	for _, instance := range listed {
		expects[instance.ID] = instance.ExpectsVM
	}
	return expects, err
}
