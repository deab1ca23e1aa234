package check

import (
	"cmp"
	"fmt"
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
		if a.URL != "" && why != "" {
			doubts = append(doubts, fmt.Errorf("%s: %s/%s will not be uploaded, since %s, so a deploy fails unless the director has it; give it a tarball's url and sha1, or upload it yourself and remove the url",
				placeIn(t.model, t.files.Written(t.model.Manifest, a.URL)), cmp.Or(a.Name, a.OS), a.Version, why))
		}
	}
	return doubts
}

// sizes names those that are written with a unit. The director takes only a number of megabytes.
func (t trial) sizes() (doubts []error) {
	var named struct {
		Groups []struct {
			Name      string
			Disk      string            `yaml:"persistent_disk"`
			Resources map[string]string `yaml:"vm_resources"`
		} `yaml:"instance_groups"`
	}
	if yaml.Unmarshal(t.manifest, &named) != nil {
		return nil // as for artifacts
	}
	for _, g := range named.Groups {
		for _, size := range [][2]string{{"persistent_disk", g.Disk}, {"vm_resources.ram", g.Resources["ram"]}, {"vm_resources.ephemeral_disk_size", g.Resources["ephemeral_disk_size"]}} {
			key, text := size[0], size[1]
			if strings.Trim(text, "0123456789") != "" && !strings.Contains(text, "((") {
				doubts = append(doubts, fmt.Errorf("%s: the director will refuse %.40q as the %s of %s; write a whole number of megabytes, such as 10240",
					placeIn(t.model, t.files.Written(t.model.Manifest, text)), text, key, g.Name))
			}
		}
	}
	return doubts
}
