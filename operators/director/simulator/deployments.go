package simulator

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

type deployment struct {
	name  string
	teams []string
	// manifest is the text that the director serves, and saved the deploy that it
	// comes from. Both are empty until a deploy gets as far as saving.
	manifest  string
	saved     plan
	instances []*instance
	// unfinished says that some instance may not be as the saved manifest has it.
	unfinished bool
	stemcells  []Stemcell
	releases   []Release
	// variableSets are those of the last deploy that succeeded and of each since, oldest first.
	variableSets []variableSet
	// deployedVariables is nil until a deploy succeeds.
	deployedVariables variableSet
	// broker is nil until a deploy succeeds.
	broker *broker
}

// Deployments returns the names of the deployments, sorted. A deployment exists
// from the moment its first deploy is submitted.
func (d *Director) Deployments() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.deployments))
}

// Manifest returns a deployment's saved manifest exactly as it was posted, or as
// [Director.Restart] rewrote it. It is "" if there is none.
func (d *Director) Manifest(deployment string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if dep := d.deployments[deployment]; dep != nil {
		return dep.manifest
	}
	return ""
}

// Resolved returns the saved manifest as its jobs would see it: read by
// [ParseManifest], with variables filled in. It is nil if there is none, and
// must not be changed.
func (d *Director) Resolved(deployment string) map[string]any {
	d.mu.Lock()
	defer d.mu.Unlock()
	if dep := d.deployments[deployment]; dep != nil {
		return dep.saved.resolved
	}
	return nil
}

func (d *Director) findDeployment(name string) (*deployment, error) {
	if dep := d.deployments[name]; dep != nil {
		return dep, nil
	}
	return nil, fail(codeDeploymentNotFound, "Deployment '%s' doesn't exist", name)
}

func (d directorAPI) listDeployments(w http.ResponseWriter, _ *http.Request) error {
	listed := []object{}
	for _, name := range slices.Sorted(maps.Keys(d.deployments)) {
		teams := d.deployments[name].teams
		if !d.hasOneOf(d.readScopes(teams)) {
			continue
		}
		stemcells, releases := []object{}, []object{}
		for _, s := range d.deployments[name].stemcells {
			stemcells = append(stemcells, object{"name": s.Name, "version": s.Version})
		}
		for _, r := range d.deployments[name].releases {
			releases = append(releases, object{"name": r.Name, "version": r.Version})
		}
		listed = append(listed, object{
			"name": name, "teams": append([]string{}, teams...), "cloud_config": "latest",
			"stemcells": stemcells, "releases": releases, "locked": d.locks[name] != nil,
		})
	}
	reply(w, http.StatusOK, listed)
	return nil
}

func (d directorAPI) getDeployment(w http.ResponseWriter, _ *http.Request, dep *deployment) error {
	reply(w, http.StatusOK, object{"manifest": orNull(dep.manifest)})
	return nil
}

func (d directorAPI) postDeployment(w http.ResponseWriter, r *http.Request) error {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	manifest, err := ParseManifest(text)
	if err != nil {
		return err
	}
	if manifest["name"] == nil {
		return fail(codeValidationMissingField, "Deployment manifest must have a 'name' key")
	}
	name, _ := manifest["name"].(string)
	target, err := d.findOrCreate(name)
	if err != nil {
		return err
	}
	if err := d.requireOneOf(d.adminScopes(target.teams)); err != nil {
		return err
	}
	cloud, err := d.chosenCloudConfig(r)
	if err != nil {
		return err
	}
	chosen := func(option string) bool { return r.URL.Query().Get(option) == "true" }
	req := request{text: string(text), manifest: manifest, cloud: cloud, latestVariables: chosen("force_latest_variables")}
	d.submit(w, d.deployTask(Task{Deployment: name, ContextID: contextID(r), Recreate: chosen("recreate"), DryRun: chosen("dry_run")}, req))
	return nil
}

func (d worker) deployTask(options Task, req request) *task {
	t := &task{Task: options, description: "create deployment"}
	t.Kind, t.Manifest = Deploy, req.text
	if t.DryRun {
		t.description += " (dry run)"
	}
	t.work = d.withLock(func(t *task, dep *deployment) (string, error) {
		return "/deployments/" + dep.name, d.deploy(t, dep, req)
	})
	return t
}

func (d *Director) findOrCreate(name string) (*deployment, error) {
	if d.deployments[name] == nil {
		if err := d.checkNewName(name); err != nil {
			return nil, err
		}
		d.deployments[name] = &deployment{name: name, teams: access{d}.clientTeams()}
	}
	return d.deployments[name], nil
}

var (
	legalName = regexp.MustCompile(`^[-0-9A-Za-z_+.]{1,255}$`)
	notInDNS  = regexp.MustCompile(`[^a-z0-9-]`)
)

func canonical(name string) string {
	return notInDNS.ReplaceAllString(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "")
}

func (d *Director) checkNewName(name string) error {
	dnsName := canonical(name)
	if strings.HasPrefix(dnsName, "-") || strings.HasSuffix(dnsName, "-") {
		return fail(codeDNSInvalidCanonicalName, "Invalid DNS canonical name '%s', cannot start or end with a hyphen", dnsName)
	}
	for other := range d.deployments {
		if canonical(other) == dnsName {
			return fail(codeCanonicalNameTaken, "Invalid deployment name '%s', canonical name already taken ('%s')", name, dnsName)
		}
	}
	if !legalName.MatchString(name) {
		return errors.New("the database rejects the name") // which the director does not expect
	}
	return nil
}

func (d directorAPI) deleteDeployment(w http.ResponseWriter, r *http.Request, dep *deployment) error {
	d.submit(w, &task{
		Task:        Task{Kind: Delete, Deployment: dep.name, ContextID: contextID(r)},
		description: "delete deployment " + dep.name,
		work:        d.withLock(d.destroy),
	})
	return nil
}

// destroy leaves the deployment's variables in CredHub, as the director does.
func (d worker) destroy(t *task, dep *deployment) (string, error) {
	if dep.hasIgnored() {
		return "", fail(codeIgnoredInstancesDeletion, "You are trying to delete deployment '%s', which contains ignored instance(s). Operation not allowed.", dep.name)
	}
	first, _ := dep.firstInstance("instance", (*instance).updatable)
	err := t.stage("Deleting instances", first.step(), func() error {
		if err := d.pause(t, d.preparation()); err != nil {
			return err
		}
		_, err := d.workThenApplyFault(t, Delete)
		return err
	})
	if err != nil {
		return "", err
	}
	for _, i := range dep.instances {
		d.setDisks(dep, i, nil)
	}
	return "/deployments/" + dep.name, t.stage("Removing deployment artifacts", "Destroying deployment", func() error {
		delete(d.deployments, dep.name)
		return nil
	})
}
