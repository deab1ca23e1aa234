// Package manifests turns a BOSH manifest, its ops files and its vars files
// into the manifest to deploy, as `bosh interpolate` does.
//
// Its errors are safe to log. The YAML and BOSH libraries quote values and list
// map keys in their messages, and those may be a tenant's secrets, so such
// messages are rebuilt here and never wrapped.
package manifests

import (
	"maps"
	"slices"
	"strings"
)

const (
	extension  = ".yml"
	opsSuffix  = "-operators" + extension
	varsSuffix = "-vars" + extension

	// instanceVars is the file in which the broker writes the desired state.
	instanceVars = "coab-vars.yml"
)

// Files are the files at the top of a template directory, by name.
// Methods never modify the receiver, but their results share its contents.
type Files map[string][]byte

// ForPlan returns the files as a plan sees them: X_<planID>.yml replaces or
// supplies X.yml, for manifests, ops and vars files alike. The variants stay in
// the result, and applying ForPlan again changes nothing. A variant never
// replaces coab-vars.yml.
func (f Files) ForPlan(planID string) Files {
	out := f.clone()
	if planID == "" {
		return out
	}
	suffix := "_" + planID + extension
	// X.yml sorts before its variant, so a variant of a variant is copied last.
	for _, variant := range slices.Sorted(maps.Keys(f)) {
		for name := variant; ; {
			stem, ok := strings.CutSuffix(name, suffix)
			name = stem + extension
			if !ok || stem == "" || name == instanceVars {
				break
			}
			out[name] = f[variant]
		}
	}
	return out
}

// clone is never nil, unlike maps.Clone.
func (f Files) clone() Files {
	out := make(Files, len(f)+1)
	maps.Copy(out, f)
	return out
}

// named lists the files whose names end in suffix, in byte order. It leaves out
// the manifest, which is named after an instance and so may end in anything.
func (f Files) named(suffix, manifest string) []string {
	var names []string
	for name := range f {
		if name != manifest && strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
