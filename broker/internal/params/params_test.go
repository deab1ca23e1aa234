package params

import (
	"fmt"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	parameters, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%.80s: %v", text, err)
	}
	return parameters
}

func nested(levels int) string {
	return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels)
}

func ofSize(bytes int) string { return `{"a":"` + strings.Repeat("x", bytes-len(`{"a":""}`)) + `"}` }

var spellings = map[string]string{
	``:     `{}`,
	`null`: `{}`,
	`{"n":[1.0,1e3,-0,0.0e99,1E+2,0.50,100e-2]}`:              `{"n":[1,1000,0,0,100,0.5,1]}`,
	`{"n":[18446744073709551615,-9223372036854775808,1e19]}`:  `{"n":[18446744073709551615,-9223372036854775808,10000000000000000000]}`,
	`{"n":[9007199254740993,0.0000001,1e20,1234567.5]}`:       `{"n":[9007199254740993,1e-07,1e+20,1.2345675e+06]}`,
	`{"s":["\ud83d\ude00","\ufffd","\ufffd\\ud800"],"":null}`: `{"":null,"s":["😀","�","�\\ud800"]}`,
}

func TestParseGivesOneSpelling(t *testing.T) {
	for text, want := range spellings {
		if got := Spell(parse(t, text)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	if depth := Depth(parse(t, nested(MaxDepth))); depth != MaxDepth {
		t.Errorf("Depth = %d, want %d", depth, MaxDepth)
	}
	full := parse(t, " \n"+ofSize(MaxBytes))
	if err := CheckSize(full); err != nil {
		t.Error(err)
	}
	if CheckSize(Merge(full, parse(t, `{"b":1}`))) == nil {
		t.Error("merging went past the limit")
	}
}

var refusals = []struct {
	text, want string
	onlyCOA    bool
}{
	{text: `{"a":`, want: "not valid JSON"},
	{text: `["hunter2"]`, want: "must be a JSON object"},
	{text: `{"a":{"b":1,"\u0062":2}}`, want: "parameters.a.b is given twice"},
	{text: `{"a":["hunter2\ud800"]}`, want: "parameters.a[0] holds text that is not valid Unicode"},
	{text: "{\"a\":{\"\xff\":1}}", want: "parameters.a holds text that is not valid Unicode"},
	{text: `{"a":18446744073709551617}`, want: "parameters.a is a number that a manifest cannot hold exactly"},
	{text: `{"a":0.10000000000000000001}`, want: "cannot hold exactly"},
	{text: `{"a":1e999999999}`, want: "cannot hold exactly"},
	{text: `{"a":1e-999999999}`, want: "cannot hold exactly"},
	{text: nested(MaxDepth + 1), want: "more than 32 levels"},
	{text: ofSize(MaxBytes + 1), want: "larger than 64 KiB"},

	{text: `{"a":"((/other/hunter2))"}`, want: `parameters.a must not contain "(("`},
	{text: `{"a":[1,{"b":"x (( hunter2 ))"}]}`, want: `parameters.a[1].b must not contain "(("`},
	{text: `{"a":"\u0028\u0028hunter2"}`, want: `must not contain "(("`},
	{text: `{"((a))":1}`, want: `the key parameters.((a)) must not contain "(("`},
	{text: `{"a":"(hunter2))"}`, want: `parameters.a must not begin or end with "("`},
	{text: `{"a\n":"hunter2("}`, want: `parameters."a\n" must not begin or end with "("`},
	{text: `{"<<":{"a":1}}`, want: "merge key"},

	{text: `{"a":"hunter2 deployment_name"}`, want: `parameters.a must not contain "deployment_name"`, onlyCOA: true},
	{text: `{"my_deployment_name":1}`, want: "the key parameters.my_deployment_name", onlyCOA: true},
	{text: `{"a":"12345e12"}`, want: "parameters.a is text that the deployment pipeline would read as a number", onlyCOA: true},
	{text: `{"a":"1,000"}`, want: "put a letter before it", onlyCOA: true},
	{text: `{"a":"yEs"}`, want: "put a letter before it", onlyCOA: true},
	{text: `{"a":"0x_"}`, want: "put a letter before it", onlyCOA: true},
	{text: `{"1e3":1}`, want: "the key parameters.1e3", onlyCOA: true},
	{text: `{"a":1e-7}`, want: "would turn into text", onlyCOA: true},
}

func TestRefusalsNameTheKeyAndNoValue(t *testing.T) {
	for _, c := range refusals {
		for _, rules := range []Rules{{}, {COA: true}} {
			parameters, err := Parse([]byte(c.text))
			if err == nil {
				err = rules.Check(parameters)
			}
			want := c.want
			if c.onlyCOA && !rules.COA {
				want = "<nil>"
			}
			if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
				t.Errorf("%.80s with %+v: got %s, want %s", c.text, rules, got, want)
			}
		}
	}
}

const ordinary = `{"text":"orders db (prod)","url":"https://u:p@example.com/a?b=c&d=(e)#f","accents":"Zoë 数据","smile":"so :-))",
	"awkward":["yes","0123","1.10","null","","12:30","$(id)","a: b #c","two\nlines\n"],"big":18446744073709551615,"deep":{"y":[[],{},null,true,0.25]}}`

func TestOrdinaryParametersArrive(t *testing.T) {
	parameters := parse(t, ordinary)
	for _, rules := range []Rules{{}, {COA: true}} {
		if err := rules.Check(parameters); err != nil {
			t.Errorf("%+v: %v", rules, err)
		}
	}
	checkArrival(t, parameters)
}

func TestSafe(t *testing.T) {
	for _, c := range []struct{ name, want, wantCOA string }{
		{"", "", ""},
		{"orders db (prod)", "orders db (prod)", "orders db (prod)"},
		{"Zoë's 数据 #1", "Zoë's 数据 #1", "Zoë's 数据 #1"},
		{"((/other/password))", "[[/other/password]]", "[[/other/password]]"},
		{"(old) db", "[old] db", "[old] db"},
		{"a\nb\u2028c\xff", "a b c\ufffd", "a b c\ufffd"},
		{"1,000", "1,000", "name 1,000"},
		{"deployment_name", "deployment_name", "deployment-name"},
		{"brokered_service_instance_guid", "brokered_service_instance_guid", "brokered-service-instance_guid"},
		{strings.Repeat("é", 254) + "(x)", strings.Repeat("é", 254) + "[", strings.Repeat("é", 254) + "["},
	} {
		if got, gotCOA := (Rules{}).Safe(c.name), (Rules{COA: true}).Safe(c.name); got != c.want || gotCOA != c.wantCOA {
			t.Errorf("Safe(%q) = %q, and %q for COA; want %q and %q", c.name, got, gotCOA, c.want, c.wantCOA)
		}
	}
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ base, patch, want string }{
		{`{"a":1,"b":2}`, `{"b":3}`, `{"a":1,"b":3}`},
		{`{"a":1,"b":2}`, `{"a":null,"c":null}`, `{"b":2}`},
		{`{"a":1}`, `{}`, `{"a":1}`},
		{`{"a":null}`, `{"b":1}`, `{"a":null,"b":1}`},
		{`{"o":{"x":1,"y":2}}`, `{"o":{"x":null,"z":3}}`, `{"o":{"y":2,"z":3}}`},
		{`{"o":{"x":1}}`, `{"o":"text"}`, `{"o":"text"}`},
		{`{"o":[1]}`, `{"o":{"x":{"y":null}}}`, `{"o":{"x":{}}}`},
		{`{"l":[1,{"x":1}]}`, `{"l":[null,{"y":null}]}`, `{"l":[null,{"y":null}]}`},
	} {
		base, patch := parse(t, c.base), parse(t, c.patch)
		if got := Spell(Merge(base, patch)); got != c.want {
			t.Errorf("%s + %s = %s, want %s", c.base, c.patch, got, c.want)
		}
		if Spell(base) != c.base || Spell(patch) != c.patch {
			t.Errorf("%s + %s changed its arguments", c.base, c.patch)
		}
	}
}

func TestEqualAndDigestIgnoreSpelling(t *testing.T) {
	a, same, other := parse(t, `{"a":1,"b":"é"}`), parse(t, `{ "b": "\u00e9", "a": 1.0 }`), parse(t, `{"a":"1","b":"é"}`)
	if !Equal(a, same) || !Equal(nil, map[string]any{}) || Equal(a, other) || Equal(nil, a) {
		t.Error("Equal is wrong")
	}
	digest := Digest(a, "x", "y")
	if digest != Digest(same, "x", "y") || digest == Digest(other, "x", "y") || digest == Digest(a, "xy", "") {
		t.Error("Digest is wrong")
	}
}

func TestThePlacesOfValuesDifferAndDoNotGrowWithTheirKeys(t *testing.T) {
	key := strings.Repeat("k", 10_000)
	named := AsVariables(parse(t, `{"`+key+`":[1,1,{"0":1}],"0":1}`), nil)
	items := named[key].([]any)
	places := map[any]bool{items[0]: true, items[1]: true, items[2].(map[string]any)["0"]: true, named["0"]: true}
	if text := fmt.Sprint(places); len(places) != 4 || len(text) > 400 {
		t.Errorf("the places are %.400s", text)
	}
}
