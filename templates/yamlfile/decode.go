package yamlfile

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

func (f *File) fail(key, format string, args ...any) {
	if f.gaveUp {
		return
	}
	f.gaveUp = len(f.errs) == maxMistakes
	if f.gaveUp {
		key, format, args = "", "there are more mistakes; correct these first", nil
	}
	f.errs = append(f.errs, f.Errorf(key, format, args...))
}

var knownTags = []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

// enter follows an alias. It returns nil for a node that cannot be read, and
// once the file has unfolded too far.
func (f *File) enter(node *yaml.Node, key string, depth int) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	f.nodes += 1 + (len(key)+len(node.Value))/bytesPerNode
	if f.nodes > maxNodes || depth > maxDepth {
		f.fail("", "the file is nested too deeply, or its aliases unfold too far")
		f.gaveUp = true
	}
	if f.gaveUp {
		return nil
	}
	if !slices.Contains(knownTags, node.ShortTag()) {
		f.fail(key, "starts with !, which YAML reads as a tag; put it in quotes if it is text")
		return nil
	}
	return node
}

func (f *File) decode(node *yaml.Node, into reflect.Value, key string, depth int) {
	node = f.enter(node, key, depth)
	if node != nil && into.Type() == reflect.TypeFor[Verbatim]() {
		into.SetString(f.verbatim(node, key, depth))
		return
	}
	if node == nil || node.ShortTag() == "!!null" {
		f.empty = append(f.empty, key)
		return
	}
	switch into.Kind() {
	case reflect.Pointer:
		// An optional section may be switched on with its defaults, or off.
		on, isSwitch := truthOf(node.Value)
		isSwitch = isSwitch && into.Type().Elem().Kind() == reflect.Struct
		if !isSwitch || on {
			into.Set(reflect.New(into.Type().Elem()))
		}
		if !isSwitch {
			f.decode(node, into.Elem(), key, depth)
		}
	case reflect.Interface:
		f.decodeJSON(node, into, key, depth)
	case reflect.Struct:
		f.decodeStruct(node, into, key, depth)
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, e := range f.entries(node, key, depth) {
			value := reflect.New(into.Type().Elem()).Elem()
			f.decode(e.value, value, e.key, depth+1)
			into.SetMapIndex(reflect.ValueOf(e.name), value)
		}
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			f.fail(key, "must be a list, such as [a, b]")
			return
		}
		into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			itemKey := fmt.Sprintf("%s[%d]", key, i)
			f.lines[itemKey] = item.Line
			f.decode(item, into.Index(i), itemKey, depth+1)
		}
	default:
		f.decodeScalar(node, into, key)
	}
}

func (f *File) decodeStruct(node *yaml.Node, into reflect.Value, key string, depth int) {
	names := make([]string, into.NumField())
	for i := range names {
		field := into.Type().Field(i)
		if node.Kind == yaml.ScalarNode && field.Tag.Get("yamlfile") == "alone" {
			f.decode(node, into.Field(i), key, depth)
			return
		}
		names[i] = field.Tag.Get("yaml")
	}
	for _, e := range f.entries(node, key, depth) {
		i := slices.Index(names, e.name)
		switch {
		case i >= 0 && e.name != "":
			f.decode(e.value, into.Field(i), e.key, depth+1)
		case key == "" && strings.HasPrefix(e.name, "x-"):
		// In the next two cases the key is a piece of a value, which may be a secret.
		case strings.ContainsAny(e.name, ":="):
			f.fail(key, "line %d needs a colon and a space between the key and its value", f.lines[e.key])
		case node.Style&yaml.FlowStyle != 0 && e.value.Value == "" && e.value.ShortTag() == "!!null":
			f.fail(key, "line %d has a key with no value; inside { }, put text with a comma in quotes", f.lines[e.key])
		default:
			known := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
			f.fail(e.key, "unknown key; the keys here are %s", strings.Join(known, ", "))
		}
	}
}

type entry struct {
	name, key string
	value     *yaml.Node
}

// entries lists a map's keys, with those that "<<" merges in.
func (f *File) entries(node *yaml.Node, key string, depth int) []entry {
	if node.Kind != yaml.MappingNode {
		f.fail(key, "must be a map of `key: value` lines")
		return nil
	}
	var merged, own []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name := f.enter(pair[0], key, depth)
		switch {
		case name == nil:
			return nil
		case name.ShortTag() == "!!merge":
			merged = append(merged, f.merge(pair[1], key, depth+1)...)
		case name.Kind != yaml.ScalarNode:
			f.fail(key, "line %d has a key that is not text; put {{ and [ in quotes", name.Line)
		case lines[name.Value] != 0:
			f.fail(key, "%s is on line %d and again on line %d; remove one", child("", name.Value), lines[name.Value], pair[0].Line)
		default:
			lines[name.Value] = pair[0].Line
			own = append(own, entry{name.Value, child(key, name.Value), pair[1]})
		}
	}
	for _, e := range own {
		f.lines[e.key] = lines[e.name]
	}
	for _, e := range merged {
		if lines[e.name] == 0 {
			lines[e.name] = e.value.Line
			own = append(own, e)
		}
	}
	return own
}

func (f *File) merge(node *yaml.Node, key string, depth int) (all []entry) {
	node = f.enter(node, key, depth)
	if node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return f.entries(node, key, depth)
	}
	for _, item := range node.Content {
		all = append(all, f.merge(item, key, depth+1)...)
	}
	return all
}

// child spells the key under parent, with invisible characters made visible.
func child(parent, name string) string {
	if quoted := strconv.QuoteToASCII(name); quoted != `"`+name+`"` {
		name = quoted
	}
	if parent == "" {
		return name
	}
	return parent + "." + name
}

func (f *File) decodeScalar(node *yaml.Node, into reflect.Value, key string) {
	if node.Kind != yaml.ScalarNode {
		f.fail(key, "must be a single value, not a list or a map; put it in quotes if it is text")
		return
	}
	text := node.Value
	if f.expand != nil {
		var err error
		if text, err = f.expand(text); err != nil {
			f.fail(key, "%w", err)
			return
		}
	}
	switch {
	case into.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		if err != nil || duration <= 0 {
			f.fail(key, "must be a positive %s", durationForm)
		}
		into.SetInt(int64(duration))
	case into.Type() == reflect.TypeFor[Seconds]() && strings.Trim(text, "0123456789") != "":
		duration, err := ParseDuration(text)
		if err != nil || duration < 0 || duration%time.Second != 0 {
			f.fail(key, "must be a whole number of seconds, or a %s", durationForm)
		}
		into.SetInt(int64(duration / time.Second))
	case into.Kind() == reflect.Int:
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			f.fail(key, "must be a whole number, 0 or more")
		}
		into.SetInt(int64(n))
	case into.Kind() == reflect.Bool:
		truth, ok := truthOf(text)
		if !ok {
			f.fail(key, "must be true or false")
		}
		into.SetBool(truth)
	default:
		into.SetString(text)
	}
}

func truthOf(text string) (truth, ok bool) {
	word := slices.Index([]string{"true", "yes", "on", "false", "no", "off"}, strings.ToLower(text))
	return word < 3, word >= 0
}

func (f *File) decodeJSON(node *yaml.Node, into reflect.Value, key string, depth int) {
	var value any
	switch node.ShortTag() {
	case "!!map":
		value = map[string]any(nil)
	case "!!seq":
		value = []any(nil)
	case "!!bool":
		value = false
	case "!!int", "!!float":
		f.numbers = append(f.numbers, Number{key, node.Value})
		into.Set(reflect.ValueOf(f.number(node, key)))
		return
	default:
		value = "" // dates too stay as they were written
	}
	typed := reflect.New(reflect.TypeOf(value)).Elem()
	f.decode(node, typed, key, depth)
	into.Set(typed)
}

var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// number spells whole numbers as digits alone, so that equal numbers are equal text.
func (f *File) number(node *yaml.Node, key string) json.Number {
	if digits := strings.TrimPrefix(node.Value, "-"); digits != "" && digits[0] != '0' && strings.Trim(digits, "0123456789") == "" {
		return json.Number(node.Value)
	}
	if leadingZero.MatchString(node.Value) {
		f.fail(key, "starts with 0, which may mean octal; put it in quotes if it is text, or drop the zero")
		return "0"
	}
	var whole int64
	if node.ShortTag() == "!!int" && node.Decode(&whole) == nil {
		return json.Number(strconv.FormatInt(whole, 10))
	}
	var n float64
	if node.Decode(&n) != nil || math.IsInf(n, 0) || math.IsNaN(n) {
		f.fail(key, "must be a number that JSON can hold")
		return "0"
	}
	if n == math.Trunc(n) && math.Abs(n) < math.MaxInt64 {
		return json.Number(strconv.FormatInt(int64(n), 10))
	}
	return json.Number(strconv.FormatFloat(n, 'g', -1, 64))
}
