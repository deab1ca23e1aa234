package templates

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

// updated is an instance in the middle of an update.
func updated(t testing.TB) *Record {
	r := newRecord("7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21")
	r.Platform, r.Organization, r.Space = "cloudfoundry", "o1", "s1"
	r.Deployed = Values{Epoq: epoq("2.1798180000"), PlanID: "small", Version: "1.0.0", Name: "orders", Parameters: object(t, `{"cacheSizeMb":10}`)}
	r.Desired = Values{Epoq: epoq("3.1798190000"), PlanID: "large", Version: "1.1.0", Name: "orders db (prod)", User: "u1", Parameters: object(t, `{"cacheSizeMb":20}`)}
	return r
}

func golden(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	ok(t, err)
	return string(data)
}

func TestVarsOfAnUpdate(t *testing.T) {
	data, keys, err := updated(t).Vars(asIs)
	ok(t, err)
	equal(t, golden(t, VarsFile), string(data))
	equal(t, slices.DeleteFunc(VarsKeys(), func(key string) bool { return key == "parent" }), keys)
}

func TestVarsOfACreateWithNothingOptional(t *testing.T) {
	data, keys, err := newRecord("1").Vars(func(string) string { return "safe" })
	ok(t, err)
	equal(t, VarsKeys()[:7], keys)
	if text := string(data); strings.Count(text, `"safe"`) != 5 || !strings.HasSuffix(text, "\nparameters: {}\n") {
		t.Errorf("got\n%s", text)
	}
}

func TestVarsHaveTheWordDeploymentNameOnce(t *testing.T) {
	r := updated(t)
	r.Desired.Name, r.Deployed.Name = "deployment_name", "deployment_name"
	r.Desired.Parameters = object(t, `{"deployment_name":["\\deployment_name: x"]}`)
	data, _, err := r.Vars(asIs)
	ok(t, err)
	equal(t, 1, strings.Count(string(data), "deployment_name"))
	var vars struct{ Parameters map[string]any }
	ok(t, yaml.Unmarshal(data, &vars))
	equal(t, r.Desired.Parameters, vars.Parameters)
}

func TestMarked(t *testing.T) {
	fallback := Values{PlanID: "p", Version: "9.0.0", Frozen: "f", Name: "n", Parameters: object(t, `{"a":1}`), Given: map[string]any{}}
	marked := func(manifest string) (Values, error) {
		return NewReader("d", nil).Marked(tree{"d/r_1/r_1.yml": manifest}.fs(), "r_1", fallback)
	}
	full := updated(t).Desired
	full.Frozen, full.User = "f", ""
	bare := fallback
	bare.Epoq = full.Epoq
	whole := "coab_completion_marker:" + strings.ReplaceAll(strings.TrimPrefix(golden(t, VarsFile), "---"), "\n", "\r\n  ")
	for manifest, want := range map[string]Values{
		whole: full,
		whole + "\nlarge: " + strings.Repeat("x", 1<<20):                                       full,
		"other: [.inf, 0755, !binary aGk=, {a: 1, a: 2}]\n" + whole + "\n---\nlater: document": full,
		"coab_completion_marker: {epoq: '3.1798190000', plan_id: null, context: {}}":           bare,
	} {
		got, err := marked(manifest)
		ok(t, err)
		equal(t, want, got)
	}
	for marker, want := range map[string]string{
		"{parameters: hunter2}":           "not shaped like coab-vars.yml",
		"{parameters: {a: [.nan]}}":       "JSON cannot hold",
		"{parameters: {a: {1: hunter2}}}": "JSON cannot hold",
		"{epoq: x}":                       "is not an epoq",
	} {
		_, err := marked("coab_completion_marker: " + marker)
		says(t, err, "d/r_1/r_1.yml")
		says(t, err, want)
	}
}
