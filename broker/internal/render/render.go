// Package render makes an instance's files from its model and its record, proves
// that they give the right manifest, and tells how two manifests differ and what a
// change would destroy.
package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// Files returns what a record's plan gets from its model, before coab-vars.yml and the marker.
func Files(model *templates.Model, rec *record.Record) manifests.Files {
	files := manifests.Files(model.Template()).ForPlan(rec.Desired.PlanID)
	maps.Copy(files, model.OwnVars(rec))
	return files
}

// A blamed error has the names of the operator's files in place of the conventional ones.
type blamed struct {
	text  string
	cause error
}

func (b blamed) Error() string { return b.text }
func (b blamed) Unwrap() error { return b.cause }

// blame puts an error about a plan's files into the operator's terms.
func blame(model *templates.Model, planID string, err error) error {
	return fmt.Errorf("%s, plan %s: %w", model.Dir, planID, blamed{model.AsWritten(err.Error()), err})
}

// Prepare returns the top of an instance's template directory. Unless the deployer renders
// for itself, it also proves that the files give the right manifest, and returns that.
func Prepare(model *templates.Model, rec *record.Record, deployer lifecycle.Deployer) (manifests.Files, []byte, error) {
	coa := deployer.RendersForItself()
	vars, keys, err := rec.Vars(params.Rules{COA: coa}.Safe)
	if err != nil {
		return nil, nil, err
	}
	files := Files(model, rec)
	files[record.VarsFile] = vars
	files = files.WithMarker(keys)
	switch {
	case coa && rec.Desired.Linked != "":
		return files, nil, nil
	case coa || model.Dangling != nil:
		return files, nil, model.Dangling
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "-tpl.yml") || slices.Contains([]string{"post-generate.sh", "pre-deploy.sh", "post-deploy.sh"}, name) {
			return nil, nil, fmt.Errorf("%s/%s needs spruce or a hook runner, which only COA has: set pipeline.kind to coa, or use ops files and errands instead", model.Dir, name)
		}
	}
	manifest, err := files.Render(model.Manifest)
	if err == nil {
		err = completion.Verify(manifest, rec.Deployment, rec.Desired.Epoq)
	}
	if err != nil {
		return nil, nil, blame(model, rec.Desired.PlanID, err)
	}
	return files, manifest, nil
}

// ParameterAtFault reports whether rendering failed on a tenant's parameter.
func ParameterAtFault(err error) (name, problem string, ok bool) {
	variable, ok := errors.AsType[*manifests.VariableError](err)
	if !ok || !strings.HasPrefix(variable.Name, "parameters.") {
		return "", "", false
	}
	return variable.Name, variable.Problem, true
}
