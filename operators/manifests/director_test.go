package manifests

import (
	"bytes"
	"strings"
	"testing"

	yamlv2 "gopkg.in/yaml.v2"
)

var respellings = map[string]string{
	"a: 1e+06\nb: -1e-07\nc: 1.5e+06\nd: .inf\n":   "a: 1.0e+06\nb: -1.0e-07\nc: 1.5e+06\nd: .inf\n",
	"é世: 1,000 # 1,000\n1,5: |\n  1,000\n":         "é世: '1,000' # 1,000\n'1,5': |\n  1,000\n",
	"a: :it's\n  folded\nb: yEs\n":                 "a: ':it''s\n  folded'\nb: 'yEs'\n",
	"a: 'x\u2028  y'\r\nb: &x 1,0\r\nc: *x\r\n":    "a: 'x\u2028  y'\r\nb: &x '1,0'\r\nc: *x\r\n",
	"a: [0o17, 0755, 08, 1e3, y, yes, 2024-01-02]": "a: [15, 0755, 8.0, 1000.0, true, yes, '2024-01-02']",
	"# nothing to do\na:   [ 1 ,b, ~ ]\nc:\n":      "# nothing to do\na:   [ 1 ,b, ~ ]\nc:\n",
	"": "",
}

func TestForDirectorEditsOnlyWhatItMust(t *testing.T) {
	for manifest, want := range respellings {
		if got, err := ForDirector([]byte(manifest)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v; want %q", manifest, got, err, want)
		}
	}
}

func TestForDirectorRefusesBrokenYAML(t *testing.T) {
	_, err := ForDirector([]byte("a: 1\nb: *SECRET"))
	if err == nil || !strings.HasPrefix(err.Error(), "rendered manifest:2: ") || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v", err)
	}
}

// Any text may be refused, but what yaml.v2 wrote may not.
func FuzzForDirector(f *testing.F) {
	for manifest := range respellings {
		f.Add(manifest)
	}
	for _, class := range rubyClasses {
		f.Add(class.samples[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ForDirector([]byte(text)); err == nil && string(got) != text && !sameData([]byte(text), got) {
			t.Fatalf("%q became %q", text, got)
		}
		if text == "<<" {
			return
		}
		rendered := must(yamlv2.Marshal(map[string][]string{text: {text, "1,000"}}))
		got, err := ForDirector(rendered)
		if err != nil {
			t.Fatalf("%q: %v", rendered, err)
		}
		var back map[string][]string
		if err := yamlv2.Unmarshal(got, &back); err != nil || len(back[text]) != 2 || back[text][0] != text || !bytes.HasSuffix(got, []byte("'1,000'\n")) {
			t.Fatalf("%q became %q, %v", rendered, got, err)
		}
		if again, err := ForDirector(got); !bytes.Equal(again, got) {
			t.Fatalf("a second pass made %q of %q, %v", again, got, err)
		}
	})
}
