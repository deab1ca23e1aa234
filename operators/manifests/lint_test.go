package manifests

import (
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	for name, c := range map[string]struct {
		files  texts
		linked bool
		want   []string // how each warning begins
	}{
		"latest": {files: texts{
			"m.yml":     "stemcells:\n- version: 1.latest\nreleases:\n- version: latest\n- version: '1.20'\nother: [version: latest]",
			"m_big.yml": "stemcells: [version: ((line)).latest]",
		}, want: []string{`m.yml:2: stemcell version "1.latest"`, `m.yml:4: release version "latest"`, "m_big.yml:1: stemcell"}},
		"latest in a linked model": {files: texts{"m.yml": "releases: [version: latest]"}, linked: true},
		"numbers": {files: texts{
			"m.yml": "base: &b {version: 1.20}\nstemcells: [{<<: *b}, *b]\nreleases:\n- version: 12\n- {version: 1.2.0, stemcell: {version: 1.5}}",
		}, linked: true, want: []string{
			`m.yml:1: stemcell version 1.20 is read as the number 1.2; write "1.20"`, "m.yml:4: release version 12 ", "m.yml:5: stemcell version 1.5 ",
		}},
		"ops": {files: texts{"a-operators_big.yml": `- {type: replace, path: /stemcells/alias=default/version, value: 1.20}
- {type: replace, path: /releases/-, value: {name: a, version: latest}}
- {type: replace, path: "/releases?", value: [version: 3.0]}
- {type: test, path: /releases/0/version, value: latest}
- {type: replace, path: "/tags?/version", value: 1.20}`,
		}, want: []string{"a-operators_big.yml:1: stemcell", "a-operators_big.yml:2: release", "a-operators_big.yml:3: release", "a-operators_big.yml:5: 1.20 is read"}},
		"vars": {files: texts{
			"m.yml":          "stemcells: [version: ((os.version))]\nreleases: [((release)), version: ((loop))]",
			"m-vars.yml":     "ratio: 1.20\nos:\n  version: 1.20\nloop: ((loop))",
			"m-vars_big.yml": "os.version: latest\nrelease: {version: 2.0}",
		}, want: []string{"m-vars.yml:3: stemcell", "m-vars_big.yml:1: stemcell", "m-vars_big.yml:2: release"}},
		"reserved": {files: texts{
			"m-vars.yml":  "a: {epoq: 1}\nplan_id: x\nparameters.size: 1",
			instanceVars:  "plan_id: x",
			"unknown.yml": "plan_id: x\nplan_id: y",
		}, want: []string{`m-vars.yml:2: variable "plan_id"`, `m-vars.yml:3: variable "parameters.size"`}},
		"documents": {files: texts{
			"m.yml": "---\na: 1\n---\nb: 2", "a-vars.yml": "---\na: 1\n---\n", "b-vars.yml": "a: 1\n---\nb: c: d",
		}, want: []string{"b-vars.yml:3: only the first", "m.yml:4: only the first"}},
		"duplicates": {files: texts{
			"m.yml": "a: &a {b: 1}\nc:\n  <<: *a\n  b: 2\n  yes: 1\n  on: 2\n'a': 3", "a-vars.yml": "yes: 1\non: 2",
		}, want: []string{`m.yml:6: key "on" repeats the one on line 5`, `m.yml:7: key "a" repeats the one on line 1`}},
		"unreadable": {files: texts{"m.yml": "releases: &a [{<<: *a}]", "a-operators.yml": "{a: b}", "b-operators.yml": "[1, {}]", "a-vars.yml": "[", "b-vars.yml": "[1]"}},
	} {
		got := c.files.files().Lint("m.yml", !c.linked, instanceKeys)
		matches := len(got) == len(c.want)
		for i := 0; matches && i < len(got); i++ {
			matches = strings.HasPrefix(got[i], c.want[i])
		}
		if !matches {
			t.Errorf("%s: got\n%s\nwant\n%s", name, strings.Join(got, "\n"), strings.Join(c.want, "\n"))
		}
	}
}
