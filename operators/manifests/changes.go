package manifests

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Changes returns the lines by which two YAML or JSON documents differ outside the marker, each with
// - or +, a path and a value. Either document may be empty. Unlike Drift, it hides no value.
func Changes(before, after []byte) ([]string, error) {
	whole, err := wholeOf(before, after)
	if err != nil {
		return nil, err
	}
	whole.added, whole.removed = whole.before == nil, whole.after == nil
	whole.literal = true
	c := changes{lines: []string{}, quoteAll: json.Valid(before) || json.Valid(after)}
	c.add(whole)
	return c.lines, nil
}

// FileChanges returns the lines by which the texts of two sets of files differ, each after the name of its file.
func FileChanges[Text string | []byte](before, after map[string]Text) []string {
	c := changes{lines: []string{}}
	for _, name := range keysOfBoth(before, after) {
		c.addEdits(textLines(name, string(before[name])), textLines(name, string(after[name])))
	}
	return c.lines
}

type changes struct {
	lines    []string
	quoteAll bool // as JSON does
}

func (c *changes) add(p place) {
	if p.path == "/"+markerKey {
		return
	}
	var before, after string
	if !p.added {
		before = c.ownLines(p.path, p.before)
	}
	if !p.removed {
		after = c.ownLines(p.path, p.after)
	}
	c.addEdits(before, after)
	// What has lines of its own has been shown whole.
	if before != "" {
		p.before = nil
	}
	if after != "" {
		p.after = nil
	}
	c.addNewOrder(p)
	for _, inner := range p.within() {
		c.add(inner)
	}
}

// ownLines spells a scalar, a list of scalars, or what is empty. Anything else has only the lines of its members.
func (c *changes) ownLines(path string, value yamlValue) string {
	switch v := value.(type) {
	case nil:
		return path + ": null\n"
	case map[yamlValue]yamlValue:
		if len(v) == 0 {
			return path + ": {}\n"
		}
		return ""
	case []yamlValue:
		return c.listLines(path, v)
	case string:
		if strings.Contains(v, "\n") {
			return textLines(path, v)
		}
		if c.quoteAll || quotedByCLI(v) {
			return fmt.Sprintf("%s: %q\n", path, v)
		}
	}
	return fmt.Sprintf("%s: %v\n", path, value)
}

func (c *changes) listLines(path string, items []yamlValue) string {
	if len(items) == 0 {
		return path + ": []\n"
	}
	if slices.ContainsFunc(items, isCollection) {
		return ""
	}
	var lines strings.Builder
	for _, item := range items {
		lines.WriteString(c.ownLines(path+"/-", item))
	}
	return lines.String()
}

func textLines(path, text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		fmt.Fprintf(&lines, "%s| %s\n", path, strings.TrimRight(line, "\r\n"))
	}
	return lines.String()
}

// addNewOrder shows named items that change places. The director updates instance groups in their order.
func (c *changes) addNewOrder(p place) {
	was, is := p.members()
	order := func(m, other members) string {
		shared := slices.DeleteFunc(slices.Clone(m.steps), func(step string) bool { return !other.has(step) })
		return fmt.Sprintf("%s: in the order %s\n", p.path, strings.Join(shared, ", "))
	}
	c.addEdits(order(was, is), order(is, was))
}

func (c *changes) addEdits(before, after string) {
	for _, edit := range udiff.Lines(before, after) {
		for line := range strings.Lines(before[edit.Start:edit.End]) {
			c.lines = append(c.lines, "- "+strings.TrimSuffix(line, "\n"))
		}
		for line := range strings.Lines(edit.New) {
			c.lines = append(c.lines, "+ "+strings.TrimSuffix(line, "\n"))
		}
	}
}
