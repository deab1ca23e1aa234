package manifests

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// texts are Files that are easier to write down.
type texts map[string]string

func (t texts) files() Files {
	files := Files{}
	for name, text := range t {
		files[name] = []byte(text)
	}
	return files
}

func TestForPlan(t *testing.T) {
	given := texts{
		"m.yml": "any", "m_big.yml": "big manifest",
		"m-vars.yml": "any", "m-vars_big.yml": "big vars", "m-vars_tiny.yml": "tiny vars",
		"x-operators_big.yml": "big ops",
		"coab-vars.yml":       "desired", "coab-vars_big.yml": "impostor",
		"r_big.yml": "instance big", "r_big_big.yml": "its variant",
		"run_big.sh": "script",
	}
	want := maps.Clone(given)
	maps.Copy(want, texts{
		"m.yml": "big manifest", "m-vars.yml": "big vars", "x-operators.yml": "big ops",
		"r_big.yml": "its variant", "r.yml": "its variant",
	})
	files := given.files()
	once := files.ForPlan("big")
	for what, diff := range map[string]string{
		"result":       cmp.Diff(want.files(), once),
		"second time":  cmp.Diff(once, once.ForPlan("big")),
		"receiver":     cmp.Diff(given.files(), files),
		"unknown plan": cmp.Diff(files, files.ForPlan("other")),
	} {
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
}

func TestWithMarkerLeavesAModelsOwnMarker(t *testing.T) {
	for ops, added := range map[string]bool{
		"- {type: replace, path: /coab_completion_marker, value: x}":          false,
		"- {type: replace, path: '/coab_completion_marker?', value: x}":       false,
		"- {type: replace, path: '/coab_completion_marker?/epoq', value: x}":  false,
		"- {type: replace, path: '/coab_completion_marker_2?', value: x}":     true,
		"- {type: replace, path: /tags/coab_completion_marker, value: x}":     true,
		"- {type: replace, path: '', value: x}":                               true,
		"- {type: remove, path: '/coab_completion_marker?'}":                  true,
		"# - {type: replace, path: /coab_completion_marker, value: x}":        true,
		"- {type: replace, path: /coab_completion_marker, value: [unfinished": true,
	} {
		files := texts{"a-operators.yml": ops}.files()
		if _, got := files.WithMarker([]string{"epoq"})[markerFile]; got != added || len(files) != 1 {
			t.Errorf("%s: added = %v, want %v; the receiver has %d files", ops, got, added, len(files))
		}
	}
}

func TestWithMarkerCopiesTheKeys(t *testing.T) {
	files := texts{"m.yml": "name: m", instanceVars: `{epoq: "2.10", "on": {}, a-b: [1]}`}.files()
	for keys, want := range map[string]string{
		"epoq on a-b": "coab_completion_marker:\n  a-b:\n  - 1\n  epoq: \"2.10\"\n  \"on\": {}\nname: m\n",
		"":            "coab_completion_marker: {}\nname: m\n",
	} {
		if got, err := files.WithMarker(strings.Fields(keys)).Render("m.yml"); string(got) != want {
			t.Errorf("keys %q: got %q, %v; want %q", keys, got, err, want)
		}
	}
}
