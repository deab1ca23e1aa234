package params

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Merge applies a JSON merge patch (RFC 7386): an absent key keeps its value,
// null removes it, objects merge, and anything else replaces.
func Merge(base, patch map[string]any) map[string]any {
	merged := make(map[string]any, len(base)+len(patch))
	maps.Copy(merged, base)
	for key, value := range patch {
		switch v := value.(type) {
		case nil:
			delete(merged, key)
		case map[string]any:
			inner, _ := merged[key].(map[string]any)
			merged[key] = Merge(inner, v)
		default:
			merged[key] = v
		}
	}
	return merged
}

// Removes reports whether merging patch over base would remove base or any key in it.
func Removes(base, patch any) bool {
	object, _ := base.(map[string]any)
	inner, isObject := patch.(map[string]any)
	for key, value := range inner {
		if Removes(object[key], value) {
			return true
		}
	}
	if patch == nil {
		return base != nil
	}
	return len(object) > 0 && !isObject
}

// Equal reports whether two sets of parameters are the same.
func Equal(a, b map[string]any) bool {
	return len(a)+len(b) == 0 || reflect.DeepEqual(a, b)
}

// CheckSize refuses parameters that merging has taken past the limit.
func CheckSize(parameters map[string]any) error {
	if len(Spell(parameters)) > MaxBytes {
		return errTooLarge
	}
	return nil
}

// Digest identifies a request by its parameters and its other parts.
func Digest(parameters map[string]any, parts ...string) string {
	sum := sha256.Sum256([]byte(Spell([]any{parameters, parts})))
	return hex.EncodeToString(sum[:16])
}

// Spell writes a value as JSON, on one line.
func Spell(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // JSON's own types always encode
	return strings.TrimSuffix(text.String(), "\n")
}

// Depth returns how many levels of objects and lists a value has.
func Depth(value any) int {
	items, nests := itemsOf(value)
	if !nests {
		return 0
	}
	deepest := 0
	for _, item := range items {
		deepest = max(deepest, Depth(item))
	}
	return deepest + 1
}

// Count returns how many values are inside one, at any depth.
func Count(value any) (n int) {
	items, _ := itemsOf(value)
	for _, item := range items {
		n += 1 + Count(item)
	}
	return n
}

func itemsOf(value any) (items []any, nests bool) {
	if object, ok := value.(map[string]any); ok {
		return slices.Collect(maps.Values(object)), true
	}
	items, nests = value.([]any)
	return items, nests
}

// Changes returns the part of sent that before does not have already.
func Changes(before, sent map[string]any) map[string]any {
	changes := map[string]any{}
	for key, value := range sent {
		inner, isObject := value.(map[string]any)
		was, wasObject := before[key].(map[string]any)
		if isObject && wasObject {
			if inner = Changes(was, inner); len(inner) > 0 {
				changes[key] = inner
			}
		} else if !reflect.DeepEqual(before[key], value) {
			changes[key] = value
		}
	}
	return changes
}
