package simulator

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// items returns the mappings in the list under a key.
func items(in object, key string) []object {
	list, _ := in[key].([]any)
	var mappings []object
	for _, item := range list {
		if mapping, ok := item.(object); ok {
			mappings = append(mappings, mapping)
		}
	}
	return mappings
}

// text returns the value under a key as a string, or "" if it cannot be one. A
// number reads as Ruby prints it, which is how an unquoted 1.720 becomes "1.72".
func text(in object, key string) string {
	switch v := in[key].(type) {
	case string:
		return v
	case int, *big.Int, json.Number:
		return fmt.Sprint(v)
	case float64:
		s := strconv.FormatFloat(v, 'f', -1, 64)
		if !strings.Contains(s, ".") {
			s += ".0"
		}
		return s
	}
	return ""
}

func required(in object, keys ...string) error {
	for _, key := range keys {
		if _, present := in[key]; !present {
			return fail(codeValidationMissingField, "Required property '%s' was not specified in object (%v)", key, in)
		}
		if text(in, key) == "" {
			return wrongType(in, key, "String")
		}
	}
	return nil
}

func wrongType(in object, key, class string) error {
	return fail(codeValidationInvalidType, "Property '%s' value (%v) did not match the required type '%s'", key, in[key], class)
}

// wholeNumber returns the number under a key, which may have come from CredHub.
func wholeNumber(in object, key string, ifAbsent int) (int, error) {
	value, given := in[key]
	if !given {
		return ifAbsent, nil
	}
	switch v := value.(type) {
	case int:
		return v, nil
	case json.Number:
		if n, err := strconv.Atoi(v.String()); err == nil {
			return n, nil
		}
	}
	return 0, wrongType(in, key, "Integer")
}

func union[T comparable](set []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(set, item) {
			set = append(set, item)
		}
	}
	return set
}
