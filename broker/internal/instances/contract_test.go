package instances_test

import (
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestThePublishedSchemaFitsWhatIsWritten(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("a")
	schema, err := jsonschema.NewCompiler().Compile("../../../docs/coab-vars.schema.json")
	r.Must(err)
	validate := func(text string) error {
		var vars map[string]any
		r.Must(yaml.Unmarshal([]byte(text), &vars))
		return schema.Validate(vars)
	}
	r.WithChildren(brokertest.OwnDeployment) // which has no version
	r.Ready("i1", `"context":null`)
	created := r.Vars("i1")
	r.Finish("i1", r.Patch("i1", brokertest.Plan("large"), brokertest.Parameters(`{"a":[1,{"b":null}]}`)))
	r.Finish("child", r.PutChild("child", "i1"))
	patchChild(r, "child", `{"size":2}`).Token()
	for _, text := range []string{created, r.Vars("i1"), r.Vars("child")} {
		if err := validate(text); err != nil {
			t.Errorf("%v:\n%s", err, text)
		}
	}
	if validate(strings.Replace(created, `epoq: "`, `epoq: 1.5 #`, 1)) == nil || validate(created+"other: 1\n") == nil {
		t.Error("the schema accepts an unquoted epoq, or an unknown key")
	}
}
