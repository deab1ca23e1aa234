package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

// Lint returns one-line warnings, "file:line: what; what to do", about the
// manifest, the ops files, the vars files and their plan variants:
//
//   - a stemcell or release version that is latest or x.latest, if pinned is true;
//   - such a version written as a number, since 1.20 becomes 1.2;
//   - any other number that is not spelled as it is read, such as 010;
//   - a vars file that defines one of reserved, the keys of coab-vars.yml;
//   - a variable that is used, and whose value was left empty;
//   - more than one document in a file;
//   - a key that occurs twice in a map;
//   - no-break spaces, curly quotes and the like outside quotes.
//
// Versions are followed into the ops files that set them and the vars files that
// feed them. Lint passes over a version that a later file replaces, over
// coab-vars.yml, which the broker writes, and over files that cannot be parsed, which Render reports.
func (f Files) Lint(manifest string, pinned bool, reserved []string) []string {
	l := linter{pinned: pinned, vars: map[string]*yamlv3.Node{}, seen: map[visit]bool{}, met: map[version]bool{}}
	manifests, ops := map[string]*yamlv3.Node{}, map[string]*yamlv3.Node{}
	for name, data := range f {
		var group map[string]*yamlv3.Node
		switch {
		case name == manifest:
			group = manifests
		case isVariant(name, instanceVars) || name == instanceVars:
			continue
		case hasSuffixOrVariant(name, opsSuffix):
			group = ops
		case hasSuffixOrVariant(name, varsSuffix):
			group = l.vars
		case isVariant(name, manifest):
			group = manifests
		default:
			continue
		}
		l.checkPasted(name, data)
		// Decoding also rejects recursive aliases and ones that expand excessively.
		if decode(name, data, new(any), "") != nil {
			continue
		}
		if root := l.checkDocuments(name, data); root != nil {
			l.checkDuplicates(name, root)
			group[name] = root
		}
	}
	l.inForce = f.versionsInForce(manifest)
	for name, root := range l.vars {
		l.checkReserved(name, root, reserved)
		for variable, field := range fields(root) {
			if isPlain(field.value) && field.value.Value == "" && f.takesFrom(name, manifest, variable) {
				l.warn(name, field.key.Line, "variable %q has no value, so the manifest gets null; write one, or null if you mean that", variable)
			}
		}
	}
	for name, root := range manifests {
		l.checkVersions(name, root, "")
	}
	for name, root := range ops {
		l.checkOps(name, root)
	}
	for _, group := range []map[string]*yamlv3.Node{manifests, ops, l.vars} {
		for name, root := range group {
			l.checkNumbers(name, "", root)
		}
	}
	return l.lines()
}

// takesFrom reports whether a manifest uses a variable, and gets it from a vars file and not from a later one.
func (f Files) takesFrom(file, manifest, variable string) bool {
	vars, err := f.readVars(f.named(varsSuffix, manifest))
	if err != nil { // Render reports that
		return false
	}
	return vars.files[variable] == file && f.Use(manifest, variable) != ""
}

// isVariant reports whether name is base for some plan.
func isVariant(name, base string) bool {
	return strings.HasPrefix(name, strings.TrimSuffix(base, extension)+"_") && strings.HasSuffix(name, extension)
}

func hasSuffixOrVariant(name, suffix string) bool {
	return strings.HasSuffix(name, suffix) ||
		strings.Contains(name, strings.TrimSuffix(suffix, extension)+"_") && strings.HasSuffix(name, extension)
}

type linter struct {
	pinned bool
	vars   map[string]*yamlv3.Node // the root of each vars file
	seen   map[visit]bool
	// met are the versions that have been checked, and inForce reports whether a file's reaches the manifest.
	met      map[version]bool
	inForce  func(file string, v version) bool
	warnings []warning
}

type warning struct {
	file string
	line int
	text string
}

func (l *linter) warn(file string, line int, format string, args ...any) {
	l.warnings = append(l.warnings, warning{file, line, fmt.Sprintf(format, args...)})
}

// lines returns each warning once, by file and line.
func (l *linter) lines() []string {
	slices.SortFunc(l.warnings, func(a, b warning) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line), cmp.Compare(a.text, b.text))
	})
	var lines []string
	for _, w := range slices.Compact(l.warnings) {
		lines = append(lines, at(w.file, w.line)+": "+w.text)
	}
	return lines
}

// checkDocuments returns the first document, or nil if there is none.
func (l *linter) checkDocuments(file string, data []byte) *yamlv3.Node {
	const text = "only the first YAML document of a file is read, so this one is ignored; merge them, or remove the extra ---"
	roots, err := documents(data)
	if len(roots) == 0 {
		return nil
	}
	for _, root := range roots[1:] {
		// A --- at the end of the file starts an empty document, which needs no warning.
		if !isPlain(root) || root.Value != "" {
			l.warn(file, root.Line, text)
			return roots[0]
		}
	}
	if err != nil {
		line, _ := explainYAML(err, toUTF8(data), "")
		l.warn(file, max(line, 1), text)
	}
	return roots[0]
}

func (l *linter) checkDuplicates(file string, root *yamlv3.Node) {
	for n := range nodes(root) {
		if n.Kind != yamlv3.MappingNode {
			continue
		}
		lines := map[any]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			if isMerge(pair[0]) {
				continue
			}
			key := target(pair[0])
			var identity any = key.Value
			// yaml.v2 reads both yes and on as the key true, except as names of variables.
			if isPlain(key) && (n != root || !hasSuffixOrVariant(file, varsSuffix)) {
				identity = plainValue(key.Value)
			}
			if first, ok := lines[identity]; ok {
				l.warn(file, pair[0].Line, "key %q repeats the one on line %d, whose value is lost; remove or rename one of them", key.Value, first)
			}
			lines[identity] = pair[0].Line
		}
	}
}

func (l *linter) checkReserved(file string, root *yamlv3.Node, reserved []string) {
	for name, field := range fields(root) {
		if outer, _, _ := strings.Cut(name, "."); slices.Contains(reserved, outer) {
			l.warn(file, field.key.Line, "variable %q clashes with %q in %s, which the broker writes, and one hides the other; rename it", name, outer, instanceVars)
		}
	}
}

type field struct{ key, value *yamlv3.Node }

// fields returns the entries of a map, with those that << merges in. As in
// yaml.v2, what is written later wins, even if it is merged.
func fields(n *yamlv3.Node) map[string]field {
	n = target(n)
	if n.Kind != yamlv3.MappingNode {
		return nil
	}
	all := map[string]field{}
	for pair := range slices.Chunk(n.Content, 2) {
		if !isMerge(pair[0]) {
			all[target(pair[0]).Value] = field{pair[0], target(pair[1])}
			continue
		}
		maps.Copy(all, fields(pair[1]))
		if pair[1].Kind == yamlv3.SequenceNode {
			for _, merged := range slices.Backward(pair[1].Content) {
				maps.Copy(all, fields(merged))
			}
		}
	}
	return all
}

func isMerge(key *yamlv3.Node) bool { return key.Tag == "!!merge" }
