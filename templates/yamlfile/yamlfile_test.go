package yamlfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

type login struct {
	User     string `yaml:"user"`
	Password string `yaml:"password"`
}

type settings struct {
	Version string         `yaml:"version"`
	Open    *bool          `yaml:"open"`
	Count   int            `yaml:"count"`
	Wait    time.Duration  `yaml:"wait"`
	Logins  []login        `yaml:"logins"`
	Data    map[string]any `yaml:"data"`
	NotAKey string
}

const clean = `version: "1.10"
open: true
count: 3
wait: 90s
logins:
- user: zoë
  password: "007"
- user: bob
  password: "007"
data:
  size: 20
`

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

var spellings = map[string]string{
	"clean":     clean,
	"CRLF":      strings.ReplaceAll(clean, "\n", "\r\n"),
	"BOM":       "\uFEFF" + clean,
	"UTF-16LE":  inUTF16(clean, binary.LittleEndian),
	"UTF-16BE":  inUTF16(clean, binary.BigEndian),
	"comments":  "# top\n" + strings.ReplaceAll(clean, "\n", "  # note\n\n"),
	"documents": "---\n# nothing\n---\n" + clean + "...\n---\n",
	"unquoted":  strings.NewReplacer(`"`, "", "true", "Yes", "20", "2e1").Replace(clean),
	"quoted":    strings.NewReplacer(`"`, "'", "true", "'true'", " 3", ` "3"`, "wait: 90s", `"wait": !!str 1m30s`).Replace(clean),
	"JSON":      `{"data":{"size":20.0},"logins":[{"password":"007","user":"zo\u00eb"},{"user":"bob","password":"007"}],"wait":"90s","count":3,"open":true,"version":"1.10"}`,
	"merges": `x-first: &first {user: nobody, password: &pin "007"}
x-second: &second {password: other}
x-rest: &rest {open: on, count: 4, wait: 90s}
count: 3
<<: *rest
version: >-
  1.10
logins: [{<<: [*first, *second], user: zoë}, {user: bob, password: *pin}]
data: {<<: {size: 20}}
`,
}

func TestSpellingsReadTheSame(t *testing.T) {
	want := settings{
		Version: "1.10", Open: new(true), Count: 3, Wait: 90 * time.Second,
		Logins: []login{{"zoë", "007"}, {"bob", "007"}}, Data: map[string]any{"size": json.Number("20")},
	}
	for name, text := range spellings {
		var got settings
		if _, err := Decode("f.yml", []byte(text), &got, nil); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestJSONValues(t *testing.T) {
	for text, want := range map[string]string{
		"[1, -0, 1.0, 1e3, 0x10, 1_000, 0.5, 1e-7]": "[1,0,1,1000,16,1000,0.5,1e-07]",
		"[18446744073709551615, +9007199254740993]": "[18446744073709551615,9007199254740993]",
		"[2026-12-25, yes, '1', ~, True, 12:30]":    `["2026-12-25","yes","1",null,true,"12:30"]`,
		`{1: a, "<<": {}, b: []}`:                   `{"1":"a","\u003c\u003c":{},"b":[]}`,
	} {
		var into settings
		_, err := Decode("f.yml", []byte("data: {v: "+text+"}"), &into, nil)
		if got, _ := json.Marshal(into.Data["v"]); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

var mistakes = []struct{ text, want string }{
	{"# nothing\n", "f.yml: the file is empty"},
	{"- hunter2", "f.yml: must be a map"},
	{"count: 1\n---\ncount: 2", "f.yml: line 3 starts a second YAML document: remove"},
	{"count: 1\ncuont: hunter2", "f.yml:2: cuont: unknown key; the keys here are version, open, count, wait, logins, data"},
	{"'': hunter2", "unknown key"},
	{"count\u00a0: 1", `f.yml:1: "count\u00a0": unknown key`},
	{"logins:\n- x-note: a", "f.yml:2: logins[0].x-note: unknown key"},
	{"count: 1\nopen: true\ncount: 2", "f.yml: count is on line 1 and again on line 3; remove one"},
	{"open: hunter2", "f.yml:1: open: must be true or false"},
	{"count: -1", "f.yml:1: count: must be a whole number"},
	{"wait: 30", "f.yml:1: wait: must be a positive duration with its unit"},
	{"logins: hunter2", "f.yml:1: logins: must be a list"},
	{"logins:\n- user: a\n- password: [hunter2]", "f.yml:3: logins[1].password: must be a single value"},
	{"x-a: &a\n  password: {hunter2: 1}\nlogins:\n- <<: *a", "f.yml:2: logins[0].password: must be a single value"},
	{"data:\n  a: {{ hunter2 }}", "f.yml:2: data.a: line 2 has a key that is not text"},
	{"data:\n  a: .inf", "f.yml:2: data.a: must be a number that JSON can hold"},
	{"data:\n  pin: 0123", "f.yml:2: data.pin: starts with 0, which may mean octal"},
	{"logins:\n- password: *hunter2", "f.yml: not valid YAML: line 2: a value starts with *"},
	{"logins:\n- password: !hunter2", "f.yml:2: logins[0].password: starts with !"},
	{"logins:\n- password: !a hunter2", "f.yml:2: logins[0].password: starts with !"},
	{"logins:\n- {password:hunter2}", "f.yml:2: logins[0]: line 2 needs a colon and a space"},
	{"logins:\n- {password: a,hunter2}", "f.yml:2: logins[0]: line 2 has a key with no value"},
	{"logins:\n- {password: ${HUNTER2}}", `put "${NAME}" in quotes`},
	{"count: 1\nversion: a: hunter2", "f.yml: not valid YAML: line 2: mapping values are not allowed in this context; check"},
	{"data:\n\ta: 1", "line 2: found character that cannot start any token; indent with spaces"},
	{"```yaml\ncount: 1\n```", "remove the ``` lines"},
	{"count:\u00a01\nopen: true", "replace the no-break spaces"},
	{"version: caf\xe9\n", "save the file as UTF-8"},
	{"<<<<<<< HEAD\ncount: 1\n=======\ncount: 2\n>>>>>>> main\n", "merge conflict"},
	{"open: 2\ncount: x", "f.yml:1: open: must be true or false\nf.yml:2: count: must be"},
}

func TestMistakesSayWhereAndQuoteNoValue(t *testing.T) {
	for _, c := range mistakes {
		_, err := Decode("f.yml", []byte(c.text), &settings{}, nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestErrorfFindsTheNearestLine(t *testing.T) {
	file, err := Decode("f.yml", []byte(clean), &settings{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{
		"logins[1].password": "f.yml:9: logins[1].password: no",
		"logins[1].missing":  "f.yml:8: logins[1].missing: no",
		"missing.too":        "f.yml: missing.too: no",
		"":                   "f.yml: no",
	} {
		if got := file.Errorf(key, "no").Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestExpandRewritesValuesOnly(t *testing.T) {
	var got settings
	_, err := Decode("f.yml", []byte("count: N\ndata: {N: N}\nversion: bad"), &got, func(text string) (string, error) {
		if text == "bad" {
			return "", errors.New("is not set")
		}
		return "7", nil
	})
	if got.Count != 7 || got.Data["N"] != "7" || fmt.Sprint(err) != "f.yml:3: version: is not set" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// bomb repeats a seed ten times on each of some levels, in the given form.
func bomb(seed, form string, levels int) string {
	text := "x-0: &a0 " + seed + "\n"
	for i := range levels {
		text += fmt.Sprintf("x-%d: &a%[1]d "+form+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text + fmt.Sprintf("data: {v: *a%d}", levels)
}

func TestHugeFilesAreRefused(t *testing.T) {
	const unfolds = "aliases unfold too far"
	long := strings.Repeat("x", 50_000)
	for name, c := range map[string]struct{ text, want string }{
		"too large":     {clean + strings.Repeat("#", maxBytes), "larger than 1 MiB"},
		"lists":         {bomb("a", "[%[2]s]", 20), unfolds},
		"merges":        {bomb("{a: 1}", "{<<: [%[2]s]}", 20), unfolds},
		"long values":   {bomb(long, "[%[2]s]", 4), unfolds},
		"long keys":     {"data:\n  ? " + long + "\n  : [" + strings.Repeat("1,", 5000) + "]", unfolds},
		"cycle":         {"data: &a {a: *a}", unfolds},
		"merge cycle":   {"data: &a {<<: *a}", unfolds},
		"deep":          {"data: {a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}", unfolds},
		"many mistakes": {"logins: [" + strings.Repeat("a,", 5000) + "]", "there are more mistakes"},
	} {
		_, err := Decode("f.yml", []byte(c.text), &settings{}, nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 5000 {
			t.Errorf("%s: got %.300v, want %q", name, err, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	for _, c := range mistakes {
		f.Add([]byte(c.text))
	}
	f.Add([]byte("data: {a: !!map b, c: !!int [1], d: !!seq {}, e: !!float 1e400}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var into settings
		if _, err := Decode("f.yml", data, &into, nil); err != nil {
			for line := range strings.Lines(err.Error()) {
				if !strings.HasPrefix(line, "f.yml:") {
					t.Fatalf("a line does not name the file: %q", err)
				}
			}
		} else if _, err := json.Marshal(into.Data); err != nil {
			t.Fatal(err)
		}
	})
}
