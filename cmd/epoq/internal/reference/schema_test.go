package reference

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
	"github.com/epoq-broker/epoq/templates/service"
)

const top = "../../../../"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func validate(t *testing.T, name, text string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(top + "docs/" + name + ".schema.json")
	must(t, err)
	var value any
	must(t, yaml.Unmarshal([]byte(text), &value))
	return schema.Validate(value)
}

func TestEveryExampleFitsItsSchema(t *testing.T) {
	for pattern, name := range map[string]string{"docs/examples/*/services/*.yml": "service", "docs/examples/*/epoq.yml": "epoq", "cmd/epoq/internal/scaffold/epoq.yml": "epoq"} {
		files, err := filepath.Glob(top + pattern)
		if err != nil || len(files) == 0 {
			t.Fatalf("%s: %v, %v", pattern, files, err)
		}
		for _, file := range files {
			if err := validate(t, name, read(t, file)); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

// agree checks that a schema and its parser both accept a text, or both refuse it.
func agree(t *testing.T, name, base string, parse func(string) error, lines map[string]bool) {
	for line, valid := range lines {
		bySchema, byParser := validate(t, name, base+line), parse(base+line)
		if (bySchema == nil) != valid || (byParser == nil) != valid {
			t.Errorf("%s: valid should be %v; the schema says %v, and the parser %v", line, valid, bySchema, byParser)
		}
	}
}

func TestTheServiceSchemaAgreesWithItsParser(t *testing.T) {
	const base = "model: m\nalias: a\ncatalog: {id: s, name: s, description: d, bindable: no, plans: [{id: p, name: p, description: d}]}\n"
	agree(t, "service", base, func(text string) error {
		catalog, err := service.NewReader(nil).Catalog(fstest.MapFS{"services/s.yml": {Data: []byte(text)}})
		return errors.Join(append(catalog.Problems, err)...)
	}, map[string]bool{
		"x-free: [1]": true, "opps: []": false, "ops: a.yml": false, "ops:": true, "vars: {a: [1, {b: c}]}": true,
		"layout: linked": true, "layout: copied": false, "timeout: 1h30m": true, "timeout: 30": false,
		"max_instances: '3'": true, "max_instances: -1": false, "auto_upgrade: true": true, "maintenance_windows: maybe": false,
		"errands: {post_deploy: [a, {name: b, instances: [db/0]}]}": true, "errands: {post_deploy: [{instances: [db/0]}]}": false,
		"plans: {p: {vars: {a: 1}}}": true, "plans: {p: {manifest: a.yml}}": false, "maintenance_info: {description: d}": false,
		"parameter_rules: {a: immutable, b: only_increase}": true, "parameter_rules: {a: fixed}": false,
	})
}

func TestTheConfigurationSchemaAgreesWithItsParser(t *testing.T) {
	t.Setenv("LEVEL", "warn")
	t.Setenv("COUNT", "2")
	path := filepath.Join(t.TempDir(), "epoq.yml")
	agree(t, "epoq", "git: {templates: {url: 'https://example.com/t'}, secrets: {url: 'https://example.com/s'}}\n", func(text string) error {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := config.Load(path)
		return err
	}, map[string]bool{
		"listen: ':80'": true, "lisen: ':80'": false, "log: {level: '${LEVEL}'}": true, "log: {level: loud}": false,
		"pipeline: {kind: coa, parallel: '${COUNT}'}": true, "pipeline: {parallel: many}": false, "read_only: yes": true,
		"auth: {platform: [{username: a, password: 1234}]}": true, "auth: {platform: [{username: a}]}": false, "director: {url: 'https://example.com'}": false,
	})
}
