package reference

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// A schema has the keywords of JSON Schema that are needed here.
type schema struct {
	Draft       string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	Closed      *bool              `json:"additionalProperties,omitempty"` // only ever false

	// An object also has its Go type's name, and its keys in the order of that type's fields.
	typeName string
	order    []string
}

func (s *schema) encode() (string, error) {
	data, err := json.MarshalIndent(s, "", " ")
	return string(data) + "\n", err
}

// A document is one kind of file.
type document struct {
	title string
	root  reflect.Type
	notes map[string]note
	// expands says that any single value may be a ${NAME}.
	expands bool
}

// schema is made from the types that the parser fills. It fails unless the notes describe just their keys.
func (d document) schema() (*schema, error) {
	b := builder{document: d, noted: map[string]bool{}}
	root := b.schemaOf(d.root, "")
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", d.title
	root.Patterns = map[string]*schema{"^x-": {Description: "Free, to hold anchors."}}
	for key := range d.notes {
		if !b.noted[key] {
			b.errs = append(b.errs, fmt.Errorf("notes.go describes %s, which the parser does not have", key))
		}
	}
	return root, errors.Join(b.errs...)
}

// A note is what a key's type does not say.
type note struct {
	text     string
	required bool
	enum     []string
}

type builder struct {
	document
	noted map[string]bool
	errs  []error
}

const (
	anyKey   = ".*"
	variable = `\$\{\w+\}`
	duration = `^(\d*\.?\d+(ns|us|µs|ms|s|m|h|d|w))+$`
	// The parser takes these in quotes too, and editors read yes and no as strings.
	number  = `^\d+$`
	boolean = `^(true|True|TRUE|false|False|FALSE|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF)$`
)

func (b *builder) text(pattern string) string {
	if b.expands {
		return pattern + "|" + variable
	}
	return pattern
}

// schemaOf follows yamlfile.Decode. key is the one that has the value.
func (b *builder) schemaOf(t reflect.Type, key string) *schema {
	switch {
	case t == reflect.TypeFor[yamlfile.Verbatim](), t.Kind() == reflect.Interface:
		return &schema{}
	case t == reflect.TypeFor[time.Duration]():
		return &schema{Type: []string{"string"}, Pattern: b.text(duration)}
	case t == reflect.TypeFor[yamlfile.Seconds]():
		return &schema{Type: []string{"integer", "string"}, Minimum: new(0), Pattern: b.text(number + "|" + duration)}
	}
	switch t.Kind() {
	case reflect.Pointer:
		s := b.schemaOf(t.Elem(), key)
		if t.Elem().Kind() == reflect.Struct {
			s.Type, s.Pattern = append(s.Type, "boolean", "string"), boolean
		}
		return s
	case reflect.Struct:
		return b.object(t, cmp.Or(t.Name(), key))
	case reflect.Map:
		return &schema{Type: []string{"object"}, Patterns: map[string]*schema{anyKey: b.schemaOf(t.Elem(), key)}}
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: b.schemaOf(t.Elem(), key)}
	case reflect.Int:
		return &schema{Type: []string{"integer", "string"}, Minimum: new(0), Pattern: b.text(number)}
	case reflect.Bool:
		return &schema{Type: []string{"boolean", "string"}, Pattern: b.text(boolean)}
	}
	switch enum := b.notes[key].enum; {
	case enum != nil && b.expands:
		return &schema{AnyOf: []*schema{{Enum: enum}, {Type: []string{"string"}, Pattern: variable}}}
	case enum != nil:
		return &schema{Enum: enum}
	}
	return &schema{Type: []string{"string", "number", "boolean"}}
}

func (b *builder) object(t reflect.Type, name string) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Closed: new(false), typeName: name}
	for field := range t.Fields() {
		tag := field.Tag.Get("yaml")
		if tag == "" {
			continue
		}
		key := name + "." + tag
		n, described := b.notes[key]
		if !described {
			b.errs = append(b.errs, fmt.Errorf("describe %s in notes.go", key))
		}
		b.noted[key] = true
		inner := b.schemaOf(field.Type, key)
		inner.Description, s.Properties[tag] = n.text, inner
		s.order = append(s.order, tag)
		if n.required {
			s.Required = append(s.Required, tag)
		} else if inner.Type != nil { // a key with no value is as good as none
			inner.Type = append(inner.Type, "null")
		}
		if field.Tag.Get("yamlfile") == "alone" {
			s.Type = append(s.Type, "string")
		}
	}
	return s
}
