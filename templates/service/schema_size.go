package service

import (
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxSchemaParts bounds a schema with each $ref written out. References that
// double at every step would make judging one request take years.
const maxSchemaParts = 20_000

var errSchemaTooLarge = fmt.Errorf("with each $ref written out it has more than the limit of %d parts; use fewer references", maxSchemaParts)

// countParts returns how many schemas one unfolds to, up to just past the limit.
// A reference back to a schema that it is inside of counts once.
func countParts(schema *jsonschema.Schema, counted map[*jsonschema.Schema]int) int {
	if n, known := counted[schema]; known || schema == nil {
		return n
	}
	counted[schema] = 1
	total := 1
	for _, part := range subschemas(schema) {
		total = min(total+countParts(part, counted), maxSchemaParts+1)
	}
	counted[schema] = total
	return total
}

// maxSteps bounds how often a part of a schema is applied to a value. With a schema
// that refers to itself in two alternatives, that doubles at each level of the parameters.
const maxSteps = 100_000

var errTooManySteps = &SchemaError{[]fault{{where: "parameters", demand: fmt.Sprintf("would take more than %d steps to judge: nest them less deeply", maxSteps)}}}

// passedInAStep is how many keys or items cost one step to go over, whether or not any schema judges them.
const passedInAStep = 8

// stepsLeft returns what remains of a budget once a schema has judged a value, or less than zero.
// It takes every alternative. around are the schemas that have led here on the same value.
func stepsLeft(budget int, s *jsonschema.Schema, value any, around []*jsonschema.Schema) int {
	if s == nil || budget < 0 || slices.Contains(around, s) {
		return budget
	}
	budget--
	for _, part := range inPlace(s) {
		budget = stepsLeft(budget, part, value, append(around, s))
	}
	switch v := value.(type) {
	case map[string]any:
		budget -= len(v) / passedInAStep
		for key, item := range v {
			budget = stepsLeft(budget, s.PropertyNames, key, nil)
			for _, part := range ofProperty(s, key) {
				budget = stepsLeft(budget, part, item, nil)
			}
		}
	case []any:
		budget -= len(v) / passedInAStep
		for n, item := range v {
			for _, part := range ofItem(s, n) {
				budget = stepsLeft(budget, part, item, nil)
			}
		}
	}
	return budget
}
