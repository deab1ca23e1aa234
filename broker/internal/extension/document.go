package extension

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// Document returns an extension's OpenAPI document.
func Document(models fs.FS, svc *service.Service, e *service.Extension) (*openapi.Document, error) {
	if e.Proxy == nil {
		return openapi.OfRuns(e.Transfer)
	}
	var document *openapi.Document
	data, err := fs.ReadFile(models, e.Proxy.OpenAPI)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("does not exist; its path starts at the top of the templates repository")
	} else if err == nil {
		document, err = openapi.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the extension %s: %s %w", svc.Name, e.Name(), e.Proxy.OpenAPI, err)
	}
	return document, nil
}

// Published returns the OpenAPI document of a service's extension, as JSON for tenants.
func Published(v fleet.View, serviceName, name string) ([]byte, error) {
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	if svc := catalog.Named(serviceName); svc != nil && svc.Extension(name) != nil && len(svc.OfferedTo(v.Caller.Platform).Catalog.Plans) > 0 {
		e := svc.Extension(name)
		document, err := Document(v.Models, svc, e)
		if err != nil {
			return nil, err
		}
		return document.Publish(e.Name(), e.Description)
	}
	if catalog.Incomplete {
		return nil, errCatalogIncomplete
	}
	return nil, v.UnlessStale(lifecycle.Refuse(lifecycle.NotFound, "There is no such extension."))
}
