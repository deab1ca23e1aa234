package openapi

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

const (
	maxDocument = 1 << 20
	// maxSteps bounds how often a part of a schema is applied to a value. That can
	// double with each reference, and with each level of a body.
	maxSteps = 100_000
)

// checkReferences refuses a document with a schema that is too much work whatever it judges.
func checkReferences(spec *openapi3.T) error {
	if spec.Components == nil {
		return nil
	}
	for name, schema := range spec.Components.Schemas {
		if stepsLeft(maxSteps, schema, nil, nil) < 0 {
			return fmt.Errorf("has the schema %s, which would take more than %d steps to judge a value; use fewer references", name, maxSteps)
		}
	}
	return nil
}

// checkBody refuses a body that would take too long to judge. Other faults are the validator's to name.
func checkBody(operation *openapi3.Operation, contentType string, body []byte) error {
	mediaType, _, _ := strings.Cut(contentType, ";")
	decode := openapi3filter.RegisteredBodyDecoder(mediaType)
	if operation.RequestBody == nil || decode == nil {
		return nil
	}
	content := operation.RequestBody.Value.Content.Get(contentType)
	if content == nil || content.Schema == nil {
		return nil
	}
	value, _ := decode(bytes.NewReader(body), http.Header{"Content-Type": {contentType}}, content.Schema, func(name string) *openapi3.Encoding { return content.Encoding[name] })
	if stepsLeft(maxSteps, content.Schema, value, nil) < 0 {
		return lifecycle.Refuse(lifecycle.InvalidRequest, "The request's body would take more than %d steps to judge: make it smaller, or nest it less deeply.", maxSteps)
	}
	return nil
}

// passedInAStep is how many keys or items cost one step to go over, whether or not any schema judges them.
const passedInAStep = 8

// stepsLeft returns what remains of a budget once a schema has judged a value, or less than zero.
// It takes every alternative. around are the schemas that have led here on the same value.
func stepsLeft(budget int, ref *openapi3.SchemaRef, value any, around []*openapi3.Schema) int {
	noSchema := ref == nil || ref.Value == nil
	if noSchema || budget < 0 || slices.Contains(around, ref.Value) {
		return budget
	}
	s := ref.Value
	budget--
	for _, part := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf, openapi3.SchemaRefs{s.Not}) {
		budget = stepsLeft(budget, part, value, append(around, s))
	}
	switch v := value.(type) {
	case map[string]any:
		budget -= len(v) / passedInAStep
		for key, item := range v {
			budget = stepsLeft(budget, cmp.Or(s.Properties[key], s.AdditionalProperties.Schema), item, nil)
		}
	case []any:
		budget -= len(v) / passedInAStep
		for _, item := range v {
			budget = stepsLeft(budget, s.Items, item, nil)
		}
	}
	return budget
}
