package params

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// At returns the value at a dotted path, and whether there is one.
func At(parameters map[string]any, path string) (value any, found bool) {
	return AtKeys(parameters, strings.Split(path, "."))
}

// AtKeys is At for keys that may have dots of their own.
func AtKeys(parameters map[string]any, keys []string) (value any, found bool) {
	value = parameters
	for _, key := range keys {
		object, _ := value.(map[string]any)
		value, found = object[key]
	}
	return value, found
}

// Set returns parameters with a value at a dotted path. It leaves its argument as it is.
func Set(parameters map[string]any, path string, value any) map[string]any {
	return SetAtKeys(parameters, strings.Split(path, "."), value)
}

// SetAtKeys is Set for keys that may have dots of their own.
func SetAtKeys(parameters map[string]any, keys []string, value any) map[string]any {
	patch := func(value any) map[string]any {
		for _, key := range slices.Backward(keys) {
			value = map[string]any{key: value}
		}
		return value.(map[string]any)
	}
	return Merge(Merge(parameters, patch(nil)), patch(value)) // or an object would keep its old keys
}

// WithDefaults returns parameters with the default in place of each value that is not in chosen.
// A value that has no default stays. An object that is partly chosen gains no key.
func WithDefaults(parameters, chosen, defaults map[string]any) map[string]any {
	result := maps.Clone(parameters)
	for key, value := range parameters {
		fresh, hasDefault := defaults[key]
		choice, isChosen := chosen[key]
		object, isObject := value.(map[string]any)
		freshObject, defaultIsObject := fresh.(map[string]any)
		switch {
		case isObject && defaultIsObject && isChosen:
			chosenObject, _ := choice.(map[string]any)
			result[key] = WithDefaults(object, chosenObject, freshObject)
		case isObject && defaultIsObject:
			result[key] = Merge(object, freshObject)
		case hasDefault && !isChosen:
			result[key] = fresh
		}
	}
	return result
}

// Objects returns the objects in parameters, at any depth, with nothing else in them.
func Objects(parameters map[string]any) map[string]any {
	objects := map[string]any{}
	for key, value := range parameters {
		if object, isObject := value.(map[string]any); isObject {
			objects[key] = Objects(object)
		}
	}
	return objects
}

// Keeps reports whether after has every value of before. It may have more keys.
func Keeps(before, after map[string]any) bool { return Equal(Merge(after, before), Merge(after, nil)) }

// Reset returns the values that a patch changes by a null: what each is afterwards,
// or what it was if it is gone.
func Reset(patch, before, after map[string]any) map[string]any {
	reset := map[string]any{}
	for key, value := range patch {
		inner, isObject := value.(map[string]any)
		switch is, stays := after[key]; {
		case isObject:
			was, _ := before[key].(map[string]any)
			now, _ := is.(map[string]any)
			if deeper := Reset(inner, was, now); len(deeper) > 0 {
				reset[key] = deeper
			}
		case value != nil, reflect.DeepEqual(before[key], is):
		case stays:
			reset[key] = is
		default:
			reset[key] = before[key]
		}
	}
	return reset
}

// Replace returns parameters in which each value that is refused on its own is as in fresh, or absent.
func Replace(parameters, fresh map[string]any, refused func(part map[string]any) bool) map[string]any {
	kept := make(map[string]any, len(parameters))
	for key, value := range parameters {
		object, isObject := value.(map[string]any)
		inner, hasInner := fresh[key].(map[string]any)
		switch other, hasOther := fresh[key]; {
		case !refused(map[string]any{key: value}):
			kept[key] = value
		case isObject && hasInner:
			kept[key] = Replace(object, inner, func(part map[string]any) bool { return refused(map[string]any{key: part}) })
		case hasOther:
			kept[key] = other
		}
	}
	return kept
}
