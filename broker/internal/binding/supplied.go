package binding

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"

	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// FromCredHub lists the variables of a credentials template that are neither in coab-vars.yml nor supplied.
func FromCredHub(svc *service.Service, supplied map[string]any) (names []string) {
	for _, name := range svc.BindingVariables() {
		first, _, _ := strings.Cut(name, ".")
		if _, known := supplied[first]; !known && !service.FromBroker(first) {
			names = append(names, first)
		}
	}
	return names
}

// Supplied returns the variables of a credentials template that a model gives a record's plan, and dns_name.
func Supplied(svc *service.Service, model *templates.Model, rec *record.Record) (map[string]any, error) {
	supplied := map[string]any{record.DNSNameKey: rec.Names()[record.DNSNameKey]}
	files := render.Files(model, rec)
	for _, name := range FromCredHub(svc, nil) {
		data, err := files.Supplied(model.Manifest, name)
		if err != nil {
			return nil, err
		}
		if data == nil {
			continue
		}
		if bytes.Contains(data, []byte("((")) {
			return nil, fmt.Errorf("the value of ((%s)) has another variable in it, which is not filled in there; use that one directly", name)
		}
		var value any
		if err := params.Decode(data, &value); err != nil {
			return nil, err
		}
		supplied[name] = value
	}
	return supplied, nil
}

// supplied is Supplied for the values that the instance runs with.
func (t target) supplied(current record.Values) (map[string]any, error) {
	rec := *t.Record
	rec.Desired = current
	// A frozen version is read in any case: if that fails, another version's template has stood in for its own.
	if current.Frozen == "" && len(FromCredHub(t.service, nil)) == 0 {
		return map[string]any{}, nil
	}
	model, err := t.view.Reader.Model(t.view.Templates, t.view.Models, t.view.ServiceOf(t.Record), current)
	if err != nil {
		return nil, err
	}
	return Supplied(t.service, model, &rec)
}
