package openapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// A Request is a call of an extension, below the extension's own path.
type Request struct {
	Method string
	// Steps are the parts of the path between its slashes, each decoded once.
	Steps       []string
	Query       string // as sent
	ContentType string
	Body        []byte
}

// No server decodes, splits or resolves a step like this: it has no percent sign,
// slash, backslash, semicolon or space, and does not start with a dot.
var plainStep = regexp.MustCompile(`^[\w~:@-][\w.~:@-]{0,254}$`)

// Admit returns the path and query, and the body, to forward for a request that
// the document allows, and otherwise a refusal. They are made anew from what was
// checked, so that the nested broker cannot read them another way.
func (d *Document) Admit(ctx context.Context, r Request) (target string, body []byte, err error) {
	route, values, err := d.route(r)
	if err != nil {
		return "", nil, err
	}
	query, err := parseQuery(route, r.Query)
	if err != nil {
		return "", nil, err
	}
	if mediaType, _, _ := strings.Cut(r.ContentType, ";"); len(r.Body) > 0 && strings.Contains(strings.ToLower(mediaType), "json") {
		if r.Body, err = rewritten(r.Body); err != nil {
			return "", nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The request's body is not valid JSON.")
		}
	}
	if err := checkBody(route.Operation, r.ContentType, r.Body); err != nil {
		return "", nil, err
	}
	address := &url.URL{Path: "/" + strings.Join(r.Steps, "/"), RawQuery: query.Encode()}
	request := &http.Request{Method: r.Method, URL: address, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(r.Body)), ContentLength: int64(len(r.Body))}
	request.Header.Set("Content-Type", r.ContentType)
	options := &openapi3filter.Options{
		AuthenticationFunc:                openapi3filter.NoopAuthenticationFunc, // the broker has done that
		RejectWhenRequestBodyNotSpecified: true,
		SkipSettingDefaults:               true,
	}
	err = openapi3filter.ValidateRequest(ctx, &openapi3filter.RequestValidationInput{Request: request, PathParams: values, Route: route, Options: options})
	if err != nil {
		return "", nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The request does not fit the extension's OpenAPI document: %.300s.", reasonOf(err))
	}
	return address.String(), r.Body, nil
}

// parseQuery refuses the parameters that the validator would pass unchecked.
func parseQuery(route *routers.Route, text string) (url.Values, error) {
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The query is malformed.")
	}
	parameters := slices.Concat(route.Operation.Parameters, route.PathItem.Parameters)
	for name, given := range query {
		declared := parameters.GetByInAndName(openapi3.ParameterInQuery, name)
		if declared == nil {
			return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The operation has no query parameter %.100q.", name)
		}
		isList := declared.Schema != nil && declared.Schema.Value.Type.Is(openapi3.TypeArray)
		mayRepeat := isList && (declared.Explode == nil || *declared.Explode)
		// Only the first value would be checked, and a server may use the last.
		if len(given) > 1 && !mayRepeat {
			return nil, lifecycle.Refuse(lifecycle.InvalidRequest, "The query parameter %s is given more than once.", name)
		}
	}
	return query, nil
}

// rewritten returns one JSON value in which no key comes twice.
func rewritten(body []byte) ([]byte, error) {
	var value any
	if err := params.Decode(body, &value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// reasonOf leaves out the schema and the value, which the library appends on further lines.
func reasonOf(err error) string {
	if mismatch, ok := errors.AsType[*openapi3.SchemaError](err); ok && mismatch.Reason != "" {
		return strings.TrimPrefix(strings.Join(mismatch.JSONPointer(), ".")+": "+mismatch.Reason, ": ")
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	return first
}

// route finds the operation. As in OpenAPI, a path with a word wins over one with a parameter.
func (d *Document) route(r Request) (*routers.Route, map[string]string, error) {
	if !slices.ContainsFunc(r.Steps, func(step string) bool { return !plainStep.MatchString(step) }) {
		for _, path := range d.spec.Paths.InMatchingOrder() {
			values, matches := match(path, r.Steps)
			if !matches {
				continue
			}
			item := d.spec.Paths.Value(path)
			operation := item.Operations()[r.Method]
			if operation == nil {
				return nil, nil, lifecycle.Refuse(lifecycle.WrongMethod, "This route does not take that method.")
			}
			return &routers.Route{Spec: d.spec, Path: path, PathItem: item, Method: r.Method, Operation: operation}, values, nil
		}
	}
	return nil, nil, lifecycle.Refuse(lifecycle.NotFound, "The extension has no such route.")
}

func match(template string, steps []string) (values map[string]string, matches bool) {
	wanted := strings.FieldsFunc(template, func(r rune) bool { return r == '/' })
	if len(wanted) != len(steps) {
		return nil, false
	}
	values = map[string]string{}
	for n, step := range wanted {
		if name, isParameter := strings.CutPrefix(step, "{"); isParameter {
			values[strings.TrimSuffix(name, "}")] = steps[n]
		} else if step != steps[n] {
			return nil, false
		}
	}
	return values, true
}

// Steps splits a path that has no slash at its start. A step that cannot be decoded becomes empty.
func Steps(path string, escaped bool) []string {
	if path == "" {
		return nil
	}
	steps := strings.Split(path, "/")
	for n := 0; escaped && n < len(steps); n++ {
		steps[n], _ = url.PathUnescape(steps[n])
	}
	return steps
}
