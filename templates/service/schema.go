package service

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/epoq-broker/epoq/templates/record"
)

// Schemas are the JSON schemas of a plan's parameters.
type Schemas struct {
	Instance struct {
		Create Schema `yaml:"create" json:"create,omitzero"`
		Update Schema `yaml:"update" json:"update,omitzero"`
	} `yaml:"service_instance" json:"service_instance,omitzero"`
	Binding struct {
		Create Schema `yaml:"create" json:"create,omitzero"`
	} `yaml:"service_binding" json:"service_binding,omitzero"`
}

// all yields the schemas that are given, with their keys under a plan.
func (s *Schemas) all() iter.Seq2[string, *Schema] {
	return func(yield func(string, *Schema) bool) {
		one := func(key string, schema *Schema) bool {
			return schema.Parameters == nil || yield(".schemas."+key+".parameters", schema)
		}
		_ = one("service_instance.create", &s.Instance.Create) &&
			one("service_instance.update", &s.Instance.Update) &&
			one("service_binding.create", &s.Binding.Create)
	}
}

// A Schema judges parameters. The zero Schema accepts any.
type Schema struct {
	Parameters map[string]any `yaml:"parameters" json:"parameters"`
	compiled   *jsonschema.Schema
	marked     map[*jsonschema.Schema]bool // the parts that make a value secret
	secrets    map[string]any
}

// WithSecrets returns a schema that judges the values in known, by name, in place of the
// references to them. Any other reference passes. No error quotes a secret's value.
func (s Schema) WithSecrets(known map[string]any) Schema {
	s.secrets = known
	return s
}

// reservedKeys are parameters that mean something to the broker or the
// platform, and so need no place in an author's schema.
var reservedKeys = record.ReservedParameters

type noExternalRefs struct{}

func (noExternalRefs) Load(string) (any, error) {
	return nil, errors.New("a schema cannot refer to anything outside itself")
}

func newCompiler() *jsonschema.Compiler {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4)
	compiler.UseLoader(noExternalRefs{})
	return compiler
}

// draft4Schema judges other schemas.
var draft4Schema = sync.OnceValues(func() (*jsonschema.Schema, error) { return newCompiler().Compile(draft4URL) })

func (s *Schema) compile() error {
	const url = "epoq:///parameters"
	compiler := newCompiler()
	err := compiler.AddResource(url, s.Parameters)
	if err == nil {
		s.compiled, err = compiler.Compile(url)
	}
	all := map[*jsonschema.Schema]int{}
	if err == nil && countParts(s.compiled, all) > maxSchemaParts {
		return errSchemaTooLarge
	}
	if err == nil {
		s.marked, err = s.markedParts(all)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = judgement{}.explain(invalid.Err)
	}
	if err != nil {
		// Mistakes are listed one to a line, and the library quotes patterns as they are.
		return fmt.Errorf("is not a valid JSON schema: %s", strings.ReplaceAll(err.Error(), "\n", " "))
	}
	return nil
}

// Validate judges a whole set of parameters. The error names the keys at fault.
func (s Schema) Validate(parameters map[string]any) error { return s.validate(parameters, false) }

// ValidatePart is Validate for some of the parameters: nothing is required.
func (s Schema) ValidatePart(parameters map[string]any) error { return s.validate(parameters, true) }

func (s Schema) validate(parameters map[string]any, partial bool) error {
	if s.compiled == nil {
		return nil
	}
	judged := make(map[string]any, len(parameters))
	for key, value := range parameters {
		if !slices.Contains(reservedKeys, key) || s.names(key) || s.Requires(key) {
			judged[key] = value
		}
	}
	opened := record.OpenSecrets(judged, s.secrets)
	if stepsLeft(maxSteps, s.compiled, opened, nil) < 0 {
		return errTooManySteps
	}
	return judgement{"parameters", partial, s.compiled, judged, s.secrets}.explain(s.compiled.Validate(opened))
}

// Requires reports whether the schema requires a top-level parameter.
func (s Schema) Requires(key string) bool {
	return slices.ContainsFunc(parts(s.compiled), func(part *jsonschema.Schema) bool { return slices.Contains(part.Required, key) })
}

// Fill returns parameters with the schema's default for each missing key, at
// any depth. It leaves its argument as it is.
func (s Schema) Fill(parameters map[string]any) map[string]any {
	return fill(parts(s.compiled), parameters, nil)
}

// schemas all apply to object. within lists the schemas whose defaults it
// lies in. None is used twice on one path, or a schema that refers to itself
// would never be full.
func fill(schemas []*jsonschema.Schema, object map[string]any, within []*jsonschema.Schema) map[string]any {
	filled := make(map[string]any, len(object))
	maps.Copy(filled, object)
	for key, property := range properties(schemas) {
		within := within
		if _, given := filled[key]; !given {
			source := slices.IndexFunc(property, func(part *jsonschema.Schema) bool { return part.Default != nil })
			if source < 0 || slices.Contains(within, property[source]) {
				continue
			}
			filled[key], within = *property[source].Default, append(within, property[source])
		}
		if inner, ok := filled[key].(map[string]any); ok {
			filled[key] = fill(property, inner, within)
		}
	}
	return filled
}
