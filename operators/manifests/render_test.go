package manifests

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/cloudfoundry/bosh-cli/v7/director/template"
	"github.com/cppforlife/go-patch/patch"
	"github.com/google/go-cmp/cmp"
	yamlv2 "gopkg.in/yaml.v2"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// boshInterpolate gives bosh-cli's library the whole job, as the CLI does.
func boshInterpolate(t testing.TB, f Files, manifest string) []byte {
	t.Helper()
	var ops patch.Ops
	for _, name := range f.named(opsSuffix, manifest) {
		var definitions []patch.OpDefinition
		if err := yamlv2.Unmarshal(f[name], &definitions); err != nil {
			t.Fatal(err)
		}
		ops = append(ops, must(patch.NewOpsFromDefinitions(definitions))...)
	}
	vars := template.StaticVariables{}
	for _, name := range f.named(varsSuffix, manifest) {
		var defined template.StaticVariables
		if err := yamlv2.Unmarshal(f[name], &defined); err != nil {
			t.Fatal(err)
		}
		for key, value := range defined {
			vars[key] = value
		}
	}
	return must(template.NewTemplate(f[manifest]).Evaluate(vars, ops, template.EvaluateOpts{}))
}

func TestRenderEqualsBoshInterpolate(t *testing.T) {
	features := readDir(t, "testdata/features")
	checkGolden(t, "testdata/features.golden.yml", must(features.Render("m.yml")))

	// The library expands this value a second time on some runs.
	features["c-vars.yml"] = []byte("indirect: ((nobody))")
	for _, c := range []struct {
		files    Files
		manifest string
	}{{features, "m.yml"}, {example(t, "small"), "redis.yml"}, {example(t, "large"), "redis.yml"}, {bigModel(t), "redis.yml"}} {
		if diff := cmp.Diff(string(boshInterpolate(t, c.files, c.manifest)), string(must(c.files.Render(c.manifest)))); diff != "" {
			t.Errorf("%s (-library +Render):\n%s", c.manifest, diff)
		}
	}
}

func TestRenderIsDeterministicWhereTheCLIIsNot(t *testing.T) {
	files := texts{
		"m.yml":           "{gone: 1, cycle: {'2': x, '10': x, 1a: x}, deep: ((a)), once: ((ref)), ((k1)): 1, ((k2)): 2}",
		"a-operators.yml": "- {type: remove, path: /gone}",
		"a-vars.yml":      "{a.b.c: 1, a.b.d: 2, ref: ((k1)), k1: key, k2: key}",
	}.files()
	const want = "cycle:\n  \"10\": x\n  1a: x\n  \"2\": x\ndeep:\n  b:\n    c: 1\n    d: 2\nkey: 2\nonce: ((k1))\n"
	for range 50 {
		if got, err := files.Render("m.yml"); string(got) != want {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func TestManifestNamedLikeAnOpsFile(t *testing.T) {
	if got, err := (texts{"r_my-operators.yml": "name: x"}).files().Render("r_my-operators.yml"); string(got) != "name: x\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestRenderReadsFilesHoweverTheyWereSaved(t *testing.T) {
	clean := example(t, "large")
	want := must(clean.Render("redis.yml"))
	for name, save := range map[string]func(string) string{
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":              func(s string) string { return "\ufeff" + s },
		"UTF-16LE":         func(s string) string { return inUTF16(binary.LittleEndian, "\ufeff"+s) },
		"UTF-16BE":         func(s string) string { return inUTF16(binary.BigEndian, "\ufeff"+s) },
		"closing ---":      func(s string) string { return s + "---\n" },
		"comment at start": func(s string) string { return "# é\n\n" + s },
	} {
		files := Files{}
		for file, data := range clean {
			files[file] = []byte(save(string(data)))
		}
		for i, empty := range []string{"", "---\n", "# nothing yet\n", "---\n# nothing\n"} {
			files[fmt.Sprint(i, opsSuffix)] = []byte(save(empty))
			files[fmt.Sprint(i, varsSuffix)] = []byte(save(empty))
		}
		if got, err := files.Render("redis.yml"); !bytes.Equal(got, want) {
			t.Errorf("%s: error %v, manifest:\n%s", name, err, got)
		}
		if warnings := files.Lint("redis.yml", true, instanceKeys); warnings != nil {
			t.Errorf("%s: %q", name, warnings)
		}
	}
}

func TestRenderErrors(t *testing.T) {
	const (
		m, ops, vars = "m.yml", "a-operators.yml", "z-vars.yml"
		first        = "- {type: replace, path: /name, value: SECRET}\n"
	)
	for _, c := range []struct{ file, text, want, variable string }{
		{m, "", "m.yml: the file is empty", ""},
		{m, "a: 1\n\tb: SECRET", "m.yml:2: not valid YAML: found a tab", ""},
		{m, "a: 1\nb: {{SECRET}}", "m.yml:2: a map or a list is used as a key", ""},
		{m, "a: 1\nvariables: SECRET", "m.yml:2: the variables section", ""},
		{m, "variables: [{name: a, type: t, options: {x: ((a))}}]", "m.yml:1: the variables section", ""},
		{m, inUTF16(binary.LittleEndian, "a: SECRET"), "m.yml:1: found NUL bytes, as in UTF-16", ""},
		{vars, "a: 1\nb: SECRET\xe9\n", "z-vars.yml:2: this is not UTF-8", ""},
		{vars, "a: 1\nb: SECRET\x1b", "z-vars.yml:2: found a control character", ""},
		{vars, "a: 1\nb: *SECRET", "z-vars.yml:2: an alias", ""},
		{vars, "a: 1\nb: &SECRET [*SECRET]", "z-vars.yml:2: an alias", ""},
		{vars, "a: 1\nb: !!int SECRET", "z-vars.yml:2: a value does not fit its !!tag", ""},
		{vars, "SECRET", "z-vars.yml:1: this is the wrong kind of value; a vars file is a map", ""},
		{vars, "a: 1\nparameters.x: SECRET", `z-vars.yml:2: variable "parameters.x" is part of "parameters", which coab-vars.yml`, ""},
		{ops, "type: SECRET", "a-operators.yml:1: this is the wrong kind of value; an ops file is a list", ""},
		{ops, first + "- {type: add, path: /x, value: SECRET}", `a-operators.yml:2: operation 2 (path "/x"): the type is`, ""},
		{ops, "- {type: replace, value: SECRET}", "operation 1: it has no path", ""},
		{ops, "- {type: replace, path: /x, value: ~}", "replace needs a value", ""},
		{ops, "- {type: remove, path: /x, value: SECRET}", "remove takes no value", ""},
		{ops, "- {type: test, path: /x}", "test has nothing to check", ""},
		{ops, "- {type: remove, path: x}", "does not begin with /", ""},
		{ops, "- {type: remove, path: '/a:b'}", "write ~7 for a colon", ""},
		{ops, first + "- {type: remove, path: /x/y, error: e}", `a-operators.yml:2: operation 2 (path "/x/y"): the manifest has no /x;`, ""},
		{ops, "- {type: remove, path: /list/2}", "in a list of length 2", ""},
		{ops, "- {type: remove, path: /list/name=b}", "no item matches /list/name=b", ""},
		{ops, "- {type: remove, path: /list/name=a}", "2 items match", ""},
		{ops, "- {type: remove, path: /list/name=((x))}", "a path cannot use one", ""},
		{ops, "- {type: remove, path: /p/x}", "/p/x lies inside a variable", ""},
		{ops, "- {type: remove, path: /name/0}", "to be a list, but that is a string", ""},
		{ops, "- {type: test, path: /name, value: SECRET2}", "does not pass this test", ""},
		{ops, "- {type: remove, path: ''}", "it cannot be applied", ""},
		{m, "# ((parameters.size))\na: ((parameters.size))", "m.yml:2: variable ((parameters.size)) is not set; send the parameter", "parameters.size"},
		{m, "a: ((parameters.text.x))", "is not set: parameters.text is a string", "parameters.text.x"},
		{m, "a: x((parameters))", "((parameters)) is a map, but only a string or an integer", "parameters"},
		{m, "a: ((nobody))((parameters.text))((!parameters.ratio))", "is a floating-point number", "parameters.ratio"},
		{m, "((parameters)): a", "m.yml:1: variable ((parameters)) is a map, which cannot be a key", "parameters"},
		{m, "{b: ((parameters.b)), a: ((parameters.a)), c: ((parameters.c))}", "is not set", "parameters.a"},
		{ops, first + "- {type: replace, path: /name, value: x((parameters.list))}", "a-operators.yml:2: variable ((parameters.list)) is a list", "parameters.list"},
	} {
		files := texts{
			m:            "{name: SECRET, SECRET: 1, p: ((parameters)), list: [{name: a}, {name: a}]}",
			instanceVars: "parameters: {SECRET: 1, text: SECRET, list: [SECRET], ratio: 0.5}",
		}
		files[c.file] = c.text
		_, err := files.files().Render(m)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasPrefix(err.Error(), c.file) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
		for e := err; e != nil; e = errors.Unwrap(e) {
			if strings.Contains(e.Error(), "SECRET") {
				t.Errorf("%q: the error shows a value: %v", c.text, e)
			}
		}
		name := ""
		if variable, ok := errors.AsType[*VariableError](err); ok {
			name = variable.Name
		}
		if name != c.variable {
			t.Errorf("%q: the error is about variable %q, want %q", c.text, name, c.variable)
		}
	}
	if _, err := (Files{}).Render(m); err == nil || !strings.HasPrefix(err.Error(), "m.yml: the manifest is missing") {
		t.Errorf("without a manifest: %v", err)
	}
}

// bigModel is the example with a manifest of 20 KB.
func bigModel(t testing.TB) Files {
	files := example(t, "large")
	manifest := fmt.Appendf(nil, "%saddons:\n", files["redis.yml"])
	for i := 0; len(manifest) < 20<<10; i++ {
		manifest = fmt.Appendf(manifest, `- name: addon-%d
  jobs:
  - name: forwarder
    release: syslog
    properties:
      address: logs-%[1]d.((deployment_name)).example.com
      port: 514
      tls: {enabled: true, ca: ((ca_%[1]d.certificate))}
`, i)
	}
	files["redis.yml"] = manifest
	return files
}

func BenchmarkRender(b *testing.B) {
	files := bigModel(b)
	rendered := must(files.Render("redis.yml"))
	for name, run := range map[string]func(){
		"Render":      func() { must(files.Render("redis.yml")) },
		"library":     func() { boshInterpolate(b, files, "redis.yml") },
		"ForDirector": func() { must(ForDirector(rendered)) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
