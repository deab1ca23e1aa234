package service

import (
	"fmt"
	"strings"
	"testing"
)

func TestReferencesThatDoubleAreRefused(t *testing.T) {
	for _, step := range []string{`{allOf: [%s, %[1]s]}`, `{default: {}, properties: {a: %s, b: %[1]s}}`} {
		for steps, refused := range map[int]bool{8: false, 40: true} {
			definitions := "d0: {}"
			for n := range steps {
				definitions += fmt.Sprintf(", d%d: ", n+1) + fmt.Sprintf(step, fmt.Sprintf(`{$ref: "#/definitions/d%d"}`, n))
			}
			_, err := Parse("services/redis.yml", []byte(withSchema(fmt.Sprintf(`{definitions: {%s}, $ref: "#/definitions/d%d"}`, definitions, steps))))
			if (err != nil) != refused || refused && !strings.Contains(err.Error(), "limit of 20000 parts") {
				t.Errorf("%d steps of %s: %v", steps, step, err)
			}
		}
	}
}

func TestParametersThatWouldTakeTooLongToJudgeAreRefused(t *testing.T) {
	const branch = `{properties: {op: {enum: [%s]}, arg: {$ref: "#"}}}`
	for schema, deepest := range map[string]int{
		"{oneOf: [" + fmt.Sprintf(branch, "not") + ", " + fmt.Sprintf(branch, "any") + "]}":                                   10,
		`{properties: {left: {$ref: "#"}, arg: {$ref: "#"}}, additionalProperties: {not: {$ref: "#/x"}}, x: {type: integer}}`: 31,
	} {
		svc, err := Parse("services/redis.yml", []byte(withSchema(schema)))
		if err != nil {
			t.Fatal(err)
		}
		create, parameters := svc.Catalog.Plans[0].Schemas.Instance.Create, map[string]any{"op": "any"}
		for depth := 1; depth <= 31; depth++ {
			parameters = map[string]any{"op": "any", "arg": parameters}
			switch err := create.Validate(parameters); {
			case depth <= deepest && err != nil, depth > deepest+5 && !strings.Contains(fmt.Sprint(err), "more than 100000 steps"):
				t.Fatalf("%s at depth %d: %v", schema, depth, err)
			}
		}
	}
}

func TestKeysThatNoSchemaJudgesCountAsSteps(t *testing.T) {
	svc, err := Parse("services/redis.yml", []byte(withSchema(`{allOf: [{properties: {a: {$ref: "#"}}}, {properties: {a: {$ref: "#"}}}]}`)))
	if err != nil {
		t.Fatal(err)
	}
	parameters := map[string]any{}
	for n := range 1900 {
		parameters[fmt.Sprint("key", n)] = true
	}
	for range 9 {
		parameters = map[string]any{"a": parameters}
	}
	if err := svc.Catalog.Plans[0].Schemas.Instance.Create.Validate(parameters); !strings.Contains(fmt.Sprint(err), "steps") {
		t.Errorf("got %v", err)
	}
}

func TestAliasesOfALongTextAreRefused(t *testing.T) {
	text := withSchema("{description: &a " + strings.Repeat("x", 100_000) + ", enum: [" + strings.Repeat("*a, ", 10_000) + "]}")
	if _, err := Parse("services/redis.yml", []byte(text)); err == nil || !strings.Contains(err.Error(), "aliases unfold too far") {
		t.Errorf("got %.200v", err)
	}
}
