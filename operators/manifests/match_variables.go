package manifests

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// sortFindings makes parameters and variables of what was found.
func (m *matcher) sortFindings(model, running []byte) {
	ours, err := ReadDeclarations(model)
	m.fail(err)
	theirs, err := ReadDeclarations(running)
	m.fail(err)
	m.Parameters, m.Variables = map[string]Recovered{}, map[string]WantedVariable{}
	for _, reference := range slices.Sorted(maps.Keys(m.found)) {
		found := m.found[reference]
		if found.Value, err = json.Marshal(withTextKeys(found.value)); err != nil {
			m.note("%s has a number there that JSON cannot hold", found.Path)
			continue
		}
		name, field, _ := strings.Cut(reference, ".")
		if name == "parameters" {
			m.Parameters[reference] = found.Recovered
			continue
		}
		if m.Variables[name].Fields == nil {
			m.Variables[name] = WantedVariable{ours.byName[name].Type, map[string]json.RawMessage{}, !found.FromCredHub}
		}
		m.Variables[name].Fields[field] = found.Value
	}
	for _, name := range slices.Sorted(maps.Keys(ours.byName)) {
		_, wasGenerated := theirs.byName[name]
		_, recovered := m.Variables[name]
		inUse := recovered || m.running[name]
		if ours.regenerates(name, wasGenerated) && inUse {
			m.note("the director would generate ((%s)) anew: give it `update_mode: no-overwrite` in the model", name)
		}
	}
}

// regenerates reports whether a deploy would replace a variable's value. To
// converge is to replace any value that was not generated with the same options.
func (d Declarations) regenerates(name string, wasGenerated bool) bool {
	mode := d.byName[name].UpdateMode
	converges := mode == "converge" || mode == "" && d.converge
	return mode == "overwrite" || converges && !wasGenerated
}
