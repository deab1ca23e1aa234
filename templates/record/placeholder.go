package record

import (
	"errors"
	"regexp"
	"strings"
)

// Placeholder matches BOSH's ((name)) or ((name.key)), which service files use in
// URLs and credentials. It captures the name.
var Placeholder = regexp.MustCompile(`\(\(([\w-]+(?:\.[\w-]+)*)\)\)`)

// ExpandPlaceholders replaces each placeholder in text, once. value is also told where in
// text the placeholder starts.
func ExpandPlaceholders(text string, value func(name string, at int) (string, error)) (string, error) {
	if strings.Contains(Placeholder.ReplaceAllString(text, "_"), "((") {
		return "", errors.New("write each variable as ((name)) or ((name.key)), with no spaces or slashes")
	}
	var result strings.Builder
	done := 0
	for _, match := range Placeholder.FindAllStringSubmatchIndex(text, -1) {
		replacement, err := value(text[match[2]:match[3]], match[0])
		if err != nil {
			return "", err
		}
		result.WriteString(text[done:match[0]] + replacement)
		done = match[1]
	}
	return result.String() + text[done:], nil
}
