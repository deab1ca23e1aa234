package disks

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	yamlv2 "gopkg.in/yaml.v2"
)

// A node is what the YAML library decodes: a map, a list, a scalar or nil. Any
// part of a manifest may be a variable, so it gets its type only where it is judged.
type node = any

// A manifest is the part of one that bears on data.
type manifest struct {
	Groups   node `yaml:"instance_groups"`
	Releases node `yaml:"releases"`
}

// A group is an instance group, with only the keys that bear on data.
type group map[node]node

var diskKeys = []string{"persistent_disk", "persistent_disk_type", "persistent_disk_pool", "persistent_disks"}

func read(text []byte) (m manifest, err error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return m, errors.New("a manifest is empty")
	}
	if yamlv2.Unmarshal(text, &m) != nil { // its message quotes values, and these may be a tenant's
		return m, errors.New("a manifest is not a map in valid YAML")
	}
	m.Releases = pick(m.Releases, "name", "version")
	m.Groups = pick(m.Groups, append([]string{"name", "instances", "azs", "migrated_from", "networks", "jobs"}, diskKeys...)...)
	for _, g := range m.groups() {
		g["networks"], g["jobs"] = pick(g["networks"], "static_ips"), pick(g["jobs"], "release")
	}
	return m, nil
}

// bearingOnData returns a manifest without all that Compare does not read.
func bearingOnData(text []byte) ([]byte, error) {
	m, err := read(text)
	if err != nil {
		return nil, err
	}
	return yamlv2.Marshal(m)
}

// pick returns a list of maps with only some of their keys. What has another shape stays whole.
func pick(list node, keys ...string) node {
	items, isList := list.([]node)
	if !isList {
		return list
	}
	picked := slices.Clone(items)
	for n, item := range items {
		if fields, isMap := item.(map[node]node); isMap {
			picked[n] = group(fields).only(keys...)
		}
	}
	return picked
}

// groups returns those instance groups that are written out as maps.
func (m manifest) groups() (groups []group) {
	items, _ := m.Groups.([]node)
	for _, item := range items {
		if fields, isMap := item.(map[node]node); isMap {
			groups = append(groups, fields)
		}
	}
	return groups
}

// identities returns what says which group takes the place of which.
func (m manifest) identities() node { return pick(m.Groups, "name", "migrated_from") }

// mayHoldData is also true if a variable or a wrong shape hides some of the groups.
func (m manifest) mayHoldData() bool {
	items, isList := m.Groups.([]node)
	if !isList {
		return m.Groups != nil
	}
	return len(m.groups()) < len(items) || slices.ContainsFunc(m.groups(), group.mayHoldData)
}

func (g group) mayHoldData() bool {
	if g["instances"] == 0 {
		return false
	}
	named, isList := g["persistent_disks"].([]node)
	hasNamed := len(named) > 0 || !isList && g["persistent_disks"] != nil
	hasSize := g["persistent_disk"] != nil && g["persistent_disk"] != 0
	hasType := g["persistent_disk_type"] != nil || g["persistent_disk_pool"] != nil
	return hasNamed || hasSize || hasType
}

// only returns some of a group's keys.
func (g group) only(keys ...string) node {
	kept := map[node]node{}
	for _, key := range keys {
		if g[key] != nil {
			kept[key] = g[key]
		}
	}
	return kept
}

// decode gives a node a type. It reports false if the node has another shape.
func decode[T any](n node) (typed T, ok bool) {
	text, err := yamlv2.Marshal(n)
	if err == nil {
		err = yamlv2.Unmarshal(text, &typed)
	}
	return typed, err == nil
}

// variable matches what the director resolves. Its first group is the name, without any key.
var variable = regexp.MustCompile(`\(\(\s*!?([^().\s]+)[^()]*\)\)`)

// variablesIn returns the names of the variables in some nodes, sorted.
func variablesIn(nodes ...node) (names []string) {
	for _, n := range nodes {
		switch n := n.(type) {
		case string:
			for _, match := range variable.FindAllStringSubmatch(n, -1) {
				names = append(names, match[1])
			}
		case []node:
			names = append(names, variablesIn(n...)...)
		case map[node]node:
			for key, value := range n {
				names = append(names, variablesIn(key, value)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HasNamed reports whether a manifest has a named disk, or may have.
func HasNamed(text []byte) bool {
	m, err := read(text)
	return err != nil || slices.ContainsFunc(m.groups(), func(g group) bool { return g["persistent_disks"] != nil })
}

// MayHoldData reports whether a manifest has a persistent disk, or may have.
func MayHoldData(text []byte) bool {
	m, err := read(text)
	return err != nil || m.mayHoldData()
}
