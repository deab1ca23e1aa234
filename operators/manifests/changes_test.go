package manifests

import (
	"strings"
	"testing"
)

func TestChanges(t *testing.T) {
	for _, c := range []struct{ name, before, after, want string }{
		{"only the layout", "a: 1\nb: [x]", "{b: [x], a: 1}", ""},
		{"the marker", "coab_completion_marker: {epoq: 1}", "coab_completion_marker: {epoq: 2}", ""},
		{"a number that becomes a text", "a: 1", "a: '1'", `- /a: 1; + /a: "1"`},
		{"a new document", "", "a: {b: x, c: []}", "+ /a/b: x; + /a/c: []"},
		{"a removed document", `{"a":"x"}`, "", `- /a: "x"`},
		{"a null that is added", "a: 1", "{a: 1, b: ~}", "+ /b: null"},
		{"an empty map that is filled", "a: {}", "a: {b: 1}", "- /a: {}; + /a/b: 1"},
		{"a map that becomes a list", "a: {b: 1}", "a: [x]", "+ /a/-: x; - /a/b: 1"},
		{"a scalar in front of others", "azs: [z1, z2]", "azs: [z0, z1, z2]", "+ /azs/-: z0"},
		{"a named item in front of others", "l: [{name: a}]", "l: [{name: b}, {name: a}]", "+ /l/name=b/name: b"},
		{"a name with a variable", "l: [{name: ((x)), v: 1}]", "l: [{name: ((x)), v: 2}]", "- /l/name=((x))/v: 1; + /l/name=((x))/v: 2"},
		{"items with one name", "l: [{name: a}, {name: a, v: 1}]", "l: [{name: a}, {name: a}]", "- /l/1/v: 1"},
		{"items that change places", "l: [{name: a}, {name: b}]", "l: [{name: b}, {name: a}]", "- /l: in the order name=a, name=b; + /l: in the order name=b, name=a"},
		{"one line of a text", `t: "a\nb\nc"`, `t: "a\nB\nc"`, "- /t| b; + /t| B"},
		{"a control character", "t: a", `t: "\e[2J"`, `- /t: a; + /t: "\x1b[2J"`},
	} {
		lines, err := Changes([]byte(c.before), []byte(c.after))
		if got := strings.Join(lines, "; "); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v", c.name, got, err)
		}
	}
}

func TestChangesOfFiles(t *testing.T) {
	before, after := texts{"a.yml": "x\ny\n", "gone.yml": "z"}.files(), texts{"a.yml": "x\nY\n", "new.yml": "z"}.files()
	if got := strings.Join(FileChanges(before, after), "; "); got != "- a.yml| y; + a.yml| Y; - gone.yml| z; + new.yml| z" {
		t.Errorf("got %q", got)
	}
}

func TestAnItemWhoseNameIsFilledInIsStillCompared(t *testing.T) {
	source, held := []byte("l: [{name: ((x)), v: 1}]"), []byte("l: [{name: a, v: 1}]")
	if found := Drift(source, held); len(found) > 0 || !FillsIn(source, held) {
		t.Errorf("drift %v, or the filled name is not found", found)
	}
}
