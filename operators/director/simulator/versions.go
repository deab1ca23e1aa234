package simulator

import (
	"slices"
	"strings"

	semiver "github.com/cppforlife/go-semi-semantic/version"
)

// Stemcell is one version of a stemcell. A manifest finds it by Name or by OS.
type Stemcell struct {
	Name, OS, Version string
}

// goesBy looks at the operating system only if there is no name.
func (s Stemcell) goesBy(name, os string) bool {
	if name != "" {
		return s.Name == name
	}
	return s.OS == os
}

// Release is one version of a release.
type Release struct {
	Name, Version string
}

// bindStemcells returns a stemcell for each one that the manifest lists.
func (d worker) bindStemcells(manifest object) ([]Stemcell, error) {
	var bound []Stemcell
	for _, spec := range items(manifest, "stemcells") {
		if err := required(spec, "version"); err != nil {
			return nil, err
		}
		name, os, version := text(spec, "name"), text(spec, "os"), text(spec, "version")
		if name == "" && os == "" {
			return nil, fail(codeValidationMissingField, "Required property 'os' or 'name' was not specified in object (%v)", spec)
		}
		candidates := slices.DeleteFunc(slices.Clone(d.stemcells), func(s Stemcell) bool {
			return !s.goesBy(name, os) || !satisfies(s.Version, version)
		})
		switch {
		case len(candidates) > 0:
			bound = append(bound, slices.MaxFunc(candidates, func(a, b Stemcell) int { return compareVersions(a.Version, b.Version) }))
		case name == "":
			return nil, fail(codeStemcellNotFound, "Stemcell version '%s' for OS '%s' doesn't exist", version, os)
		default:
			return nil, fail(codeStemcellNotFound, "Stemcell '%s/%s' doesn't exist", name, version)
		}
	}
	return bound, nil
}

// bindReleases returns a release for each one that the manifest lists.
func (d worker) bindReleases(manifest object) ([]Release, error) {
	var bound []Release
	for _, spec := range items(manifest, "releases") {
		if err := required(spec, "name", "version"); err != nil {
			return nil, err
		}
		name, version := text(spec, "name"), text(spec, "version")
		candidates := slices.DeleteFunc(slices.Clone(d.releases), func(r Release) bool { return r.Name != name })
		if len(candidates) == 0 {
			return nil, fail(codeReleaseNotFound, "Release '%s' doesn't exist", name)
		}
		candidates = slices.DeleteFunc(candidates, func(r Release) bool { return !satisfies(r.Version, version) })
		if len(candidates) == 0 && strings.HasSuffix(version, ".latest") {
			return nil, fail(codeGeneric, "undefined method '[]' for nil") // the director does not expect this case
		}
		if len(candidates) == 0 {
			return nil, fail(codeReleaseVersionNotFound, "Release version '%s/%s' doesn't exist", name, version)
		}
		bound = append(bound, slices.MaxFunc(candidates, func(a, b Release) int { return compareVersions(a.Version, b.Version) }))
	}
	return bound, nil
}

// satisfies reports whether a version is one that a manifest's version, which
// may be "latest" or "<prefix>.latest", allows.
func satisfies(version, wanted string) bool {
	if prefix, ok := strings.CutSuffix(wanted, ".latest"); ok {
		rest, ok := strings.CutPrefix(version, prefix)
		return ok && (rest == "" || strings.ContainsAny(rest[:1], ".-+"))
	}
	return wanted == "latest" || wanted == version
}

// compareVersions orders versions as BOSH does, and as texts those that it cannot read.
func compareVersions(a, b string) int {
	first, firstErr := semiver.NewVersionFromString(a)
	second, secondErr := semiver.NewVersionFromString(b)
	if firstErr != nil || secondErr != nil {
		return strings.Compare(a, b)
	}
	return first.Compare(second)
}
