package manifests

import (
	"flag"
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	yamlv2 "gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"
	"pgregory.net/rapid"
)

// TestMain makes the property tests repeatable. The command line still wins.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func tenantText() *rapid.Generator[string] {
	pieces := rapid.SampledFrom([]string{
		"0", "1", "9", ",", ".", "_", "-", "+", ":", "e", "0x", "yEs", "null", "~", "<<", "2024-01-02", "03:04:05", "---", "(", ")",
		" ", "\n", "\r", "\t", "\u0085", "\u2028", "\u2029", "\ufeff", "\u00a0", "'", `"`, "#", "é", "🙂", strings.Repeat("word ", 30),
	})
	awkward := rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(parts []string) string { return strings.Join(parts, "") })
	return rapid.OneOf(rapid.String(), awkward).Filter(func(s string) bool {
		return !strings.Contains(s, "((") && !strings.HasPrefix(s, "(") && !strings.HasSuffix(s, "(")
	})
}

func tenantValue(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		tenantText().AsAny(), rapid.Int64().AsAny(), rapid.Uint64().AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil),
	}
	if depth > 0 {
		inner, key := tenantValue(depth-1), tenantText().Filter(func(s string) bool { return s != "<<" })
		kinds = append([]*rapid.Generator[any]{rapid.MapOfN(key, inner, 0, 4).AsAny(), rapid.SliceOfN(inner, 0, 4).AsAny()}, kinds...)
	}
	return rapid.OneOf(kinds...)
}

// flow writes a value as YAML without the help of the libraries under test.
func flow(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.QuoteToASCII(value)
	case []any:
		for _, item := range value {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for key, item := range value {
			parts = append(parts, "? "+flow(key)+" : "+flow(item))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(value)
}

type number string

// asJSON drops the differences that JSON does not have, such as 1 and 1.0.
func asJSON(value any) any {
	v := reflect.ValueOf(value)
	switch {
	case v.Kind() == reflect.Map:
		object := map[any]any{}
		for key, item := range v.Seq2() {
			object[key.Interface()] = asJSON(item.Interface())
		}
		return object
	case v.Kind() == reflect.Slice:
		list := []any{}
		for _, item := range v.Seq2() {
			list = append(list, asJSON(item.Interface()))
		}
		return list
	case v.CanFloat() && math.Abs(v.Float()) == 0:
		return number("0")
	case v.CanFloat(), v.CanInt(), v.CanUint():
		return number(fmt.Sprint(value))
	}
	return value
}

func TestParametersComeBackFromTheMarker(t *testing.T) {
	values := tenantValue(3)
	rapid.Check(t, func(t *rapid.T) {
		sent := map[string]any{"value": values.Draw(t, "value")}
		files := texts{"m.yml": "name: m", instanceVars: "parameters: " + flow(sent)}.files()
		rendered, err := files.WithMarker([]string{"parameters"}).Render("m.yml")
		if err != nil {
			t.Fatal(err)
		}
		deployed, err := ForDirector(rendered)
		if err != nil {
			t.Fatalf("%q: %v", rendered, err)
		}
		for _, manifest := range [][]byte{rendered, deployed} {
			for parser, unmarshal := range map[string]func([]byte, any) error{"v2": yamlv2.Unmarshal, "v3": yamlv3.Unmarshal} {
				var got struct {
					Marker struct{ Parameters any } `yaml:"coab_completion_marker"`
				}
				if err := unmarshal(manifest, &got); err != nil || !reflect.DeepEqual(asJSON(got.Marker.Parameters), asJSON(sent)) {
					t.Fatalf("%s reads %#v from %q, %v", parser, got.Marker.Parameters, manifest, err)
				}
			}
		}
	})
}

func TestKeysAreOrderedAsByTheCLI(t *testing.T) {
	key := rapid.OneOf(
		rapid.StringOfN(rapid.RuneFrom([]rune("00119aZé_-٣")), 0, 6, -1).AsAny(),
		rapid.StringMatching(`[01]{1,3}[0-2a]{0,2}`).AsAny(),
		rapid.Int().AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil),
	)
	rapid.Check(t, func(t *rapid.T) {
		// Two keys cannot form a cycle, so the library's order is stable.
		pair := map[any]any{key.Draw(t, "a"): 1, key.Draw(t, "b"): 2}
		if got, want := must(yamlv2.Marshal(ordered(pair))), must(yamlv2.Marshal(pair)); string(got) != string(want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
