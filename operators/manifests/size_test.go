package manifests

import (
	"strings"
	"testing"
)

func TestWhatUnfoldsPastTheLimitIsRefused(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	aliased := "[&a " + long + strings.Repeat(", *a", 10_000) + "]"
	op := func(value string) []byte { return []byte("- {type: replace, path: '/x?', value: " + value + "}") }
	some := "[&a " + long + strings.Repeat(", *a", 50) + "]"
	for want, files := range map[string]Files{
		"m.yml: with its aliases":           {"m.yml": []byte("x: " + aliased)},
		"a-vars.yml: with its aliases":      {"m.yml": []byte("x: 1"), "a-vars.yml": []byte("v: " + aliased)},
		"a-operators.yml: with its aliases": {"m.yml": []byte("x: 1"), "a-operators.yml": op(aliased)},
		"b-operators.yml: with its aliases": {"m.yml": []byte("x: 1"), "a-operators.yml": op(some), "b-operators.yml": op(some)},
		"m.yml: with its variables":         {"m.yml": []byte("x: " + strings.Repeat("((v.w))", 10_000)), "a-vars.yml": []byte("v: {w: " + long + "}")},
	} {
		if _, err := files.WithMarker(nil).Render("m.yml"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "8 MiB") {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
	for _, name := range []string{"v.0", "v.-1", "w.a/b"} {
		files := texts{"m.yml": "x: " + strings.Repeat("(("+name+"))", 100), "a-vars.yml": "{v: [" + long + "], w: {a: {b: " + long + "}}}"}.files()
		if _, err := files.Render("m.yml"); err == nil || !strings.Contains(err.Error(), "8 MiB") {
			t.Errorf("((%s)): got %.200v", name, err)
		}
	}
	if manifest, err := (Files{"m.yml": []byte("x: " + some)}).Render("m.yml"); err != nil || len(manifest) < 50*len(long) {
		t.Errorf("a manifest below the limit has %d bytes: %v", len(manifest), err)
	}
}
