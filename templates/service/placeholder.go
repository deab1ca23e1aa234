package service

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
)

// placeholdersIn returns the names of the ((variables)) in a text.
func placeholdersIn(text string) []string {
	return each(record.Placeholder.FindAllStringSubmatch(text, -1), func(match []string) string { return match[1] })
}

// FromBroker reports whether a variable is one of coab-vars.yml, or lies inside one.
func FromBroker(variable string) bool {
	first, _, _ := strings.Cut(variable, ".")
	return slices.Contains(record.VarsKeys(), first)
}

// descend follows the keys after the first dot in a name.
func descend(value any, name string) (any, error) {
	for _, key := range strings.Split(name, ".")[1:] {
		object, _ := value.(map[string]any)
		inner, ok := object[key]
		if !ok {
			return nil, fmt.Errorf("((%s)) has no value", strings.TrimPrefix(name, "."))
		}
		value = inner
	}
	return value, nil
}

// AsText returns a value of a variable as a part of a string.
func AsText(value any, name string) (string, error) {
	switch v := value.(type) {
	case string:
		return v, nil
	case json.Number:
		return v.String(), nil
	case bool:
		return strconv.FormatBool(v), nil
	}
	return "", fmt.Errorf("((%s)) cannot be part of a string, since it is a list, an object or null", name)
}

// escapeURL makes text a single word in any part of a URL.
func escapeURL(text string) string {
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}

func checkURLTemplate(template string, parameters bool) error {
	sample, err := record.ExpandPlaceholders(template, func(name string, _ int) (string, error) {
		switch {
		case name == "instance_id", name == "deployment_name", parameters && strings.HasPrefix(name, "parameters."):
			return "1", nil
		case parameters:
			return "", fmt.Errorf("((%s)) is not known here; use ((instance_id)), ((deployment_name)) or ((parameters.NAME))", name)
		}
		return "", fmt.Errorf("((%s)) is not allowed here, since no tenant may steer this URL; use ((deployment_name)) or ((instance_id))", name)
	})
	if err != nil {
		return err
	}
	switch u, err := url.Parse(sample); {
	case err != nil, u.Hostname() == "", u.Scheme != "https" && u.Scheme != "http":
		return errors.New("must be a URL that starts with https:// or http://")
	case u.User != nil:
		return errors.New("must not hold a user name or password, since service files are in git")
	case !parameters && strings.ContainsAny(sample, "?#"):
		return errors.New("must not have a query or a fragment")
	}
	return nil
}

// Dashboard returns the dashboard URL of an instance with the given values. It
// is empty when the service has none, or a parameter that it needs is missing.
func (s *Service) Dashboard(rec *record.Record, v record.Values) string {
	vars := map[string]any{"instance_id": rec.InstanceID, "deployment_name": rec.Host(), "parameters": v.Parameters}
	result, _ := record.ExpandPlaceholders(s.DashboardURL, func(name string, _ int) (string, error) {
		value, err := descend(vars, "."+name)
		if err != nil {
			return "", err
		}
		if path, isParameter := strings.CutPrefix(name, "parameters."); isParameter && liesIn(s.SecretPaths(v.Parameters, v), path) {
			return "", errors.New("it is a secret")
		}
		text, err := AsText(value, name)
		if text == "." || text == ".." {
			return "", errors.New("browsers read this as a step in the path, however it is escaped")
		}
		return escapeURL(text), err
	})
	return result
}

// Fill returns a template, such as Credentials, for an instance with the given values.
// secret is asked for each name that coab-vars.yml does not have.
func Fill(template map[string]any, rec *record.Record, v record.Values, secret func(name string) (any, error)) (map[string]any, error) {
	known := rec.Variables(v)
	return fillObject(template, func(name string) (any, error) {
		if FromBroker(name) {
			return descend(known, "."+name)
		}
		first, _, _ := strings.Cut(name, ".")
		value, err := secret(first)
		if err != nil {
			return nil, err
		}
		return descend(value, name)
	})
}

// BindingVariables yields each variable that a bind must look up, with the key of the file that has it.
func (s *Service) BindingVariables() iter.Seq2[string, string] {
	templates := map[string]any{}
	for key, value := range s.Credentials {
		templates["credentials."+key] = value
	}
	if s.Database != nil {
		for _, part := range []map[string]any{DatabaseTemplate(s.Database), AdminTemplate(s.Database)} {
			for key, value := range part {
				templates["database."+key] = value
			}
		}
	}
	return func(yield func(string, string) bool) {
		for _, key := range slices.Sorted(maps.Keys(templates)) {
			for _, name := range variablesIn(templates[key]) {
				isUsers := s.MakesUsers() && strings.HasPrefix(name+".", BindingVariable+".")
				if !isUsers && !yield(key, name) {
					return
				}
			}
		}
	}
}

// variablesIn returns the names of the ((variables)) in a template, or in any part of one.
func variablesIn(template any) (names []string) {
	_, _ = fillValue(template, func(name string) (any, error) { // which cannot fail
		names = append(names, name)
		return "", nil
	})
	return names
}

// isTenants reports whether a tenant chooses the value of a variable.
func isTenants(variable string) bool {
	first, _, _ := strings.Cut(variable, ".")
	return first == "parameters" || first == "context" || first == "previous_values"
}

// checkTemplate also finds the names that no instance's coab-vars.yml has.
func checkTemplate(template any) error {
	known := (&record.Record{Parent: record.Parent{InstanceID: "id", Deployment: "name"}}).Variables(record.Values{Version: "1.0.0"})
	_, err := fillValue(template, func(name string) (any, error) {
		if !FromBroker(name) || strings.HasPrefix(name, "parameters.") {
			return "", nil
		}
		value, err := descend(known, "."+name)
		if err != nil {
			return nil, fmt.Errorf("%w; use a key that a new instance's %s has", err, record.VarsFile)
		}
		return value, nil
	})
	return err
}

func fillObject(template map[string]any, lookup func(string) (any, error)) (map[string]any, error) {
	filled := make(map[string]any, len(template))
	for _, key := range slices.Sorted(maps.Keys(template)) {
		var err error
		if filled[key], err = fillValue(template[key], lookup); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return filled, nil
}

func fillValue(template any, lookup func(string) (any, error)) (filled any, err error) {
	switch t := template.(type) {
	case map[string]any:
		return fillObject(t, lookup)
	case []any:
		items := make([]any, len(t))
		for i := 0; i < len(t) && err == nil; i++ {
			items[i], err = fillValue(t[i], lookup)
		}
		return items, err
	case string:
		return fillString(t, lookup)
	}
	return template, nil
}

var endsInLogin = regexp.MustCompile(`^[^/?#\s]*@`)

// fillString keeps the type of a value that makes up the whole string. Inside a
// URL it escapes what a tenant chose, and any user name or password.
func fillString(template string, lookup func(string) (any, error)) (any, error) {
	if match := record.Placeholder.FindStringSubmatch(template); match != nil && match[0] == template {
		return lookup(match[1])
	}
	return record.ExpandPlaceholders(template, func(name string, at int) (string, error) {
		value, err := lookup(name)
		if err != nil {
			return "", err
		}
		text, err := AsText(value, name)
		before := template[strings.LastIndexAny(template[:at], " \t\n")+1 : at]
		inURL := strings.Contains(before, "://")
		isLogin := endsInLogin.MatchString(template[at:]) || strings.HasSuffix(before, "=")
		if inURL && (isLogin || isTenants(name)) {
			text = escapeURL(text)
		}
		return text, err
	})
}
