// Package openapi reads the OpenAPI documents of extensions, and decides which
// requests a document allows. It does no I/O.
package openapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// Methods are those that an extension's operations may have.
var Methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

// A Document is a valid OpenAPI 3 document whose operations can all be forwarded.
type Document struct{ spec *openapi3.T }

// Each step of a path is a word or one whole parameter.
var pathTemplate = regexp.MustCompile(`^(/$|(/[\w~:@-][\w.~:@-]*|/\{[\w.-]+\})+$)`)

// Parse reads a document in YAML or JSON. It follows no reference to another file or host.
func Parse(data []byte) (*Document, error) {
	if len(data) > maxDocument {
		return nil, errors.New("is larger than the limit of 1 MiB")
	}
	spec, err := openapi3.NewLoader().LoadFromData(data)
	if err == nil {
		if err := checkReferences(spec); err != nil {
			return nil, err
		}
		err = spec.Validate(context.Background())
	}
	if err != nil {
		return nil, fmt.Errorf("is not a valid OpenAPI 3 document: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	d := &Document{spec}
	if len(d.Operations()) == 0 {
		return nil, errors.New("has no operation, so nothing could be called")
	}
	for path, item := range spec.Paths.Map() {
		if !pathTemplate.MatchString(path) {
			return nil, fmt.Errorf("has the path %s: each step must be a word or one whole {parameter}, with no slash at the end", path)
		}
		for method, operation := range item.Operations() {
			if !slices.Contains(Methods, method) {
				return nil, fmt.Errorf("has %s %s: only %s are forwarded", method, path, strings.Join(Methods, ", "))
			}
			for _, ref := range slices.Concat(item.Parameters, operation.Parameters) {
				if p := ref.Value; p.Required && p.In != openapi3.ParameterInPath && p.In != openapi3.ParameterInQuery {
					return nil, fmt.Errorf("requires the %s %s in %s %s: only the path, the query and the body are forwarded", p.In, p.Name, method, path)
				}
			}
		}
	}
	return d, nil
}

// Operations lists the operations as "METHOD /path".
func (d *Document) Operations() (operations []string) {
	paths := d.spec.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		for _, method := range slices.Sorted(maps.Keys(paths[path].Operations())) {
			operations = append(operations, method+" "+path)
		}
	}
	return operations
}

// Publish returns the document as JSON for the platform, with the broker's
// address and login in place of the nested broker's. It changes d.
func (d *Document) Publish(name, description string) ([]byte, error) {
	spec := d.spec
	if spec.Info.Description == "" {
		spec.Info.Description = description
	}
	spec.Servers = openapi3.Servers{{
		URL:       "/v2/service_instances/{instance_id}/extensions/" + name,
		Variables: map[string]*openapi3.ServerVariable{"instance_id": {Default: "instance-id"}},
	}}
	for _, item := range spec.Paths.Map() {
		item.Servers = nil
		for _, operation := range item.Operations() {
			operation.Servers, operation.Security = nil, nil
		}
	}
	if spec.Components == nil {
		spec.Components = &openapi3.Components{}
	}
	spec.Components.SecuritySchemes = openapi3.SecuritySchemes{
		"platform": {Value: &openapi3.SecurityScheme{Type: "http", Scheme: "basic"}},
		"version":  {Value: &openapi3.SecurityScheme{Type: "apiKey", In: "header", Name: "X-Broker-API-Version", Description: "The version of the OSB API, such as 2.17"}},
	}
	spec.Security = openapi3.SecurityRequirements{{"platform": {}, "version": {}}}
	return spec.MarshalJSON()
}
