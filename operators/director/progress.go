package director

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Progress is a task with what its events have said so far.
type Progress struct {
	Task
	// Stage is the latest stage, such as "Updating instance", and Step the latest
	// step in it, such as "redis/5f3c... (0) (canary)". They are empty at first.
	Stage, Step string
	// Reason is the director's full explanation once the task has finished in any
	// state but [Done]. It can span lines and quote parts of the manifest, so it
	// is for operators.
	Reason string
	// Code is the director's code for the failure, such as 50003 for a missing
	// stemcell, or 0 if it gave none.
	Code int
	// Changing is true from the first stage in which the director may have changed
	// one of the deployment's VMs, disks or jobs. It says nothing about the saved
	// manifest: a deploy with no instance to update saves it without such a stage.
	Changing bool
	// Updating is true once a deploy has begun to update an instance, or to remove one from a
	// group that stays. Only such a deploy goes on to run post-deploy scripts, which have no events.
	Updating bool
	// InStep is true while a step has started and not finished well. A task that ends
	// so while it updates an instance leaves that instance for the next deploy to update.
	InStep bool
	// SkippedIgnored is true once a deploy has warned that it will not change the
	// deployment's ignored instances. The task can still end [Done].
	SkippedIgnored bool
	// SkippedByErrand is true once an errand has warned that it will not run on one of
	// its instances, which is ignored or has no VM. The task can still end [Done].
	SkippedByErrand bool
}

// preparatoryStages are the stages that end before the director changes an
// instance. Packages are compiled on VMs of their own.
var preparatoryStages = []string{
	"Preparing deployment",
	"Creating managed networks",
	"Preparing package compilation",
	"Compiling packages",
}

// Locked reports whether the task failed only because another task held a lock.
// Submitting it again later may well succeed.
func (p Progress) Locked() bool {
	// The director has no code of its own for this failure, only its text.
	return p.State == Failed && p.Code == codeGeneric && strings.HasPrefix(p.Reason, "Failed to acquire lock for")
}

// Follower reads the events of one task, each once. It is not safe for
// concurrent use.
type Follower struct {
	client *Client
	id     int
	offset int // bytes of the event log consumed: always whole lines
	// events is what those lines have said. It has no Task.
	events    Progress
	openSteps int
}

// Follow returns a follower that starts at a task's first event. It works for
// any task, whoever submitted it and whether or not it has finished. One
// Poll of a finished task reads all its events.
func (c *Client) Follow(taskID int) *Follower {
	return &Follower{client: c, id: taskID}
}

// Poll reads the task and its new events, and returns without waiting for more.
// Call it until the state is finished. After an error the next call carries on
// where the last good one stopped.
func (f *Follower) Poll(ctx context.Context) (Progress, error) {
	// The state comes first: a finished task has written all its events.
	task, err := f.client.Task(ctx, f.id)
	if err != nil {
		return Progress{}, err
	}
	events, err := f.newEvents(ctx)
	if err != nil {
		return Progress{}, while(err, "read the events of task %d", f.id)
	}
	for line := range bytes.Lines(events) {
		if !bytes.HasSuffix(line, []byte("\n")) && !task.State.Finished() {
			break // still being written
		}
		f.offset += len(line)
		f.applyEvent(line)
	}

	p := f.events
	p.Task, p.InStep = task, f.openSteps > 0
	if !task.State.Finished() || task.State == Done {
		p.Code, p.Reason = 0, ""
		return p, nil
	}
	// A worker that dies, or a task cancelled in the queue, leaves no event.
	p.Reason = cmp.Or(p.Reason, task.Result, fmt.Sprintf("Task %d ended in state %q without a reason", f.id, task.State))
	return p, nil
}

func (f *Follower) newEvents(ctx context.Context) ([]byte, error) {
	res, err := f.client.do(ctx, request{
		method: http.MethodGet, path: fmt.Sprintf("/tasks/%d/output?type=event", f.id),
		byteRange: fmt.Sprintf("bytes=%d-", f.offset),
	})
	if err != nil {
		return nil, err
	}
	switch res.StatusCode {
	case http.StatusPartialContent:
		return res.body, nil
	case http.StatusOK: // something on the way ignored Range
		return res.body[min(f.offset, len(res.body)):], nil
	case http.StatusNoContent, http.StatusRequestedRangeNotSatisfiable:
		return nil, nil
	}
	return nil, res.failure()
}

// applyEvent updates the follower from one line of the event log. A line that
// it cannot parse does not stop later events from being read.
func (f *Follower) applyEvent(line []byte) {
	var event struct {
		Stage   string   `json:"stage"`
		Task    string   `json:"task"`
		Tags    []string `json:"tags"`
		State   string   `json:"state"`
		Type    string   `json:"type"`
		Message string   `json:"message"`
		Error   *struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	p := &f.events
	switch {
	case len(bytes.TrimSpace(line)) == 0:
	case json.Unmarshal(line, &event) != nil:
		p.Changing = true // it may have been any stage
	case event.Error != nil:
		p.Code, p.Reason = event.Error.Code, event.Error.Message
	case event.Stage != "":
		p.Stage, p.Step = event.Stage, event.Task
		p.Changing = p.Changing || !slices.Contains(preparatoryStages, event.Stage)
		shrinksGroup := event.Stage == "Deleting unneeded instances" && len(event.Tags) > 0
		p.Updating = p.Updating || event.Stage == "Updating instance" || shrinksGroup
		switch event.State {
		case "started":
			f.openSteps++
		case "finished":
			f.openSteps--
		}
	case event.Type == "warning" && strings.Contains(event.Message, "ignored instances"):
		p.SkippedIgnored = true
	case event.Type == "warning" && strings.HasPrefix(event.Message, "Skipping instance"):
		p.SkippedByErrand = true
	}
}
