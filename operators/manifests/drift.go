package manifests

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"
)

// A Difference is one place at which the director's manifest is not what was deployed.
// Its path is spelled as in an ops file.
type Difference struct {
	path         string
	ours, theirs string
}

func (d Difference) String() string {
	return fmt.Sprintf("%s is %s there and %s in git", d.path, d.theirs, d.ours)
}

// Overlaps reports whether one of the two places may be within the other.
func (d Difference) Overlaps(other Difference) bool {
	a, b := strings.Split(d.path, "/"), strings.Split(other.path, "/")
	shared := min(len(a), len(b))
	return slices.EqualFunc(a[:shared], b[:shared], mayBeSameStep)
}

var indexStep, nameStep = regexp.MustCompile(`^\d+$`), regexp.MustCompile(`^(name|alias)=`)

// mayBeSameStep allows for a list whose items go by name in one comparison, and by index in the other.
func mayBeSameStep(a, b string) bool {
	if indexStep.MatchString(a) && nameStep.MatchString(b) {
		return true
	}
	return a == b || nameStep.MatchString(a) && indexStep.MatchString(b)
}

// Drift compares a manifest that was deployed with the director's. It allows for
// what the director and COA rewrite: layout, resolved variables and `latest`, and
// where releases and stemcells come from.
func Drift(deployed, held []byte) []Difference {
	whole, err := wholeOf(deployed, held)
	if err != nil {
		return []Difference{{"/", "not comparable", "not comparable"}}
	}
	return whole.drift()
}

var (
	// rewritten matches the places that say nothing of what runs.
	rewritten = regexp.MustCompile(`^/(coab_completion_marker|director_uuid|releases/[^/]+/(url|sha1|stemcell|exported_from))$`)
	// filledIn matches the places that the director fills in or resolves.
	filledIn     = regexp.MustCompile(`^/(stemcells|releases)/[^/]+/(os|name|version)$`)
	variableText = regexp.MustCompile(`\(\([^()]+\)\)`)
	// private matches the places whose text may be a password.
	private = regexp.MustCompile(`(^|/)(properties|env|variables|cloud_properties|consumes|tags)(/|$)`)
)

func (p place) drift() (found []Difference) {
	if rewritten.MatchString(p.path) {
		return nil
	}
	ours, theirs := p.before, p.after
	if isCollection(ours) && isCollection(theirs) {
		for _, inner := range p.within() {
			found = append(found, inner.drift()...)
		}
		return found
	}
	if sameValue(p.path, ours, theirs) {
		return nil
	}
	d := Difference{p.path, shown(p.path, ours), shown(p.path, theirs)}
	if variableText.MatchString(fmt.Sprint(ours)) && theirs != nil { // theirs may hold its value
		d.theirs = hiddenText
	}
	return []Difference{d}
}

func sameValue(path string, ours, theirs yamlValue) bool {
	text, isText := ours.(string)
	switch {
	case isEmpty(ours):
		return isEmpty(theirs) || filledIn.MatchString(path)
	case theirs == nil:
		return false
	case fmt.Sprint(ours) == fmt.Sprint(theirs):
		return true
	case !isText:
		return false
	case filledIn.MatchString(path) && strings.HasSuffix(text, "latest"):
		return strings.HasPrefix(fmt.Sprint(theirs)+".", strings.TrimSuffix(text, "latest"))
	case variableText.MatchString(text):
		literals := variableText.Split(text, -1)
		for n, literal := range literals {
			literals[n] = regexp.QuoteMeta(literal)
		}
		resolved, _ := regexp.MatchString(`(?s)^`+strings.Join(literals, ".*")+`$`, fmt.Sprint(theirs)) // the parts are quoted
		return resolved
	}
	// Ruby leaves some strings unquoted that this parser takes for numbers or booleans.
	var reread yamlValue
	_, theirsIsText := theirs.(string)
	return !theirsIsText && yamlv2.Unmarshal([]byte(text), &reread) == nil && fmt.Sprint(reread) == fmt.Sprint(theirs)
}

const hiddenText = "a hidden text"

// shown spells a value for an operator, unless it may be a password.
func shown(path string, value yamlValue) string {
	_, isText := value.(string)
	switch {
	case isEmpty(value):
		return "absent"
	case isCollection(value):
		return "present"
	case isText && private.MatchString(path):
		return hiddenText
	}
	const longest = 80
	text := fmt.Sprint(value)
	if len(text) > longest {
		text = text[:longest] + "…"
	}
	return cmp.Or(strings.ToValidUTF8(text, ""), `""`)
}

// FillsIn reports whether a manifest has a value where a source has a variable, outside the marker.
func FillsIn(source, manifest []byte) bool {
	whole, err := wholeOf(source, manifest)
	if err != nil || !isMapOrNull(whole.before) || !isMapOrNull(whole.after) {
		return true
	}
	return whole.hasValueForVariable()
}

func isMapOrNull(value yamlValue) bool { return value == nil || isMap(value) }

func (p place) hasValueForVariable() bool {
	if p.after == nil || p.path == "/"+markerKey {
		return false
	}
	if text, isText := p.before.(string); isText {
		return len(variableText.FindAllString(fmt.Sprint(p.after), -1)) < len(variableText.FindAllString(text, -1))
	}
	return slices.ContainsFunc(p.within(), place.hasValueForVariable)
}
