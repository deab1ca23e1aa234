package manifests

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

var (
	octal = regexp.MustCompile(`^[-+]?0[0-7_]+$`)
	// roundFraction matches 0.50 and 2.0, which are more often amounts than versions.
	roundFraction = regexp.MustCompile(`^-?(0\.\d+|[1-9]\d*\.0)$`)
	plainFraction = regexp.MustCompile(`^-?(0|[1-9]\d*)?\.\d*[1-9]$`)
	versionName   = regexp.MustCompile(`(?i)(version|release|tag)s?\??$`)
	// amountName matches the keys whose values are never text.
	amountName = regexp.MustCompile(`(?i)\.costs\[|(minimum|maximum|multipleOf|ratio|factor|threshold)\??$`)
	secretName = regexp.MustCompile(`(?i)pass|secret|token|key|pin\b`)
)

// MisreadNumber says how YAML reads an unquoted text, if that is as a number with another
// spelling, such as 010, 0x1F, 1_000, 12e3 or 1.10. Otherwise it returns "". name is the value's key.
func MisreadNumber(name, text string) string {
	var read string
	switch number := plainValue(text).(type) {
	case int, int64, uint64:
		read = fmt.Sprint(number)
	case float64:
		read = fmt.Sprint(number)
		if plainFraction.MatchString(text) || roundFraction.MatchString(text) && !versionName.MatchString(name) {
			return ""
		}
	default:
		return ""
	}
	switch {
	case read == text, amountName.MatchString(name) && json.Valid([]byte(text)):
		return ""
	case secretName.MatchString(name):
		return "YAML reads this value as a number, and writes it with other digits; put it in quotes"
	case octal.MatchString(text):
		return fmt.Sprintf("%s is read as the octal number %s; write the number that you mean with no 0 before it, or %q, with the quotes, for text", text, read, text)
	}
	return fmt.Sprintf("%s is read as the number %s; write that, or %q, with the quotes, for text", text, read, text)
}

// LintNumbers is the part of Lint that holds whoever renders the files.
func (f Files) LintNumbers() []string {
	var l linter
	for name, data := range f {
		if strings.HasSuffix(name, extension) && name != instanceVars {
			l.checkNumbers(name, "", firstDocument(data))
		}
	}
	return l.lines()
}

// checkNumbers looks at n, which is the value of the key name. It leaves to checkVersions what that has seen.
func (l *linter) checkNumbers(file, name string, n *yamlv3.Node) {
	if n.Kind == yamlv3.MappingNode {
		for pair := range slices.Chunk(n.Content, 2) {
			l.checkNumbers(file, nameOfValue(n, pair[0].Value), pair[1])
		}
		return
	}
	for _, item := range n.Content {
		l.checkNumbers(file, name, item)
	}
	if !isPlain(n) || slices.ContainsFunc(versionPaths, func(path string) bool { return l.seen[visit{n, path}] }) {
		return
	}
	if problem := MisreadNumber(name, n.Value); problem != "" {
		l.warn(file, n.Line, "%s", problem)
	}
}

// nameOfValue returns a map's key, but for the value of an operation its path.
func nameOfValue(object *yamlv3.Node, key string) string {
	for pair := range slices.Chunk(object.Content, 2) {
		if key == "value" && pair[0].Value == "path" {
			return pair[1].Value
		}
	}
	return key
}
