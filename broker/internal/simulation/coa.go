package simulation

import (
	"bytes"
	"io/fs"
	"maps"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/manifests"
)

// startCOA starts a pipeline that behaves as cf-ops-automation does. It reads no record and checks nothing: it
// deploys each enabled directory whenever its files change, and commits the manifest or a failure file.
func (w *world) startCOA() {
	k, tried := w.newWorker("COA"), map[*instance]manifests.Files{}
	w.worker = k
	w.spawn(&w.others, func() {
		for w.sleep(look) {
			var secrets, templates *gitstore.Snapshot
			var err error
			w.outside(func() {
				if secrets, err = k.secrets.Refresh(k.alive); err == nil {
					templates, err = k.templates.Refresh(k.alive)
				}
			})
			if err != nil {
				continue
			}
			for _, in := range w.instances {
				files := templateFiles(templates, in.deployment)
				if !isEnabled(secrets, in.deployment) || len(files) == 0 || maps.EqualFunc(files, tried[in], bytes.Equal) {
					continue
				}
				if k.start(in.deployment, func() { k.deployAsCOA(in, files) }) {
					tried[in] = files
				}
			}
		}
	})
}

func isEnabled(secrets fs.FS, deployment string) bool {
	_, err := fs.Stat(secrets, root+"/"+deployment+"/enable-deployment.yml")
	return err == nil
}

// templateFiles follows links. It is empty if the deployment has no templates.
func templateFiles(templates fs.FS, deployment string) manifests.Files {
	dir, files := root+"/"+deployment+"/template", manifests.Files{}
	entries, _ := fs.ReadDir(templates, dir)
	for _, entry := range entries {
		data, err := fs.ReadFile(templates, dir+"/"+entry.Name())
		must(err)
		files[entry.Name()] = data
	}
	return files
}

func coaFiles(deployment string) (manifest, failure string) {
	stem := root + "/" + deployment + "/" + deployment
	return stem + ".yml", stem + "-last-deployment-failure.yml"
}

// deployAsCOA tries twice. A success leaves an earlier failure's file where it is.
func (k worker) deployAsCOA(in *instance, files manifests.Files) {
	var vars struct {
		Plan string `yaml:"plan_id"`
	}
	must(yaml.Unmarshal(files["coab-vars.yml"], &vars))
	manifest, err := files.ForPlan(vars.Plan).Render(in.deployment + ".yml")
	must(err)
	passed := false
	for try := 0; try < 2 && !passed; try++ {
		_, passed = k.task(func(contextID string) (int, error) { return k.director.Deploy(k.alive, contextID, manifest) })
	}
	path, failure := coaFiles(in.deployment)
	if !passed {
		path = failure
	}
	change := gitstore.Change{Message: in.deployment + " generated manifest auto update."}
	change.Write(path, manifest, 0o644)
	k.commit(change)
	k.note(func() {
		k.w.counts["COA: commits a result"]++
		k.w.tell(in, "COA commits %s", path)
		in.reports = append(in.reports, report{epoqOf(manifest), passed, k.w.now()})
	})
}

// approve is a person who starts COA's job that deletes a disabled deployment.
func (k worker) approve(in *instance) {
	k.start(in.deployment, func() {
		if secrets, err := k.secrets.Refresh(k.alive); err != nil || isEnabled(secrets, in.deployment) || !k.deleteDeployment(in.deployment) {
			return
		}
		change := gitstore.Change{Message: "Delete " + in.deployment}
		manifest, failure := coaFiles(in.deployment)
		change.Remove(manifest)
		change.Remove(failure)
		k.commit(change)
		k.note(func() { k.w.counts["COA: deletes on approval"]++ })
	})
}

func (k worker) commit(change gitstore.Change) {
	_ = k.untilGitAnswers(func() error { // it fails only when the run is over
		_, err := k.secrets.Update(k.alive, func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
		return err
	})
}
