package lifecycle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A brokenRule is a change of a parameter that its rule forbids.
type brokenRule struct {
	name string
	// keys lead to the parameter, through lists. holder is the same, up to the first list.
	keys, holder []string
	rule         service.Rule
	byDefault    bool
	from, to     any // nil for no value
}

// Error is for the tenant, and quotes a value.
func (b brokenRule) Error() string {
	from := params.Spell(b.from)
	switch {
	case b.unordered():
		return fmt.Sprintf("parameters.%.200s can only be increased, and the new value cannot be compared with %.100s, which the instance has or may have: "+
			"send a higher one of the same form, or ask the service's operator", b.name, from)
	case b.byDefault:
		return fmt.Sprintf("parameters.%.200s can only be increased, and the instance has, or may have, %.100s: "+
			"a lower version may not be able to read its data, so create another instance for one", b.name, from)
	case b.rule == service.OnlyIncrease:
		return fmt.Sprintf("parameters.%s can only be increased, and the instance has, or may have, %.100s", b.name, from)
	case b.from == nil:
		return fmt.Sprintf("parameters.%s cannot be set once the instance exists", b.name)
	case strings.Contains(from, "(("): // a reference to a secret
		return fmt.Sprintf("parameters.%s cannot be changed", b.name)
	}
	return fmt.Sprintf("parameters.%s cannot be changed from %.100s", b.name, from)
}

// unordered reports whether the rule is broken only because nothing tells which of two values is the higher.
func (b brokenRule) unordered() bool {
	_, ordered := order(b.from, b.to)
	return b.rule == service.OnlyIncrease && b.to != nil && !ordered
}

// refuseBrokenRules judges a tenant's update. A version that nothing reads may be removed.
func (i Instance) refuseBrokenRules(svc *service.Service, req Request, inForce []record.Values, next record.Values) error {
	for _, broken := range brokenRules(svc, inForce, next) {
		if !broken.byDefault || broken.to != nil {
			return Invalid(broken)
		}
		intake, err := i.intake(svc, req.Facts, next)
		if err != nil {
			return err
		}
		if intake.Takes(broken.keys...) {
			return Invalid(broken)
		}
	}
	return nil
}

// brokenRules judges values against all that may be in force. It returns one entry for each parameter at fault.
func brokenRules(svc *service.Service, inForce []record.Values, next record.Values) (broken []brokenRule) {
	schemas, _ := svc.SchemasFor(next)
	fill := schemas.Instance.Create.Fill // a default that the schema has gained since is no change
	states, against := inForce, map[string]int{}
	for _, v := range slices.Backward(states) {
		found := breaches(svc, nil, fill(v.Parameters), fill(next.Parameters))
		broken = append(broken, found...)
		for _, b := range onePerName(found) {
			against[b.name]++
		}
	}
	// Versions with no order may be in force together. If neither could stay, no update would ever pass.
	return onePerName(slices.DeleteFunc(broken, func(b brokenRule) bool {
		return b.byDefault && b.unordered() && against[b.name] < len(states)
	}))
}

func onePerName(broken []brokenRule) []brokenRule {
	slices.SortStableFunc(broken, func(a, b brokenRule) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(broken, func(a, b brokenRule) bool { return a.name == b.name })
}

// breaches returns the rules that a change of the value at some keys breaks, there or further in.
func breaches(svc *service.Service, keys []string, from, to any) (broken []brokenRule) {
	if reflect.DeepEqual(from, to) {
		return nil
	}
	if len(keys) > 0 {
		rule, byDefault := svc.RuleFor(keys)
		if byDefault && !isVersion(from) {
			rule = service.Any
		}
		if !allows(rule, from, to) {
			return []brokenRule{{strings.Join(keys, "."), keys, keys, rule, byDefault, from, to}}
		}
	}
	before, _ := from.(map[string]any)
	after, _ := to.(map[string]any)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, key := range slices.Compact(names) {
		broken = append(broken, breaches(svc, append(slices.Clip(keys), key), before[key], after[key])...)
	}
	for _, pair := range sameItems(svc, keys, from, to) {
		for _, b := range breaches(svc, keys, pair[0], pair[1]) {
			b.holder = keys
			broken = append(broken, b)
		}
	}
	return broken
}

// isVersion reports whether a value under a version's name is one. A switch is not, and a secret has no order.
func isVersion(value any) bool {
	_, isSwitch := value.(bool)
	return !isSwitch && len(record.Values{Parameters: map[string]any{"": value}}.Secrets()) == 0
}

// sameItems pairs each object of one list with what has become of it in another.
// An object is known by its name or id, or else by its values that have no rule.
func sameItems(svc *service.Service, keys []string, from, to any) (pairs [][2]any) {
	before, _ := from.([]any)
	after, _ := to.([]any)
	identity := func(item any) string {
		object, _ := item.(map[string]any)
		if name := cmp.Or(spelled(object["name"]), spelled(object["id"])); name != "" {
			return name
		}
		return params.Spell(withoutRuled(svc, keys, object))
	}
	changed := map[string][]any{}
	for _, item := range changedObjects(before, after) {
		changed[identity(item)] = append(changed[identity(item)], item)
	}
	for _, item := range changedObjects(after, before) {
		if earlier := changed[identity(item)]; len(earlier) > 0 {
			pairs, changed[identity(item)] = append(pairs, [2]any{earlier[0], item}), earlier[1:]
		}
	}
	return pairs
}

// changedObjects returns the objects in a list that another does not have.
func changedObjects(list, other []any) []any {
	inOther := map[string]int{}
	for _, item := range other {
		inOther[params.Spell(item)]++
	}
	return slices.DeleteFunc(slices.Clone(list), func(item any) bool {
		_, isObject := item.(map[string]any)
		text := params.Spell(item)
		inOther[text]--
		return !isObject || inOther[text] >= 0
	})
}

func withoutRuled(svc *service.Service, keys []string, object map[string]any) map[string]any {
	rest := map[string]any{}
	for key, value := range object {
		inner := append(slices.Clip(keys), key)
		if nested, isObject := value.(map[string]any); isObject {
			value = withoutRuled(svc, inner, nested)
		}
		if rule, _ := svc.RuleFor(inner); rule == service.Any {
			rest[key] = value
		}
	}
	return rest
}

func spelled(value any) string {
	if value == nil {
		return ""
	}
	return params.Spell(value)
}

// allows refuses values that it cannot put in order. nil is no value.
func allows(rule service.Rule, from, to any) bool {
	if rule == service.Any || reflect.DeepEqual(from, to) {
		return true
	}
	if rule != service.OnlyIncrease {
		return false
	}
	comparison, ordered := order(from, to)
	return from == nil || ordered && comparison <= 0
}

// order compares two numbers, or two strings as versions or as quantities with units.
func order(a, b any) (comparison int, ordered bool) {
	switch a := a.(type) {
	case json.Number:
		number, _ := b.(json.Number)
		x, xIsNumber := new(big.Rat).SetString(a.String())
		y, yIsNumber := new(big.Rat).SetString(number.String())
		if xIsNumber && yIsNumber {
			return x.Cmp(y), true
		}
	case string:
		text, _ := b.(string)
		if comparison, ordered := orderVersions(a, text); ordered {
			return comparison, true
		}
		return orderQuantities(a, text)
	}
	return 0, false
}

// numbered matches versions such as TLSv1.2, POSTGRES_15 and 8.0.35.1.
var numbered = regexp.MustCompile(`^(\D*)(\d+(?:\.\d+)*)$`)

func orderVersions(a, b string) (comparison int, ordered bool) {
	x, xErr := semver.NewVersion(a)
	y, yErr := semver.NewVersion(b)
	if xErr == nil && yErr == nil {
		return x.Compare(y), true
	}
	first, second := numbered.FindStringSubmatch(a), numbered.FindStringSubmatch(b)
	if first == nil || second == nil || first[1] != second[1] {
		return 0, false
	}
	return slices.CompareFunc(strings.Split(first[2], "."), strings.Split(second[2], "."), compareDigits), true
}

// compareDigits compares whole numbers of any length.
func compareDigits(m, n string) int {
	m, n = strings.TrimLeft(m, "0"), strings.TrimLeft(n, "0")
	return cmp.Or(cmp.Compare(len(m), len(n)), strings.Compare(m, n))
}

// keepRuled returns v with the attempt's value of each parameter that could not go back from there.
func keepRuled(v, attempt record.Values, svc *service.Service) record.Values {
	for _, broken := range breaches(svc, nil, attempt.Parameters, v.Parameters) {
		if tried, found := params.AtKeys(attempt.Parameters, broken.holder); found {
			setParameters(&v, params.SetAtKeys(v.Parameters, broken.holder, tried), params.SetAtKeys(given(v), broken.holder, tried))
		}
	}
	return v
}
