package render

import (
	"encoding/json"

	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// WithOpenParameters returns a record's manifest in which each ((parameters.x)) is left as the model has it.
func WithOpenParameters(model *templates.Model, rec *record.Record) ([]byte, error) {
	variables := rec.Variables(rec.Desired)
	delete(variables, "parameters")
	vars, err := json.Marshal(variables)
	if err != nil {
		return nil, err
	}
	files := Files(model, rec)
	files[record.VarsFile] = vars
	manifest, err := files.Render(model.Manifest)
	if err != nil {
		return nil, blame(model, rec.Desired.PlanID, err)
	}
	return manifest, model.Dangling
}
