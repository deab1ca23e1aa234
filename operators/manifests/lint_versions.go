package manifests

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cppforlife/go-patch/patch"
	yamlv3 "gopkg.in/yaml.v3"
)

// versionPaths are the places of a manifest that hold a version. A * stands for
// any item of a list.
var versionPaths = []string{
	"/stemcells/*/version",
	"/releases/*/version",
	"/releases/*/stemcell/version",
	"/releases/*/exported_from/*/version",
}

// visit is a node together with the place in the manifest where it ends up.
type visit struct {
	node *yamlv3.Node
	path string
}

// A version is that of a release or a stemcell, as YAML reads it.
type version struct{ what, value string }

// versionsInForce tells which versions are left once the files are rendered. An upstream manifest
// says latest, and an ops file pins that. It cannot tell for a variant that is not in place.
func (f Files) versionsInForce(manifest string) func(string, version) bool {
	rendered, err := f.Render(manifest)
	final := linter{seen: map[visit]bool{}, met: map[version]bool{}, inForce: func(string, version) bool { return false }}
	final.checkVersions("", firstDocument(rendered), "")
	return func(file string, v version) bool {
		applied := file == manifest || strings.HasSuffix(file, opsSuffix) || strings.HasSuffix(file, varsSuffix)
		return err != nil || !applied || final.met[v]
	}
}

func (l *linter) checkOps(file string, root *yamlv3.Node) {
	for _, item := range root.Content {
		op := fields(item)
		kind, path, value := op["type"].value, op["path"].value, op["value"].value
		replaces := kind != nil && kind.Value == "replace"
		if !replaces || path == nil || value == nil {
			continue
		}
		pointer, err := patch.NewPointerFromString(path.Value)
		if err != nil {
			continue
		}
		place := ""
		for _, token := range pointer.Tokens()[1:] {
			if key, ok := token.(patch.KeyToken); ok {
				place += "/" + key.Key
			} else {
				place += "/*"
			}
		}
		l.checkVersions(file, value, place)
	}
}

// checkVersions looks for versions in n, which ends up at path in the manifest.
func (l *linter) checkVersions(file string, n *yamlv3.Node, path string) {
	n = target(n)
	leadsToVersion := func(full string) bool { return strings.HasPrefix(full+"/", path+"/") }
	if l.seen[visit{n, path}] || !slices.ContainsFunc(versionPaths, leadsToVersion) {
		return
	}
	l.seen[visit{n, path}] = true

	variable := wholePlaceholder.FindStringSubmatch(n.Value)
	switch {
	case n.Kind == yamlv3.MappingNode:
		for name, field := range fields(n) {
			l.checkVersions(file, field.value, path+"/"+name)
		}
	case n.Kind == yamlv3.SequenceNode:
		for _, item := range n.Content {
			l.checkVersions(file, item, path+"/*")
		}
	case variable != nil:
		// Any of the files may supply it, depending on the plan.
		for varsFile, root := range l.vars {
			if value := definition(root, variable[1]); value != nil {
				l.checkVersions(varsFile, value, path)
			}
		}
	case slices.Contains(versionPaths, path):
		l.checkVersion(file, n, path)
	}
}

func (l *linter) checkVersion(file string, n *yamlv3.Node, path string) {
	what := "release"
	if !strings.HasPrefix(path, "/releases/*/version") {
		what = "stemcell"
	}
	v := version{what, n.Value}
	if isPlain(n) {
		v.value = fmt.Sprint(plainValue(n.Value))
	}
	l.met[v] = true
	if !l.inForce(file, v) {
		return
	}
	if l.pinned && (n.Value == "latest" || strings.HasSuffix(n.Value, ".latest")) {
		l.warn(file, n.Line, "%s version %q lets any deploy upgrade an instance of a pinned model; write the exact version", what, n.Value)
	}
	if !isPlain(n) {
		return
	}
	switch number := plainValue(n.Value).(type) {
	case int, int64, uint64, float64:
		if read := fmt.Sprint(number); read != n.Value {
			l.warn(file, n.Line, "%s version %s is read as the number %s; write %q, with the quotes", what, n.Value, read, n.Value)
		} else {
			l.warn(file, n.Line, "%s version %s is read as a number, by which 1.20 would become 1.2; write %q, with the quotes", what, n.Value, n.Value)
		}
	}
}

// definition returns the value that a dotted name has beneath n, or nil.
func definition(n *yamlv3.Node, name string) *yamlv3.Node {
	children := map[string]*yamlv3.Node{}
	for key, field := range fields(n) {
		children[key] = field.value
	}
	if n.Kind == yamlv3.SequenceNode {
		for i, item := range n.Content {
			children[strconv.Itoa(i)] = target(item)
		}
	}
	// A vars file may spell a.b as one key or as two.
	for dot, r := range name {
		if child := children[name[:dot]]; r == '.' && child != nil {
			return definition(child, name[dot+1:])
		}
	}
	return children[name]
}
