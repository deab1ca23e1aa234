package manifests

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	yamlv2 "gopkg.in/yaml.v2"
)

// This is the one comparison of two documents. Drift, FillsIn and Changes each judge the places that it finds.

// A yamlValue is what the YAML library decodes: a map, a list, a scalar or nil.
type yamlValue = any

// A place is where two documents differ. Its path is spelled as in an ops file.
type place struct {
	path          string
	before, after yamlValue
	// These tell a value that is absent from one that is null.
	added, removed bool
	// literal says that a variable is a text like any other. Otherwise the other side may have its value.
	literal bool
}

// wholeOf returns the place at the top of two documents.
func wholeOf(before, after []byte) (whole place, err error) {
	if err := yamlv2.Unmarshal(before, &whole.before); err != nil {
		return place{}, err
	}
	err = yamlv2.Unmarshal(after, &whole.after)
	return whole, err
}

// within returns the places one step further down at which the values differ.
func (p place) within() (places []place) {
	was, is := p.members()
	steps := slices.Concat(was.steps, slices.DeleteFunc(slices.Clone(is.steps), was.has))
	if isMap(p.before) {
		slices.Sort(steps)
	}
	for _, step := range steps {
		inner := place{p.path + "/" + step, was.values[step], is.values[step], !was.has(step), !is.has(step), p.literal}
		if inner.added || inner.removed || !reflect.DeepEqual(inner.before, inner.after) {
			places = append(places, inner)
		}
	}
	return places
}

// members are the entries of a map or a list, by the step of a path that leads to each.
type members struct {
	steps  []string
	values map[string]yamlValue
}

func (m members) has(step string) bool {
	_, found := m.values[step]
	return found
}

// members pairs the items of lists by name where it can, so that adding one does not rename the others.
func (p place) members() (was, is members) {
	was, wasNamed := byName(p.before)
	is, isNamed := byName(p.after)
	mayBeFilledIn := !p.literal && slices.ContainsFunc(slices.Concat(was.steps, is.steps), variableText.MatchString)
	if !wasNamed || !isNamed || mayBeFilledIn {
		return byKeyOrIndex(p.before), byKeyOrIndex(p.after)
	}
	return was, is
}

// byName reports false for a map, and for a list in which an item has no name of its own.
func byName(value yamlValue) (m members, named bool) {
	m.values = map[string]yamlValue{}
	items, _ := value.([]yamlValue)
	for _, item := range items {
		fields, _ := item.(map[yamlValue]yamlValue)
		key := "name"
		if fields["alias"] != nil {
			key = "alias"
		}
		name, _ := fields[key].(string)
		step := key + "=" + name
		if name == "" || m.has(step) {
			return members{}, false
		}
		m.steps, m.values[step] = append(m.steps, step), item
	}
	return m, !isMap(value)
}

func byKeyOrIndex(value yamlValue) members {
	m := members{values: map[string]yamlValue{}}
	switch v := value.(type) {
	case map[yamlValue]yamlValue:
		for key, item := range v {
			m.values[fmt.Sprint(key)] = item
		}
		m.steps = slices.Sorted(maps.Keys(m.values))
	case []yamlValue:
		for n, item := range v {
			m.steps, m.values[strconv.Itoa(n)] = append(m.steps, strconv.Itoa(n)), item
		}
	}
	return m
}

func isMap(value yamlValue) bool {
	_, is := value.(map[yamlValue]yamlValue)
	return is
}

func isCollection(value yamlValue) bool {
	_, isList := value.([]yamlValue)
	return isList || isMap(value)
}

// isEmpty reports whether a value is null, {} or [].
func isEmpty(value yamlValue) bool {
	return value == nil || isCollection(value) && reflect.ValueOf(value).Len() == 0
}

// keysOfBoth returns the keys of two maps, sorted and each once.
func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
