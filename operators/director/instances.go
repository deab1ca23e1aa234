package director

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// Instance is one member of an instance group, whether or not it has a VM.
type Instance struct {
	Group, ID string
	Index     int
	Zone      string // empty if its group has no azs
	// Bootstrap is set on one instance of each group, for work that only one of them should do.
	Bootstrap bool
	// Ignored is set by "bosh ignore": a deploy skips the instance, and a delete fails.
	Ignored bool
	// Stopped is set by "bosh stop", with or without --hard: a deploy does not
	// start the instance. An errand's instance that has no VM is not stopped.
	Stopped bool
	// Failing says that an instance with a VM should run, and that its agent does not say so.
	HasVM, Failing bool
	// Disks are the cloud's ids of its persistent disks.
	Disks []string
	// Silent says that it has a VM whose agent did not answer. Such an agent tells nothing of the rest.
	Silent bool
	// FailingProcesses are those that do not run.
	FailingProcesses []string
	// DiskUse has the percentage used of "system", "ephemeral" and "persistent", or of their inodes
	// if that is higher. An agent reports no named disk.
	DiskUse map[string]int
}

// agentReport is the part of a listed instance that comes from its agent.
type agentReport struct {
	Processes []struct{ Name, State string }
	Vitals    struct {
		Disk map[string]struct {
			Percent      string `json:"percent"`
			InodePercent string `json:"inode_percent"`
		}
	}
}

func (r agentReport) failingProcesses() (names []string) {
	for _, process := range r.Processes {
		if process.State != "running" {
			names = append(names, process.Name)
		}
	}
	return names
}

// diskUse leaves out a disk with no figure, as one that is not mounted has.
func (r agentReport) diskUse() map[string]int {
	if len(r.Vitals.Disk) == 0 {
		return nil
	}
	use := map[string]int{}
	for name, disk := range r.Vitals.Disk {
		for _, text := range []string{disk.Percent, disk.InodePercent} {
			if percent, err := strconv.Atoi(text); err == nil {
				use[name] = max(use[name], percent)
			}
		}
	}
	return use
}

// Instances returns a deployment's instances by group and index, or
// [ErrNotFound] if there is no such deployment.
//
// The director answers with a task, which takes no lock but needs a free worker
// and waits for every agent. Instances waits for it until ctx ends.
func (c *Client) Instances(ctx context.Context, deployment string) (instances []Instance, err error) {
	defer func() { err = while(err, "list the instances of %q", deployment) }()
	name, err := segment(deployment)
	if err != nil {
		return nil, err
	}
	id, err := c.submit(ctx, request{method: http.MethodGet, path: "/deployments/" + name + "/instances?format=full"})
	if err != nil {
		return nil, err
	}
	return c.readInstances(ctx, id)
}

// awaitResult waits until a task that only asks something is done, and returns its result's lines.
func awaitResult[T any](ctx context.Context, c *Client, id int) (lines []T, err error) {
	if err = c.await(ctx, id); err == nil {
		lines, err = readResult[T](ctx, c, id, http.StatusOK)
	}
	if errors.Is(err, ErrNotFound) { // which the caller would take to mean the deployment
		return nil, unavailable("the director no longer has task %d", id)
	}
	return lines, err
}

func (c *Client) await(ctx context.Context, id int) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		task, err := c.Task(ctx, id)
		switch {
		case err != nil:
			return err
		case task.State == Done:
			return nil
		case task.State.Finished():
			return unavailable("task %d ended in state %q: %s", id, task.State, cmp.Or(task.Result, "no reason given"))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return unavailable("task %d is still %s: %w", id, task.State, ctx.Err())
		}
	}
}

func (c *Client) readInstances(ctx context.Context, taskID int) (instances []Instance, _ error) {
	type line struct {
		Group     string `json:"job_name"`
		ID        string `json:"id"`
		Index     int    `json:"index"`
		Zone      string `json:"az"`
		Ignore    bool   `json:"ignore"`
		Bootstrap bool   `json:"bootstrap"`
		// State is what the operator asked for. job_state is what the agent reports.
		State    string   `json:"state"`
		JobState string   `json:"job_state"`
		Disks    []string `json:"disk_cids"`
		agentReport
	}
	lines, err := awaitResult[line](ctx, c, taskID)
	if err != nil {
		return nil, err
	}
	for _, listed := range lines {
		if listed.Group == "" || listed.ID == "" || listed.State == "" {
			return nil, unavailable("the task's output is not a list of instances")
		}
		instances = append(instances, Instance{
			Group: listed.Group, ID: listed.ID, Index: listed.Index, Zone: listed.Zone, Bootstrap: listed.Bootstrap,
			Ignored: listed.Ignore, Stopped: listed.State == "stopped" || listed.State == "detached",
			HasVM: listed.JobState != "", Disks: listed.Disks,
			Failing: listed.State == "started" && listed.JobState != "" && listed.JobState != "running",
			Silent:  listed.JobState == "unresponsive agent", FailingProcesses: listed.failingProcesses(), DiskUse: listed.diskUse(),
		})
	}
	slices.SortFunc(instances, func(a, b Instance) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Index, b.Index))
	})
	return instances, nil
}
