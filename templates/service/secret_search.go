package service

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/epoq-broker/epoq/templates/record"
)

// anyKey stands in a path for the keys that a schema does not name.
const anyKey = "*"

// A secretSearch finds the parameters that are secret by default: those that a
// schema marks with writeOnly or format: password, and those with a password's name.
type secretSearch struct {
	service *Service
	top     place
	marked  map[*jsonschema.Schema]bool
	found   map[string]bool
}

// A place is where a value stands among the parameters.
type place struct {
	keys []string
	// schemas may apply there. Every alternative counts, whichever the value fits.
	schemas []*jsonschema.Schema
	// named says that it, or an object around it, has a password's name, and marked that a schema marks one of them.
	named, marked bool
}

func (p place) path() string { return strings.Join(p.keys, ".") }

// name returns the place's key. A bare "key" has its object's before it, as in tls.key.
func (p place) name() string {
	last := len(p.keys) - 1
	if last > 0 && strings.EqualFold(p.keys[last], "key") {
		return p.keys[last-1] + "_key"
	}
	return p.keys[last]
}

func (p place) at(key string, schemas []*jsonschema.Schema) place {
	inner := place{keys: append(slices.Clip(p.keys), key), schemas: reach(schemas, inPlace), marked: p.marked}
	inner.named = p.named || IsPasswordName(inner.name())
	return inner
}

// inner returns what pick finds in each of the place's schemas.
func (p place) inner(pick step) (found []*jsonschema.Schema) {
	for _, schema := range p.schemas {
		found = append(found, pick(schema)...)
	}
	return found
}

func (s *Service) newSecretSearch(versions []record.Values) *secretSearch {
	var schemas []Schema
	for _, ofPlan := range s.schemasOfAllPlans(versions) {
		schemas = append(schemas, ofPlan.Instance.Create, ofPlan.Instance.Update)
	}
	return s.searchIn(schemas)
}

func (s *Service) searchIn(schemas []Schema) *secretSearch {
	search := &secretSearch{service: s, marked: map[*jsonschema.Schema]bool{}, found: map[string]bool{}}
	var roots []*jsonschema.Schema
	for _, schema := range schemas {
		roots = append(roots, schema.compiled)
		maps.Copy(search.marked, schema.marked)
	}
	search.top.schemas = reach(roots, inPlace)
	return search
}

// schemasOfAllPlans returns those of the file, of the versions that it offers, and of some more versions.
func (s *Service) schemasOfAllPlans(versions []record.Values) (all []Schemas) {
	frozen := map[string]bool{}
	for _, plan := range s.Catalog.Plans {
		all = append(all, plan.Schemas)
		frozen[s.AtVersion(record.Values{}, plan.Version()).Frozen] = true
	}
	for _, v := range versions {
		frozen[v.Frozen] = true
	}
	for name := range frozen {
		if name == "" || s.versions == nil {
			continue
		}
		if version := s.versions(name); version != nil {
			all = slices.AppendSeq(all, maps.Values(version.schemas))
		}
	}
	return all
}

func (s *secretSearch) paths() []string { return slices.Sorted(maps.Keys(s.found)) }

// settled reports whether the service file or the broker has the say on a place.
func (s *secretSearch) settled(p place) bool {
	if len(p.keys) == 0 {
		return false
	}
	return slices.Contains(reservedKeys, p.keys[0]) || liesIn(s.service.SecretParameters, p.path()) || s.service.isPublic(p.path())
}

func (s *secretSearch) isMarked(p place) bool {
	return slices.ContainsFunc(p.schemas, func(schema *jsonschema.Schema) bool { return s.marked[schema] })
}

// inValue notes the secrets in a value.
func (s *secretSearch) inValue(p place, value any) {
	if value == nil || s.settled(p) {
		return
	}
	p.marked = p.marked || s.isMarked(p)
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			schemas := p.inner(func(schema *jsonschema.Schema) []*jsonschema.Schema { return ofProperty(schema, key) })
			s.inValue(p.at(key, schemas), item)
		}
	case []any:
		for n, item := range v {
			inner := p
			inner.schemas = reach(p.inner(func(schema *jsonschema.Schema) []*jsonschema.Schema { return ofItem(schema, n) }), inPlace)
			s.inValue(inner, item)
		}
	default:
		if p.makesSecret(value) {
			s.found[p.path()] = true
		}
	}
}

// makesSecret reports whether a string, a number or a boolean is a secret at the place.
func (p place) makesSecret(value any) bool {
	if p.marked {
		return value != ""
	}
	return p.named && couldBePassword(p.name(), value) && !isChoice(p.schemas, value)
}

// isChoice reports whether the catalog shows a value, as one of an enum.
func isChoice(schemas []*jsonschema.Schema, value any) bool {
	return slices.ContainsFunc(schemas, func(schema *jsonschema.Schema) bool {
		return schema.Enum != nil && slices.Contains(schema.Enum.Values, value)
	})
}

// inSchemas notes the places at which the schemas take a secret. around are the schemas
// that have led there, which are not entered again, since a schema may refer to itself.
func (s *secretSearch) inSchemas(p place, around []*jsonschema.Schema) {
	p.schemas = slices.DeleteFunc(reach(p.schemas, inPlace, items), func(schema *jsonschema.Schema) bool { return slices.Contains(around, schema) })
	if len(p.schemas) == 0 || s.settled(p) {
		return
	}
	if s.isMarked(p) || p.named && takesPassword(p) {
		s.found[cmp.Or(p.path(), anyKey)] = true
		return
	}
	inner := map[string][]*jsonschema.Schema{}
	for _, schema := range p.schemas {
		for key, property := range schema.Properties {
			inner[key] = append(inner[key], property)
		}
		inner[anyKey] = slices.Concat(inner[anyKey], schemasIn(schema.AdditionalProperties), slices.Collect(maps.Values(schema.PatternProperties)))
	}
	for key, schemas := range inner {
		s.inSchemas(p.at(key, schemas), slices.Concat(around, p.schemas))
	}
}

// takesPassword reports whether the schemas of a place with a password's name let a password stand there.
func takesPassword(p place) bool {
	limited := false
	for _, schema := range p.schemas {
		if schema.Enum != nil || schema.Types == nil {
			limited = limited || schema.Enum != nil || len(schema.Properties) > 0
			continue
		}
		limited = true
		for _, kind := range schema.Types.ToStrings() {
			isNumber := kind == "integer" || kind == "number"
			if kind == "string" || isNumber && couldBePassword(p.name(), json.Number("1")) {
				return true
			}
		}
	}
	return !limited
}

// markedParts returns the parts of the schema that have writeOnly or format: password.
// It reads the schema's text, since draft-04 has neither keyword and so compiles neither.
func (s Schema) markedParts(all map[*jsonschema.Schema]int) (map[*jsonschema.Schema]bool, error) {
	marked := map[*jsonschema.Schema]bool{}
	for part := range all {
		location, err := url.Parse(part.Location)
		if err != nil {
			return nil, err
		}
		pointer, err := jsonpointer.New(location.Fragment)
		if err != nil {
			return nil, err
		}
		found, _, _ := pointer.Get(s.Parameters) // a meta-schema's part is not there
		if keywords, _ := found.(map[string]any); keywords["writeOnly"] == true || keywords["format"] == "password" {
			marked[part] = true
		}
	}
	return marked, nil
}
