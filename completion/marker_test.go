package completion

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

const (
	marked   = "3.1798190000"
	marker   = "coab_completion_marker:\n  epoq: \"" + marked + "\"\n  parameters: {epoq: \"9.9\"}\n"
	decoy    = "coab_completion_marker:\n  epoq: 9.9\n"
	manifest = "addons: []\n" + marker + "instance_groups:\n- name: redis\nname: r_1\n"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

var manifests = []struct{ name, text, want string }{
	{"clean", manifest, marked},
	{"CRLF", strings.ReplaceAll(manifest, "\n", "\r\n"), marked},
	{"CR", strings.ReplaceAll(manifest, "\n", "\r"), marked},
	{"BOM", "\uFEFF" + marker + "name: r_1", marked},
	{"UTF-16LE", inUTF16(manifest, binary.LittleEndian), marked},
	{"UTF-16BE", inUTF16(manifest, binary.BigEndian), marked},
	{"document markers", "%YAML 1.1\n---\n" + manifest + "...\n", marked},
	{"marker last, no final newline", "name: r_1\n" + strings.TrimSpace(marker), marked},
	{"indented", "  name: r_1\n  coab_completion_marker:\n    epoq: '3.1798190000'\n", marked},
	{"comments", "# coab_completion_marker:\ncoab_completion_marker: # ours\n# epoq: 9.9\n\n  epoq: '3.1798190000' # new\nname: r_1\n", marked},
	{"aliased marker", "a: &m {epoq: '3.1798190000'}\ncoab_completion_marker: *m\nname: r_1\n", marked},
	{"aliased epoq", "a: &e '3.1798190000'\ncoab_completion_marker:\n  epoq: *e\nname: r_1\n", marked},
	{"merged epoq", "a: &m {epoq: '3.1798190000'}\ncoab_completion_marker:\n  <<: *m\nname: r_1\n", marked},
	{"merged marker", "a: &m {coab_completion_marker: {epoq: '3.1798190000'}}\nname: r_1\n<<: *m\n", marked},
	{"flow over lines", "coab_completion_marker: {\nplan_id: a,\nepoq: '3.1798190000'}\nname: r_1\n", marked},
	{"JSON", `{"name":"r_1","coab_completion_marker":{"epoq":"3.1798190000"}}`, marked},
	{"JSON with tabs", "{\n\t\"coab_completion_marker\": {\n\t\t\"epoq\": \"3.1798190000\"\n\t}\n}\n", marked},
	{"quoted keys", "'coab_completion_marker' :\n  \"epoq\": !!str 3.1798190000\nname: r_1\n", marked},
	{"unquoted", "coab_completion_marker:\n  epoq: 3.1798190000\n", marked},
	{"unquoted, then saved as a number", "coab_completion_marker:\n  epoq: 3.179819\n", marked},

	{"decoy in a block scalar", "a: |\n  coab_completion_marker:\n    epoq: 9.9\n" + manifest, marked},
	{"decoy in a string before", "a: \"\n" + decoy + "b: \"\n" + manifest, marked},
	{"decoy in a string after", manifest + "a: '\n" + decoy + "b: '\n", marked},
	{"decoy in a string alone", "a: \"\n" + decoy + "b: \"\nname: r_1\n", ""},
	{"decoy in brackets", "a: {\ncoab_completion_marker: {epoq: '9.9'}\n}\nname: r_1\n", ""},
	{"decoy in a later document", "name: r_1\n---\n" + decoy + "name: r_2\n", ""},
	{"decoy under another key", "tags:\n  coab_completion_marker:\n    epoq: 9.9\nname: r_1\n", ""},

	{"empty", "", ""},
	{"null marker", "coab_completion_marker:\nname: r_1\n", ""},
	{"unresolved marker", "coab_completion_marker: ((coab_completion_marker))\n", ""},
	{"COAB's marker", "coab_completion_marker:\n  plan_id: small\n", ""},
}

func TestReadMarker(t *testing.T) {
	for _, c := range manifests {
		if got, err := ReadMarker([]byte(c.text)); err != nil || got.String() != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestReadMarkerErrorsQuoteNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"name: [hunter2":    "not YAML",
		"name: *hunter2":    "names no anchor",
		"- hunter2":         "not a YAML map",
		manifest + decoy:    "distinct keys",
		decoy + "  epoq: x": "repeats a key",
		"coab_completion_marker: {epoq: [hunter2]}":                            "not a string",
		"coab_completion_marker: {epoq: ((epoq))}":                             "is not an epoq",
		"<<<<<<< HEAD\n" + marker + "name: r_1\n=======\nb: c\n>>>>>>> main\n": "not YAML",
	} {
		if _, err := ReadMarker([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestReadMarkerStopsAfterTheMarker(t *testing.T) {
	large := []byte(manifest + "variables:\n" + strings.Repeat("- {name: a, type: password}\n", 5000))
	if allocations := testing.AllocsPerRun(1, func() { _, _ = ReadMarker(large) }); allocations > 1000 {
		t.Errorf("%.0f allocations: the whole manifest was parsed", allocations)
	}
}

func TestVerify(t *testing.T) {
	if err := Verify([]byte(manifest), "r_1", epoq(marked)); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		marker:                 "would change another deployment",
		marker + "name: r_2\n": "would change another deployment",
		marker + "a: '\nname: r_1\nb: '\n\"name\": r_2\n": "would change another deployment",
		manifest + "'name': r_2\n":                        "distinct keys",
		"name: r_1\n":                                     "has no epoq",
		"name: r_1\n" + decoy:                             "where " + marked + " is wanted",
	} {
		if err := Verify([]byte(text), "r_1", epoq(marked)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzReadMarker checks that the short cut agrees with a parse of the whole manifest.
func FuzzReadMarker(f *testing.F) {
	for _, c := range manifests {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, gotErr := ReadMarker(data)
		top, err := topLevel(data)
		if err != nil {
			return
		}
		if want, wantErr := epoqIn(top); got != want || (gotErr == nil) != (wantErr == nil) {
			t.Fatalf("got %q, %v; the whole manifest gives %q, %v", got, gotErr, want, wantErr)
		}
	})
}
