package manifests

import (
	"bytes"
	"fmt"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

// maxExpanded bounds a manifest, and the files that it is made from, once aliases
// and variables are written out. Both can make gigabytes of a small file.
const maxExpanded = 8 << 20

func tooLarge(name, cause string) error {
	return fmt.Errorf("%s: with its %s written out it is larger than the limit of %d MiB; use fewer, or shorter ones", name, cause, maxExpanded>>20)
}

// checkAliases refuses files whose aliases, taken together, unfold past the limit.
func (f Files) checkAliases(names ...string) error {
	total := 0
	for _, name := range names {
		if total += aliasedSize(f[name]); total > maxExpanded {
			return tooLarge(name, "aliases")
		}
	}
	return nil
}

// aliasedSize returns about how long a file is with its aliases written out, or 0 if it has none.
func aliasedSize(data []byte) int {
	if !bytes.ContainsRune(data, '&') || !bytes.ContainsRune(data, '*') {
		return 0
	}
	sizes := map[*yamlv3.Node]int{} // of the anchors
	var size func(n *yamlv3.Node) int
	size = func(n *yamlv3.Node) int {
		if n.Kind == yamlv3.AliasNode {
			return sizes[n.Alias] // an anchor comes before its aliases
		}
		total := len(n.Value) + 2
		for _, child := range n.Content {
			total = min(total+size(child), maxExpanded+1)
		}
		if n.Anchor != "" {
			sizes[n] = total
		}
		return total
	}
	return size(firstDocument(data))
}

// filledSize returns about how long a value is with its variables filled in. It stops past the limit.
func filledSize(value any, vars variables, known map[string]int) (total int) {
	switch v := value.(type) {
	case string:
		total = len(v)
		if known == nil || !strings.Contains(v, "((") {
			break
		}
		for _, match := range placeholder.FindAllStringSubmatch(v, -1) {
			if _, ok := known[match[1]]; !ok {
				known[match[1]] = filledSize(vars.at(match[1]), vars, nil)
			}
			total = min(total+known[match[1]], maxExpanded+1)
		}
	case []any:
		for n := 0; n < len(v) && total <= maxExpanded; n++ {
			total += filledSize(v[n], vars, known)
		}
	case map[any]any:
		for key, item := range v {
			if total += filledSize(key, vars, known) + filledSize(item, vars, known); total > maxExpanded {
				break
			}
		}
	}
	return total + 2
}

// at is lookup for a size: quick for the keys of maps, and nil for a name that is not set.
func (v variables) at(name string) any {
	keys := strings.Split(name, ".")
	value, supplied := v.values[keys[0]]
	if !supplied {
		return nil
	}
	for _, key := range keys[1:] {
		object, _ := value.(map[any]any)
		if value = object[key]; value == nil {
			value, _ = v.lookup(name) // which also follows a list's index
			return value
		}
	}
	return value
}
