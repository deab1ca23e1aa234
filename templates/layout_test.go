package templates

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const model = "d/redis/template/"

func repository() tree {
	return tree{
		"shared/tls.yml":                       "tls",
		"d/redis/README.md":                    "readme",
		"d/redis/deployment-dependencies.yml":  "releases",
		"d/redis/operators/coab-operators.yml": "legacy",
		model + "coab-operators.yml":           "loses to the legacy one",
		model + "coab-vars.yml":                "sample",
		model + "redis.yml":                    "manifest",
		model + "redis-tpl.yml":                "spruce",
		model + "redis-vars_large.yml":         "large",
		model + "tls-operators.yml":            "-> ../../../shared/tls.yml",
		model + ".notes":                       "-> gone",
		model + "hook.sh":                      "#!/bin/sh",
		model + "vendor":                       submodule,
		model + "shared":                       "-> ../../../shared",
		model + "aws/redis.yml":                "aws",
		model + "aws/deep/file":                "deep",
	}
}

// place writes an instance as the broker does, with "vars" as its coab-vars.yml.
func place(t *testing.T, files tree, service *Service, id, plan, version string) (*Record, error) {
	t.Helper()
	reader, record, fsys := NewReader("d", nil), newRecord(id), files.fs()
	record.Desired.PlanID = plan
	record.Desired = service.AtVersion(record.Desired, version)
	m, err := reader.Model(fsys, fsys, service, record.Desired)
	if err != nil {
		return nil, err
	}
	template := m.Template()
	if variant, has := template["redis-vars_"+plan+".yml"]; has {
		template["redis-vars.yml"] = variant
	}
	template[VarsFile] = []byte("vars")
	edits, err := reader.Place(fsys, record, m, template)
	files.apply(t, edits)
	return record, err
}

func mustPlace(t *testing.T, files tree, service *Service, id, plan, version string) *Record {
	t.Helper()
	record, err := place(t, files, service, id, plan, version)
	ok(t, err)
	return record
}

func TestPinnedInstanceHoldsCopies(t *testing.T) {
	files := repository().with(tree{"d/r_1/template/stale-operators.yml": "stale"})
	mustPlace(t, files, serviceOf(t, redis), "1", "large", "1.0.0")
	copies := tree{
		"deployment-dependencies.yml":   "releases",
		"template/coab-operators.yml":   "legacy",
		"template/redis-vars_large.yml": "large",
		"template/tls-operators.yml":    "tls",
		"template/hook.sh":              "#!/bin/sh",
		"template/shared/tls.yml":       "tls",
		"template/aws/redis.yml":        "aws",
		"template/aws/deep/file":        "deep",
	}
	equal(t, copies.with(tree{
		"template/r_1.yml": "manifest", "template/r_1-tpl.yml": "spruce", "template/redis-vars.yml": "large", "template/coab-vars.yml": "vars",
	}), files.under("d/r_1"))
	equal(t, copies.with(tree{
		"template/redis.yml": "manifest", "template/redis-tpl.yml": "spruce",
		"frozen.json": "{\n  \"format\": 1,\n  \"model\": \"redis\",\n  \"plans\": [\n    \"small\",\n    \"large\"\n  ]\n}\n",
	}), files.under(".epoq/models/redis/1.0.0"))
	equal(t, repository().under("d/redis"), files.under("d/redis"))
}

func TestEditsReachPinnedInstancesOnlyWithANewVersion(t *testing.T) {
	files, service := repository(), serviceOf(t, redis)
	first := mustPlace(t, files, service, "1", "small", "1.0.0")
	files["shared/tls.yml"], files[model+"empty-vars.yml"] = "new tls", ""
	delete(files, model+"hook.sh")
	edited, err := NewReader("d", nil).Edited(files.fs(), files.fs(), service, first.Desired)
	ok(t, err)
	equal(t, []string{"template/empty-vars.yml", "template/hook.sh", "template/shared/tls.yml", "template/tls-operators.yml"}, edited)

	raised := serviceOf(t, edit("1.0.0", "1.1.0"))
	mustPlace(t, files, service, "2", "small", "1.0.0")
	mustPlace(t, files, raised, "3", "small", "1.1.0")
	mustPlace(t, files, raised, "1", "large", "1.0.0")
	for id, want := range map[string]string{"1": "tls", "2": "tls", "3": "new tls"} {
		equal(t, want, files["d/r_"+id+"/template/tls-operators.yml"])
	}
	_, err = place(t, files, raised, "4", "small", "0.9.0")
	says(t, err, "the frozen model .epoq/models/redis/0.9.0 is missing")
	_, err = place(t, files.with(tree{".epoq/models/redis/1.0.0/frozen.json": "{"}), service, "4", "small", "1.0.0")
	says(t, err, "frozen.json: not valid JSON")
}

func TestLineEndsAreNoEdit(t *testing.T) {
	files, service := tree{model + "redis.yml": "a\nb\n"}, serviceOf(t, redis)
	record := mustPlace(t, files, service, "1", "small", "1.0.0")
	files[model+"redis.yml"] = "a\r\nb\r\n"
	edited, err := NewReader("d", nil).Edited(files.fs(), files.fs(), service, record.Desired)
	ok(t, err)
	equal(t, 0, len(edited))
}

func TestAPlanAddedAfterFreezing(t *testing.T) {
	const huge = "  - {id: huge, name: huge, description: Many nodes}\n"
	files, grown := repository(), serviceOf(t, redis+huge)
	mustPlace(t, files, serviceOf(t, redis), "1", "small", "1.0.0")
	mustPlace(t, files, grown, "2", "huge", "1.0.0")

	files[model+"redis-vars_huge.yml"] = "huge"
	_, err := place(t, files, grown, "3", "huge", "1.0.0")
	says(t, err, "template/redis-vars_huge.yml are newer than the frozen model .epoq/models/redis/1.0.0; raise the version")

	raised := serviceOf(t, edit("1.0.0", "1.1.0")+huge)
	mustPlace(t, files, raised, "3", "huge", "1.1.0")
	equal(t, "huge", files["d/r_3/template/redis-vars.yml"])
	mustPlace(t, files, raised, "2", "huge", "1.0.0") // an outdated instance can still be changed
}

func TestModelLimits(t *testing.T) {
	many, manifest := tree{}, tree{model + "redis.yml": ""}
	for i := range maxModelFiles {
		many[fmt.Sprint(model, i)] = ""
	}
	large := manifest.with(tree{"blob": strings.Repeat("x", 1<<20)})
	for i := range maxModelBytes>>20 + 1 {
		large[fmt.Sprint(model, i)] = "-> ../../../blob"
	}
	for want, files := range map[string]tree{
		"d/redis/template/redis.yml does not exist": {model + "other.yml": ""},
		"more than 2000 files":                      manifest.with(many),
		"or 32 MiB":                                 large,
		"more than 8 directories deep":              manifest.with(tree{model + "self": "-> ."}),
	} {
		_, err := readModel(files.fs(), "d/redis", "redis")
		says(t, err, want)
	}
}

func TestDanglingLinksThatWouldChangeTheManifest(t *testing.T) {
	for name, matters := range map[string]bool{
		"template/a-operators.yml": true, "template/a-vars_large.yml": true, "template/redis.yml": true, "template/redis_large.yml": true,
		"template/aws/a-operators.yml": true, "operators/coab-operators.yml": true, "deployment-dependencies.yml": true,
		"template/coab-vars.yml": false, "template/notes.yml": false, "template/a/b/c-vars.yml": false,
	} {
		m, err := readModel(tree{model + "redis.yml": ""}.with(tree{"d/redis/" + name: "-> vendor/file.yml"}).fs(), "d/redis", "redis")
		ok(t, err)
		says(t, m.Dangling, map[bool]string{true: "d/redis/" + name + " is a link to a file that is not in the repository"}[matters])
	}
}

func TestAWorkingCopyReadsAsGitDoes(t *testing.T) {
	dir := t.TempDir()
	ok(t, os.CopyFS(dir, tree{model + "redis.yml": "manifest", model + "vendor/.git": "gitdir"}.fs()))
	ok(t, os.Symlink("loop", filepath.Join(dir, model, "loop")))
	ok(t, os.Symlink("../../../../outside.yml", filepath.Join(dir, model, "a-vars.yml")))
	root, err := os.OpenRoot(dir)
	ok(t, err)
	defer func() { ok(t, root.Close()) }()
	m, err := readModel(root.FS(), "d/redis", "redis")
	ok(t, err)
	equal(t, map[string]File{"template/redis.yml": regular([]byte("manifest"))}, m.files)
	says(t, m.Dangling, "a-vars.yml is a link")
}

func TestLinkedInstanceIsWhatCOABWrites(t *testing.T) {
	const up = "-> ../../redis/template/"
	files := repository().with(tree{model + "coab-vars_large.yml": "no variant of the desired state"})
	mustPlace(t, files, serviceOf(t, redis+"layout: linked"), "1", "large", "1.0.0")
	equal(t, tree{
		"deployment-dependencies.yml":   "-> ../redis/deployment-dependencies.yml",
		"template/coab-vars.yml":        "vars",
		"template/coab-vars_large.yml":  up + "coab-vars_large.yml",
		"template/coab-operators.yml":   "-> ../../redis/operators/coab-operators.yml",
		"template/r_1.yml":              up + "redis.yml",
		"template/r_1-tpl.yml":          up + "redis-tpl.yml",
		"template/redis-vars_large.yml": up + "redis-vars_large.yml",
		"template/tls-operators.yml":    up + "tls-operators.yml",
		"template/.notes":               up + ".notes",
		"template/hook.sh":              up + "hook.sh",
		"template/shared":               up + "shared",
		"template/aws/redis.yml":        "-> ../../../redis/template/aws/redis.yml",
	}, files.under("d/r_1"))
	equal(t, tree{}, files.under(frozenDir))
}

func TestTemplateOfEachLayout(t *testing.T) {
	for layout, want := range map[string]tree{
		"pinned": {"r_1.yml": "old", "a-vars.yml": "a", "coab-vars.yml": "vars"},
		"linked": {"redis.yml": "new", "a-vars.yml": "a", "coab-vars.yml": "vars"},
	} {
		models := tree{model + "redis.yml": "old", model + "a-vars.yml": "a", model + "notes.yml": "-> gone", model + "hook.sh": "#!"}
		files := models.with(nil)
		record := mustPlace(t, files, serviceOf(t, redis+"layout: "+layout), "1", "small", "1.0.0")
		models[model+"redis.yml"] = "new" // on the models' branch alone
		template, manifest, err := NewReader("d", nil).Template(files.fs(), models.fs(), record)
		ok(t, err)
		got := tree{}
		for name, data := range template {
			got[name] = string(data)
		}
		equal(t, want, got)
		equal(t, map[string]string{"pinned": "r_1.yml", "linked": "redis.yml"}[layout], manifest)

		delete(models, model+"a-vars.yml")
		_, _, err = NewReader("d", nil).Template(files.fs(), models.fs(), record)
		says(t, err, map[string]string{"linked": "d/r_1/template/a-vars.yml is a link"}[layout])
	}
}

func TestOneRepositoryForBoth(t *testing.T) {
	results := tree{"enable-deployment.yml": "---\n", "r_1.yml": "deployed", "r_1-last-deployment-failure.yml": "failed", "secrets/secrets.yml": "s"}
	for _, layout := range []string{"pinned", "linked"} {
		files := tree{model + "redis.yml": "manifest", "d/redis/enable-deployment.yml": "the model's", "d/redis/redis.yml": "the model's"}
		service := serviceOf(t, redis+"layout: "+layout)
		mustPlace(t, files, service, "1", "small", "1.0.0")
		equal(t, 2, len(files.under("d/r_1"))) // the manifest and coab-vars.yml
		for name, text := range results {
			files["d/r_1/"+name] = text
		}
		record := mustPlace(t, files, service, "1", "large", "1.0.0")
		edits, err := NewReader("d", nil).Dismantle(files.fs(), record)
		ok(t, err)
		files.apply(t, edits)
		equal(t, results, files.under("d/r_1"))
		equal(t, stored(t, record).under(instancesDir), files.under(instancesDir))
	}
}
