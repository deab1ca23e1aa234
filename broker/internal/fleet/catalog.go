package fleet

import (
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Catalog returns the services of a view, and logs their problems once.
func (v View) Catalog() (*service.Catalog, error) {
	catalog, err := v.Reader.Catalog(v.Models)
	if err == nil && v.fleet.announced.Swap(catalog) != catalog {
		for _, problem := range catalog.Problems {
			v.fleet.Log.Error("a service file is not in force", "problem", problem, "catalog_available", !catalog.Incomplete)
		}
	}
	return catalog, err
}

// Service returns the service with a catalog id, or a refusal.
func (v View) Service(id string) (*service.Service, error) {
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	svc, err := lifecycle.Service(catalog, id)
	return v.Reader.WithVersions(v.Templates, svc), err
}

// ServiceOf returns a record's service, or nil when that is broken or gone.
func (v View) ServiceOf(rec *record.Record) *service.Service {
	if rec == nil {
		return nil
	}
	svc, _ := v.Service(rec.ServiceID) // the caller goes by the record instead
	return svc
}

// ServiceNamed returns the service of a file's name, or nil when that is broken or gone.
func (v View) ServiceNamed(name string) *service.Service {
	catalog, err := v.Catalog()
	if err != nil {
		return nil
	}
	return v.Reader.WithVersions(v.Templates, catalog.Named(name))
}
