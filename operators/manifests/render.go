package manifests

import (
	"errors"
	"fmt"
	"slices"

	yamlv2 "gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"
)

const manifestShape = "a manifest is a map, with keys such as name and instance_groups"

// Render applies the *-operators.yml and then the *-vars.yml files to
// f[manifest], each in byte order of their names, and returns byte for byte what
// `bosh interpolate -o ... -l ...` prints. Variables that no file supplies are
// left for the director. Where the CLI's output varies from run to run, Render's
// does not.
//
// When a supplied variable cannot be used, the error wraps a *VariableError.
func (f Files) Render(manifest string) ([]byte, error) {
	opsFiles, varsFiles, err := f.inputsOf(manifest)
	if err != nil {
		return nil, err
	}
	var doc any
	if err := decode(manifest, f[manifest], &doc, manifestShape); err != nil {
		return nil, err
	}
	notAManifest := fmt.Errorf("%s: the file is empty or holds the wrong kind of value; %s", manifest, manifestShape)
	wasMap := isMap(doc)
	for _, name := range opsFiles {
		doc, err = applyOps(name, f[name], doc)
		if err != nil && !wasMap { // then no ops file is to blame
			return nil, notAManifest
		}
		if err != nil {
			return nil, err
		}
	}
	root, ok := doc.(map[any]any)
	if !ok {
		return nil, notAManifest
	}
	vars, err := f.readVars(varsFiles)
	if err != nil {
		return nil, err
	}
	if filledSize(root, vars, map[string]int{}) > maxExpanded {
		return nil, tooLarge(manifest, "variables")
	}

	root, err = interpolate(root, vars)
	if misuse, ok := errors.AsType[*misuseError](err); ok {
		return nil, fmt.Errorf("%s: %w", f.findText(misuse.text, manifest, opsFiles), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", at(manifest, lineOfText(f[manifest], declarationsKey)), err)
	}
	rendered, err := yamlv2.Marshal(ordered(root))
	if err != nil {
		return nil, fmt.Errorf("%s: the result cannot be written as YAML; remove any !!tags from the manifest, ops and vars files", manifest)
	}
	return rendered, nil
}

// inputsOf returns the files that apply to a manifest. It refuses a manifest that is missing, and too many aliases.
func (f Files) inputsOf(manifest string) (opsFiles, varsFiles []string, _ error) {
	if _, found := f[manifest]; !found {
		return nil, nil, fmt.Errorf("%s: the manifest is missing; add it to the template directory", manifest)
	}
	opsFiles, varsFiles = f.named(opsSuffix, manifest), f.named(varsSuffix, manifest)
	return opsFiles, varsFiles, f.checkAliases(slices.Concat([]string{manifest}, opsFiles, varsFiles)...)
}

// Written returns the place where a string of the rendered manifest was last written, or else the manifest's name.
func (f Files) Written(manifest, text string) string {
	return f.findText(text, manifest, slices.Concat(f.named(opsSuffix, manifest), f.named(varsSuffix, manifest)))
}

// findText returns the place where a string of the manifest was last written.
func (f Files) findText(text, manifest string, opsFiles []string) string {
	for _, name := range slices.Backward(opsFiles) {
		if line := lineOfText(f[name], text); line > 0 {
			return at(name, line)
		}
	}
	return at(manifest, lineOfText(f[manifest], text))
}

// lineOfText returns the line of the first key or value that equals text, or 0.
func lineOfText(data []byte, text string) int {
	return firstLine(data, func(n *yamlv3.Node) bool { return n.Kind == yamlv3.ScalarNode && n.Value == text })
}

// Parse returns the errors of the ops and vars files that Render would refuse whatever the manifest.
func (f Files) Parse() error {
	opsFiles, varsFiles := f.named(opsSuffix, ""), f.named(varsSuffix, "")
	if err := f.checkAliases(slices.Concat(opsFiles, varsFiles)...); err != nil {
		return err
	}
	_, err := f.readVars(varsFiles)
	for _, name := range opsFiles {
		_, opsErr := readOps(name, f[name])
		err = errors.Join(err, opsErr)
	}
	return err
}
