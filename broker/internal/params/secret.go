package params

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// MapSecrets returns parameters with what replace makes of each secret: each reference
// to one, and each value at one of the dotted paths, which lead through lists. Of an
// object at such a path, each value is a secret of its own, so that patches merge
// as usual. A key for which replace returns nil is left out.
func MapSecrets(parameters map[string]any, paths []string, replace func(location string, value any) any) map[string]any {
	var walk func(value any, path, location string, secret bool) any
	walk = func(value any, path, location string, secret bool) any {
		secret = secret || slices.Contains(paths, path[min(len(path), 1):])
		if object, ok := value.(map[string]any); ok {
			mapped := maps.Clone(object)
			for key, item := range object {
				mapped[key] = walk(item, path+"."+key, keyAt(location, key), secret)
				if mapped[key] == nil && item != nil {
					delete(mapped, key)
				}
			}
			return mapped
		}
		switch items, isList := value.([]any); {
		case value != nil && secret, record.SecretName(value) != "":
			return replace(location, value)
		case isList:
			mapped := slices.Clone(items)
			for n, item := range items {
				mapped[n] = walk(item, path, itemAt(location, n), false)
			}
			return mapped
		}
		return value
	}
	return walk(parameters, "", "parameters", false).(map[string]any)
}

// A location names one value, as in parameters.users[0].pin. No two have the same.
func keyAt(location, key string) string {
	if strings.ContainsAny(key, `.["`) {
		key = strconv.Quote(key)
	}
	return location + "." + key
}

func itemAt(location string, n int) string { return location + "[" + strconv.Itoa(n) + "]" }

var notInPath = regexp.MustCompile(`^parameters\.|\[\d+\]`)

// PathOf returns the dotted path that leads to a location of MapSecrets.
func PathOf(location string) string { return notInPath.ReplaceAllString(location, "") }

// WithoutSecrets returns parameters as a tenant may fetch them.
func WithoutSecrets(parameters map[string]any, paths []string) map[string]any {
	return MapSecrets(parameters, paths, func(string, any) any { return nil })
}

// SecretsInGit returns the values of a record's secret parameters that have yet to move to CredHub. svc may be nil.
func SecretsInGit(rec *record.Record, svc *service.Service) (values []any) {
	versions := rec.AllValues()
	for _, v := range versions {
		given := v.Given // a schema's default is in the catalog
		if given == nil {
			given = v.Parameters
		}
		MapSecrets(given, svc.SecretPaths(given, versions...), func(_ string, value any) any {
			if record.SecretName(value) == "" {
				values = append(values, value)
			}
			return value
		})
	}
	return values
}

// KeepSecrets returns a patch whose lists have the secrets of base that they omit. A list
// replaces the one before, and a tenant who has fetched it does not have those. An item
// is known by all its other values. One that may be a changed item is an error.
func KeepSecrets(base, patch map[string]any) (map[string]any, error) {
	return keepSecrets(base, patch, "parameters")
}

func keepSecrets(base, patch map[string]any, location string) (_ map[string]any, err error) {
	kept := maps.Clone(patch)
	for key, value := range patch {
		switch sent := value.(type) {
		case map[string]any:
			before, _ := base[key].(map[string]any)
			kept[key], err = keepSecrets(before, sent, keyAt(location, key))
		case []any:
			before, _ := base[key].([]any)
			kept[key], err = keepInList(before, sent, keyAt(location, key))
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, nil
}

func keepInList(before, sent []any, location string) (_ []any, err error) {
	secrets := func(item any) int { return len(record.Values{Parameters: map[string]any{"": item}}.Secrets()) }
	if secrets(before) == 0 {
		return sent, nil
	}
	plain := func(item any) string { return Spell(WithoutSecrets(map[string]any{"": item}, nil)) }
	unclaimed := map[string][]any{}
	for _, item := range before {
		unclaimed[plain(item)] = append(unclaimed[plain(item)], item)
	}
	kept, unknown := slices.Clone(sent), []int{}
	for n, item := range sent {
		key := plain(item)
		same := unclaimed[key]
		if len(same) == 0 {
			unknown = append(unknown, n)
			continue
		}
		unclaimed[key] = same[1:]
		if object, ok := item.(map[string]any); ok && secrets(item) < secrets(same[0]) {
			old, _ := same[0].(map[string]any)
			if object, err = keepSecrets(old, object, itemAt(location, n)); err != nil {
				return nil, err
			}
			kept[n] = Merge(old, object)
		}
	}
	most := 0
	for _, dropped := range slices.Concat(slices.Collect(maps.Values(unclaimed))...) {
		most = max(most, secrets(dropped))
	}
	for _, n := range unknown {
		if secrets(sent[n]) < most {
			return nil, fmt.Errorf("%s takes the place of an item that has secrets: send it with its secrets, or remove the old item first", itemAt(location, n))
		}
	}
	return kept, nil
}
