package service

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Rule limits how a parameter may change once an instance may run with it.
type Rule string

// The rules.
const (
	OnlyIncrease Rule = "only_increase" // orders numbers, and strings as versions
	Immutable    Rule = "immutable"
	Any          Rule = "any"
)

// RuleFor returns the rule of the parameter that some keys lead to. byDefault says
// that the service file has none for it, and that its name is a version's.
func (s *Service) RuleFor(keys []string) (_ Rule, byDefault bool) {
	if rule, listed := s.ParameterRules[strings.Join(keys, ".")]; listed {
		return rule, false
	}
	if s.namesDatabase(keys) { // another name would be an empty database
		return Immutable, false
	}
	if slices.Contains(reservedKeys, keys[0]) || !namesVersion(keys[len(keys)-1]) {
		return Any, false
	}
	return OnlyIncrease, true
}

// otherWord finds a last word that only happens to end in "version", as in
// unit_conversion and unitConversion, but not in falconVersion.
var otherWord = regexp.MustCompile(`(^|[^A-Za-z])(?i:(con|in|re|di|a|per)version)$|[a-z](?:Con|In|Re|Di|A|Per)version$`)

func namesVersion(key string) bool {
	return strings.HasSuffix(strings.ToLower(key), "version") && !otherWord.MatchString(key)
}

// VersionsIn returns the parameters whose names are a version's, by their dotted paths.
func VersionsIn(parameters map[string]any) map[string]any {
	versions := map[string]any{}
	for key, value := range parameters {
		if namesVersion(key) {
			versions[key] = value
		} else if object, isObject := value.(map[string]any); isObject && !slices.Contains(reservedKeys, key) {
			for path, inner := range VersionsIn(object) {
				versions[key+"."+path] = inner
			}
		}
	}
	return versions
}

// RuledByDefault returns, in order, the dotted paths of the parameters that are only_increase with
// no rule in the file, among those that a plan's schema or one of a model's variables names.
func (s *Service) RuledByDefault(variables ...string) (paths []string) {
	var named [][]string
	for _, variable := range variables {
		if keys, _ := parameterKeys(variable); len(keys) > 0 {
			named = append(named, keys)
		}
	}
	for _, plan := range s.Catalog.Plans {
		schemas := mayApply(plan.Schemas.Instance.Create.compiled, plan.Schemas.Instance.Update.compiled)
		named = append(named, keysUnder(schemas, nil, map[*jsonschema.Schema]bool{})...)
	}
	for _, keys := range named {
		path := strings.Join(keys, ".")
		if _, byDefault := s.RuleFor(keys); byDefault && !s.isSecret(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// keysUnder returns the keys that lead to each property but the switches. within has
// the schemas on the way there, since one may refer to itself.
func keysUnder(schemas []*jsonschema.Schema, prefix []string, within map[*jsonschema.Schema]bool) (all [][]string) {
	for _, schema := range schemas {
		if within[schema] {
			continue
		}
		within[schema] = true
		for key, property := range schema.Properties {
			if property.Types != nil && slices.Equal(property.Types.ToStrings(), []string{"boolean"}) {
				continue
			}
			keys := append(slices.Clip(prefix), key)
			all = append(append(all, keys), keysUnder(mayApply(property), keys, within)...)
		}
		delete(within, schema)
	}
	return all
}

func (c *checker) rules() {
	for _, name := range slices.Sorted(maps.Keys(c.ParameterRules)) {
		key, rule := "parameter_rules."+name, c.ParameterRules[name]
		c.require(slices.Contains([]Rule{OnlyIncrease, Immutable, Any}, rule), key, "must be %s, %s or %s", OnlyIncrease, Immutable, Any)
		c.parameterPath(name, key)
	}
}

func (c *checker) parameterPath(path, key string) {
	c.require(!slices.Contains(strings.Split(path, "."), ""), key, "must be a parameter's name, or names joined by dots")
}

// rulesHaveParameters finds a misspelt name, whose rule would protect nothing.
func (c *checker) rulesHaveParameters() {
	for _, name := range slices.Sorted(maps.Keys(c.ParameterRules)) {
		if c.ParameterRules[name] != Any { // which protects nothing anyway, and may be for a parameter that only the model names
			c.inASchema(name, "parameter_rules."+name)
		}
	}
}

func (c *checker) inASchema(path, key string) {
	known := slices.ContainsFunc(c.Catalog.Plans, func(plan Plan) bool {
		return plan.Schemas.Instance.Create.names(path) || plan.Schemas.Instance.Update.names(path)
	})
	c.require(known, key, "no plan's schema has the parameter %s: correct the name, or add it to a schema", path)
}

// names reports whether the schema has a property at a dotted path.
func (s Schema) names(path string) bool {
	schemas := parts(s.compiled)
	for key := range strings.SplitSeq(path, ".") {
		schemas = properties(reach(schemas, always, items))[key]
	}
	return len(schemas) > 0
}
