package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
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

// Overlaps reports whether one of the two places is within the other.
func (d Difference) Overlaps(other Difference) bool {
	return strings.HasPrefix(d.path+"/", other.path+"/") || strings.HasPrefix(other.path+"/", d.path+"/")
}

// Drift compares a manifest that was deployed with the director's. It allows for
// what the director and COA rewrite: layout, resolved variables and `latest`, and
// where releases and stemcells come from.
func Drift(deployed, held []byte) []Difference {
	var ours, theirs yamlValue
	if yamlv2.Unmarshal(deployed, &ours) != nil || yamlv2.Unmarshal(held, &theirs) != nil {
		return []Difference{{"/", "not comparable", "not comparable"}}
	}
	return differences("", ours, theirs)
}

// A yamlValue is what the YAML library decodes: a map, a list, a scalar or nil.
type yamlValue = any

var (
	// rewritten matches the places that say nothing of what runs.
	rewritten = regexp.MustCompile(`^/(coab_completion_marker|director_uuid|releases/[^/]+/(url|sha1|stemcell|exported_from))$`)
	// filledIn matches the places that the director fills in or resolves.
	filledIn     = regexp.MustCompile(`^/(stemcells|releases)/[^/]+/(os|name|version)$`)
	variableText = regexp.MustCompile(`\(\([^()]+\)\)`)
	// private matches the places whose text may be a password.
	private = regexp.MustCompile(`(^|/)(properties|env|variables|cloud_properties|consumes|tags)(/|$)`)
)

func differences(path string, ours, theirs yamlValue) (found []Difference) {
	if rewritten.MatchString(path) {
		return nil
	}
	our, their := members(ours, theirs), members(theirs, ours)
	if our == nil || their == nil {
		if sameValue(path, ours, theirs) {
			return nil
		}
		found := Difference{path, shown(path, ours), shown(path, theirs)}
		if variableText.MatchString(fmt.Sprint(ours)) && theirs != nil { // theirs may hold its value
			found.theirs = hiddenText
		}
		return []Difference{found}
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(our)), maps.Keys(their))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		found = append(found, differences(path+"/"+key, our[key], their[key])...)
	}
	return found
}

// members returns the entries of a map or a list, or nil for any other value. A
// list's items go by name if both it and its counterpart name them all.
func members(value, counterpart yamlValue) map[string]yamlValue {
	entries := map[string]yamlValue{}
	switch v := value.(type) {
	case map[yamlValue]yamlValue:
		for key, item := range v {
			entries[fmt.Sprint(key)] = item
		}
	case []yamlValue:
		other, _ := counterpart.([]yamlValue)
		if named := byName(v); named != nil && byName(other) != nil {
			return named
		}
		for n, item := range v {
			entries[strconv.Itoa(n)] = item
		}
	default:
		return nil
	}
	return entries
}

func byName(items []yamlValue) map[string]yamlValue {
	named := map[string]yamlValue{}
	for _, item := range items {
		fields, _ := item.(map[yamlValue]yamlValue)
		key := "name"
		if fields["alias"] != nil {
			key = "alias"
		}
		name, _ := fields[key].(string)
		if name == "" || variableText.MatchString(name) || named[key+"="+name] != nil {
			return nil
		}
		named[key+"="+name] = item
	}
	return named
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

func isEmpty(value yamlValue) bool {
	entries := members(value, nil)
	return value == nil || entries != nil && len(entries) == 0
}

const hiddenText = "a hidden text"

// shown spells a value for an operator, unless it may be a password.
func shown(path string, value yamlValue) string {
	_, isText := value.(string)
	switch {
	case isEmpty(value):
		return "absent"
	case members(value, nil) != nil:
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
	var ours, theirs map[yamlValue]yamlValue
	if yamlv2.Unmarshal(source, &ours) != nil || yamlv2.Unmarshal(manifest, &theirs) != nil {
		return true
	}
	delete(ours, "coab_completion_marker")
	return hasValueForVariable(ours, theirs)
}

func hasValueForVariable(ours, theirs yamlValue) bool {
	if theirs == nil {
		return false
	}
	if text, isText := ours.(string); isText {
		return len(variableText.FindAllString(fmt.Sprint(theirs), -1)) < len(variableText.FindAllString(text, -1))
	}
	their := members(theirs, ours)
	for key, value := range members(ours, theirs) {
		if hasValueForVariable(value, their[key]) {
			return true
		}
	}
	return false
}
