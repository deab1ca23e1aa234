package service

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/epoq-broker/epoq/templates/record"
)

// A SchemaError says where parameters do not fit a schema, and what would. It quotes no value.
type SchemaError struct{ faults []fault }

// A fault is one complaint of a schema: where it is, and the rest of a sentence that starts there.
type fault struct {
	where, demand string
	// aboutKey says that the key itself is at fault, and not its value.
	aboutKey bool
}

func (f fault) String() string { return f.where + " " + f.demand }

// Error has as many whole complaints as make a short sentence, and counts the rest.
func (e *SchemaError) Error() string {
	const listed, length = 3, 200
	text := e.faults[0].String()
	for n, f := range e.faults[1:] {
		if n+1 == listed || len(text)+len(f.String()) > length {
			return fmt.Sprintf("%s (and %d more to correct)", text, len(e.faults)-n-1)
		}
		text += "; " + f.String()
	}
	return text
}

// Keys names the first parameter at fault.
func (e *SchemaError) Keys() string {
	if f := e.faults[0]; f.aboutKey {
		return "its parameters, since " + f.String()
	}
	return e.faults[0].where
}

// A judgement is what a schema was asked about.
type judgement struct {
	root    string // the name of the whole
	partial bool
	schema  *jsonschema.Schema
	// sealed are the parameters with their references, and secrets the values that were judged in place of those.
	sealed, secrets map[string]any
}

// explain turns the library's tree of errors into a SchemaError.
func (j judgement) explain(err error) error {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	faults := j.faultsOf(invalid)
	if len(faults) == 0 {
		return nil
	}
	slices.SortFunc(faults, func(a, b fault) int { return strings.Compare(a.String(), b.String()) })
	return &SchemaError{slices.Compact(faults)}
}

// faultsOf lists the leaves of an error. For partial parameters it drops those
// that complain of a missing key. Taking "required" out of the schema instead
// would change what "not" and "oneOf" mean.
func (j judgement) faultsOf(err *jsonschema.ValidationError) []fault {
	secret, depth := j.secretAt(err.InstanceLocation)
	if _, known := j.secrets[secret]; secret != "" && !known {
		return nil
	}
	alternatives := false
	switch err.ErrorKind.(type) {
	case *kind.Required, *kind.MinProperties, *kind.Dependency, *kind.DependentRequired:
		if j.partial {
			return nil
		}
	case *kind.AnyOf, *kind.OneOf:
		alternatives = true
	}
	_, aboutItems := err.ErrorKind.(*kind.Contains)
	_, aboutNames := err.ErrorKind.(*kind.PropertyNames)
	if len(err.Causes) == 0 || aboutItems || aboutNames {
		return j.leaves(err, err.InstanceLocation[:depth], secret != "")
	}
	var faults []fault
	for _, cause := range err.Causes {
		found := j.faultsOf(cause)
		if alternatives && len(found) == 0 {
			return nil
		}
		if alternatives {
			found = found[:1]
		}
		faults = append(faults, found...)
	}
	if alternatives {
		return []fault{either(faults, j.place(err.InstanceLocation[:depth]))}
	}
	return faults
}

// either joins a fault of each alternative for the value at where, if that stays short.
func either(faults []fault, where string) fault {
	const length = 160
	faults = slices.Compact(faults)
	joined := fault{where: faults[0].where, demand: faults[0].demand}
	for _, f := range faults[1:] {
		if f.where == joined.where {
			joined.demand += ", or " + strings.TrimPrefix(f.demand, "must ")
		} else {
			joined.demand += ", or " + f.String()
		}
	}
	if len(faults) > 1 && len(joined.demand) > length {
		return fault{where: where, demand: "must have one of the forms that the plan's schema lists"}
	}
	return joined
}

// leaves words a complaint that has no causes. The keys inside a secret are part of it.
func (j judgement) leaves(err *jsonschema.ValidationError, location []string, secret bool) (faults []fault) {
	forKeys := func(keys []string, demand string) []fault {
		for _, key := range keys {
			faults = append(faults, fault{j.place(append(slices.Clone(location), key)), demand, true})
		}
		return faults
	}
	if !secret {
		switch k := err.ErrorKind.(type) {
		case *kind.Required:
			return forKeys(k.Missing, "is required")
		case *kind.Dependency:
			return forKeys(k.Missing, "is required along with "+keyName(k.Prop))
		case *kind.DependentRequired:
			return forKeys(k.Missing, "is required along with "+keyName(k.Prop))
		case *kind.AdditionalProperties:
			return forKeys(k.Properties, "is not allowed"+j.allowedAt(location))
		case *kind.Not:
			for _, schema := range j.schemasAt(location) {
				if schema.Location == err.SchemaURL && schema.Not != nil && schema.Not.Enum != nil {
					return []fault{{where: j.place(location), demand: "must not be " + choices(each(schema.Not.Enum.Values, asJSON))}}
				}
			}
		}
	}
	return []fault{{where: j.place(location), demand: demandOf(err.ErrorKind)}}
}

// schemasAt returns the schemas that surely apply at a location.
func (j judgement) schemasAt(location []string) []*jsonschema.Schema {
	schemas := parts(j.schema)
	for _, key := range location {
		inner := properties(schemas)[key]
		if inner == nil { // an index
			for _, list := range schemas {
				each, _ := list.Items.(*jsonschema.Schema)
				inner = append(inner, each, list.Items2020)
			}
		}
		schemas = parts(inner...)
	}
	return schemas
}

// allowedAt names the keys that an object may have, between parentheses.
func (j judgement) allowedAt(location []string) string {
	keys := slices.Sorted(maps.Keys(properties(j.schemasAt(location))))
	if len(keys) == 0 {
		return ""
	}
	return " (use " + choices(keys) + ")"
}

// place spells a location. Its keys are the tenant's, and may be of any length and number.
func (j judgement) place(location []string) string {
	const steps = 5
	words := []string{j.root}
	for n, key := range location {
		if n < steps-1 || n == len(location)-1 {
			words = append(words, keyName(key))
		} else if n == steps-1 {
			words = append(words, "…")
		}
	}
	return cmp.Or(strings.TrimPrefix(strings.Join(words, "."), "."), "the schema")
}

var plainKey = regexp.MustCompile(`^[\w$-]{1,40}$`)

func keyName(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	if runes := []rune(key); len(runes) > 40 {
		key = string(runes[:39]) + "…"
	}
	return strconv.Quote(key)
}

// secretAt returns the name of the secret at or above a location, and the length of the way to it.
func (j judgement) secretAt(location []string) (name string, depth int) {
	var value any = j.sealed
	for n, step := range location {
		object, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = object[step]
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(items) {
			value = items[index]
		}
		if name := record.SecretName(value); name != "" {
			return name, n + 1
		}
	}
	return "", len(location)
}
