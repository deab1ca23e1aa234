package simulator

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// This file has the routes that only an operator's bosh CLI uses. They take no time,
// and no fault in a task applies to them but [Lock].

// doneAtOnce redirects to a task that has ended. Its id is from a range of its own,
// so that it disturbs no other task.
func (d directorAPI) doneAtOnce(w http.ResponseWriter, t *task) {
	t.ID, t.State, t.started, t.changed = firstInstantID+len(d.instant), "done", time.Now(), time.Now()
	d.instant = append(d.instant, t)
	redirect(w, t)
}

// chosen returns the instances that a request's path names.
func (dep *deployment) chosen(r *http.Request) ([]*instance, error) {
	if r.PathValue("group") == "*" {
		return dep.instances, nil
	}
	filter := strings.TrimSuffix(r.PathValue("group")+"/"+r.PathValue("index"), "/")
	instances := dep.matching(filter)
	if len(instances) == 0 {
		return nil, fail(codeInstanceNotFound, "Instance '%s/%s' doesn't exist", dep.name, filter)
	}
	return instances, nil
}

func (d directorAPI) putIgnore(_ http.ResponseWriter, r *http.Request, dep *deployment) error {
	var body struct{ Ignore bool }
	if err := decode(r, &body); err != nil {
		return err
	}
	instances, err := dep.chosen(r)
	for _, i := range instances {
		i.ignored = body.Ignore
	}
	return err
}

// putState is bosh start, stop, stop --hard, restart and recreate, which are deploys of the saved manifest.
func (d directorAPI) putState(w http.ResponseWriter, r *http.Request, dep *deployment) error {
	instances, err := dep.chosen(r)
	if err != nil {
		return err
	}
	state := r.URL.Query().Get("state")
	if !slices.Contains([]string{"started", "stopped", "detached", "restart", "recreate"}, state) {
		return fail(codeInvalidState, "Invalid state '%s'", state)
	}
	d.submit(w, &task{
		Task:        Task{Kind: Deploy, Deployment: dep.name, ContextID: contextID(r)},
		description: "create deployment",
		work: d.withLock(func(t *task, dep *deployment) (string, error) {
			for _, i := range instances {
				if i.updatable() {
					t.instantStage("Updating instance", i.step())
					if state == "recreate" || i.detached {
						i.recreations++
						i.silent = false
					}
					i.stoppedProcess = false
					i.stopped, i.detached = state == "stopped", state == "detached"
				}
			}
			return "/deployments/" + dep.name, dep.rewrite()
		}),
	})
	return nil
}

// postReleaseFile reads only the name and the version of the release.
func (d directorAPI) postReleaseFile(w http.ResponseWriter, r *http.Request) error {
	zipped, err := gzip.NewReader(r.Body)
	for archive := tar.NewReader(zipped); err == nil; {
		var header *tar.Header
		if header, err = archive.Next(); err != nil || path.Clean(header.Name) != "release.MF" {
			continue
		}
		data, _ := io.ReadAll(io.LimitReader(archive, maxRequestBytes)) // what is cut short fails below
		if release, err := ParseManifest(data); err == nil && required(release, "name", "version") == nil {
			d.releases = union(d.releases, Release{Name: text(release, "name"), Version: text(release, "version")})
			d.doneAtOnce(w, &task{description: "create release"})
			return nil
		}
	}
	return fail(codeReleaseInvalidArchive, "Extracting release archive failed: it has no release.MF with a name and a version.")
}

// deleteRelease deletes every version, unless one is in use.
func (d directorAPI) deleteRelease(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("release")
	named := func(release Release) bool { return release.Name == name }
	if !slices.ContainsFunc(d.releases, named) {
		return fail(codeReleaseNotFound, "Release '%s' doesn't exist", name)
	}
	for _, dep := range d.deployments {
		if slices.ContainsFunc(dep.releases, named) {
			return fail(codeReleaseInUse, "Release '%s' is still in use by: %s", name, dep.name)
		}
	}
	d.releases = slices.DeleteFunc(d.releases, named)
	d.doneAtOnce(w, &task{description: "delete release: " + name})
	return nil
}

func (d directorAPI) listOrphanedDisks(w http.ResponseWriter, _ *http.Request) error {
	listed := []object{}
	for _, o := range d.orphans {
		listed = append(listed, object{"disk_cid": o.cid, "size": o.SizeMB, "deployment_name": o.Deployment, "instance_name": o.Instance})
	}
	reply(w, http.StatusOK, listed)
	return nil
}

func (d directorAPI) deleteOrphanedDisk(w http.ResponseWriter, r *http.Request) error {
	d.orphans = slices.DeleteFunc(d.orphans, func(o orphan) bool { return o.cid == r.PathValue("cid") })
	d.doneAtOnce(w, &task{description: "delete orphan disks"})
	return nil
}
