package params

import (
	"encoding/json"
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
