package check_test

import (
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/templates"
)

const (
	template = "coab-depls/db/template/"
	someOps  = "- {type: replace, path: '/tags?/a', value: b}\n"
)

// A checkout is a working copy.
type checkout fstest.MapFS

func checkoutOf(w *brokertest.World) checkout {
	files, tip := checkout{}, w.Tip(w.Templates)
	w.Must(fs.WalkDir(tip, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, err := tip.ReadFile(path)
			files[path] = &fstest.MapFile{Data: data}
			return err
		}
		return err
	}))
	return files
}

// with returns a copy with edits, in threes: a path, a text of that file, and what takes its
// place. With no text, the file is written whole; with neither, it is removed.
func (c checkout) with(t *testing.T, edits ...string) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS(maps.Clone(c))
	for edit := range slices.Chunk(edits, 3) {
		path, old, text := edit[0], edit[1], edit[2]
		switch {
		case old+text == "":
			delete(files, path)
			continue
		case old == "":
		case !strings.Contains(string(files[path].Data), old):
			t.Fatalf("%s lacks %q", path, old)
		default:
			text = strings.Replace(string(files[path].Data), old, text, 1)
		}
		files[path] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func file(name, text string) []string     { return []string{template + name, "", text} }
func inModel(old, text string) []string   { return []string{brokertest.ModelFile, old, text} }
func inService(old, text string) []string { return []string{brokertest.ServiceFile, old, text} }
func set(line string) []string            { return inService("catalog:", line+"\ncatalog:") }
func all(edits ...[]string) []string      { return slices.Concat(edits...) }

func TestCheckNamesMistakes(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Edit(brokertest.ServiceFile, "password: {type", "motto: {type", "{id: medium,", "{id: 1b2c,")
	sound := checkoutOf(w)
	uses := func(text string) []string {
		return inModel("password: ((admin", "more: "+text+"\n      password: ((admin")
	}
	credential := func(text string) []string { return inService("credentials: {", "credentials: {a: "+text+", ") }
	for _, c := range []struct {
		edits          []string
		warning, fault string
	}{
		{edits: nil},
		{edits: file("use_ssl.yml", someOps), warning: template + "use_ssl.yml: no plan uses this file; name it under manifest, ops or vars_files"},
		{edits: file("ha-operators.yaml", someOps), warning: "ha-operators.yaml: no plan uses this file; give it the ending .yml"},
		{edits: file("ha-operators.yml.txt", someOps), warning: "give it the ending .yml"},
		{edits: file("operations/ha-operators.yml", someOps), warning: "operations/ha-operators.yml: no plan uses this file; list it under ops"},
		{edits: file("ha-operators_medium.yml", someOps), warning: "name it ha-operators_1b2c.yml, or use plans.medium"},
		{edits: file("ha-operators_gone.yml", someOps), warning: "no plan has the id"},
		{edits: []string{"coab-depls/db/ha-operators.yml", "", someOps}, warning: "move it into " + strings.TrimSuffix(template, "/")},
		{edits: []string{"services/cache.YML", "", "model: cache"}, warning: "services/cache.YML: this file is not read"},
		{edits: all(file("up/a.yml", someOps), file("up/ops/b.yml", "[]"), file("README.md", "Text"), set("ops: [up/a.yml]"))},

		{edits: set("vars: {nodes: 010}"), warning: "services/db.yml:8: vars.nodes: 010 is read as the octal number 8"},
		{edits: set("plans: {large: {vars: {nodes: 0x10}}}"), warning: "plans.large.vars.nodes: 0x10 is read as the number 16"},
		{edits: file("db-vars_large.yml", "\nnodes: 1_0"), warning: "db-vars_large.yml:2: 1_0 is read as the number 10"},
		{edits: all(file("up/v.yml", "a: [1, 089]"), set("vars_files: [up/v.yml]")), warning: "up/v.yml:1: 089 is read as the number 89"},
		{edits: uses("12e3"), warning: "db.yml:15: 12e3 is read as the number 12000"},
		{edits: uses("1.10"), warning: "db.yml:15: 1.10 is read as the number 1.1"},
		{edits: uses("123456789012345678901234"), warning: "is read as the number 1.2345"},
		{edits: uses("{pin: 0123}"), warning: "db.yml:15: YAML reads this value as a number"},
		{edits: uses("[0, -7, 0.50, 2.0, .5, 1.25, '010', 1.2.3, 10.0.0.1]")},
		{edits: file("v-operators.yml", "- {type: replace, path: '/tags?/version', value: 8.0}"), warning: "v-operators.yml:1: 8.0 is read as the number 8"},
		{edits: []string{"overrides/i1/a-vars.yml", "", "nodes: 010"}, warning: "overrides/i1/a-vars.yml:1: 010 is read"},
		{edits: credential("0o17"), warning: "credentials.a: 0o17 is read as the number 15"},
		{edits: inService("maximum: 100", "maximum: 1e2")},

		{edits: set("retain_deleted: 1w2.5d\nmaintenance_windows: {max_gap: 30d}")},
		{edits: inService("{id: 1b2c,", "{id: 1b2c, maximum_polling_duration: 10m,"), warning: "is 600 seconds"},
		{edits: set("retain_deleted: 7 days"), fault: "db.yml:8: retain_deleted: must be a positive duration with its unit, such as 30s, 45m, 12h, 7d or 2w"},
		{edits: set("auto_upgrade: {window: 0 2 1-7 * SUN, window_length: 1d}"), warning: "auto_upgrade.window: names both days of the month and days of the week"},
		{edits: inModel("  stemcell: default\n", "  stemcell: default\n  persistent_disk: 10GB\n"), warning: `the director will refuse "10GB" as the persistent_disk of db`},
		{edits: all(inModel("((nodes))", "((parameters.nodes))"), inService("            properties:\n", "            required: [nodes]\n            properties:\n              nodes: {type: integer}\n"))},
		{edits: set("vars: {nodes: '3'}"), warning: `vars.nodes: the director will refuse "3" as the instances of db`},
		{edits: all(uses("((a))"), file("x-vars.yml", "unused:\na:\n")), warning: `x-vars.yml:2: variable "a" has no value`},
		{edits: all(uses("((a))"), file("x-vars.yml", "unused:\na:\n"), set("vars: {a: b}"))},
		{edits: file("x-vars.yml", "a: ｓｍａｌｌ"), warning: "x-vars.yml:1: this is the first line that has full-width"},
		{edits: file("x-vars.yml", "```yaml\na: 1\n```"), fault: "x-vars.yml:1: not valid YAML: remove the ```"},
		{edits: file("x-vars.yml", "a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> main"), fault: "x-vars.yml:2: not valid YAML: the file has a merge conflict"},
		{edits: file("x-vars.yml", "a: 1\nb:\u00a02\nc: 3"), warning: "no-break", fault: "x-vars.yml:2: not valid YAML: replace the no-break"},
		{edits: file("r-operators.yml", "- {type: replace, path: '/releases/0/url?', value: 'git+https://example.com/db'}"), warning: "r-operators.yml:1: db/1 will not be uploaded, since its url is not"},
		{edits: file("r-operators.yml", "- {type: replace, path: '/releases/0/url?', value: 'https://example.com/db'}"), warning: "since it has no sha1"},
		{edits: file("r-operators.yml", "- {type: replace, path: /releases/0, value: {name: db, version: '1', url: 'https://example.com/db', sha1: ab}}")},

		{edits: file("db.yml", "# nothing yet\n"), fault: "small: db.yml: the file is empty"},
		{edits: all(file("up/m.yml", "- a"), []string{brokertest.ModelFile, "", ""}, set("manifest: up/m.yml")), fault: "small: up/m.yml: the file is empty or holds the wrong kind"},
		{edits: inModel("\n      password: ((admin", "\n      a: b\n     password: ((admin"), fault: "db.yml:16: not valid YAML"},
		{edits: file("x-vars.yml", "a: 1\nb: 'open\nc: 2\nd: 3\n"), fault: "x-vars.yml:2: not valid YAML"},
		{edits: file("x-vars.yml", "a: 1\nb\n\nc: 2\n"), fault: "x-vars.yml:2: not valid YAML"},
		{edits: set("vars:\n  a: 1\n  b: 2\n c: 3"), fault: "services/db.yml: not valid YAML: line 11:"},
		{edits: set("vars:\n  a: 1\n  b\n\n  c: 3"), fault: "services/db.yml: not valid YAML: line 10:"},
		{edits: set("vars:\n  a: [1, 2\n  b: 3"), fault: "after the bracket on line 9"},

		{edits: set("vars_files: [up/v.yml]"), fault: "vars_files[0]: " + template + "up/v.yml does not exist"},
		{edits: all(file("up/v.yml", "- a"), set("plans: {large: {vars_files: [up/v.yml]}}")), fault: "plan large: up/v.yml:1: this is the wrong kind of value"},
		{edits: set("ops: [a.yml]\nvars_files: [a.yml]"), fault: "vars_files[0]: is named already"},
		{edits: set("layout: linked\nvars_files: [a.yml]"), fault: "vars_files: needs layout: pinned"},

		{edits: uses("((zone))"), warning: template + "db.yml:15: for the plan small, ((zone)) is in no vars"},
		{edits: file("db-vars_large.yml", "node: 3"), warning: "db.yml:8: for the plan large, ((nodes)) is in no vars"},
		{edits: uses("((admin_password.value))"), warning: "asks for a key that a password does not have"},
		{edits: all(uses("((a))"), set("vars: {a: ((nodes))}")), warning: "((nodes)) stands inside another variable's value"},
		{edits: all(uses("[((/shared/key)), ((dns_name)), ((a))]"), set("vars: {a: ((admin_password))}"))},
		{edits: set("plans: {large: {vars: {node: 3}}}"), warning: "services/db.yml:8: plans.large.vars.node: neither the model nor the credentials use"},

		{edits: set("errands: {pre_delete: [bakcup]}"), warning: "services/db.yml:8: errands.pre_delete[0]: the manifest of the plan small has no job or errand group named bakcup"},
		{edits: set("plans: {small: {errands: {post_deploy: [{name: db, instances: [db/1]}]}}}"), warning: "plans.small.errands.post_deploy[0].instances: the manifest of the plan small has no instance db/1"},
		{edits: set("plans: {large: {errands: {post_deploy: [{name: db, instances: [db/2, db/first, db]}]}}}")},
		{edits: set("extensions: [{id: 'urn:osbext:b', path: /b, description: d, errand: bakcup}]"), warning: "extensions[0].errand: the manifest"},
		{edits: credential("[((nodes)), ((admin_password)), ((dns_name))]")},
		{edits: credential("((admin_pasword))"), warning: "services/db.yml:7: credentials.a: ((admin_pasword)) is in no vars"},
		{edits: credential("((nodes.count))"), warning: "asks for a key that the variable does not have"},
		{edits: credential("((parameters.motto))"), warning: "is neither required by the create schema nor has a default"},

		{edits: inModel(`"1.10"`, "“1.720”"), warning: "db.yml:3: this is the first line that has curly quotes"},
		{edits: inModel("  stemcell: default", "\u00a0\u00a0stemcell: default"), warning: "db.yml:9: this is the first line that has a no-break", fault: "db.yml:"},
		{edits: inModel("release: db", "release: db\u200b"), warning: "db.yml:12: this is the first line that has an invisible"},
		{edits: uses("'“a\u00a0b”' # “c”\u00a0d")},

		{edits: all(file("up/v.yml", "- {type: replace, path: /releases/0/version, value: ((v))}"), set("ops: [up/v.yml]\nvars:\n  v: 1.20")), warning: "services/db.yml:10: vars.v: release version 1.20 is read as"},
		{edits: all(inModel(`"1.10"`, "latest"), inModel(`"1"`, "1.20"), file("v-operators.yml", `
- {type: replace, path: /stemcells/0/version, value: "1.720"}
- {type: replace, path: /releases/0/version, value: "2"}`))},
		{edits: all(inModel(`"1.10"`, "latest"), file("v-operators_large.yml", `- {type: replace, path: /stemcells/0/version, value: "1.720"}`)), warning: `db.yml:3: stemcell version "latest"`},
		{edits: all(file("up/bad.yml", "\n- {type: remove, path: /nowhere}"), set("ops: [up/bad.yml]")), fault: ": up/bad.yml:2: operation 1"},
		{edits: file("x-operators_large.yml", "- {type: remove, path: /nowhere}"), fault: "plan large: x-operators_large.yml:1:"},
		{edits: all(file("up/ssl.yaml", someOps), set("plans: {large: {ops: [ssl.yml]}}")), fault: "services/db.yml:8: plans.large.ops[0]: " + template + "ssl.yml does not exist; paths start at that template directory, which has up/ssl.yaml", warning: "up/ssl.yaml: no plan uses"},
		{edits: all(file("up/a.yml", someOps), file("up/.git", "gitdir: x"), set("ops: [up/a.yml]")), fault: "is in a submodule"},
		{edits: all(file("zzz-vars.yml", "a: 1"), set("vars: {nodes: 2}")), fault: "zzz-vars.yml would not be applied in its turn"},
		{edits: set("ops: [../other/a.yml]"), fault: "ops[0]: must be the path of a file inside"},
		{edits: set("ops: [a.yml]\nplans: {large: {ops: [./a.yml]}}"), fault: "plans.large.ops[0]: is named already"},
		{edits: set("layout: linked\nvars: {a: 1}"), fault: "vars: needs layout: pinned"},
		{edits: set("plans: {1b2c: {}}"), fault: `"1b2c" is not the name of a plan`},
		{edits: set("vars: {plan_id: a}"), fault: "is a name that the broker supplies"},
		{edits: set("vars: {a: ((parameters.size))}"), fault: "set it with an ops file"},
		{edits: set("errands: {post_deploy: [{name: a, instances: ['db 0']}]}"), fault: "instances[0]: must be an instance group"},
		{edits: set("errands: {post_deploy: [a, {name: a, instances: [db]}]}"), fault: "name it once"},
	} {
		review, err := broker.Check(sound.with(t, c.edits...), templates.NewReader("coab-depls", nil), broker.Builtin)
		w.Must(err)
		for want, lines := range map[*string][]string{&c.warning: review.Warnings, &c.fault: review.Errors} {
			if got := strings.Join(lines, "\n"); !strings.Contains(got, *want) || *want == "" && got != "" {
				t.Errorf("%q gives:\n%s\nwant %q", c.edits, got, *want)
			}
		}
	}
}

func TestCheckNamesTheInstancesThatAChangeWouldStrand(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, "password: {type", "motto: {type")
	r.Ready("i1", brokertest.Parameters(`{"size":50}`))
	r.Ready("i2", brokertest.Plan("medium"))
	sound, before := checkoutOf(r.World), r.Tips()
	text := string(sound[brokertest.ServiceFile].Data)
	const medium = "  - {id: medium, name: medium, description: Medium, schemas: *schemas}\n"
	for want, edits := range map[string][]string{
		"":                                   inService("version: 1.0.0", "version: 1.1.0"),
		"catalog.id is no longer db-service": inService("id: db-service", "id: other"),
		"the service file is gone or broken, so instances cannot be bound or changed; keep it until the last is deleted (instances: i1, i2)": {brokertest.ServiceFile, "", ""},
		"the service file is now named pg": {brokertest.ServiceFile, "", "", "services/pg.yml", "", text},
		"the plan medium is not in the catalog, so no upgrade reaches its instances; move them to another plan (instances: i2)": inService(medium, ""),
		"restore its id medium":                 inService("id: medium", "id: 1b2c"),
		"or they cannot leave it either":        all(inService(medium, ""), inService("  plan_updateable: true\n", "")),
		`"1.0.0+2" is not higher than 1.0.0`:    inService("version: 1.0.0", "version: 1.0.0+2"),
		`"1.0.0-rc1" is not higher than 1.0.0`:  inService("version: 1.0.0", "version: 1.0.0-rc1"),
		`the catalog's "1.0.0+2" is not higher`: inService("version: 1.0.0", "version: 1.0.0+2"),
		"versions never go down":                inService("version: 1.0.0", "version: 0.9.0"),
		"the schema of the plan small refuses parameters.size, so instances are left behind until their tenants change that (instances: i1)": all(inService("version: 1.0.0", "version: 1.1.0"), inService("maximum: 100", "maximum: 10")),
		"since parameters.owner is required":                                                  all(inService("version: 1.0.0", "version: 1.1.0"), inService("            properties:\n", "            required: [owner]\n            properties:\n")),
		"no instance until you raise maintenance_info.version: the key vars, the key errands": set("vars: {nodes: 2}\nerrands: {post_deploy: [db]}"),
	} {
		review, err := r.Broker.Checker.Check(t.Context(), sound.with(t, edits...))
		r.Must(err)
		if got := strings.Join(review.Warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q gives:\n%s\nwant %q", edits, got, want)
		}
	}
	if r.Tips() != before {
		t.Error("git changed")
	}
	r.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK, "db-service", "medium")
}
