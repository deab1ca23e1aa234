package steps

import (
	"cmp"
	"context"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
)

const (
	stemcell = "stemcell"
	release  = "release"
)

// An artifact is a stemcell or release that a manifest names. The director
// ignores url and sha1 in both lists: uploading is its client's part.
type artifact struct {
	kind     string
	Name     string `yaml:"name"`
	OS       string `yaml:"os"`
	Version  string `yaml:"version"`
	URL      string `yaml:"url"`
	Checksum string `yaml:"sha1"`
}

func (a artifact) String() string { return a.kind + " " + cmp.Or(a.Name, a.OS) + "/" + a.Version }

func (a artifact) step() completion.Step {
	return completion.Step{Kind: completion.UploadTask, Name: a.String()}
}

// uploadable reports whether the director can fetch and check the artifact.
func (a artifact) uploadable() bool {
	return manifests.WhyNotUploaded(a.URL, a.Checksum) == ""
}

// metBy reports whether something on the director will do for the artifact.
func (a artifact) metBy(have artifact) bool {
	named := a.Name == have.Name
	if a.Name == "" {
		named = a.OS == have.OS
	}
	if a.kind != have.kind || !named {
		return false
	}
	if prefix, ok := strings.CutSuffix(a.Version, "latest"); ok {
		return strings.HasPrefix(have.Version+".", prefix)
	}
	return a.Version == have.Version
}

// artifactsOf returns a manifest's stemcells and then its releases, since a
// compiled release needs its stemcell. Those that only the director can resolve
// are left out, and so is whatever has the wrong shape: the director will say so.
func artifactsOf(manifest []byte) (all []artifact) {
	var lists struct{ Stemcells, Releases []artifact }
	_ = yamlv2.Unmarshal(manifest, &lists)
	for n, a := range slices.Concat(lists.Stemcells, lists.Releases) {
		a.kind = release
		if n < len(lists.Stemcells) {
			a.kind = stemcell
		}
		if !strings.Contains(a.String(), "((") && !slices.ContainsFunc(all, func(b artifact) bool { return a.String() == b.String() }) {
			all = append(all, a)
		}
	}
	return all
}

// lacking returns those of wanted that the director does not have.
func (r *Runner) lacking(ctx context.Context, wanted []artifact) ([]artifact, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	stemcells, err := r.director.Stemcells(ctx)
	if err != nil {
		return nil, err
	}
	releases, err := r.director.Releases(ctx)
	if err != nil {
		return nil, err
	}
	var have []artifact
	for _, s := range stemcells {
		have = append(have, artifact{kind: stemcell, Name: s.Name, OS: s.OS, Version: s.Version})
	}
	for _, r := range releases {
		have = append(have, artifact{kind: release, Name: r.Name, Version: r.Version})
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(a artifact) bool { return slices.ContainsFunc(have, a.metBy) }), nil
}
