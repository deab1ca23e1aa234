package manifests

import (
	"bytes"
	"strings"
	"testing"

	yamlv2 "gopkg.in/yaml.v2"
	yamlv3 "gopkg.in/yaml.v3"
)

// rubyClasses were confirmed with Ruby 3.1.2 and Psych 4.0.3.
var rubyClasses = []struct {
	name    string
	misread bool // by the director, as the bosh CLI writes them
	changed bool // by COA's round trip
	samples []string
}{
	{"numbers with commas", true, true, []string{"1,000", "1,5", "-1,000.5", "0,7", "0x1,F"}},
	{"numbers too big for Go", true, true, []string{"0xFFFFFFFFFFFFFFFFF", "1.0e+999"}},
	{"numbers without digits", true, true, []string{"0x_", "0b_", ".e+1"}},
	{"words in mixed case", true, true, []string{"yEs", "tRUE", "oN", "nULL", ".iNf", ".nAn", "yeſ", "oﬀ"}},
	{"symbols", true, true, []string{":sym", "::1", ":it's", ":" + strings.Repeat("long text ", 20) + "end"}},
	{"times and dates unknown to Go", true, true, []string{"2024-01-02 03:04:05 +0100", "2026-12-25T08:50:00+0100", "2026-12-25T08:50:00"}},
	{"times with a tab", false, true, []string{"2024-01-02\t03:04:05"}},
	{"numbers and booleans unknown to Ruby", false, true, []string{"1e3", "1.5e3", "12345e12", "0o17", "0X1F", "1_", "Y", "N"}},
	{"quoted by both", false, false, []string{
		"yes", "on", "y", "n", "0123", "089", "1_000", "12:30", "0x1F", "1.10", "null", "", "~", "-1e3", ".5",
		"2.1700000000", "10.1766652600", "2024-01-02", "2026-12-25T08:50:00Z", "2026-12-25T08:50:00+01:00",
	}},
	{"ordinary text", false, false, []string{
		"50.0.0", "2.20261225T085000Z", "orders db (prod)", "héllo 世界 🙂", "https://example.com/?a=1,2", "10.0.0.1", "a,b", "1, 2",
		"sha256:12345e12", "7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21", "$(cmd)", "yes\nno", ": a", ":a: b", ".", "-", "---",
	}},
}

func TestRubyClasses(t *testing.T) {
	for _, class := range rubyClasses {
		for _, s := range class.samples {
			if got := ChangedByRuby(s); got != class.changed {
				t.Errorf("%s: ChangedByRuby(%q) = %v", class.name, s, got)
			}
			manifest := must(yamlv2.Marshal(map[string][]string{s: {s}}))
			got := must(ForDirector(manifest))
			if !class.misread && !bytes.Equal(got, manifest) {
				t.Errorf("%s: ForDirector changed %q to %q", class.name, manifest, got)
			}
			for n := range nodes(firstDocument(got)) {
				if n.Kind == yamlv3.ScalarNode && (n.Value != s || class.misread && isPlain(n)) {
					t.Errorf("%s: ForDirector made %q of %q", class.name, got, manifest)
				}
			}
		}
	}
	if !ChangedByRuby("<<") {
		t.Error("<< merges its map into the parent")
	}
}
