package reference

import (
	"fmt"
	"slices"
	"strings"
)

// keys lists a file's keys as they nest, in the order of the parser's fields.
func keys(root *schema) string {
	list := keyList{firstUse: map[string]string{}}
	list.add(root, "", "")
	return "## Keys\n\n" + list.String()
}

type keyList struct {
	strings.Builder
	firstUse map[string]string // the path at which a Go type's keys are listed
}

func (l *keyList) add(object *schema, path, indent string) {
	for _, key := range object.order {
		value := object.Properties[key]
		inner, shape := value.innermost()
		fmt.Fprintf(l, "%s- `%s%s`", indent, key, shape)
		if slices.Contains(object.Required, key) {
			l.WriteString(" (required)")
		}
		l.WriteString(": " + plain(value.Description))
		if choices := inner.choices(); choices != nil {
			l.WriteString(" One of `" + strings.Join(choices, "`, `") + "`.")
		}
		if first, listed := l.firstUse[inner.typeName]; listed {
			fmt.Fprintf(l, " Keys as in `%s`.\n", first)
			continue
		}
		l.WriteString("\n")
		if inner.typeName != "" {
			l.firstUse[inner.typeName] = path + key
			l.add(inner, path+key+".", indent+"  ")
		}
	}
}

// innermost returns what a list or a map holds, and how the key is written to show that.
func (s *schema) innermost() (inner *schema, shape string) {
	if s.Items != nil {
		inner, shape = s.Items.innermost()
		return inner, "[]" + shape
	}
	if value := s.Patterns[anyKey]; value != nil {
		inner, shape = value.innermost()
		return inner, ".NAME" + shape
	}
	return s, ""
}

func (s *schema) choices() []string {
	if s.AnyOf != nil {
		return s.AnyOf[0].Enum
	}
	return s.Enum
}
