package manifests

import (
	"regexp"
	"strings"
	"unicode/utf8"

	yamlv2 "gopkg.in/yaml.v2"
)

// Ruby's YAML parser, Psych, and yaml.v2 each leave out the quotes around what
// they themselves would read as a string, and they disagree on what that is.

const (
	rubyDate  = `\d{4}-(?:0?\d|1[0-2])-(?:[0-2]?\d|3[01])`
	rubyDay   = `\d{4}-\d\d?-\d\d?`
	rubyClock = `\d\d?:\d\d:\d\d(?:\.\d*)?(?:[\s\v]*(?:Z|[-+]\d\d?:?(?:\d\d)?))?`
)

// rubyTyped matches the unquoted text that Psych does not take for a string.
var rubyTyped = anyOf(
	`~?`,
	`(?i:null|true|false|yes|no|on|off|oﬀ)`, // in any mix of cases; Ruby folds the ligature too
	`(?i:[-+]?\.inf|\.nan)`,
	`:.+`, // a symbol
	rubyDate,
	`-?`+rubyDay+`(?:[Tt]|[\s\v]+)`+rubyClock,
	`[-+]?\d[\d_]*(?::[0-5]?\d){1,2}(?:\.[\d_]*)?`, // base 60
	`[-+]?(?:0|[1-9](?:[,_]?\d)*)`,
	`[-+]?0(?:b[01,_]+|[0-7,_]+|x[[:xdigit:],_]+)`,
	`[-+]?(?:\d[\d,_]*\.\d*|\.\d+)(?:[eE][-+]\d+)?`,
	`[-+]?\.[eE][-+]\d+`, // taken for a float, and then a crash
)

// rubyTimeCrash matches the times that crash Psych even when they arrive in
// quotes, as it inspects them to decide how to write them.
var rubyTimeCrash = anyOf(rubyDay + `[\t\v\f\r]+` + rubyClock)

// rubyQuotes matches the numbers and booleans of yaml.v2 that Psych writes in
// quotes although it takes them for strings.
var rubyQuotes = anyOf(`[yn]`, `[-+.].*`, `0[0-7]*[89].*`)

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)$`)
}

// ChangedByRuby reports whether s, as a key or a value, would fail to come
// through COA's pipeline as the same string. COA runs `bosh interpolate`, loads
// and dumps the result in Ruby, and runs `bosh deploy`, whose director parses it
// in Ruby again. Quotes are lost on the way, so that "1e3" and "1,000" end as
// numbers and "yEs" as a boolean, while "0x_" crashes the Ruby step.
// Ordinary text gives false.
func ChangedByRuby(s string) bool {
	switch {
	case s == "<<", !utf8.ValidString(s), rubyTimeCrash.MatchString(s):
		return true
	case rubyTyped.MatchString(s):
		return !quotedByCLI(s)
	}
	return plainValue(s) != s && !rubyQuotes.MatchString(s)
}

func quotedByCLI(s string) bool {
	text, err := yamlv2.Marshal(s)
	return err == nil && strings.ContainsRune(`"'|`, rune(text[0]))
}
