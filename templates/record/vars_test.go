package record_test

import (
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestVarsOfAnUpdate(t *testing.T) {
	data, keys, err := fixture.Updated(t).Vars(fixture.AsIs)
	fixture.OK(t, err)
	fixture.Equal(t, fixture.Golden(t, record.VarsFile), string(data))
	fixture.Equal(t, slices.DeleteFunc(record.VarsKeys(), func(key string) bool { return key == "parent" }), keys)
}

func TestVarsOfACreateWithNothingOptional(t *testing.T) {
	data, keys, err := fixture.NewRecord("1").Vars(func(string) string { return "safe" })
	fixture.OK(t, err)
	fixture.Equal(t, record.VarsKeys()[:7], keys)
	if text := string(data); strings.Count(text, `"safe"`) != 5 || !strings.HasSuffix(text, "\nparameters: {}\n") {
		t.Errorf("got\n%s", text)
	}
}

func TestVarsHaveTheWordDeploymentNameOnce(t *testing.T) {
	r := fixture.Updated(t)
	r.Desired.Name, r.History[0].Name = "deployment_name", "deployment_name"
	r.Desired.Parameters = fixture.Object(t, `{"deployment_name":["\\deployment_name: x"]}`)
	data, _, err := r.Vars(fixture.AsIs)
	fixture.OK(t, err)
	fixture.Equal(t, 1, strings.Count(string(data), "deployment_name"))
	var vars struct{ Parameters map[string]any }
	fixture.OK(t, yaml.Unmarshal(data, &vars))
	fixture.Equal(t, r.Desired.Parameters, vars.Parameters)
}
