package manifests_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/manifests"
)

func inCredHub(name string) (json.RawMessage, error) {
	value, found := map[string]string{
		"/odb/s/d/admin": `"odb-secret"`, "/odb/s/d/login": `{"user":"root","pin":"odb-pin"}`, "kept": `"a:b"`,
	}[name]
	if !found {
		return nil, fmt.Errorf("CredHub lacks %s", name)
	}
	return json.RawMessage(value), nil
}

// describeMatch spells all of a match in one line.
func describeMatch(m manifests.Match) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(m.Parameters)) {
		p := m.Parameters[name]
		parts = append(parts, name+"="+string(p.Value)+map[bool]string{true: " (secret)"}[p.FromCredHub])
	}
	for _, name := range slices.Sorted(maps.Keys(m.Variables)) {
		for _, field := range slices.Sorted(maps.Keys(m.Variables[name].Fields)) {
			parts = append(parts, fmt.Sprintf("%s:%s.%s=%s", m.Variables[name].Type, name, field, m.Variables[name].Fields[field]))
		}
	}
	return strings.Join(append(parts, m.Differences...), "; ")
}

func TestMatchRunning(t *testing.T) {
	const pw = "\nvariables: [{name: pw, type: password}]"
	for _, c := range []struct{ model, running, want string }{
		{"{name: d, features: {}, update: {canaries: 1}, coab_completion_marker: {a: ((parameters))}}", "{update: {canaries: 4}, name: d, properties: {}}", ""},
		{"releases: [{name: a, url: u}, {name: b}]", "releases: [{name: b}, {name: a}]", ""},
		{"properties: {a: ((kept))}", "properties: {a: ((kept))}", ""},
		{"properties: {a: odb-secret}", "properties: {a: ((/odb/s/d/admin))}", ""},
		{"properties: {a: ((parameters.m)), b: ((parameters.deep.list))}", "properties: {a: 5, b: [x]}", `parameters.deep.list=["x"]; parameters.m=5`},
		{"properties: {a: ((parameters.p))}", "properties: {a: ((/odb/s/d/admin))}", `parameters.p="odb-secret" (secret)`},
		{"properties: {a: ((pw))}" + pw, "properties: {a: clear-secret}", `password:pw.="clear-secret"`},
		{"properties: {a: ((pw))}" + pw, "properties: {a: ((/odb/s/d/admin))}", `password:pw.="odb-secret"`},
		{"properties: {a: {user: root, pin: ((pw))}}" + pw, "properties: {a: ((/odb/s/d/login))}", `password:pw.="odb-pin"`},
		{"properties: {a: ((u.username)), b: ((u.password))}\nvariables: [{name: u, type: user}]", "properties: {a: me, b: ((/odb/s/d/login.pin))}", `user:u.password="odb-pin"; user:u.username="me"`},
		{"properties: {a: '((kept)):((pw)):((parameters.db))', b: ((pw))}" + pw, "properties: {a: '((kept)):c:d:e:f', b: 'c:d'}", `parameters.db="e:f" (secret); password:pw.="c:d"`},

		{"properties: {a: '((x)):((z))'}", "properties: {a: 'clear:secret:too'}", "/properties/a does not tell where each of ((x)), ((z)) ends"},
		{"properties: {a: ((pw)), b: ((pw))}" + pw, "properties: {a: one, b: two}", `password:pw.="one"; ((pw)) would need one value at /properties/a and another at /properties/b`},
		{"properties: {a: 1, b: x, c: [], d: 'p((pw))'}", "properties: {a: 4711, b: clear-secret, d: secret, e: secret}",
			"/properties/a has another value there; /properties/b has another value there; /properties/c is only in the model; /properties/e is only there; /properties/d has another value there"},
		{"properties: {users: [{name: a}]}", "properties: {users: [{name: a}, {name: secret}]}", "/properties/users/1 is only there"},
		{"a: x", "a: ((/odb/s/d/admin))", "/a has another value there"},
		{"a: {user: x, pin: z}", "a: ((/odb/s/d/login))", "/a/pin has another value there; /a/user has another value there"},
		{"instance_groups: [{name: g, instances: 1, vm_type: '2'}]", "instance_groups: [{name: g, instances: 3, vm_type: 2}]",
			"/instance_groups/name=g/instances is 3 there and 1 in the model; /instance_groups/name=g/vm_type is an integer there and a string in the model"},
		{"jobs: [{name: a}, {name: b}]", "jobs: [{name: b}, {name: a}]", "/jobs has another order there"},
		{"{name: d, tags: {a: b}}", "name: d", "/tags is only in the model"},
		{"variables: [{name: c, options: {is_ca: true}}]", "variables: [{name: c, options: {is_ca: false}}]", "/variables/name=c/options/is_ca has another value there"},
		{"properties: {a: ((pw))}\nvariables: [{name: pw, type: password, update_mode: converge}]", "properties: {a: x}",
			"password:pw.=\"x\"; the director would generate ((pw)) anew: give it `update_mode: no-overwrite` in the model"},
		{"name: d\nsize: 1.0e+06", "name: d\nsize: 1e+06", "line 2 there has a value that the director and the bosh CLI read differently, such as 1e+06 or 1,000: deploy it in quotes first"},
	} {
		m, err := manifests.MatchRunning([]byte(c.model), []byte(c.running), inCredHub)
		if got := describeMatch(m); err != nil || got != c.want {
			t.Errorf("the model %s\nand the manifest %s\n got %s (%v)\nwant %s", c.model, c.running, got, err, c.want)
		}
	}
}

func TestMatchRunningFailsOnWhatItCannotRead(t *testing.T) {
	for _, running := range []string{"a: ((/odb/s/d/lost))", "a: ((/odb/s/d/login.lost))", "a: [clear-secret", "a: *clear-secret"} {
		if _, err := manifests.MatchRunning([]byte("a: ((pw))"), []byte(running), inCredHub); err == nil || strings.Contains(err.Error(), "clear-secret") {
			t.Errorf("%s: got %v", running, err)
		}
	}
}
