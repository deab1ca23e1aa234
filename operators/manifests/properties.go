package manifests

import (
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"
)

// UsedOutsideProperties returns the variables that the YAML files use anywhere but in jobs'
// properties and the marker, sorted. It serves for a model that cannot be rendered: only
// those variables can change its machines or disks.
func (f Files) UsedOutsideProperties() []string {
	var docs []any
	for name := range f {
		docs = append(docs, f.outsideProperties(name))
	}
	return variablesIn(docs)
}

// outsideProperties returns a YAML file's data without jobs' properties and the marker, or its text if it cannot be read.
func (f Files) outsideProperties(name string) (doc any) {
	if !strings.HasSuffix(name, extension) {
		return nil
	}
	if f.checkAliases(name) != nil || yamlv2.Unmarshal(f[name], &doc) != nil {
		return string(f[name])
	}
	return withoutProperties(doc)
}

func withoutProperties(node any) any {
	switch node := node.(type) {
	case []any:
		for n, item := range node {
			node[n] = withoutProperties(item)
		}
	case map[any]any:
		if path, isOperation := node["path"].(string); isOperation && slices.ContainsFunc(strings.Split(path, "/"), holdsProperties) {
			return nil
		}
		for key, value := range node {
			if name, _ := key.(string); holdsProperties(name) {
				delete(node, key)
			} else {
				node[key] = withoutProperties(value)
			}
		}
	}
	return node
}

func holdsProperties(key string) bool {
	return slices.Contains([]string{"properties", "tags", markerKey}, strings.TrimSuffix(key, "?"))
}
