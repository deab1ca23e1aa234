package manifests

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestDrift(t *testing.T) {
	const ours = `name: a
stemcells: [{alias: default, os: jammy, version: 1.latest}]
releases: [{name: db, version: latest, url: "https://example.com/db.tgz"}]
instance_groups:
- name: db
  instances: 1
  persistent_disk: 10
  jobs:
  - {name: db, properties: {password: ((admin)), url: "db://((user))@host", mode: "on", note: old}}
  - {name: backup}
`
	for _, c := range []struct{ name, from, to, want string }{
		{"a resolved variable", "((admin))", "s3cret", ""},
		{"a variable resolved inside a text", "((user))", "ann", ""},
		{"a resolved release", "version: latest", `version: "7"`, ""},
		{"a resolved stemcell", "1.latest", `"1.20"`, ""},
		{"a release without its source", `, url: "https://example.com/db.tgz"`, "", ""},
		{"a text that Ruby leaves unquoted", `"on"`, "on", ""},
		{"an empty key", "{name: backup}", "{name: backup, properties: {}}", ""},
		{"another stemcell line", "1.latest", `"2.1"`, "/stemcells/alias=default/version is 2.1 there and 1.latest in git"},
		{"a larger disk", "disk: 10", "disk: 20", "/instance_groups/name=db/persistent_disk is 20 there and 10 in git"},
		{"a removed job", "  - {name: backup}\n", "", "/instance_groups/name=db/jobs/name=backup is absent there and present in git"},
		{"an added key", "name: a", "name: a\nupdate: {serial: false}", "/update is present there and absent in git"},
		{"a property, which may be a password", "note: old", "note: new", "/instance_groups/name=db/jobs/name=db/properties/note is a hidden text there and a hidden text in git"},
		{"the text around a variable", "((user))@host", "ann@other", "/instance_groups/name=db/jobs/name=db/properties/url is a hidden text there and a hidden text in git"},
	} {
		t.Run(c.name, func(t *testing.T) {
			theirs := strings.Replace(ours, c.from, c.to, 1)
			if got := fmt.Sprint(Drift([]byte(ours), []byte(theirs))); got != "["+c.want+"]" || theirs == ours {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAValueInThePlaceOfAVariableIsFound(t *testing.T) {
	const source = `{groups: [{name: a, env: ((tls)), url: "db://((user)):((password))@host"}, {name: b, disk: 1}]}`
	for manifest, want := range map[string]bool{
		source: false,
		`{groups: [{name: b, disk: 2}, {name: a, env: ((other))}]}`:  false,
		`{groups: [{name: a, env: {private_key: x}}]}`:               true,
		`{groups: [{name: b}, {name: a, url: "db://((user)):x@h"}]}`: true,
	} {
		if FillsIn([]byte(source), []byte(manifest)) != want {
			t.Errorf("FillsIn is not %t for %s", want, manifest)
		}
	}
}

func TestAPlaceOverlapsItselfWhetherItGoesByNameOrByIndex(t *testing.T) {
	held := []byte("groups: [{name: a, disk: 20}, {name: b, disk: 1}]")
	changed := Drift([]byte("groups: [{name: a, disk: 10}, {name: b, disk: 1}]"), held)[0]
	for next, want := range map[string]bool{
		"groups: [{name: a, disk: 10}, {name: b, disk: 1}, {name: ((x))}]": true,
		"groups: [{name: a, disk: 10}, {name: b, disk: 1}]":                true,
		"groups: [{name: a, disk: 20}, {name: b, disk: 2}]":                false,
		"groups: [{name: a, disk: 20, vm: x}, {name: b, disk: 1}]":         false,
	} {
		if got := slices.ContainsFunc(Drift([]byte(next), held), changed.Overlaps); got != want {
			t.Errorf("%s: got %t", next, got)
		}
	}
}
