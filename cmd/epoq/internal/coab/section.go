package coab

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
)

// A section is a map that is read as Spring binds it. Each key is taken once,
// so what is left at the end was not used.
type section struct {
	c      *conversion
	prefix string // of its keys, in messages
	values map[string]any
}

var separators = strings.NewReplacer(".", "", "-", "", "_", "")

// relaxed returns one form for all the spellings of a key that Spring accepts: a.b-c, a.bC, a.b_c and A_BC.
func relaxed(key string) string { return strings.ToLower(separators.Replace(key)) }

func (s section) keys() []string { return slices.Sorted(maps.Keys(s.values)) }

func (s section) fail(key, format string, args ...any) {
	s.c.errs = append(s.c.errs, fmt.Errorf("%s%s %s", s.prefix, key, fmt.Sprintf(format, args...)))
}

// take removes a key in all its spellings. The value is nil if it is absent or null.
func (s section) take(name string) (value any) {
	var first string
	for _, key := range s.keys() {
		if relaxed(key) != relaxed(name) {
			continue
		}
		switch other := s.values[key]; {
		case value == nil:
			first, value = key, other
		case other != nil && !reflect.DeepEqual(value, other):
			s.fail(first, "and %s are one setting with two values; remove one", key)
		}
		delete(s.values, key)
	}
	return value
}

// cfVariable is what `cf push --var` fills in.
var cfVariable = regexp.MustCompile(`\(\([\w./-]+\)\)`)

func (s section) asText(key string, value any) string {
	switch value.(type) {
	case nil:
		return ""
	case map[string]any, []any:
		s.fail(key, "must be a single value, not a list or a map; put it in quotes if it is text")
		return ""
	}
	text := fmt.Sprint(value)
	if cfVariable.MatchString(text) {
		s.fail(key, "still has a ((variable)): fill it in, or import what `cf create-app-manifest APP` writes")
	}
	return text
}

func (s section) text(name string) string { return s.asText(name, s.take(name)) }

func (s section) required(name string) string {
	text := s.text(name)
	if text == "" {
		s.fail(name, "is required")
	}
	return text
}

// flag is nil for a key that is absent, null or empty.
func (s section) flag(name string) *bool {
	switch strings.ToLower(strings.TrimSpace(s.text(name))) {
	case "":
		return nil
	case "true", "yes", "on", "1":
		return new(true)
	case "false", "no", "off", "0":
	default:
		s.fail(name, "must be true or false")
	}
	return new(false)
}

func (s section) on(name string) bool {
	flag := s.flag(name)
	return flag != nil && *flag
}

// number is 0 for a key that is absent, null or empty.
func (s section) number(name string) int {
	text := strings.TrimSpace(s.text(name))
	n, err := strconv.ParseUint(text, 10, 31)
	if text != "" && err != nil {
		s.fail(name, "must be a whole number, 0 or more")
	}
	return int(n)
}

// asWords reads a list, which Spring also takes as text with commas.
func (s section) asWords(key string, value any) (words []string) {
	if items, ok := value.([]any); ok {
		for _, item := range items {
			words = append(words, s.asText(key, item))
		}
		return words
	}
	for word := range strings.SplitSeq(s.asText(key, value), ",") {
		if word = strings.TrimSpace(word); word != "" {
			words = append(words, word)
		}
	}
	return words
}

func (s section) asSection(key string, value any) section {
	values, ok := value.(map[string]any)
	if !ok && value != nil {
		s.fail(key, "must be a map of `key: value` lines")
	}
	return section{s.c, s.prefix + key + ".", values}
}

func (s section) inner(name string) section { return s.asSection(name, s.take(name)) }

func (s section) asList(key string, value any) (sections []section) {
	items, ok := value.([]any)
	if !ok && value != nil {
		s.fail(key, "must be a list")
	}
	for i, item := range items {
		sections = append(sections, s.asSection(fmt.Sprintf("%s[%d]", key, i), item))
	}
	return sections
}

func (s section) skip(key, reason string) {
	s.c.Unused = append(s.c.Unused, scaffold.Unused{Key: s.prefix + key, Reason: reason})
}

// finish reports the keys that were not taken.
func (s section) finish() {
	for _, key := range s.keys() {
		s.skip(key, reasonFor(key))
	}
}

const forThePlatform = "it says how Cloud Foundry runs the application"

// reasons say why a key is not used. They are looked up by a prefix of the relaxed key.
var reasons = [][2]string{
	{"gitpaassecretretry", "Epoq retries by itself"},
	{"gitpaastemplateretry", "Epoq retries by itself"},
	{"gitpaas", "Epoq keeps no pool of clones and reads no submodules"},
	{"javaopts", "Epoq is not Java; settings given here with -D were not read"},
	{"springapplicationjson", "settings given here were not read; move them to keys of their own and import again"},
	{"logging", "Epoq has log.level and log.format"},
	{"plansupgraderejectedmessagetemplate", "Epoq words the refusal itself, and names the plans allowed"},
	{"deploymentcoabvarsinputvalidationdisabled", "Epoq always refuses parameters that would not reach the manifest unchanged, and takes all others"},
	{"dashboardclient", "it has a secret, and service files are in git; add catalog.dashboard_client yourself if you need it"},
}

func reasonFor(key string) string {
	for _, reason := range reasons {
		if strings.HasPrefix(relaxed(key), reason[0]) {
			return reason[1]
		}
	}
	return "Epoq has no such setting"
}
