package simulator

import (
	"errors"
	"fmt"
)

// The methods in this file do what an operator does by hand. They take effect
// at once, with no task, lock, scope or fault, unless they say otherwise.

// Ignore is "bosh ignore", or "bosh unignore", on every instance of a group.
func (d *Director) Ignore(deployment, group string, ignored bool) error {
	return d.changeGroup(deployment, group, func(i *instance) { i.ignored = ignored })
}

// Stop is "bosh stop --no-converge", or "bosh start --no-converge", on every
// instance of a group. Follow it with [Director.Restart] for the manifest that
// those commands leave without the flag.
func (d *Director) Stop(deployment, group string, stopped bool) error {
	return d.changeGroup(deployment, group, func(i *instance) { i.stopped, i.detached = stopped, false })
}

func (d *Director) changeGroup(deployment, group string, change func(*instance)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	dep, err := d.findDeployment(deployment)
	if err != nil {
		return err
	}
	found := false
	for _, i := range dep.instances {
		if i.group == group {
			change(i)
			found = true
		}
	}
	if !found {
		return fmt.Errorf("the deployment %q has no instance in the group %q", deployment, group)
	}
	return nil
}

// Restart replaces the saved manifest with the director's own rendering of it,
// as "bosh restart", "recreate", "stop" and "start" do. It changes no instance.
func (d *Director) Restart(deployment string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	dep, err := d.findDeployment(deployment)
	if err != nil {
		return err
	}
	return dep.rewrite()
}

func (dep *deployment) rewrite() error {
	if dep.saved.text == "" {
		return fmt.Errorf("the deployment %q has no saved manifest", dep.name)
	}
	rewritten, err := dep.saved.rewrite()
	if err != nil {
		return fmt.Errorf("rewrite the manifest of %q: %w", dep.name, err)
	}
	dep.manifest = rewritten
	return nil
}

// SetManifest is a "bosh deploy" that succeeds, and creates the deployment if
// there is none. It returns an error for a manifest that would fail a deploy.
func (d *Director) SetManifest(deployment, manifest string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	req, err := d.operatorRequest(deployment, manifest)
	if err != nil {
		return err
	}
	dep, err := d.findOrCreate(deployment)
	if err != nil {
		return err
	}
	p, err := worker{d}.prepare(dep, req)
	if err != nil {
		return err
	}
	worker{d}.placeInstances(dep, p)
	worker{d}.updateDisks(dep, p)
	dep.save(p)
	dep.keepVariables(p.variables)
	worker{d}.startBroker(dep)
	return nil
}

func (d *Director) operatorRequest(deployment, manifest string) (request, error) {
	parsed, err := ParseManifest([]byte(manifest))
	if err != nil {
		return request{}, err
	}
	if name := text(parsed, "name"); name != deployment {
		return request{}, fmt.Errorf("the manifest is for %q, not %q", name, deployment)
	}
	return request{text: manifest, manifest: parsed, cloud: d.latestCloudConfig()}, checkSections(parsed)
}

// DryRun is "bosh deploy --dry-run" of the saved manifest. It is a task, and has ended on return.
func (d *Director) DryRun(deployment string) error {
	t, err := d.deployAsOperator(Task{Deployment: deployment, DryRun: true}, d.Manifest(deployment), nil)
	if err == nil && t.State != "done" {
		return fmt.Errorf("the dry run of %q failed: %s", deployment, t.Reason)
	}
	return err
}

// FailDeploy is a "bosh deploy" whose jobs do not start. The instances and disks are then as
// the manifest has them, and the saved manifest is as it was. It is a task, and has ended on return.
func (d *Director) FailDeploy(deployment, manifest string) error {
	notRunning := errors.New("the instance is not running after update")
	t, err := d.deployAsOperator(Task{Deployment: deployment}, manifest, notRunning)
	if err == nil && t.Reason != notRunning.Error() {
		return fmt.Errorf("the deploy of %q did not get to start jobs: %s", deployment, t.Reason)
	}
	return err
}

func (d *Director) deployAsOperator(options Task, manifest string, failure error) (Task, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.findDeployment(options.Deployment); err != nil {
		return Task{}, err
	}
	req, err := d.operatorRequest(options.Deployment, manifest)
	if err != nil {
		return Task{}, err
	}
	options.User, req.failure = "operator", failure
	t := worker{d}.deployTask(options, req)
	worker{d}.register(t)
	worker{d}.run(t)
	return t.Task, nil
}

// Remove makes the director forget a deployment, as the loss of its database
// would. It orphans no disk.
func (d *Director) Remove(deployment string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, err := d.findDeployment(deployment)
	delete(d.deployments, deployment)
	d.updateMachines()
	return err
}
