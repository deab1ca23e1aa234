package manifests

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudfoundry/bosh-cli/v7/director/template"
)

// variables holds the merged vars files. It stands in for bosh-cli's
// StaticVariables, which expands dotted names again on every lookup, in random
// order, and then loses some of them or panics.
type variables struct {
	values map[string]any    // by the part of the name before any dot
	files  map[string]string // the file that supplied each of values
}

// Get implements template.Variables.
func (v variables) Get(definition template.VariableDefinition) (any, bool, error) {
	value, found := v.values[definition.Name]
	return value, found, nil
}

// List implements template.Variables. It only serves to report unused
// variables, which are not an error here.
func (variables) List() ([]template.VariableDefinition, error) { return nil, nil }

// readVars merges vars files: the last file to define a name supplies its whole
// value. The name a.b defines the key b of the variable a.
func (f Files) readVars(names []string) (variables, error) {
	values, files := map[string]any{}, map[string]string{}
	for _, file := range names {
		var defined map[string]any
		if err := decode(file, f[file], &defined, `a vars file is a map, so write each variable as "name: value"`); err != nil {
			return variables{}, err
		}
		for name, value := range defined {
			values[name], files[name] = value, file
		}
	}

	vars := variables{values: map[string]any{}, files: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		path := strings.Split(name, ".")
		for i := 1; i < len(path); i++ {
			if outer := strings.Join(path[:i], "."); files[outer] != "" {
				return variables{}, fmt.Errorf("%s: variable %q is part of %q, which %s defines as a whole; rename or remove one of them",
					at(files[name], lineOfText(f[files[name]], name)), name, outer, files[outer])
			}
		}
		vars.values[path[0]] = nest(vars.values[path[0]], path[1:], values[name])
		vars.files[path[0]] = files[name]
	}
	return vars, nil
}

// nest returns parent with value set at path.
func nest(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	children, ok := parent.(map[any]any)
	if !ok {
		children = map[any]any{}
	}
	children[path[0]] = nest(children[path[0]], path[1:], value)
	return children
}
