package params

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Blank is what Shape leaves of every string.
const Blank = "blank"

// Shape returns parameters with the same keys and types, and none of the values.
func Shape(parameters map[string]any) map[string]any {
	shape := make(map[string]any, len(parameters))
	for key, value := range parameters {
		shape[key] = shapeOf(value)
	}
	return shape
}

func shapeOf(value any) any {
	switch v := value.(type) {
	case map[string]any:
		return Shape(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = shapeOf(item)
		}
		return items
	case string:
		return Blank
	case bool:
		return true
	case json.Number:
		if strings.ContainsAny(v.String(), ".e") {
			return json.Number("0.5")
		}
		return json.Number("1")
	}
	return nil
}

const variablePrefix = "epoq-parameter-"

// AsVariables returns parameters with the same keys, in which each value is a ((variable))
// that is named for its place, and for whether earlier has the same value there.
func AsVariables(parameters, earlier map[string]any) map[string]any {
	return asVariables(parameters, earlier, "").(map[string]any)
}

// IsVariable reports whether a variable's name is one that AsVariables gives.
func IsVariable(name string) bool { return strings.HasPrefix(name, variablePrefix) }

func asVariables(value, earlier any, place string) any {
	switch v := value.(type) {
	case map[string]any:
		was, _ := earlier.(map[string]any)
		object := make(map[string]any, len(v))
		for key, item := range v {
			object[key] = asVariables(item, was[key], placeIn(place, key))
		}
		return object
	case []any:
		was, _ := earlier.([]any)
		items := make([]any, len(v))
		for n, item := range v {
			var wasItem any
			if n < len(was) {
				wasItem = was[n]
			}
			items[n] = asVariables(item, wasItem, placeIn(place, strconv.Itoa(n)))
		}
		return items
	}
	if !reflect.DeepEqual(value, earlier) {
		place += "-changed"
	}
	return "((" + variablePrefix + place + "))"
}

// placeIn is a hash, or one long key would be repeated in every value below it.
func placeIn(parent, key string) string {
	sum := sha256.Sum256([]byte(parent + "/" + key))
	return fmt.Sprintf("%x", sum[:12])
}
