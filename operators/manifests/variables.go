package manifests

import (
	"encoding/json"
	"fmt"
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
	texts := map[string]bool{}
	collectTexts(root, texts)
	return variablesIn(texts)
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
