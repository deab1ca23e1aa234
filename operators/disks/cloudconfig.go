package disks

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	yamlv2 "gopkg.in/yaml.v2"
)

// A TypeEdit is a change of a disk type in the cloud config, which the next deploy brings.
type TypeEdit struct {
	Name string
	// FromMB and ToMB are equal if only its cloud properties change.
	FromMB, ToMB int64
}

// UsesTypes reports whether an edit of the cloud config can reach a manifest's disks.
func UsesTypes(text []byte) bool {
	m, err := read(text)
	return err != nil || slices.ContainsFunc(m.groups(), func(g group) bool {
		return g.mayHoldData() && g["persistent_disk"] == nil
	})
}

// OfEdits returns what edits of disk types lose of a deployed manifest's disks. A type that is a variable may be any.
func OfEdits(deployed []byte, edits []TypeEdit) (lost Losses) {
	m, err := read(deployed)
	if err != nil {
		return Losses{CannotTell("%v", err)}
	}
	for _, g := range slices.DeleteFunc(m.groups(), func(g group) bool { return !g.mayHoldData() }) {
		name, _ := g["name"].(string)
		c := change{name: name}
		has, readable := decode[groupDisks](g.only("persistent_disk_type", "persistent_disk_pool", "persistent_disks"))
		if !readable && len(edits) > 0 {
			lost = append(lost, c.loss(Unknown, "may have a disk whose type has changed in the cloud config", "", "")...)
		}
		for _, edit := range edits {
			lost = append(lost, c.edited(has, edit)...)
		}
	}
	return lost
}

func (c change) edited(has groupDisks, edit TypeEdit) (lost Losses) {
	isEdited := func(diskType string) bool { return diskType == edit.Name || variable.MatchString(diskType) }
	for _, disk := range has.Named {
		if isEdited(disk.Type) {
			lost = append(lost, c.loss(Emptied, "gets an empty disk in place of its persistent disk "+disk.Name+", since the cloud config has changed the type "+edit.Name, "", "")...)
		}
	}
	if isEdited(has.diskType()) && edit.ToMB < edit.FromMB {
		from, to := strconv.FormatInt(edit.FromMB, 10), strconv.FormatInt(edit.ToMB, 10)
		lost = append(lost, c.loss(Smaller, "shrinks its persistent disk, since the cloud config has changed the type "+edit.Name, from, to)...)
	}
	return lost
}

// OfTypeVariables returns what a deployed manifest loses by new values of the variables in its disk
// types, which are given as YAML. The director's difference does not show those.
func OfTypeVariables(deployed []byte, types map[string][]byte, lookup func(name string) (Values, error)) (lost Losses) {
	for _, name := range slices.Sorted(maps.Keys(types)) {
		var definition map[string]node
		if yamlv2.Unmarshal(types[name], &definition) != nil {
			return Losses{CannotTell("the disk type %s cannot be read", name)}
		}
		for _, key := range slices.Sorted(maps.Keys(definition)) {
			edit := TypeEdit{Name: name}
			if key == "disk_size" { // the worst that a new value can do
				edit.FromMB = 1
			}
			if atRisk := OfEdits(deployed, []TypeEdit{edit}); len(atRisk) > 0 {
				lost = append(lost, ifAnyChanges(variablesIn(definition[key]), lookup, atRisk.WithoutValues())...)
			}
		}
	}
	return lost
}

func ifAnyChanges(variables []string, lookup func(name string) (Values, error), atRisk Losses) Losses {
	for _, name := range variables {
		values, err := lookup(name)
		if err != nil {
			return Losses{CannotTell("a disk type depends on ((%s)): %v", name, err)}
		}
		if slices.ContainsFunc(values.InUse, func(value json.RawMessage) bool { return !bytes.Equal(value, values.Next) }) {
			return atRisk
		}
	}
	return nil
}
