package service

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// The keywords of draft-04, by the type of value that they limit, and those that only describe.
var (
	keywordsByType = map[string][]string{
		"":       {"$schema", "$ref", "id", "definitions", "type", "enum", "allOf", "anyOf", "oneOf", "not", "format", "default"},
		"number": {"multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum"},
		"string": {"maxLength", "minLength", "pattern"},
		"array":  {"additionalItems", "items", "maxItems", "minItems", "uniqueItems"},
		"object": {"maxProperties", "minProperties", "required", "additionalProperties", "properties", "patternProperties", "dependencies"},
	}
	annotations = []string{"title", "description", "examples", "example", "$comment", "$id", "$defs", "readOnly", "writeOnly", "deprecated"}
	// laterKeywords have the draft that first enforces them.
	laterKeywords = map[string]int{
		"const": 6, "contains": 6, "propertyNames": 6, "if": 7, "then": 7, "else": 7,
		"dependentRequired": 2019, "dependentSchemas": 2019, "minContains": 2019, "maxContains": 2019,
		"unevaluatedItems": 2019, "unevaluatedProperties": 2019, "prefixItems": 2020,
	}
	formats = []string{
		"date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uri-reference", "uri-template",
		"iri", "iri-reference", "json-pointer", "relative-json-pointer", "regex", "uuid", "semver", "period",
		"password", // limits nothing, and marks a secret
	}
)

// schemaDoubts finds what a valid schema says in vain.
func (c *checker) schemaDoubts(schema *Schema, key string) {
	switch declared := schema.Parameters["$schema"]; declared {
	case nil, draft4URL, strings.TrimSuffix(draft4URL, "#"):
	case "http://json-schema.org/draft-06/schema#":
		c.require(false, key+".$schema", "some versions of Cloud Foundry refuse the whole catalog for draft-06; write %q", draft4URL)
	default:
		c.require(false, key+".$schema", "Cloud Foundry will refuse the whole catalog; write exactly %q", draft4URL)
	}
	kind, _ := schema.Parameters["type"].(string)
	c.require(kind == "" || kind == "object", key+".type", "parameters are always an object, so every request is refused; write object")
	c.keywordDoubts(schema.Parameters, schema.compiled.DraftVersion, key)
}

func (c *checker) keywordDoubts(value any, draft int, key string) {
	if list, ok := value.([]any); ok {
		for n, item := range list {
			c.keywordDoubts(item, draft, fmt.Sprintf("%s[%d]", key, n))
		}
	}
	schema, _ := value.(map[string]any)
	types := typesOf(schema)
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		at := key + "." + keyword
		c.keywordCounts(schema, keyword, draft, at)
		switch keyword {
		case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas":
			inner, _ := schema[keyword].(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(inner)) {
				c.keywordDoubts(inner[name], draft, at+"."+name)
			}
		case "items", "additionalItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames", "prefixItems":
			c.keywordDoubts(schema[keyword], draft, at)
		case "enum":
			values, _ := schema[keyword].([]any)
			for n, value := range values {
				c.require(types == nil || hasType(types, value), fmt.Sprintf("%s[%d]", at, n),
					"is not of the type %s, so no tenant can choose it; strings that look like numbers or booleans need quotes", strings.Join(types, " or "))
			}
		case "format":
			format, _ := schema[keyword].(string)
			c.require(slices.Contains(formats, format) && draft <= 7, at, "is not enforced; use pattern, or with draft-04 one of %s", strings.Join(formats[:len(formats)-1], ", "))
		case "required":
			names, _ := schema[keyword].([]any)
			known, _ := schema["properties"].(map[string]any)
			for _, name := range names {
				_, has := known[fmt.Sprint(name)]
				c.require(has || schema["additionalProperties"] != false || schema["patternProperties"] != nil, at,
					"has %v, which properties lacks and so forbids; correct the name", name)
			}
		}
	}
	for _, bounds := range [][2]string{{"minimum", "maximum"}, {"minLength", "maxLength"}, {"minItems", "maxItems"}, {"minProperties", "maxProperties"}} {
		least, most := numberOf(schema[bounds[0]]), numberOf(schema[bounds[1]])
		c.require(least == nil || most == nil || least.Cmp(most) <= 0, key+"."+bounds[0], "is above %s, so no value fits", bounds[1])
	}
}

// keywordCounts names a keyword that the schema's draft passes over.
func (c *checker) keywordCounts(schema map[string]any, keyword string, draft int, key string) {
	if slices.Contains(annotations, keyword) || strings.HasPrefix(keyword, "x-") {
		return
	}
	if since, later := laterKeywords[keyword]; later {
		advice := "say it with the keywords of draft-04"
		if keyword == "const" {
			advice = "write enum with one value"
		}
		c.require(draft >= since, key, "belongs to a later draft, and is not enforced; %s", advice)
		return
	}
	for limited, keywords := range keywordsByType {
		if !slices.Contains(keywords, keyword) {
			continue
		}
		c.require(limited == "" || admits(typesOf(schema), limited), key, "limits only values of the type %s, so it is not enforced here", limited)
		c.require(draft > 7 || schema["$ref"] == nil || slices.Contains([]string{"$ref", "$schema", "definitions"}, keyword), key,
			"stands beside $ref, and so is ignored; put the $ref inside an allOf")
		return
	}
	c.require(false, key, "is no keyword of JSON Schema, and is not enforced; correct it, move it under properties, or start it with x-")
}

func typesOf(schema map[string]any) []string {
	if name, ok := schema["type"].(string); ok {
		return []string{name}
	}
	names, _ := schema["type"].([]any)
	return each(names, func(name any) string { return fmt.Sprint(name) })
}

// admits reports whether a schema with some types takes any value of one type.
func admits(types []string, name string) bool {
	if name == "number" && slices.Contains(types, "integer") {
		return true
	}
	return types == nil || slices.Contains(types, name)
}

func hasType(types []string, value any) bool {
	name := "null"
	switch value.(type) {
	case string:
		name = "string"
	case bool:
		name = "boolean"
	case []any:
		name = "array"
	case map[string]any:
		name = "object"
	case json.Number:
		name = "number"
		if number := numberOf(value); number != nil && number.IsInt() {
			return admits(types, name)
		}
	}
	return slices.Contains(types, name)
}

func numberOf(value any) *big.Rat {
	text, _ := value.(json.Number)
	number, _ := new(big.Rat).SetString(text.String())
	return number
}

// updateDoubts finds a parameter that the update schema offers in vain, since the create schema judges the result.
func (c *checker) updateDoubts(plan *Plan, key string) {
	create, update := plan.Schemas.Instance.Create, plan.Schemas.Instance.Update
	if create.Parameters["additionalProperties"] != false || create.Parameters["patternProperties"] != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(properties(parts(update.compiled)))) {
		c.require(create.names(name) || slices.Contains(reservedKeys, name), key+".schemas.service_instance.update.parameters.properties."+name,
			"is always refused, since the create schema judges the result of an update and forbids it; add it there")
	}
}
