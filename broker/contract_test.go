package broker

import (
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

func TestThePublishedSchemaFitsWhatIsWritten(t *testing.T) {
	r := newWorld(t).idle()
	schema, err := jsonschema.NewCompiler().Compile("../docs/coab-vars.schema.json")
	r.must(err)
	validate := func(text string) error {
		var vars map[string]any
		r.must(yaml.Unmarshal([]byte(text), &vars))
		return schema.Validate(vars)
	}
	r.withChildren(ownDeployment) // which has no version
	r.ready("i1", `"context":null`)
	created := r.vars("i1")
	r.finish("i1", r.patch("i1", plan("large"), parameters(`{"a":[1,{"b":null}]}`)))
	r.finish("child", r.putChild("child", "i1"))
	r.patchChild("child", `{"size":2}`).token()
	for _, text := range []string{created, r.vars("i1"), r.vars("child")} {
		if err := validate(text); err != nil {
			t.Errorf("%v:\n%s", err, text)
		}
	}
	if validate(strings.Replace(created, `epoq: "`, `epoq: 1.5 #`, 1)) == nil || validate(created+"other: 1\n") == nil {
		t.Error("the schema accepts an unquoted epoq, or an unknown key")
	}
}
