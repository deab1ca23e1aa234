package manifests

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/cppforlife/go-patch/patch"
)

const (
	markerKey  = "coab_completion_marker"
	markerFile = "insert-coab-epoq-operators.yml"
)

// WithMarker adds insert-coab-epoq-operators.yml, unless an ops file already
// sets /coab_completion_marker or a key beneath it. The new file sets the marker
// to a map with one entry `key: ((key))` for each of keys, the top-level keys of
// coab-vars.yml, so that the marker equals coab-vars.yml under any pipeline that
// applies ops files.
//
// Plan variants do not count until ForPlan has put them in place. Nor does an
// ops file that cannot be parsed: Render reports it.
func (f Files) WithMarker(keys []string) Files {
	out := f.clone()
	for _, name := range f.named(opsSuffix, "") {
		if ops, err := readOps(name, f[name]); err == nil && slices.ContainsFunc(ops, setsMarker) {
			return out
		}
	}
	text := fmt.Appendf(nil, `# Written by Epoq. Copies %s into the manifest, so that the deployed
# manifest shows which request it fulfils.
- type: replace
  path: /%s?
  value:`, instanceVars, markerKey)
	if len(keys) == 0 {
		text = append(text, " {}"...)
	}
	for _, key := range keys {
		if isWord(key) {
			text = fmt.Appendf(text, "\n    %s: ((%s))", key, key)
		} else {
			text = fmt.Appendf(text, "\n    %q: %q", key, "(("+key+"))")
		}
	}
	out[markerFile] = append(text, '\n')
	return out
}

func setsMarker(op operation) bool {
	replace, ok := op.Op.(patch.ReplaceOp)
	if !ok || len(replace.Path.Tokens()) < 2 {
		return false
	}
	first, ok := replace.Path.Tokens()[1].(patch.KeyToken)
	return ok && first.Key == markerKey
}

var wordPattern = regexp.MustCompile(`^\w+$`)

// isWord reports whether s can be written as a key without quotes.
func isWord(s string) bool {
	return wordPattern.MatchString(s) && plainValue(s) == s
}
