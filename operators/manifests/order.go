package manifests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	yamlv2 "gopkg.in/yaml.v2"
)

// ordered fixes the order in which yaml.v2 writes the keys of each map.
//
// Its own order has cycles (2 < 10 < 1a < 2), so that keys such as GUIDs come
// out differently on each run, and an unchanged manifest would look changed.
// Sorting by the same rule, but from a fixed starting order, gives the CLI's
// bytes wherever those are stable, and the same bytes every time elsewhere.
func ordered(node any) any {
	switch node := node.(type) {
	case []any:
		list := make([]any, len(node))
		for i, item := range node {
			list[i] = ordered(item)
		}
		return list
	case map[any]any:
		items := entries(node)
		slices.SortStableFunc(items, func(a, b yamlv2.MapItem) int { return compareKeys(a.Key, b.Key, compareNaturally) })
		for i := range items {
			items[i].Value = ordered(items[i].Value)
		}
		return items
	}
	return node
}

// entries lists a map, with its strings in byte order.
func entries(node map[any]any) yamlv2.MapSlice {
	items := make(yamlv2.MapSlice, 0, len(node))
	for key, value := range node {
		items = append(items, yamlv2.MapItem{Key: key, Value: value})
	}
	slices.SortFunc(items, func(a, b yamlv2.MapItem) int { return compareKeys(a.Key, b.Key, strings.Compare) })
	return items
}

// compareKeys puts booleans and numbers first, by value, then null, then strings.
func compareKeys(a, b any, compareStrings func(a, b string) int) int {
	textA, okA := a.(string)
	textB, okB := b.(string)
	if okA && okB {
		return compareStrings(textA, textB)
	}
	groupA, valueA, typeA := rank(a)
	groupB, valueB, typeB := rank(b)
	if order := cmp.Or(cmp.Compare(groupA, groupB), cmp.Compare(valueA, valueB), cmp.Compare(typeA, typeB)); order != 0 {
		return order
	}
	// Only timestamps get here, and integers too close for a float to tell apart.
	order := strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
	if valueA < 0 {
		return -order
	}
	return order
}

func rank(key any) (group int, value float64, typ int) {
	switch key := key.(type) {
	case bool:
		if key {
			return 0, 1, 0
		}
		return 0, 0, 0
	case int:
		return 0, float64(key), 1
	case int64:
		return 0, float64(key), 2
	case uint64:
		return 0, float64(key), 3
	case float64:
		return 0, key, 4
	case nil:
		return 1, 0, 0
	case string:
		return 2, 0, 0
	}
	return 3, 0, 0
}

// compareNaturally decides at the first character that differs: letters come
// after everything else, and digits count as the number that they begin.
func compareNaturally(first, second string) int {
	a, b := []rune(first), []rune(second)
	// significant: the common prefix ends in digits that are not all zeros.
	significant := false
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		significant = unicode.IsDigit(a[0]) && (significant || a[0] != '0')
		a, b = a[1:], b[1:]
	}
	if len(a) == 0 || len(b) == 0 {
		return cmp.Compare(len(a), len(b))
	}
	letterA, letterB := unicode.IsLetter(a[0]), unicode.IsLetter(b[0])
	switch {
	case letterA && letterB:
		return cmp.Compare(a[0], b[0])
	case letterA:
		return 1
	case letterB:
		return -1
	}
	var carry int64
	if significant && (a[0] == '0' || b[0] == '0') {
		carry = 1
	}
	numberA, digitsA := leadingNumber(a, carry)
	numberB, digitsB := leadingNumber(b, carry)
	return cmp.Or(cmp.Compare(numberA, numberB), cmp.Compare(digitsA, digitsB), cmp.Compare(a[0], b[0]))
}

// leadingNumber appends the digits at the start of text to carry.
func leadingNumber(text []rune, carry int64) (number int64, digits int) {
	for number = carry; digits < len(text) && unicode.IsDigit(text[digits]); digits++ {
		number = 10*number + int64(text[digits]-'0')
	}
	return number, digits
}
