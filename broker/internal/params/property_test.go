package params

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	yamlv2 "gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"
	"pgregory.net/rapid"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// TestMain fixes the seed; -rapid.seed and -rapid.checks override it.
func TestMain(m *testing.M) {
	for _, setting := range [][2]string{{"rapid.seed", "1"}, {"rapid.checks", "300"}, {"rapid.nofailfile", "true"}} {
		if err := flag.Set(setting[0], setting[1]); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// pieces are what YAML parsers, BOSH and COA's hooks give a meaning to.
var pieces = []string{
	"(", ")", " ", "  ", "\n", "\r", "\t", "\x00", "\x7f", "\u0085", "\u00a0", "\u2028", "\uFEFF", "\uFFFE", "😀", `"`, "'", `\`,
	":", ": ", "- ", "#", "---", "...", "<<", "=", "~", "*", "&", "!", "|", ">", "?", "%", "@", "{", "[", ",", "_", ".", "-", "+",
	"0", "1", "8", "59", "e", "e+", "0x", "0o", "0b", "y", "N", "yEs", "off", "null", ".inf", ".NaN", "2026-12-25", "T", "10:00:00", "Z",
	"deployment_name", "coab_completion_marker", "epoq", strings.Repeat("long words ", 13),
}

var texts = rapid.OneOf(
	rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), func(parts []string) string { return strings.Join(parts, "") }),
	rapid.String(),
)

var numbers = rapid.OneOf(
	rapid.StringMatching(`-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,3})?([eE][-+]?[0-9]{1,2})?`),
	rapid.Map(rapid.Float64(), func(f float64) string { return strconv.FormatFloat(f, 'e', -1, 64) }),
	rapid.Map(rapid.Uint64(), func(n uint64) string { return strconv.FormatUint(n, 10) }),
)

func values(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		texts.AsAny(),
		rapid.Map(numbers, func(text string) any { return json.Number(text) }),
		rapid.SampledFrom([]any{nil, true, false}),
	}
	if depth > 0 {
		inner := values(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(texts, inner, 0, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

// exact makes data from any parser comparable, with numbers as fractions. A float
// stands for the decimal that it is printed as, which is what a job's template gets.
func exact(value any) any {
	object := map[any]any{}
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			object[key] = exact(item)
		}
	case map[any]any:
		for key, item := range v {
			object[key] = exact(item)
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = exact(item)
		}
		return list
	case json.Number, int, int64, uint64, float64, *big.Int:
		if fraction, ok := new(big.Rat).SetString(fmt.Sprint(v)); ok {
			return json.Number(fraction.String())
		}
		return value
	default:
		return value
	}
	return object
}

// checkArrival follows accepted parameters into everything that reads them.
func checkArrival(t rapid.TB, parameters map[string]any) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%s: %v", Spell(parameters), err)
		}
	}
	rec := record.Record{Deployment: "r_1", Desired: record.Values{Epoq: completion.Next(time.Unix(1798190000, 0)), Parameters: parameters}}
	vars, keys, err := rec.Vars(Rules{}.Safe)
	must(err)
	if n := strings.Count(string(vars), "deployment_name"); n != 1 {
		t.Fatalf("deployment_name is there %d times:\n%s", n, vars)
	}
	rendered, err := manifests.Files{"m.yml": []byte("name: ((deployment_name))"), record.VarsFile: vars}.WithMarker(keys).Render("m.yml")
	must(err)
	sent, err := manifests.ForDirector(rendered)
	must(err)

	compare := func(reader string, text []byte, got any) {
		t.Helper()
		if diff := cmp.Diff(exact(parameters), exact(got)); diff != "" {
			t.Fatalf("%s reads other parameters from\n%s\n%s", reader, text, diff)
		}
	}
	for reader, unmarshal := range map[string]func([]byte, any) error{"yaml.v2": yamlv2.Unmarshal, "yaml.v3": yamlv3.Unmarshal} {
		var file struct{ Parameters any }
		must(unmarshal(vars, &file))
		compare(reader, vars, file.Parameters)
	}
	for _, manifest := range [][]byte{rendered, sent} {
		var file struct {
			Marker struct{ Parameters any } `yaml:"coab_completion_marker"`
		}
		must(yamlv2.Unmarshal(manifest, &file))
		compare("the bosh CLI", manifest, file.Marker.Parameters)
		must(completion.Verify(manifest, "r_1", rec.Desired.Epoq))
		marked, err := templates.NewReader("d", nil).Marked(fstest.MapFS{"d/r_1/r_1.yml": {Data: manifest}}, "r_1", record.Values{})
		must(err)
		if !Equal(marked.Parameters, parameters) { // the spelling of numbers too
			t.Fatalf("Marked reads %s from\n%s", Spell(marked.Parameters), manifest)
		}
	}
	director, err := simulator.ParseManifest(sent)
	must(err)
	marker, _ := director["coab_completion_marker"].(map[string]any)
	compare("the director", sent, marker["parameters"])
}

func TestAcceptedParametersArriveUnchanged(t *testing.T) {
	objects := rapid.MapOfN(texts, values(2), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		sent := objects.Draw(t, "parameters")
		parameters, err := Parse([]byte(Spell(sent)))
		if err != nil || (Rules{}).Check(parameters) != nil {
			t.Skip("refused")
		}
		if diff := cmp.Diff(exact(sent), exact(parameters)); diff != "" {
			t.Fatalf("Parse changed them:\n%s", diff)
		}
		checkArrival(t, parameters)
	})
}

func TestParametersAtTheLimitsArrive(t *testing.T) {
	checkArrival(t, parse(t, nested(MaxDepth)))
	checkArrival(t, parse(t, ofSize(MaxBytes)))
}

func TestAnyNameIsMadeSafe(t *testing.T) {
	names := rapid.OneOf(texts, rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	rapid.Check(t, func(t *rapid.T) {
		padding := strings.Repeat("1", rapid.SampledFrom([]int{0, 0, 250, 254}).Draw(t, "padding"))
		checkSafe(t, padding+names.Draw(t, "name"))
	})
}

func checkSafe(t rapid.TB, name string) {
	for _, rules := range []Rules{{}, {COA: true}} {
		if err := rules.Check(map[string]any{"name": rules.Safe(name)}); err != nil {
			t.Fatalf("%+v makes %q of %q: %v", rules, rules.Safe(name), name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(ordinary)
	for text := range spellings {
		f.Add(text)
	}
	for _, c := range refusals {
		f.Add(c.text[:min(len(c.text), 300)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkSafe(t, text)
		parameters, err := Parse([]byte(text))
		if err == nil && (Rules{}).Check(parameters) == nil {
			checkArrival(t, parameters)
		}
	})
}
