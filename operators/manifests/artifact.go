package manifests

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	boshversion "github.com/cppforlife/go-semi-semantic/version"
	yamlv2 "gopkg.in/yaml.v2"
)

// An ArtifactKind is one of the two things that a director is given to deploy.
type ArtifactKind string

// The kinds.
const (
	Stemcell ArtifactKind = "stemcell"
	Release  ArtifactKind = "release"
)

// An Artifact is a stemcell or a release, as a manifest or the director names it.
type Artifact struct {
	Name, OS, Version, URL, SHA1 string
	// Stemcell and ExportedFrom name those for which a release was compiled.
	Stemcell     CompiledFor
	ExportedFrom []CompiledFor `yaml:"exported_from"`
}

// Artifacts are those of one deployment.
type Artifacts map[ArtifactKind][]Artifact

// CompiledFor is the stemcell of a compiled release.
type CompiledFor struct{ OS, Version string }

// In returns the artifacts of a kind that a rendered manifest lists, in its order.
func (k ArtifactKind) In(manifest []byte) ([]Artifact, error) {
	var stemcells struct{ Stemcells []Artifact }
	var releases struct{ Releases []Artifact }
	var err error
	if k == Stemcell {
		err = yamlv2.Unmarshal(manifest, &stemcells)
	} else {
		err = yamlv2.Unmarshal(manifest, &releases)
	}
	if err != nil {
		return nil, fmt.Errorf("the manifest's %ss are not a list of names and versions", k)
	}
	return append(stemcells.Stemcells, releases.Releases...), nil
}

// Label is the operating system of a stemcell that gives one, and else the name.
func (a Artifact) Label() string { return cmp.Or(a.OS, a.Name) }

// Is reports whether an artifact goes by a name. A stemcell goes by its operating system too,
// with which its full name ends, as in bosh-aws-xen-hvm-ubuntu-jammy-go_agent.
func (k ArtifactKind) Is(a Artifact, name string) bool {
	if a.Name == name || k == Stemcell && a.OS == name {
		return true
	}
	if k != Stemcell || a.OS != "" {
		return false
	}
	stem := strings.TrimSuffix(strings.TrimSuffix(a.Name, "-raw"), "-go_agent")
	return strings.HasSuffix(stem, "-"+name)
}

// Floats reports whether the director chooses a version at each deploy, as for latest and 3.latest.
func Floats(version string) bool { return version == "latest" || strings.HasSuffix(version, ".latest") }

var oldDevVersion = regexp.MustCompile(`^(.*)\.(\d+)-dev$`)

// Compare orders two versions as the director does: 1.9 is below 1.10, 2.0 equals 2, and 2-rc.1 is below 2.
func (k ArtifactKind) Compare(a, b string) (int, error) {
	first, err := k.parse(a)
	if err != nil {
		return 0, err
	}
	second, err := k.parse(b)
	if err != nil {
		return 0, err
	}
	return first.Compare(second), nil
}

// CheckVersion returns an error unless a text is one exact version.
func (k ArtifactKind) CheckVersion(text string) error {
	_, err := k.parse(text)
	return err
}

func (k ArtifactKind) parse(text string) (boshversion.Version, error) {
	spelled := oldDevVersion.ReplaceAllString(text, "$1+dev.$2")
	if k == Stemcell {
		spelled = strings.ReplaceAll(text, "_", ".")
	}
	parsed, err := boshversion.NewVersionFromString(spelled)
	if err != nil || Floats(text) || text == "create" {
		return parsed, fmt.Errorf("%.40q is not an exact version", text)
	}
	return parsed, nil
}
