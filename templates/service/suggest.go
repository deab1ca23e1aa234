package service

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest ends a sentence which says that a name is unknown, with the nearest of some names, or else with all.
func Suggest(unknown string, names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if found := nearest(unknown, names); found != "" {
		return fmt.Sprintf("; did you mean %s?", found)
	}
	if len(names) == 0 {
		return ""
	}
	return "; there are " + strings.Join(names, ", ")
}
