package record

import (
	"maps"
	"regexp"
	"slices"
)

// The value of a secret parameter is in the director's CredHub. In its place git
// has a reference that the director resolves: ((epoq_secret_<counter>_<random>.value)).
var secretReference = regexp.MustCompile(`^\(\((epoq_secret_\d+_[a-z0-9]+)\.value\)\)$`)

// SecretName returns the name of the variable that a parameter's value refers to, or "".
func SecretName(value any) string {
	text, _ := value.(string)
	if match := secretReference.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// Secrets returns the names that the parameters refer to, in no order.
func (v Values) Secrets() (names []string) {
	replaceSecrets(v.Parameters, func(name string, reference any) any {
		names = append(names, name)
		return reference
	})
	return names
}

// Secrets returns the names that any state in the record refers to, sorted.
func (r *Record) Secrets() (names []string) {
	for _, v := range r.AllValues() {
		names = append(names, v.Secrets()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// OpenSecrets returns parameters with the value of each reference whose name is in known.
func OpenSecrets(parameters, known map[string]any) map[string]any {
	return replaceSecrets(parameters, func(name string, reference any) any {
		if value, ok := known[name]; ok {
			return value
		}
		return reference
	}).(map[string]any)
}

func replaceSecrets(value any, replace func(name string, reference any) any) any {
	switch v := value.(type) {
	case map[string]any:
		object := maps.Clone(v)
		for key, item := range v {
			object[key] = replaceSecrets(item, replace)
		}
		return object
	case []any:
		items := slices.Clone(v)
		for n, item := range v {
			items[n] = replaceSecrets(item, replace)
		}
		return items
	}
	if name := SecretName(value); name != "" {
		return replace(name, value)
	}
	return value
}

// SecretReference returns the reference to a name.
func SecretReference(name string) string { return "((" + name + ".value))" }

// secretNames returns what a value has of secrets, in its own shape, as bare names. The
// director leaves those alone when a restart writes the values into a marker.
func secretNames(value any) any {
	switch v := value.(type) {
	case map[string]any:
		object := map[string]any{}
		for key, item := range v {
			if names := secretNames(item); names != nil {
				object[key] = names
			}
		}
		if len(object) > 0 {
			return object
		}
	case []any:
		items := make([]any, len(v))
		for n, item := range v {
			items[n] = secretNames(item)
		}
		if slices.ContainsFunc(items, func(item any) bool { return item != nil }) {
			return items
		}
	default:
		if name := SecretName(value); name != "" {
			return name
		}
	}
	return nil
}

// withReferences returns a value with a reference wherever its secretNames has a name.
func withReferences(value, names any) any {
	switch names := names.(type) {
	case string:
		return SecretReference(names)
	case map[string]any:
		if object, ok := value.(map[string]any); ok {
			object = maps.Clone(object)
			for key, inner := range names {
				object[key] = withReferences(object[key], inner)
			}
			return object
		}
	case []any:
		if items, ok := value.([]any); ok {
			items = slices.Clone(items)
			for n := range min(len(items), len(names)) {
				items[n] = withReferences(items[n], names[n])
			}
			return items
		}
	}
	return value
}
