package manifests

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

// Supplied returns, as JSON, the value that the vars files give a variable. It is nil if none does.
func (f Files) Supplied(manifest, name string) (json.RawMessage, error) {
	vars, err := f.readVars(f.named(varsSuffix, manifest))
	value, supplied := vars.values[name]
	if err != nil || !supplied {
		return nil, err
	}
	data, err := json.Marshal(withTextKeys(value))
	if err != nil {
		return nil, fmt.Errorf("%s: variable %q has a number that JSON cannot hold; put it in quotes", vars.files[name], name)
	}
	return data, nil
}

func withTextKeys(node any) any {
	switch node := node.(type) {
	case []any:
		list := make([]any, len(node))
		for i, item := range node {
			list[i] = withTextKeys(item)
		}
		return list
	case map[any]any:
		object := make(map[string]any, len(node))
		for key, value := range node {
			object[fmt.Sprint(key)] = withTextKeys(value)
		}
		return object
	}
	return node
}

// Unfilled lists the variables that a rendered manifest leaves to the director, outside its marker.
func Unfilled(manifest []byte) (names []string) {
	var root map[any]any
	if decode("", manifest, &root, "") != nil {
		return nil
	}
	delete(root, markerKey)
	return variablesIn(root)
}

// Use returns the place, as "file:line", where the manifest, an ops file or a vars
// file first uses a variable or one of its keys. It is empty if none does.
func (f Files) Use(manifest, name string) string {
	for _, file := range slices.Concat([]string{manifest}, f.named(opsSuffix, manifest), f.named(varsSuffix, manifest)) {
		line := firstLine(f[file], func(n *yamlv3.Node) bool {
			return slices.ContainsFunc(placeholder.FindAllStringSubmatch(n.Value, -1), func(match []string) bool {
				return strings.HasPrefix(match[1]+".", name+".")
			})
		})
		if line > 0 {
			return at(file, line)
		}
	}
	return ""
}

// References lists the variables that the manifest, the ops files and the vars files name, such
// as "parameters.size". Comments do not count, and nor does the marker, which only repeats them.
func (f Files) References(manifest string) ([]string, error) {
	opsFiles, varsFiles, err := f.inputsOf(manifest)
	if err != nil {
		return nil, err
	}
	var root map[any]any
	if err := decode(manifest, f[manifest], &root, manifestShape); err != nil {
		return nil, err
	}
	delete(root, markerKey)
	written := []any{root}
	for _, name := range opsFiles {
		ops, err := readOps(name, f[name])
		if err != nil {
			return nil, err
		}
		for _, op := range slices.DeleteFunc(ops, setsMarker) {
			if op.definition.Value != nil {
				written = append(written, *op.definition.Path, *op.definition.Value)
			}
		}
	}
	vars, err := f.readVars(varsFiles)
	if err != nil {
		return nil, err
	}
	return variablesIn(slices.AppendSeq(written, maps.Values(vars.values))), nil
}

// variablesIn returns the names of the variables in a value, sorted.
func variablesIn(value any) (names []string) {
	for _, text := range textsWithVariables(value) {
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
