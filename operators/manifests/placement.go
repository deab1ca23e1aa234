package manifests

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// placementKeys decide whether an instance group keeps its disks. A count or a size does not.
var placementKeys = []string{"azs", "migrated_from", "static_ips", "persistent_disks"}

// KeepsPlacement reports whether the files of another plan have the same instance groups and
// named disks, and every zone. It serves for a model that cannot be rendered.
func (f Files) KeepsPlacement(other Files) bool {
	variables := map[string]bool{}
	for _, files := range []Files{f, other} {
		for name := range files {
			found := files.placementIn(name, nil)
			for _, match := range placeholder.FindAllStringSubmatch(fmt.Sprint(found), -1) {
				root, _, _ := strings.Cut(match[1], ".")
				variables[root] = true
			}
		}
	}
	for _, name := range keysOfBoth(f, other) {
		if bytes.Equal(f[name], other[name]) {
			continue
		}
		if !f.placementIn(name, variables).keptBy(other.placementIn(name, variables)) {
			return false
		}
	}
	return true
}

// A placement is what one file says of where instances and disks go.
type placement struct {
	// lists has the items under the placementKeys, to which more may be added.
	lists []string
	// groups has the names of instance groups, and the paths of the operations that remove or replace one or its disk.
	groups []string
}

// keptBy allows more items in the lists, but not a first one: a group's first azs replace its disks.
func (p placement) keptBy(next placement) bool {
	if len(p.lists) == 0 && len(next.lists) > 0 {
		return false
	}
	losesItem := slices.ContainsFunc(p.lists, func(item string) bool { return !slices.Contains(next.lists, item) })
	return !losesItem && slices.Equal(p.groups, next.groups)
}

// placementIn also takes the values that a file gives some variables.
func (f Files) placementIn(name string, variables map[string]bool) (p placement) {
	doc := f.outsideProperties(name)
	if text, unreadable := doc.(string); unreadable {
		return placement{groups: []string{text}}
	}
	if top, isMap := doc.(map[any]any); isMap {
		for _, entry := range entries(top) {
			if variables[fmt.Sprint(entry.Key)] {
				p.lists = appendLeaves(p.lists, entry.Value)
			}
		}
	}
	p.collect(doc)
	return p
}

func (p *placement) collect(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			p.collect(item)
		}
	case map[any]any:
		if path, isOperation := node["path"].(string); isOperation {
			p.collectOperation(path, node)
		}
		if node["jobs"] != nil {
			p.groups = append(p.groups, fmt.Sprint(node["name"]))
		}
		for _, entry := range entries(node) {
			if slices.Contains(placementKeys, fmt.Sprint(entry.Key)) {
				p.lists = appendLeaves(p.lists, entry.Value)
			} else {
				p.collect(entry.Value)
			}
		}
	}
}

func (p *placement) collectOperation(path string, op map[any]any) {
	steps := strings.Split(strings.ReplaceAll(path, "?", ""), "/")
	if len(steps) < 2 || steps[1] != "instance_groups" {
		return
	}
	setsList := slices.ContainsFunc(steps, func(step string) bool { return slices.Contains(placementKeys, step) })
	if setsList {
		p.lists = appendLeaves(p.lists, op["value"])
	}
	last := steps[len(steps)-1]
	removesPart := op["type"] == "remove" && (setsList || strings.HasPrefix(last, "persistent_disk"))
	wholeGroup, renames := len(steps) <= 3, len(steps) == 4 && last == "name"
	if removesPart || wholeGroup || renames {
		p.groups = append(p.groups, path)
	}
}

func appendLeaves(leaves []string, node any) []string {
	switch node := node.(type) {
	case nil:
	case []any:
		for _, item := range node {
			leaves = appendLeaves(leaves, item)
		}
	default:
		leaves = append(leaves, fmt.Sprint(node))
	}
	return leaves
}
