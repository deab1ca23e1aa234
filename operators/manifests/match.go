package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// A Match says how a model can give the manifest that a deployment runs. Only its values may be secret.
type Match struct {
	// Parameters are by their references in the model, such as "parameters.size".
	Parameters map[string]Recovered
	// Variables are those of the director's whose values stand elsewhere in the running manifest, by name.
	Variables map[string]WantedVariable
	// Differences are the places that no value can make the same. They quote nothing from properties.
	Differences []string
	// OtherUpdateBlock says that the two differ in how machines are updated, which changes none of them.
	OtherUpdateBlock bool
}

// Recovered is what the running manifest has in the place of a parameter.
type Recovered struct {
	Value json.RawMessage
	// Path is the first of its places.
	Path string
	// InText says that it was only found within longer strings, so it may as well be a number.
	InText bool
	// FromCredHub says that the running manifest has a variable there.
	FromCredHub bool
}

// A WantedVariable is the value that one of the model's variables must have.
type WantedVariable struct {
	// Type is empty unless the model has the director generate it.
	Type string
	// Fields are by the keys that follow its name, such as "certificate". The whole value has the key "".
	Fields map[string]json.RawMessage
	// InClear says that the running manifest has the value itself, and no variable.
	InClear bool
}

// MatchRunning compares a rendered model, in which parameters may be left open, with a director's manifest.
// inUse returns the deployed value of one of that manifest's variables. Markers do not count.
func MatchRunning(model, running []byte, inUse func(name string) (json.RawMessage, error)) (Match, error) {
	whole := place{literal: true}
	if err := errors.Join(decode("the model", model, &whole.before, manifestShape), decode("the running manifest", running, &whole.after, manifestShape)); err != nil {
		return Match{}, err
	}
	m := &matcher{inUse: inUse, found: map[string]finding{}, running: map[string]bool{}}
	for _, reference := range Unfilled(running) {
		m.running[rootOf(reference)] = true
	}
	m.walk(whole)
	for _, p := range m.texts { // after the whole values, which tell where their parts end
		m.matchText(p)
	}
	m.checkSpelling(running)
	m.sortFindings(model, running)
	return m.Match, m.err
}

type matcher struct {
	Match
	inUse   func(name string) (json.RawMessage, error)
	running map[string]bool    // the variables that the running manifest uses
	found   map[string]finding // by the model's reference
	texts   []place            // the model's strings that have variables within them
	err     error
}

type finding struct {
	value yamlValue
	Recovered
}

var (
	// noEffect matches the places that say nothing of what runs.
	noEffect    = regexp.MustCompile(`^/(coab_completion_marker|director_uuid|releases/[^/]+/(url|sha1))$`)
	updateBlock = regexp.MustCompile(`^(/instance_groups/[^/]+)?/update$`)
	unordered   = regexp.MustCompile(`^/(releases|stemcells|variables)$`)
	declared    = regexp.MustCompile(`^/variables(/[^/]+)?$`)
	// inProperties matches where a job may tell an empty value from none.
	inProperties = regexp.MustCompile(`/properties/`)
)

func (m *matcher) walk(p place) {
	text, _ := p.before.(string)
	switch {
	case noEffect.MatchString(p.path), reflect.DeepEqual(p.before, p.after) && p.added == p.removed:
		return
	case updateBlock.MatchString(p.path):
		m.OtherUpdateBlock = true
		return
	case declared.MatchString(p.path) && (p.added || p.removed): // only its uses count
		return
	case isEmpty(p.before) && isEmpty(p.after) && !inProperties.MatchString(p.path):
		return
	case p.added, p.removed:
		m.differs(p)
		return
	case wholePlaceholder.MatchString(text):
		m.recover(p, placeholder.FindStringSubmatch(text)[1], m.resolve(p.after), false)
		return
	case placeholder.MatchString(text):
		m.texts = append(m.texts, p)
		return
	}
	if !isCollection(p.after) && len(variablesIn(p.after)) > 0 { // the model may spell out what CredHub has, such as an object's fields
		p.after, p.path = m.resolve(p.after), p.path+fromCredHub
	}
	if reflect.DeepEqual(p.before, p.after) {
		return
	}
	if !isCollection(p.before) || reflect.TypeOf(p.before) != reflect.TypeOf(p.after) {
		m.differs(p)
		return
	}
	m.walkMembers(p)
}

// fromCredHub is the step of a path that leads into a variable's value.
const fromCredHub = "/(in CredHub)"

func (m *matcher) walkMembers(p place) {
	model, running := p.members()
	if mayBeSecret(p.path) && !unordered.MatchString(p.path) { // an item's name is a value too
		model, running = byKeyOrIndex(p.before), byKeyOrIndex(p.after)
	}
	for _, step := range slices.Concat(model.steps, slices.DeleteFunc(slices.Clone(running.steps), model.has)) {
		m.walk(place{p.path + "/" + step, model.values[step], running.values[step], !model.has(step), !running.has(step), true})
	}
	reordered := !slices.Equal(model.steps, running.steps) && slices.Equal(slices.Sorted(slices.Values(model.steps)), slices.Sorted(slices.Values(running.steps)))
	if reordered && !unordered.MatchString(p.path) {
		m.note("%s has another order there", p.path)
	}
}

func mayBeSecret(path string) bool {
	return private.MatchString(path) || strings.Contains(path, fromCredHub)
}

func (m *matcher) note(format string, args ...any) {
	m.Differences = append(m.Differences, fmt.Sprintf(format, args...))
}

func (m *matcher) differs(p place) {
	path := strings.ReplaceAll(p.path, fromCredHub, "")
	text, _ := p.before.(string)
	switch {
	case p.added:
		m.note("%s is only there", path)
	case p.removed:
		m.note("%s is only in the model", path)
	case mayBeSecret(p.path), placeholder.MatchString(text):
		m.note("%s has another value there", path)
	case fmt.Sprint(p.before) == fmt.Sprint(p.after):
		m.note("%s is %s there and %s in the model", path, kindOf(p.after), kindOf(p.before))
	default:
		m.note("%s is %s there and %s in the model", path, shown(path, p.after), shown(path, p.before))
	}
}

// recover notes the value that one of the model's references has at a place.
func (m *matcher) recover(p place, reference string, value yamlValue, inText bool) {
	fromVariable := len(variablesIn(p.after)) > 0 || strings.Contains(p.path, fromCredHub)
	path := strings.ReplaceAll(p.path, fromCredHub, "")
	earlier, seen := m.found[reference]
	if !seen {
		m.found[reference] = finding{value, Recovered{Path: path, InText: inText, FromCredHub: fromVariable}}
		return
	}
	if !reflect.DeepEqual(earlier.value, value) {
		m.note("((%s)) would need one value at %s and another at %s", reference, earlier.Path, path)
	}
	earlier.FromCredHub = earlier.FromCredHub || fromVariable
	m.found[reference] = earlier
}

// matchText finds the values of the variables within one of the model's strings.
func (m *matcher) matchText(p place) {
	running, isText := m.resolve(p.after).(string)
	if !isText {
		m.differs(p)
		return
	}
	pattern, open := m.patternOf(p.before.(string))
	longest := regexp.MustCompile(`(?s)^` + strings.Join(pattern, `(.*)`) + `$`).FindStringSubmatch(running)
	shortest := regexp.MustCompile(`(?s)^` + strings.Join(pattern, `(.*?)`) + `$`).FindStringSubmatch(running)
	switch {
	case longest == nil:
		m.differs(p)
	case !slices.Equal(longest, shortest):
		m.note("%s does not tell where each of ((%s)) ends", p.path, strings.Join(open, ")), (("))
	default:
		for n, reference := range open {
			m.recover(p, reference, longest[n+1], true)
		}
	}
}

// patternOf returns the references in a text whose values are not known yet, and as expressions the parts around them.
func (m *matcher) patternOf(text string) (parts, open []string) {
	literals := placeholder.Split(text, -1)
	parts = []string{regexp.QuoteMeta(literals[0])}
	for n, match := range placeholder.FindAllStringSubmatch(text, -1) {
		reference, after := match[1], regexp.QuoteMeta(literals[n+1])
		if value, known := m.known(reference); known {
			parts[len(parts)-1] += regexp.QuoteMeta(fmt.Sprint(value)) + after
		} else {
			parts, open = append(parts, after), append(open, reference)
		}
	}
	return parts, open
}

func (m *matcher) known(reference string) (yamlValue, bool) {
	if earlier, seen := m.found[reference]; seen {
		return earlier.value, true
	}
	if m.running[rootOf(reference)] {
		return m.valueOf(reference), true
	}
	return nil, false
}

// resolve returns a part of the running manifest as its machines have it.
func (m *matcher) resolve(value yamlValue) yamlValue {
	filled := map[string]any{}
	for _, text := range textsWithVariables(value) {
		if whole := wholePlaceholder.FindStringSubmatch(text); whole != nil {
			filled[text] = m.valueOf(whole[1])
			continue
		}
		filled[text] = placeholder.ReplaceAllStringFunc(text, func(reference string) string {
			return fmt.Sprint(m.valueOf(placeholder.FindStringSubmatch(reference)[1]))
		})
	}
	resolved, err := substitute(value, filled)
	m.fail(err)
	return resolved
}

func (m *matcher) valueOf(reference string) (value yamlValue) {
	keys := strings.Split(reference, ".")
	data, err := m.inUse(keys[0])
	if err == nil {
		err = decode("the value of "+keys[0], data, &value, "")
	}
	m.fail(err)
	for _, key := range keys[1:] {
		fields, _ := value.(map[yamlValue]yamlValue)
		if value = fields[key]; value == nil {
			m.fail(fmt.Errorf("the running manifest has ((%s)), and CredHub's value has no such key", reference))
		}
	}
	return value
}

func (m *matcher) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func rootOf(reference string) string {
	name, _, _ := strings.Cut(reference, ".")
	return name
}

// checkSpelling finds a value that the director reads otherwise than this comparison does.
func (m *matcher) checkSpelling(running []byte) {
	respelled, err := ForDirector(running)
	if err != nil {
		m.fail(err)
		return
	}
	was, is := bytes.Split(toUTF8(running), []byte("\n")), bytes.Split(toUTF8(respelled), []byte("\n"))
	for n := range min(len(was), len(is)) {
		if !bytes.Equal(was[n], is[n]) {
			m.note("line %d there has a value that the director and the bosh CLI read differently, such as 1e+06 or 1,000: deploy it in quotes first", n+1)
		}
	}
}
