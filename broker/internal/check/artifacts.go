package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// An artifact is a release or a stemcell, as a manifest names it.
type artifact struct{ Name, OS, Version, URL, SHA1 string }

// artifacts names those that look as if the pipeline would upload them, which it will not.
func (t trial) artifacts() (doubts []error) {
	var named struct{ Releases, Stemcells []artifact }
	if yaml.Unmarshal(t.manifest, &named) != nil {
		return nil // a variable may stand for a list, and the director judges other shapes
	}
	for _, a := range slices.Concat(named.Releases, named.Stemcells) {
		why := manifests.WhyNotUploaded(a.URL, a.SHA1)
		if a.Version == "create" {
			why = "only the bosh CLI can create a release"
		}
		if a.URL != "" && a.URL != sampleValue && why != "" {
			doubts = append(doubts, fmt.Errorf("%s: %s/%s will not be uploaded, since %s, so a deploy fails unless the director has it; give it a tarball's url and sha1, or upload it yourself and remove the url",
				placeIn(t.model, t.files.Written(t.model.Manifest, a.URL)), cmp.Or(a.Name, a.OS), a.Version, why))
		}
	}
	return doubts
}

// sizes names the sizes and counts that are text, as with a unit or in quotes. The director takes only whole numbers.
func (t trial) sizes() (doubts []error) {
	var named struct {
		Groups []struct {
			Name      string
			Instances yaml.Node
			Disk      yaml.Node            `yaml:"persistent_disk"`
			Resources map[string]yaml.Node `yaml:"vm_resources"`
		} `yaml:"instance_groups"`
	}
	if yaml.Unmarshal(t.manifest, &named) != nil {
		return nil // as for artifacts
	}
	for _, g := range named.Groups {
		values := map[string]yaml.Node{"instances": g.Instances, "persistent_disk": g.Disk}
		for _, key := range []string{"cpu", "ram", "ephemeral_disk_size"} {
			values["vm_resources."+key] = g.Resources[key]
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			value := values[key]
			if isStandIn(value.Value) {
				continue
			}
			if value.Tag == "!!str" || value.Tag == "!!float" {
				doubts = append(doubts, fmt.Errorf("%s: the director will refuse %.40q as the %s of %s; write a whole number with no quotes, and a size in megabytes with no unit",
					placeIn(t.model, t.files.Written(t.model.Manifest, value.Value)), value.Value, key, g.Name))
			}
		}
	}
	return doubts
}

// isStandIn reports whether a sample's text is there for a value that only a tenant or the director gives.
func isStandIn(text string) bool { return text == sampleValue || strings.Contains(text, "((") }
