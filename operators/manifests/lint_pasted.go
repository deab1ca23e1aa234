package manifests

import (
	"regexp"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
)

// pasted are the characters that come with text from a web page or a word processor,
// each where YAML would have given its plain twin a meaning.
var pasted = []struct {
	pattern *regexp.Regexp
	problem string
}{
	{regexp.MustCompile(`[\x{a0}\x{2000}-\x{200a}\x{202f}\x{3000}]`), "has a no-break or other special space, which YAML reads as part of the text; replace it with a plain space"},
	{regexp.MustCompile(`[\x{200b}\x{2060}\x{feff}\x{ad}]`), "has an invisible character, which YAML reads as part of the text; type the line again"},
	{regexp.MustCompile(`^[\x{ff01}-\x{ff5e}]+$`), "has full-width letters or digits, which are not the plain ones; type them again"},
	{regexp.MustCompile(`^[“”„‘’«]`), `has curly quotes, which YAML reads as part of the text; replace them with " or '`},
	{regexp.MustCompile(`^[–—−](\s|\d)`), "has a dash where YAML needs a hyphen; replace it with -"},
}

// checkPasted looks at the unquoted text of a file, or at each line if it cannot be parsed.
func (l *linter) checkPasted(file string, data []byte) {
	warned := make([]bool, len(pasted))
	check := func(line int, text string) {
		for kind, p := range pasted {
			if !warned[kind] && p.pattern.MatchString(text) {
				warned[kind] = true
				l.warn(file, line, "this is the first line that %s", p.problem)
			}
		}
	}
	if roots, _ := documents(data); len(roots) > 0 {
		for n := range nodes(roots[0]) {
			if n.Kind == yamlv3.ScalarNode && n.Style == 0 {
				check(n.Line, n.Value)
			}
		}
		return
	}
	for n, line := range strings.Split(string(toUTF8(data)), "\n") {
		text, _, _ := strings.Cut(line, "#")
		check(n+1, strings.TrimLeft(text, " "))
	}
}
