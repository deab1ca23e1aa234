package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
	"github.com/epoq-broker/epoq/templates/service"
)

// The deploy that gives an adopted deployment its marker must touch no machine. `epoq adopt`
// looks for what would before it commits anything, and the pipeline looks again just before the task.

// ManifestAtRest returns a deployment's manifest, or a BusyError while a task is running on it.
func (c *Checker) ManifestAtRest(ctx context.Context, deployment string) ([]byte, error) {
	manifest, absent, err := c.manifestAtRest(ctx, deployment)
	if absent {
		return nil, director.ErrNotFound
	}
	if errors.As(err, new(BusyError)) {
		return nil, fmt.Errorf("%w is running on it", err)
	}
	return manifest, err
}

// WouldTouch returns why a deploy of a deployment's own manifest would change its machines. Its variables are not looked at.
func (c *Checker) WouldTouch(ctx context.Context, deployment string, held []byte) ([]string, error) {
	reasons, _, err := c.wouldTouch(ctx, deployment, held)
	return reasons, err
}

func (c *Checker) wouldTouch(ctx context.Context, deployment string, held []byte) (reasons []string, _ director.Configs, _ error) {
	changes, configs, err := c.Director.ConfigChanges(ctx, deployment, held)
	if err != nil {
		return nil, "", err
	}
	if changes = slices.DeleteFunc(changes, func(change director.ConfigChange) bool { return !concerns(change, held) }); len(changes) > 0 {
		reasons = append(reasons, fmt.Sprintf("the director's configs have changed since its last deploy, which any deploy would bring (%s): deploy it first as it is", listed(changes)))
	}
	for progress, err := range c.Deploys(ctx, deployment, func(task director.Task) bool { return task.State == director.Done }) {
		if err != nil {
			return nil, "", err
		}
		if progress.Changing && progress.State.Finished() {
			reasons = append(reasons, fmt.Sprintf("task %d failed among its machines, so they may not be as its manifest says: deploy it again until that passes", progress.ID))
			break
		}
	}
	machines, err := c.Machines(ctx, deployment)
	if err != nil {
		return nil, "", err
	}
	for _, f := range Unreachable(deployment, machines) {
		reasons = append(reasons, strings.TrimSuffix(f.Detail, "."))
	}
	errands, err := errandGroups(held)
	if err != nil {
		return nil, "", err
	}
	for _, m := range machines {
		lacksVM := !m.HasVM && !m.Stopped && !slices.Contains(errands, m.Group)
		if m.Failing || lacksVM {
			reasons = append(reasons, fmt.Sprintf("%s/%s is not running, and any deploy would start it again: fix that first", m.Group, m.ID))
		}
	}
	return reasons, configs, nil
}

// chosenByName are the sections of a cloud config whose items matter only to a manifest that names them.
var chosenByName = []string{"azs", "vm_types", "vm_extensions", "disk_types", "networks"}

func concerns(change director.ConfigChange, manifest []byte) bool {
	if change.Section == "compilation" {
		return false
	}
	if change.Name == "" || !slices.Contains(chosenByName, change.Section) {
		return true
	}
	return manifests.MayChoose(manifest, change.Section, change.Name)
}

// BeforeMarker returns what keeps a claim from adopting a deployment, and else the configs with which its deploy changes nothing.
func (c *Checker) BeforeMarker(ctx context.Context, i work.Instance, found Inspection, next []byte) (Failure, director.Configs, error) {
	if len(found.Manifest) == 0 {
		return notAdopted("the director has no manifest of it"), "", nil
	}
	if c.Variables == nil {
		return notAdopted("this pipeline cannot read its variables"), "", nil
	}
	reasons, configs, err := c.wouldTouch(ctx, i.Deployment(), found.Manifest)
	if refused, isRefusal := errors.AsType[*director.RefusedError](err); isRefusal {
		return notAdopted(refused.Error()), "", nil
	}
	if err != nil {
		return Failure{}, "", err
	}
	differences, err := c.Variables.Differences(ctx, i.Record, next, found.Manifest)
	if errors.Is(err, director.ErrUnavailable) || ctx.Err() != nil {
		return Failure{}, "", cmp.Or(err, ctx.Err())
	}
	if err != nil {
		differences = append(differences, err.Error())
	}
	if reasons = append(differences, reasons...); len(reasons) > 0 {
		return notAdopted(listed(reasons)), "", nil
	}
	return Failure{}, configs, nil
}

func notAdopted(why string) Failure {
	return Failure{
		Reason: "the instance could not be moved to this broker without a change to its machines, and was left untouched." + AskOperator,
		Detail: "The deploy of its marker was stopped: " + why + ".",
	}
}

// TaskStates returns a function that tells how the tasks of another broker's operation on a deployment
// stand: all that have a context id, or else the one. It leaves out those that the director has pruned.
func TaskStates(client *director.Client) func(ctx context.Context, deployment string, task int, contextID string) ([]completion.State, error) {
	return func(ctx context.Context, deployment string, id int, contextID string) (states []completion.State, err error) {
		tasks := make([]director.Task, 1)
		if contextID != "" {
			tasks, err = client.Tasks(ctx, contextID)
		} else {
			tasks[0], err = client.Task(ctx, id)
		}
		if errors.Is(err, director.ErrNotFound) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		for _, task := range tasks {
			if task.Deployment != deployment {
				continue
			}
			state, err := stateOf(ctx, client, task)
			if err != nil {
				return nil, err
			}
			states = append(states, state)
		}
		return states, nil
	}
}

func stateOf(ctx context.Context, client *director.Client, task director.Task) (completion.State, error) {
	if !task.State.Finished() {
		return completion.InProgress, nil
	}
	if task.State != director.Done {
		return completion.Failed, nil
	}
	if !strings.HasPrefix(task.Description, "run errand") {
		return completion.Succeeded, nil
	}
	results, err := client.ErrandResults(ctx, task.ID) // the task of an errand that fails is done too
	if len(results) == 0 || slices.ContainsFunc(results, func(r director.ErrandResult) bool { return r.ExitCode != 0 }) {
		return completion.Failed, err
	}
	return completion.Succeeded, err
}

// unmarked reports whether a manifest can be read, and has no marker.
func unmarked(manifest []byte) bool {
	marker, err := record.ParseMarker(manifest)
	return err == nil && marker.COAB == ""
}

// lostMarker judges an adopted deployment whose manifest has no marker. An adoption that has not ended has a condition of its own.
func lostMarker(i work.Instance) assess.Condition {
	if i.AwaitsMarker() {
		return assess.Condition{}
	}
	return assess.Condition{Kind: assess.Foreign, Detail: fmt.Sprintf("It was adopted, and its manifest has no marker any more, so the pipeline will neither change nor delete it. "+
		"The on-demand broker may have deployed it again. To take it back, stop that broker and run `%s`.", assess.AdoptCommand(i.Record))}
}

// lostAdoptions finds the deployments that were adopted for one of our services, and of which git has nothing.
func (c *Checker) lostAdoptions(ctx context.Context, v repos.View, catalog *service.Catalog, names []string) (findings []assess.Finding, _ error) {
	for _, name := range v.Unadopted(c.Source.Reader, catalog, names) {
		if work.Exists(v.Templates, c.Source.Reader.Paths(name).Vars) {
			continue // git alone shows this one, and what to restore
		}
		manifest, _, err := c.Manifest(ctx, name)
		if err != nil {
			return findings, err
		}
		if catalog.ByID(work.MarkerOf(manifest).ServiceID()) != nil {
			findings = append(findings, about(name, "", orphan("It was adopted, and no record names it. Check that the templates repository is the right one, "+
				"and restore its lost commits. If they cannot be had, deploy its manifest without coab_completion_marker, and adopt it again."))...)
		}
	}
	return findings, nil
}
