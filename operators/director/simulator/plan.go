package simulator

import (
	"maps"
	"slices"
)

// A request is a manifest to deploy, with the deploy's options.
type request struct {
	text     string
	manifest object
	cloud    cloudConfig
	// latestVariables overrides the update strategy on-stemcell-change.
	latestVariables bool
	// failure, if any, is that of a job that does not start.
	failure error
}

// A plan is a request with what the director made of it before any change.
type plan struct {
	request
	resolved object
	// filled has the value of each string that holds a placeholder.
	filled    object
	variables variableSet
	// stemcells and releases have an item for each in the manifest, in its order.
	stemcells  []Stemcell
	releases   []Release
	groups     []group
	placements []placement
}

// prepare finds what is wrong with a manifest on this director. The deployment
// keeps the versions of variables that it reads, however far it gets.
func (d worker) prepare(dep *deployment, req request) (plan, error) {
	r := d.newResolver(dep)
	dep.variableSets = append(dep.variableSets, r.read)
	p := plan{request: req, filled: r.filled, variables: r.read}

	// What is not left until jobs are rendered must exist before any variable is generated.
	outline, _ := r.fill(resolvedFirst(req.manifest, "")).(object)
	if err := r.failure(); err != nil {
		return plan{}, err
	}
	if err := d.bind(dep, outline, &p); err != nil {
		return plan{}, err
	}
	if err := r.generateAll(outline, req.latestVariables || dep.changesEveryStemcell(p)); err != nil {
		return plan{}, err
	}
	p.resolved, _ = r.fill(req.manifest).(object)
	return p, r.failure()
}

// bind matches a manifest with what the director and the deployment have.
func (d worker) bind(dep *deployment, manifest object, p *plan) (err error) {
	if err = d.checkCloudConfig(manifest); err != nil {
		return err
	}
	if p.groups, err = d.readGroups(manifest, p.cloud); err != nil {
		return err
	}
	if p.releases, err = d.bindReleases(manifest); err != nil {
		return err
	}
	if p.stemcells, err = d.bindStemcells(manifest); err != nil {
		return err
	}
	p.placements, err = dep.planPlacements(p.groups)
	return err
}

func (dep *deployment) changesEveryStemcell(p plan) bool {
	return !slices.ContainsFunc(p.stemcells, func(s Stemcell) bool { return slices.Contains(dep.stemcells, s) })
}

func (d worker) checkCloudConfig(manifest object) error {
	unknown := func(name string, known []string) bool {
		return name != "" && len(known) > 0 && !slices.Contains(known, name)
	}
	for _, group := range items(manifest, "instance_groups") {
		if name := text(group, "vm_type"); unknown(name, d.options.VMTypes) {
			return fail(codeUnknownVMType, "Instance group '%s' references an unknown vm type '%s'", text(group, "name"), name)
		}
		for _, network := range items(group, "networks") {
			if name := text(network, "name"); unknown(name, d.options.Networks) {
				return fail(codeUnknownNetwork, "Instance group '%s' references an unknown network '%s'", text(group, "name"), name)
			}
		}
	}
	return nil
}

// retiredSections are top-level keys that the director refuses, with its code for each.
var retiredSections = map[string]int{
	"vm_types": codeInvalidProperty, "azs": codeInvalidProperty, "disk_types": codeInvalidProperty, "compilation": codeInvalidProperty,
	"jobs": 140023, "networks": 140026, "disk_pools": 140027, "resource_pools": 140028,
}

func checkSections(manifest object) error {
	for _, key := range slices.Sorted(maps.Keys(manifest)) {
		if code, retired := retiredSections[key]; retired {
			return fail(code, "Deployment manifest contains '%s' section, which a manifest can no longer have.", key)
		}
	}
	return nil
}
