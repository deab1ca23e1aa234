package odb

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v2" // the one with which bosh-cli reads manifests

	"github.com/epoq-broker/epoq/templates/record"
)

// A yamlValue is what the YAML library decodes: a map, a list, a scalar or nil.
type (
	yamlValue = any
	yamlMap   = map[yamlValue]yamlValue
)

// A sample is one deployment's manifest, as its leaves.
type sample struct {
	deployment string
	plan       *plan
	root       yamlMap
	// leaves are by path, as an ops file spells it.
	leaves map[string]yamlValue
	// outdated says that it lacks the broker's present releases or stemcell.
	outdated bool
	// standIn says that it is another plan's, for a plan that has no deployment.
	standIn bool
	// secrets are the names of the variables that stand for some of its texts.
	secrets map[string]string
}

var (
	// private matches the places where jobs and machines get their passwords.
	private = regexp.MustCompile(`/(properties|env|cloud_properties)/`)
	// wholeList matches the lists that a plan gives.
	wholeList = regexp.MustCompile(`^/instance_groups/[^/]+/(azs|networks|vm_extensions)$`)
	reference = regexp.MustCompile(`\(\([^()]+\)\)`)
	odbSecret = regexp.MustCompile(`\(\(/odb/([^/()]+)/`)
)

// mapLeaves returns a copy of a value with what replace makes of each leaf.
func mapLeaves(path string, value yamlValue, replace func(path string, leaf yamlValue) yamlValue) yamlValue {
	if fields, _ := value.(yamlMap); len(fields) > 0 {
		copied := yamlMap{}
		for key, item := range fields {
			copied[key] = mapLeaves(path+"/"+strings.ReplaceAll(fmt.Sprint(key), "/", "~1"), item, replace)
		}
		return copied
	}
	items, _ := value.([]yamlValue)
	if len(items) == 0 || wholeList.MatchString(path) {
		return replace(path, value)
	}
	copied := make([]yamlValue, len(items))
	for n, item := range items {
		step := strconv.Itoa(n)
		if name := textAt(item, "name"); name != "" && !private.MatchString(path+"/") {
			step = "name=" + name
		}
		copied[n] = mapLeaves(path+"/"+step, item, replace)
	}
	return copied
}

func textAt(value yamlValue, key string) string {
	if fields, _ := value.(yamlMap); fields[key] != nil {
		return fmt.Sprint(fields[key])
	}
	return ""
}

func mapsAt(fields yamlMap, key string) (found []yamlMap) {
	items, _ := fields[key].([]yamlValue)
	for _, item := range items {
		if inner, isMap := item.(yamlMap); isMap {
			found = append(found, inner)
		}
	}
	return found
}

// sampleOf returns nil for a deployment that is not one of this broker's, or that Epoq has already.
func (c *Config) sampleOf(deployment string, manifest []byte) *sample {
	s := &sample{deployment: deployment}
	if yaml.Unmarshal(manifest, &s.root) != nil || s.root["coab_completion_marker"] != nil {
		return nil
	}
	if secret := odbSecret.FindSubmatch(manifest); secret != nil && string(secret[1]) != c.Catalog.ID {
		return nil
	}
	if s.plan = c.closestPlan(s.root); s.plan == nil {
		return nil
	}
	known, current := c.judgeVersions(s.root)
	if !known {
		return nil
	}
	delete(s.root, "director_uuid")
	for _, release := range mapsAt(s.root, "releases") {
		if hasLogin.MatchString(textAt(release, "url")) {
			delete(release, "url")
			delete(release, "sha1")
		}
	}
	s.outdated = !current
	s.readLeaves()
	return s
}

// shortestID is the length from which an id within a text is taken for the instance's.
const shortestID = 8

// readLeaves also puts Epoq's variables in place of the deployment's own names.
func (s *sample) readLeaves() {
	id := strings.TrimPrefix(s.deployment, record.OnDemandPrefix)
	names := (&record.Record{InstanceID: id, Deployment: s.deployment}).Names()
	pairs := []string{s.deployment, "((deployment_name))", names[record.DNSNameKey], "((" + record.DNSNameKey + "))"}
	if len(id) >= shortestID {
		pairs = append(pairs, id, "((instance_id))")
	}
	s.leaves, s.secrets = map[string]yamlValue{}, map[string]string{}
	mapLeaves("", s.root, func(path string, leaf yamlValue) yamlValue {
		if text, isText := leaf.(string); isText {
			leaf = outsideReferences(text, strings.NewReplacer(pairs...).Replace)
		}
		s.leaves[path] = leaf
		return leaf
	})
}

// outsideReferences edits the parts of a text that are no ((variable)).
func outsideReferences(text string, edit func(string) string) string {
	references := append(reference.FindAllString(text, -1), "")
	var edited strings.Builder
	for n, part := range reference.Split(text, -1) {
		edited.WriteString(edit(part) + references[n])
	}
	return edited.String()
}

// judgeVersions reports whether a manifest has any of the broker's releases, and whether it has their versions and the stemcell's.
func (c *Config) judgeVersions(root yamlMap) (known, current bool) {
	known, current = len(c.Deployment.Releases) == 0, true
	for _, release := range mapsAt(root, "releases") {
		for _, ours := range c.Deployment.Releases {
			if ours.Name == textAt(release, "name") {
				known, current = true, current && ours.Version == textAt(release, "version")
			}
		}
	}
	for _, stemcell := range mapsAt(root, "stemcells") {
		isOurs := func(ours struct{ Version string }) bool { return ours.Version == textAt(stemcell, "version") }
		current = current && slices.ContainsFunc(c.Deployment.Stemcells, isOurs)
	}
	return known, current
}

// settings returns what a plan says of an instance group, as a manifest spells it. What it leaves out is nil.
func (g group) settings() yamlMap {
	settings := yamlMap{"instances": g.Instances, "vm_type": nil, "persistent_disk_type": nil, "azs": nil, "vm_extensions": nil, "networks": nil}
	for key, text := range map[string]string{"vm_type": g.VMType, "persistent_disk_type": g.DiskType} {
		if text != "" {
			settings[key] = text
		}
	}
	for key, names := range map[string][]string{"azs": g.AZs, "vm_extensions": g.VMExtensions, "networks": g.Networks} {
		var items []yamlValue
		for _, name := range names {
			if key == "networks" {
				items = append(items, yamlMap{"name": name})
			} else {
				items = append(items, name)
			}
			settings[key] = items
		}
	}
	return settings
}

// closestPlan returns the first of the plans whose instance groups differ least from a manifest's, or nil if none has any of them.
func (c *Config) closestPlan(root yamlMap) (closest *plan) {
	least := 0
	for _, p := range c.Catalog.Plans {
		if distance, related := p.distance(root); related && (closest == nil || distance < least) {
			closest, least = p, distance
		}
	}
	return closest
}

func (p *plan) distance(root yamlMap) (differences int, related bool) {
	const wholeGroup = 10
	running := mapsAt(root, "instance_groups")
	differences = wholeGroup * (len(running) + len(p.Groups))
	for _, fields := range running {
		planned, found := p.group(textAt(fields, "name"))
		if !found {
			continue
		}
		related, differences = true, differences-2*wholeGroup
		for key, value := range planned.settings() {
			if !reflect.DeepEqual(fields[key], value) {
				differences++
			}
		}
	}
	return differences, related
}

func (p *plan) group(name string) (group, bool) {
	n := slices.IndexFunc(p.Groups, func(g group) bool { return g.Name == name })
	if n < 0 {
		return group{}, false
	}
	return p.Groups[n], true
}

// onPlan returns a stand-in for a plan that has no deployment: this one, with that plan's machines.
func (s *sample) onPlan(p *plan) *sample {
	other := &sample{deployment: s.deployment, plan: p, standIn: true}
	other.root, _ = mapLeaves("", s.root, func(_ string, leaf yamlValue) yamlValue { return leaf }).(yamlMap)
	var groups []yamlValue
	for _, fields := range mapsAt(other.root, "instance_groups") {
		planned, inPlan := p.group(textAt(fields, "name"))
		if _, wasPlanned := s.plan.group(textAt(fields, "name")); wasPlanned && !inPlan {
			continue
		}
		if inPlan {
			maps.Copy(fields, planned.settings())
			maps.DeleteFunc(fields, func(_, value yamlValue) bool { return value == nil })
		}
		groups = append(groups, fields)
	}
	other.root["instance_groups"] = groups
	other.readLeaves()
	return other
}

// shape is the same for manifests that have the same keys.
func (s *sample) shape() string {
	return strings.Join(slices.Sorted(maps.Keys(s.leaves)), "\n")
}

// typical returns the sample that most others are like: an up-to-date one of the commonest shape, or else of the plainest.
func typical(samples []*sample) *sample {
	shapes, count := map[*sample]string{}, map[string]int{}
	for _, s := range samples {
		shapes[s] = s.shape()
		count[shapes[s]]++
	}
	if current := slices.DeleteFunc(slices.Clone(samples), func(s *sample) bool { return s.outdated }); len(current) > 0 {
		samples = current
	}
	return slices.MinFunc(samples, func(a, b *sample) int {
		return cmp.Or(count[shapes[b]]-count[shapes[a]], len(a.leaves)-len(b.leaves))
	})
}
