package deployed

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

// FromCredHub lists the variables of the credentials and the database that are neither in coab-vars.yml nor supplied.
func FromCredHub(svc *service.Service, supplied map[string]any) (names []string) {
	for _, name := range svc.BindingVariables() {
		first, _, _ := strings.Cut(name, ".")
		if _, known := supplied[first]; !known && !service.FromBroker(first) {
			names = append(names, first)
		}
	}
	return names
}

// Supplied returns the variables of the credentials and the database that a model gives a record's plan, and dns_name.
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

// Secrets lists the variables that a bind reads from CredHub.
func (i Instance) Secrets() ([]string, error) {
	if i.HasAdapter() {
		return i.manifestSecrets()
	}
	supplied, err := i.supplied(i.Running(i.View.Now))
	return FromCredHub(i.Service, supplied), err
}

// supplied is Supplied for the values that the instance runs with.
func (i Instance) supplied(current record.Values) (map[string]any, error) {
	rec := *i.Record
	rec.Desired = current
	// A frozen version is read in any case: if that fails, another version's template has stood in for its own.
	if rec.Hosted() || current.Frozen == "" && len(FromCredHub(i.Service, nil)) == 0 {
		return map[string]any{}, nil
	}
	model, err := i.View.Reader.Model(i.View.Templates, i.View.Models, i.View.ServiceOf(i.Record), current)
	if err != nil {
		return nil, err
	}
	return Supplied(i.Service, model, &rec)
}
