package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators"
	"github.com/epoq-broker/epoq/templates"
)

// A setupError is a mistake in a model, a service file or the configuration,
// which stops a request through no fault of the tenant's.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// place returns the edits that replace i's desired state with record's. It
// refuses a state that is over a limit or that no pipeline could deploy.
func (b *Broker) place(v view, i lifecycle.Instance, record *templates.Record, service *templates.Service) (templates.Edits, error) {
	fleet := func() ([]lifecycle.Instance, error) { return b.fleet(v) }
	if err := lifecycle.Admit(i, record, service, fleet, v.now); err != nil {
		return templates.Edits{}, err
	}
	if record.Last().Nested {
		if _, err := b.nestedClient(v, record); err != nil {
			return templates.Edits{}, err
		}
	}
	var edits templates.Edits
	var err error
	if record.Hosted() {
		err = edits.PutRecord(record)
	} else {
		edits, err = b.placeTemplates(v, record, service)
	}
	if i.Record != nil && record.Last().Kind == templates.Create {
		edits.Forget(record.InstanceID) // the bindings and runs of an earlier life
	}
	return edits, err
}

func (b *Broker) placeTemplates(v view, record *templates.Record, service *templates.Service) (templates.Edits, error) {
	model, err := b.reader.Model(v.templates, v.models, service, record.Desired)
	if err != nil {
		return templates.Edits{}, setupError{err}
	}
	files, err := b.proven.template(model, record, b.rules.COA)
	if name, problem, ok := parameterAtFault(err); ok {
		return templates.Edits{}, lifecycle.Invalid(fmt.Errorf("%s %s", name, problem))
	} else if err != nil {
		return templates.Edits{}, setupError{err}
	}
	edits, err := b.reader.Place(v.templates, record, model, files)
	if err != nil {
		return edits, setupError{err}
	}
	return edits, nil
}

// prepare returns the top of an instance's template directory. Unless COA is to
// render it, it also proves that the files give the right manifest, and returns that.
func prepare(model *templates.Model, record *templates.Record, coa bool) (operators.Files, []byte, error) {
	vars, keys, err := record.Vars(params.Rules{COA: coa}.Safe)
	if err != nil {
		return nil, nil, err
	}
	files := operators.Files(model.Template())
	files[templates.VarsFile] = vars
	files = files.ForPlan(record.Desired.PlanID).WithMarker(keys)
	switch {
	case coa && record.Desired.Linked != "":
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
		err = completion.Verify(manifest, record.Deployment, record.Desired.Epoq)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s, plan %s: %w", model.Dir, record.Desired.PlanID, err)
	}
	return files, manifest, nil
}

// parameterAtFault reports whether rendering failed on a tenant's parameter.
func parameterAtFault(err error) (name, problem string, ok bool) {
	var variable *operators.VariableError
	if !errors.As(err, &variable) || !strings.HasPrefix(variable.Name, "parameters.") {
		return "", "", false
	}
	return variable.Name, variable.Problem, true
}
