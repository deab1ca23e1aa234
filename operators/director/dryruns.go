package director

import (
	"context"
	"net/url"
	"slices"
	"time"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
)

// DryRun reports whether the task is a deploy that only renders.
func (t Task) DryRun() bool { return t.Description == "create deployment (dry run)" }

// DeploysSince is [Client.Deploys] with the dry runs, and without those that had ended by a time.
func (c *Client) DeploysSince(ctx context.Context, deployment string, since time.Time) ([]Task, error) {
	listed, err := readPath[[]boshdirector.TaskResp](ctx, c, "/tasks?"+url.Values{"deployment": {deployment}}.Encode())
	if err != nil {
		return nil, while(err, "list the deploys of %q", deployment)
	}
	listed = slices.DeleteFunc(listed, func(t boshdirector.TaskResp) bool { return t.FinishedAt != 0 && t.FinishedAt < since.Unix() })
	return slices.DeleteFunc(oldestFirst(listed), func(t Task) bool { return t.Description != "create deployment" && !t.DryRun() }), nil
}
