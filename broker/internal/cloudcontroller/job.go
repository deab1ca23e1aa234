package cloudcontroller

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
)

// change makes a request, and waits until the job that it starts has ended, if it starts one.
// It returns the job's warnings. The job goes on if ctx ends first.
func (c *Client) change(ctx context.Context, method, path string, body any) (warnings string, err error) {
	header, err := c.api.Call(ctx, method, path, body, nil)
	if err != nil {
		return "", err
	}
	_, guid, started := strings.Cut(header.Get("Location"), "/v3/jobs/")
	for polls := 1; started; polls++ {
		var job struct {
			problems
			State    string   `json:"state"`
			Warnings []detail `json:"warnings"`
		}
		if _, err := c.api.Call(ctx, http.MethodGet, "/v3/jobs/"+url.PathEscape(guid), nil, &job); err != nil {
			return "", err
		}
		switch {
		case job.State == "COMPLETE":
			return oneLine(job.Warnings), nil
		case job.State == "FAILED":
			return "", fmt.Errorf("%s %s%s: its job failed: %s", method, c.api.URL, path, oneLine(job.Errors))
		case !background.Sleep(ctx, background.Backoff(polls, 5*time.Second)):
			return "", fmt.Errorf("%s %s%s: its job %s has not ended: %w", method, c.api.URL, path, guid, ctx.Err())
		}
	}
	return "", nil
}
