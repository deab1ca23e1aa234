package director

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// RunErrand starts an errand and returns the task's id. The task ends [Done] even when the
// errand exits with an error, so read [Client.ErrandResults]. It runs on every instance
// that has it, or only on the instances given, each "group" or "group/index". An unknown
// errand fails as a task, and so does an instance that matches nothing.
func (c *Client) RunErrand(ctx context.Context, contextID, deployment, errand string, instances ...string) (id int, err error) {
	defer func() { err = while(err, "run errand %q of %q", errand, deployment) }()
	deploymentName, err := segment(deployment)
	if err != nil {
		return 0, err
	}
	errandName, err := segment(errand)
	if err != nil {
		return 0, err
	}
	type filter struct {
		Group string `json:"group"`
		ID    string `json:"id,omitempty"`
	}
	filters := make([]filter, len(instances))
	for n, instance := range instances {
		filters[n].Group, filters[n].ID, _ = strings.Cut(instance, "/")
	}
	chosen, err := json.Marshal(filters)
	if err != nil {
		return 0, err
	}
	return c.submit(ctx, request{
		method: http.MethodPost, path: "/deployments/" + deploymentName + "/errands/" + errandName + "/runs",
		contextID: contextID, contentType: "application/json",
		body: fmt.Appendf(nil, `{"instances":%s,"keep-alive":false,"when-changed":false}`, chosen),
	})
}

// ErrandResult is what an errand did on one instance. Its output may hold secrets.
type ErrandResult struct {
	Instance       string // "group/id"
	ExitCode       int
	Stdout, Stderr string
}

// ErrandResults returns the results of a finished errand task, one for each
// instance that ran it. There are none if every instance was skipped.
func (c *Client) ErrandResults(ctx context.Context, taskID int) (results []ErrandResult, err error) {
	defer func() { err = while(err, "read the errand results of task %d", taskID) }()
	type line struct {
		Instance       struct{ Group, ID string }
		ExitCode       *int `json:"exit_code"`
		Stdout, Stderr string
	}
	lines, err := readResult[line](ctx, c, taskID, http.StatusOK, http.StatusNoContent)
	if err != nil {
		return nil, err
	}
	for _, r := range lines {
		if r.ExitCode == nil { // which must not read as success
			return nil, unavailable("the task's output is not an errand's result")
		}
		results = append(results, ErrandResult{
			Instance: r.Instance.Group + "/" + r.Instance.ID,
			ExitCode: *r.ExitCode, Stdout: r.Stdout, Stderr: r.Stderr,
		})
	}
	return results, nil
}
