package service

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/epoq-broker/epoq/templates/record"
)

// An Intake tells the parameters that a schema names, or that something reads, from those
// that would be ignored. The zero Intake takes all.
type Intake struct {
	limited bool
	schemas []*jsonschema.Schema
	// read has the keys that lead to each value that is read. Such a value is read whole.
	read [][]string
}

// Intake returns what takes the parameters of an instance with the given values.
// variables are those that its model names.
func (s *Service) Intake(v record.Values, variables []string) Intake {
	own, _ := s.For(v)
	if own.NestedBroker != nil { // its own, or its parent's
		return Intake{}
	}
	return s.IntakeWithoutBroker(v, variables)
}

// IntakeWithoutBroker is Intake for an instance whose parameters no nested broker gets.
func (s *Service) IntakeWithoutBroker(v record.Values, variables []string) Intake {
	own, _ := s.For(v)
	variables = slices.Concat(variables, placeholdersIn(s.DashboardURL))
	for _, name := range own.BindingVariables() {
		variables = append(variables, name)
	}
	if s.Backups != nil {
		variables = slices.Concat(variables, s.Backups.Backup.Variables(), s.Backups.Restore.Variables())
	}
	var read [][]string
	for _, key := range reservedKeys {
		if key != ParentKey || s.Parent != nil {
			read = append(read, []string{key})
		}
	}
	for _, name := range variables {
		if keys, found := parameterKeys(name); found {
			read = append(read, keys)
		}
	}
	schemas, _ := s.SchemasFor(v)
	return newIntake(read, schemas.Instance.Create.compiled, schemas.Instance.Update.compiled)
}

// Intake returns what takes parameters that only the schema looks at, and those with some names.
func (s Schema) Intake(names ...string) Intake {
	read := [][]string{{labelsKey}}
	for _, name := range names {
		read = append(read, []string{name})
	}
	return newIntake(read, s.compiled)
}

// labelsKey is where osb-cmdb, a broker in front of brokers, puts its labels.
const labelsKey = "x-osb-cmdb"

// parameterKeys returns the keys of the parameter that a variable of coab-vars.yml reads. No keys stand for all.
func parameterKeys(variable string) (keys []string, found bool) {
	if variable == "previous_values" {
		return nil, true
	}
	for _, root := range []string{"parameters", "previous_values.parameters", "context.secret_names"} {
		if rest, found := strings.CutPrefix(variable+".", root+"."); found {
			return strings.FieldsFunc(rest, func(r rune) bool { return r == '.' }), true
		}
	}
	return nil, false
}

func newIntake(read [][]string, schemas ...*jsonschema.Schema) Intake {
	readWhole := slices.ContainsFunc(read, func(keys []string) bool { return len(keys) == 0 })
	return Intake{limited: !readWhole, schemas: mayApply(schemas...), read: read}
}

// TakesAll reports whether no parameter is unknown.
func (in Intake) TakesAll() bool { return !in.limited }

// Takes reports whether the parameter that some keys lead to is known.
func (in Intake) Takes(keys ...string) bool {
	for _, key := range keys {
		var known bool
		if in, known = in.under(key); !known {
			return false
		}
	}
	return true
}

// names returns the keys that are known by name, in order.
func (in Intake) names() (names []string) {
	for _, keys := range in.read {
		names = append(names, keys[0])
	}
	for _, schema := range in.schemas {
		names = slices.AppendSeq(append(names, schema.Required...), maps.Keys(schema.Properties))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// under returns the Intake of the value at a key, and whether that key is known.
func (in Intake) under(key string) (_ Intake, known bool) {
	if in.TakesAll() {
		return in, true
	}
	var read [][]string
	for _, keys := range in.read {
		if keys[0] == key {
			read = append(read, keys[1:])
		}
	}
	var schemas []*jsonschema.Schema
	for _, schema := range in.schemas {
		schemas = append(schemas, describing(schema, key)...)
	}
	inner := newIntake(read, schemas...)
	// The keys of an object are the tenant's to choose where nothing tells one from another.
	inner.limited = inner.limited && len(inner.names()) > 0
	return inner, len(schemas) > 0 || slices.Contains(in.names(), key)
}

// Check refuses the parameters that are not known, each with the nearest name that is.
func (in Intake) Check(parameters map[string]any) error {
	if faults := in.unknown(parameters, nil); len(faults) > 0 {
		return &SchemaError{faults}
	}
	return nil
}

func (in Intake) unknown(value any, location []string) (faults []fault) {
	location = slices.Clip(location)
	switch value := value.(type) {
	case []any:
		for n, item := range value {
			faults = append(faults, in.unknown(item, append(location, strconv.Itoa(n)))...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			place := slices.Concat(location, []string{key})
			if inner, known := in.under(key); known {
				faults = append(faults, inner.unknown(value[key], place)...)
			} else {
				faults = append(faults, fault{judgement{root: "parameters"}.place(place), "is not known (" + in.advice(key) + ")", true})
			}
		}
	}
	return faults
}

func (in Intake) advice(key string) string {
	names := in.names()
	if name := nearest(key, names); name != "" {
		return "did you mean " + name + "?"
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(reservedKeys, name) })
	if len(names) == 0 {
		return "leave it out"
	}
	return "use " + choices(names)
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// nearest returns the name of which a key is most likely a misspelling, or "" if none is close.
func nearest(key string, names []string) (found string) {
	const longest = 100 // the work grows with the product of the lengths
	if len(key) > longest {
		return ""
	}
	letters := func(name string) string { return withoutSeparators.Replace(strings.ToLower(name)) }
	least := longest
	for _, name := range names {
		distance := levenshtein.ComputeDistance(letters(key), letters(name))
		if distance < least && distance <= len(name)/2 {
			found, least = name, distance
		}
	}
	return found
}
