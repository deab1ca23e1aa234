package manifests

import (
	"fmt"
	"maps"
	"slices"
)

// References lists the variables that the manifest, the ops files and the vars files name, such
// as "parameters.size". Comments do not count, and nor does the marker, which only repeats them.
func (f Files) References(manifest string) ([]string, error) {
	opsFiles, varsFiles := f.named(opsSuffix, manifest), f.named(varsSuffix, manifest)
	if _, found := f[manifest]; !found {
		return nil, fmt.Errorf("%s: the manifest is missing; add it to the template directory", manifest)
	}
	if err := f.checkAliases(slices.Concat([]string{manifest}, opsFiles, varsFiles)...); err != nil {
		return nil, err
	}
	var root map[any]any
	if err := decode(manifest, f[manifest], &root, manifestShape); err != nil {
		return nil, err
	}
	delete(root, markerKey)
	texts := map[string]bool{}
	collectTexts(root, texts)
	for _, name := range opsFiles {
		ops, err := readOps(name, f[name])
		if err != nil {
			return nil, err
		}
		for _, op := range slices.DeleteFunc(ops, setsMarker) {
			if written := op.definition; written.Value != nil {
				collectTexts([]any{*written.Path, *written.Value}, texts)
			}
		}
	}
	vars, err := f.readVars(varsFiles)
	if err != nil {
		return nil, err
	}
	collectTexts(slices.Collect(maps.Values(vars.values)), texts)
	return variablesIn(texts), nil
}

func variablesIn(texts map[string]bool) (names []string) {
	for text := range texts {
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
