package service

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A step leads from a schema to some of those inside it. Its result may include nil.
type step func(*jsonschema.Schema) []*jsonschema.Schema

// reach returns some schemas and all that the steps lead to from them, each once and depth first.
func reach(from []*jsonschema.Schema, steps ...step) (found []*jsonschema.Schema) {
	var visit func([]*jsonschema.Schema)
	visit = func(schemas []*jsonschema.Schema) {
		for _, schema := range schemas {
			if schema == nil || slices.Contains(found, schema) {
				continue
			}
			found = append(found, schema)
			for _, next := range steps {
				visit(next(schema))
			}
		}
	}
	visit(from)
	return found
}

// always leads to the schemas that every value must fit along with s.
func always(s *jsonschema.Schema) []*jsonschema.Schema {
	return append([]*jsonschema.Schema{s.Ref}, s.AllOf...)
}

// perhaps leads to the schemas that some value must fit along with s.
func perhaps(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(always(s), s.AnyOf, s.OneOf, []*jsonschema.Schema{s.RecursiveRef, s.If, s.Then, s.Else})
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		all = append(all, schemasIn(dependency)...)
	}
	return slices.AppendSeq(all, maps.Values(s.DependentSchemas))
}

// inPlace leads to all that judge the same value as s.
func inPlace(s *jsonschema.Schema) []*jsonschema.Schema { return append(perhaps(s), s.Not) }

// items leads to the schemas of a list's items, at any position.
func items(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.Concat(schemasIn(s.Items), schemasIn(s.AdditionalItems), s.PrefixItems, schemasIn(s.Items2020))
}

// subschemas leads to all that lie directly inside s.
func subschemas(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(inPlace(s), items(s), schemasIn(s.AdditionalProperties))
	all = slices.AppendSeq(all, maps.Values(s.Properties))
	all = slices.AppendSeq(all, maps.Values(s.PatternProperties))
	return append(all, s.PropertyNames, s.Contains, s.UnevaluatedItems, s.UnevaluatedProperties)
}

// describing returns the schemas that an object's schema has for a key.
func describing(object *jsonschema.Schema, key string) (schemas []*jsonschema.Schema) {
	if property := object.Properties[key]; property != nil {
		schemas = append(schemas, property)
	}
	for pattern, property := range object.PatternProperties {
		if pattern.MatchString(key) {
			schemas = append(schemas, property)
		}
	}
	if schemas == nil {
		return schemasIn(object.AdditionalProperties)
	}
	return schemas
}

// ofProperty returns all that may judge the value at a key. It may include nil.
func ofProperty(object *jsonschema.Schema, key string) []*jsonschema.Schema {
	if schemas := describing(object, key); schemas != nil {
		return schemas
	}
	return []*jsonschema.Schema{object.UnevaluatedProperties}
}

// ofItem returns all that may judge the nth item of a list. It may include nil.
func ofItem(list *jsonschema.Schema, n int) []*jsonschema.Schema {
	byPlace, isTuple := list.Items.([]*jsonschema.Schema)
	if !isTuple {
		byPlace = list.PrefixItems
	}
	if n < len(byPlace) {
		return []*jsonschema.Schema{byPlace[n], list.Contains}
	}
	each, _ := list.Items.(*jsonschema.Schema)
	return append(schemasIn(list.AdditionalItems), each, list.Items2020, list.Contains, list.UnevaluatedItems)
}

// schemasIn returns those of a keyword that may also be a boolean or a list of names.
func schemasIn(keyword any) []*jsonschema.Schema {
	if part, ok := keyword.(*jsonschema.Schema); ok {
		return []*jsonschema.Schema{part}
	}
	parts, _ := keyword.([]*jsonschema.Schema)
	return parts
}

// parts returns some schemas and those that always apply with them.
func parts(schemas ...*jsonschema.Schema) []*jsonschema.Schema { return reach(schemas, always) }

// mayApply returns some schemas and all that may apply with them, to one value or to its items.
func mayApply(schemas ...*jsonschema.Schema) []*jsonschema.Schema {
	return reach(schemas, perhaps, items)
}

// properties returns, for each key, the parts of all that schemas say about it.
func properties(schemas []*jsonschema.Schema) map[string][]*jsonschema.Schema {
	all := map[string][]*jsonschema.Schema{}
	for _, schema := range schemas {
		for key, property := range schema.Properties {
			all[key] = parts(append(all[key], property)...)
		}
	}
	return all
}
