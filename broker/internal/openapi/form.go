package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

const jsonType = "application/json"

// A Form asks a person for what one operation needs.
type Form struct {
	Method, Path         string
	Summary, Description string
	Fields               []Field

	operation *openapi3.Operation
}

// A Control is the way in which a field is asked for.
type Control string

// The controls. JSON is for a value that no simpler one fits.
const (
	Text     Control = "text"
	Password Control = "password"
	Number   Control = "number"
	Choice   Control = "choice"
	JSON     Control = "json"
)

// A Field is a parameter in the path or the query, a property of the body, or the whole body.
type Field struct {
	In, Name           string
	Label, Description string
	Required           bool
	Control            Control
	Choices            []string
	Default            string
	// Ref names the field's schema, if the document shares that.
	Ref string
	// Secret says that it, or a part of it, is a password.
	Secret bool

	isString bool
}

// Key is the field's name in a page.
func (f Field) Key() string { return f.In + "." + f.Name }

// ID names the form among those of its document.
func (f Form) ID() string { return f.Method + " " + f.Path }

// Changes reports whether the operation may change something.
func (f Form) Changes() bool { return f.Method != http.MethodGet }

// Forms returns one for each operation, those that only read first. An operation that requires a body other than JSON has none.
func (d *Document) Forms() (forms []Form) {
	for _, id := range d.Operations() {
		method, path, _ := strings.Cut(id, " ")
		item := d.spec.Paths.Value(path)
		operation := item.GetOperation(method)
		form := Form{Method: method, Path: path, Summary: cmp.Or(operation.Summary, id), Description: operation.Description, operation: operation}
		for _, ref := range slices.Concat(operation.Parameters, item.Parameters) {
			p := ref.Value
			overridden := slices.ContainsFunc(form.Fields, func(f Field) bool { return f.In == p.In && f.Name == p.Name })
			if !overridden && (p.In == openapi3.ParameterInPath || p.In == openapi3.ParameterInQuery) {
				field := fieldOf(p.In, p.Name, p.Schema, p.Required)
				field.Description = cmp.Or(p.Description, field.Description)
				if field.Control == JSON { // it is sent as it is typed
					field.Control = Text
				}
				form.Fields = append(form.Fields, field)
			}
		}
		if body := operation.RequestBody; body != nil && body.Value.Content.Get(jsonType) != nil {
			form.Fields = append(form.Fields, bodyFields(body.Value)...)
		} else if body != nil && body.Value.Required {
			continue
		}
		forms = append(forms, form)
	}
	slices.SortStableFunc(forms, func(a, b Form) int { return rank(a.Changes()) - rank(b.Changes()) })
	return forms
}

func rank(later bool) int {
	if later {
		return 1
	}
	return 0
}

func bodyFields(body *openapi3.RequestBody) (fields []Field) {
	schema := body.Content.Get(jsonType).Schema
	if schema == nil || len(schema.Value.Properties) == 0 || len(schema.Value.AllOf)+len(schema.Value.OneOf)+len(schema.Value.AnyOf) > 0 {
		whole := fieldOf("body", "", schema, body.Required)
		whole.Label, whole.Control, whole.isString = "Request", JSON, false
		return []Field{whole}
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Value.Properties)) {
		if property := schema.Value.Properties[name]; !property.Value.ReadOnly {
			fields = append(fields, fieldOf("body", name, property, body.Required && slices.Contains(schema.Value.Required, name)))
		}
	}
	slices.SortStableFunc(fields, func(a, b Field) int { return rank(!a.Required) - rank(!b.Required) })
	return fields
}

func fieldOf(in, name string, ref *openapi3.SchemaRef, required bool) Field {
	ref = cmp.Or(ref, openapi3.NewSchema().NewRef())
	schema := ref.Value
	f := Field{
		In: in, Name: name, Label: cmp.Or(schema.Title, Label(name)), Description: schema.Description, Required: required,
		Ref: ref.Ref, Secret: hasSecret(name, schema, map[*openapi3.Schema]bool{}), isString: schema.Type.Is(openapi3.TypeString),
	}
	spell := func(value any) string {
		if text, ok := value.(string); ok && f.isString {
			return text
		}
		data, _ := json.Marshal(value) // it was read from JSON
		return string(data)
	}
	for _, value := range schema.Enum {
		f.Choices = append(f.Choices, spell(value))
	}
	if schema.Default != nil && !f.Secret {
		f.Default = spell(schema.Default)
	}
	switch {
	case len(f.Choices) > 0:
		f.Control = Choice
	case schema.Type.Is(openapi3.TypeBoolean):
		f.Control, f.Choices = Choice, []string{"true", "false"}
	case f.isString && f.Secret:
		f.Control = Password
	case f.isString:
		f.Control = Text
	case schema.Type.Is(openapi3.TypeInteger), schema.Type.Is(openapi3.TypeNumber):
		f.Control = Number
	default:
		f.Control = JSON
	}
	return f
}

// hasSecret reports whether a field, or a part of it, is marked as a secret or has a password's name.
func hasSecret(name string, schema *openapi3.Schema, seen map[*openapi3.Schema]bool) bool {
	isText := schema.Type.Permits(openapi3.TypeString) && len(schema.Enum) == 0
	marked := schema.WriteOnly || schema.Format == "password"
	if marked || isText && service.IsPasswordName(name) {
		return true
	}
	if seen[schema] {
		return false
	}
	seen[schema] = true
	for key, property := range schema.Properties {
		if hasSecret(key, property.Value, seen) {
			return true
		}
	}
	parts := slices.Concat(schema.AllOf, schema.OneOf, schema.AnyOf, openapi3.SchemaRefs{schema.Items, schema.AdditionalProperties.Schema})
	return slices.ContainsFunc(parts, func(part *openapi3.SchemaRef) bool { return part != nil && hasSecret(name, part.Value, seen) })
}

// showsSecret reports whether a value that was typed has a secret, also under a name that no schema has.
func (f Field) showsSecret(typed string) bool {
	var value any = typed
	if !f.isString {
		decoder := json.NewDecoder(strings.NewReader(typed))
		decoder.UseNumber()
		if decoder.Decode(&value) != nil {
			value = typed
		}
	}
	return f.Secret || f.Control != Choice && len(new(service.Service).SecretPaths(map[string]any{f.Name: value})) > 0
}

// Label makes words of a property's name, as in "Backup id".
func Label(name string) string {
	letters := []rune(strings.NewReplacer("_", " ", "-", " ").Replace(name))
	first := min(1, len(letters))
	return strings.ToUpper(string(letters[:first])) + string(letters[first:])
}

// Fill returns the request that a filled form stands for. An empty field is left out. Admit judges the rest.
func (f Form) Fill(values url.Values) (Request, error) {
	request := Request{Method: f.Method, Steps: Steps(f.Path[1:], false)}
	query, body := url.Values{}, map[string]json.RawMessage{}
	for _, field := range f.Fields {
		value := values.Get(field.Key())
		if field.Control != Password {
			value = strings.TrimSpace(value)
		}
		switch {
		case value == "" && field.Required:
			return request, lifecycle.Refuse(lifecycle.InvalidRequest, "%s is required.", field.Label)
		case value == "":
		case field.In == openapi3.ParameterInPath && !plainStep.MatchString(value):
			return request, lifecycle.Refuse(lifecycle.InvalidRequest, "%s may have only letters, digits and the characters . _ ~ : @ -", field.Label)
		case field.In == openapi3.ParameterInPath:
			request.Steps[slices.Index(request.Steps, "{"+field.Name+"}")] = value
		case field.In == openapi3.ParameterInQuery:
			query.Set(field.Name, value)
		case field.isString:
			body[field.Name], _ = json.Marshal(value) // a string always encodes
		case !json.Valid([]byte(value)):
			return request, lifecycle.Refuse(lifecycle.InvalidRequest, "%s is not a valid number or JSON value.", field.Label)
		default:
			body[field.Name] = json.RawMessage(value)
		}
	}
	request.Query, request.Body = query.Encode(), body[""]
	needsBody := f.operation.RequestBody != nil && f.operation.RequestBody.Value.Required
	if request.Body == nil && (len(body) > 0 || needsBody) {
		request.Body, _ = json.Marshal(body) // each value is valid
	}
	if request.Body != nil {
		request.ContentType = jsonType
	}
	return request, nil
}

// Describe says in a line what a filled form asks for, without its secrets.
func (f Form) Describe(values url.Values) string {
	var given []string
	for _, field := range f.Fields {
		if value := strings.TrimSpace(values.Get(field.Key())); value != "" && !field.showsSecret(value) {
			given = append(given, fmt.Sprintf("%s: %.100s", field.Label, value))
		}
	}
	if len(given) == 0 {
		return f.Summary
	}
	return f.Summary + " (" + strings.Join(given, ", ") + ")"
}

// Suggest adds to found the strings in a successful answer that have a shared schema, by its Ref. So
// a list of backups offers their ids to the form that restores one.
func (f Form) Suggest(answer any, found map[string][]string) {
	var walk func(value any, schema *openapi3.SchemaRef)
	walk = func(value any, schema *openapi3.SchemaRef) {
		if schema == nil {
			return
		}
		switch value := value.(type) {
		case string:
			if schema.Ref != "" && !slices.Contains(found[schema.Ref], value) {
				found[schema.Ref] = append(found[schema.Ref], value)
			}
		case []any:
			for _, item := range value {
				walk(item, schema.Value.Items)
			}
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(value[key], schema.Value.Properties[key])
			}
		}
	}
	if response := cmp.Or(f.operation.Responses.Status(http.StatusOK), f.operation.Responses.Default()); response != nil && response.Value.Content.Get(jsonType) != nil {
		walk(answer, response.Value.Content.Get(jsonType).Schema)
	}
}
