package simulator

import (
	"crypto/rand"
	"reflect"
	"slices"
)

// deploy follows the order of the real job: everything that can be wrong with
// the manifest comes first, the save comes late, and post-deploy scripts last.
func (d worker) deploy(t *task, dep *deployment, req request) error {
	if err := checkSections(req.manifest); err != nil {
		return err
	}
	if _, present := req.manifest["properties"]; present {
		t.log(object{"type": "deprecation", "message": "Global 'properties' are deprecated."})
	}
	var p plan
	err := t.stage("Preparing deployment", "Preparing deployment", func() (err error) {
		if err = d.pause(t, d.preparation()); err != nil {
			return err
		}
		p, err = d.prepare(dep, req)
		return err
	})
	if err != nil {
		return err
	}
	dep.stemcells, dep.releases = union(dep.stemcells, p.stemcells...), union(dep.releases, p.releases...)
	if dep.hasIgnored() {
		t.log(object{"type": "warning", "message": "You have ignored instances. They will not be changed."})
	}
	if err := d.stageOfFault(t, Render, "Preparing deployment", "Rendering templates"); err != nil || t.DryRun {
		return err
	}
	t.instantStage("Preparing package compilation", "Finding packages to compile")
	if err := d.stageOfFault(t, Compile, "Compiling packages", "package/"+rand.Text()); err != nil {
		return err
	}
	if d.changesNothing(t, dep, p) {
		err = d.pause(t, d.options.TaskDuration-d.preparation())
	} else {
		err = d.updateInstances(t, dep, p)
		t.Updated = err == nil
	}
	if err != nil {
		return err
	}
	dep.save(p)

	// Post-deploy scripts have no stage in the event log.
	if _, err := d.applyFault(t, PostDeploy); err != nil {
		return err
	}
	dep.keepVariables(p.variables)
	d.startBroker(dep)
	return nil
}

// changesNothing reports whether a deploy has no instance to update. So that a
// fault always has its effect, a deploy for which one waits has some.
func (d worker) changesNothing(t *task, dep *deployment, p plan) bool {
	asSaved := dep.saved.text != "" && !dep.unfinished
	if !asSaved || t.Recreate || p.failure != nil || bringsNewConfig(dep.saved, p) {
		return false
	}
	if slices.ContainsFunc(p.placements, func(placed placement) bool { return len(placed.newZones) > 0 }) {
		return false // a dry run may have put an instance into a zone that its group lacks
	}
	for _, at := range []Point{Deploy, StartJobs, PostDeploy} {
		if d.findFault(at, dep.name, "") != nil {
			return false
		}
	}
	for _, key := range []string{"instance_groups", "addons", "properties"} {
		if !reflect.DeepEqual(dep.saved.resolved[key], p.resolved[key]) {
			return false
		}
	}
	return reflect.DeepEqual(dep.saved.groups, p.groups) && slices.Equal(dep.saved.stemcells, p.stemcells) && slices.Equal(dep.saved.releases, p.releases)
}

// stageOfFault shows a step only when there is a fault to apply in it.
func (d worker) stageOfFault(t *task, at Point, stage, step string) error {
	f := d.matchFault(at, t.Deployment, "")
	if !f.active() {
		return nil
	}
	return t.stage(stage, step, func() error {
		_, err := d.applyMatched(t, f)
		return err
	})
}

func (d worker) updateInstances(t *task, dep *deployment, p plan) error {
	dep.unfinished = true
	removed, added := d.placeInstances(dep, p)
	for _, i := range removed {
		t.instantStage("Deleting unneeded instances", i.step())
	}
	for _, i := range added {
		if !i.errand {
			t.instantStage("Creating missing vms", i.step())
		}
	}
	canary, found := dep.firstInstance("instance", (*instance).updatable)
	if !found && dep.hasIgnored() {
		return nil
	}
	return t.stage("Updating instance", canary.step()+" (canary)", func() error {
		if _, err := d.workThenApplyFault(t, Deploy); err != nil {
			return err
		}
		d.updateDisks(dep, p)
		for _, i := range dep.instances {
			if t.Recreate && i.updatable() {
				i.recreations++
				i.silent = false
			}
			i.stoppedProcess = i.stoppedProcess && !i.updatable()
		}
		return d.startJobs(t, dep, p)
	})
}

func (d worker) startJobs(t *task, dep *deployment, p plan) error {
	err := p.failure
	if err == nil {
		_, err = d.applyFault(t, StartJobs)
	}
	if err != nil {
		for _, i := range dep.instances {
			i.failing = i.updatable()
		}
	}
	return err
}

func (dep *deployment) save(p plan) {
	for _, i := range dep.instances {
		i.failing = false
	}
	dep.manifest, dep.saved, dep.unfinished = p.text, p, dep.hasIgnored()
	dep.stemcells, dep.releases = union(nil, p.stemcells...), union(nil, p.releases...)
}

func (d worker) startBroker(dep *deployment) {
	if dep.broker == nil {
		dep.broker = newBroker(dep.name, d.options.AsyncBroker)
	}
}
