package templates

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/epoq-broker/epoq/templates/internal/fixture"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const model = "d/redis/template/"

func repository() fixture.Tree {
	return fixture.Tree{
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
		model + "vendor":                       fixture.Submodule,
		model + "shared":                       "-> ../../../shared",
		model + "aws/redis.yml":                "aws",
		model + "aws/deep/file":                "deep",
	}
}

// place writes an instance as the broker does, with "vars" as its coab-vars.yml.
func place(t *testing.T, files fixture.Tree, svc *service.Service, id, plan, version string) (*record.Record, error) {
	t.Helper()
	reader, rec, fsys := NewReader("d", nil), fixture.NewRecord(id), files.FS()
	rec.Desired.PlanID = plan
	rec.Desired = svc.AtVersion(rec.Desired, version)
	m, err := reader.Model(fsys, fsys, svc, rec.Desired)
	if err != nil {
		return nil, err
	}
	template := m.Template()
	if variant, has := template["redis-vars_"+plan+".yml"]; has {
		template["redis-vars.yml"] = variant
	}
	template[record.VarsFile] = []byte("vars")
	edits, err := reader.Place(fsys, rec, m, template)
	apply(t, files, edits)
	return rec, err
}

func mustPlace(t *testing.T, files fixture.Tree, svc *service.Service, id, plan, version string) *record.Record {
	t.Helper()
	rec, err := place(t, files, svc, id, plan, version)
	fixture.OK(t, err)
	return rec
}

func TestPinnedInstanceHoldsCopies(t *testing.T) {
	files := repository().With(fixture.Tree{"d/r_1/template/stale-operators.yml": "stale"})
	mustPlace(t, files, serviceOf(t, fixture.Redis), "1", "large", "1.0.0")
	copies := fixture.Tree{
		"deployment-dependencies.yml":   "releases",
		"template/coab-operators.yml":   "legacy",
		"template/redis-vars_large.yml": "large",
		"template/tls-operators.yml":    "tls",
		"template/hook.sh":              "#!/bin/sh",
		"template/shared/tls.yml":       "tls",
		"template/aws/redis.yml":        "aws",
		"template/aws/deep/file":        "deep",
	}
	fixture.Equal(t, copies.With(fixture.Tree{
		"template/r_1.yml": "manifest", "template/r_1-tpl.yml": "spruce", "template/redis-vars.yml": "large", "template/coab-vars.yml": "vars",
	}), files.Under("d/r_1"))
	fixture.Equal(t, copies.With(fixture.Tree{
		"template/redis.yml": "manifest", "template/redis-tpl.yml": "spruce",
		"frozen.json": files[".epoq/models/redis/1.0.0/frozen.json"],
	}), files.Under(".epoq/models/redis/1.0.0"))
	fixture.Equal(t, `{"format":3,"model":"redis","plans":["small","large"],"recipe":{},"settings":{`+
		`"large":{"name":"large","bindable":false,"schemas":{}},"small":{"name":"small","bindable":false,"schemas":{}}}}`,
		strings.Join(strings.Fields(files[".epoq/models/redis/1.0.0/frozen.json"]), ""))
	fixture.Equal(t, repository().Under("d/redis"), files.Under("d/redis"))
}

func TestEditsReachPinnedInstancesOnlyWithANewVersion(t *testing.T) {
	files, svc := repository(), serviceOf(t, fixture.Redis)
	first := mustPlace(t, files, svc, "1", "small", "1.0.0")
	files["shared/tls.yml"], files[model+"empty-vars.yml"] = "new tls", ""
	delete(files, model+"hook.sh")
	edited, err := NewReader("d", nil).Edited(files.FS(), files.FS(), svc, first.Desired)
	fixture.OK(t, err)
	fixture.Equal(t, []string{"template/empty-vars.yml", "template/hook.sh", "template/shared/tls.yml", "template/tls-operators.yml"}, edited)

	raised := serviceOf(t, fixture.Edit("1.0.0", "1.1.0"))
	mustPlace(t, files, svc, "2", "small", "1.0.0")
	mustPlace(t, files, raised, "3", "small", "1.1.0")
	mustPlace(t, files, raised, "1", "large", "1.0.0")
	for id, want := range map[string]string{"1": "tls", "2": "tls", "3": "new tls"} {
		fixture.Equal(t, want, files["d/r_"+id+"/template/tls-operators.yml"])
	}
	_, err = place(t, files, raised, "4", "small", "0.9.0")
	fixture.Says(t, err, "the frozen model .epoq/models/redis/0.9.0 is missing")
	_, err = place(t, files.With(fixture.Tree{".epoq/models/redis/1.0.0/frozen.json": "{"}), svc, "4", "small", "1.0.0")
	fixture.Says(t, err, "frozen.json: not valid JSON")
}

func TestDigestOfASharedModel(t *testing.T) {
	files, svc := repository(), serviceOf(t, fixture.Redis)
	values := mustPlace(t, files, svc, "1", "large", "1.0.0").Desired
	reader, dir, dirID := NewReader("d", nil), frozenDir+"/"+values.Frozen, [20]byte{1}
	load := func(overrides map[string]string) *Model {
		fsys := files.FS()
		fsys[dir] = &fstest.MapFile{Mode: fs.ModeDir, Sys: dirID}
		values.Overrides = overrides
		m, err := reader.Model(fsys, fsys, svc, values)
		fixture.OK(t, err)
		return m
	}
	plain := load(nil)
	if load(nil) != plain {
		t.Error("the instances of a frozen version do not share its model")
	}
	small, large := load(map[string]string{"disk-vars.yml": "disk: 1"}), load(map[string]string{"disk-vars.yml": "disk: 2"})
	files[dir+"/template/redis.yml"], dirID = "edited by hand", [20]byte{2}
	digests := map[[32]byte]bool{plain.Digest(): true, small.Digest(): true, large.Digest(): true, load(nil).Digest(): true}
	if len(digests) != 4 {
		t.Errorf("four models with different files have %d digests", len(digests))
	}
}

func TestLineEndsAreNoEdit(t *testing.T) {
	files, svc := fixture.Tree{model + "redis.yml": "a\nb\n"}, serviceOf(t, fixture.Redis)
	rec := mustPlace(t, files, svc, "1", "small", "1.0.0")
	files[model+"redis.yml"] = "a\r\nb\r\n"
	edited, err := NewReader("d", nil).Edited(files.FS(), files.FS(), svc, rec.Desired)
	fixture.OK(t, err)
	fixture.Equal(t, 0, len(edited))
}

func TestAPlanAddedAfterFreezing(t *testing.T) {
	const huge = "  - {id: huge, name: huge, description: Many nodes}\n"
	files, grown := repository(), serviceOf(t, fixture.Redis+huge)
	mustPlace(t, files, serviceOf(t, fixture.Redis), "1", "small", "1.0.0")
	mustPlace(t, files, grown, "2", "huge", "1.0.0")

	files[model+"redis-vars_huge.yml"] = "huge"
	_, err := place(t, files, grown, "3", "huge", "1.0.0")
	fixture.Says(t, err, "template/redis-vars_huge.yml are newer than the frozen model .epoq/models/redis/1.0.0; raise the version")

	raised := serviceOf(t, fixture.Edit("1.0.0", "1.1.0")+huge)
	mustPlace(t, files, raised, "3", "huge", "1.1.0")
	fixture.Equal(t, "huge", files["d/r_3/template/redis-vars.yml"])
	mustPlace(t, files, raised, "2", "huge", "1.0.0") // an outdated instance can still be changed
}

func TestModelLimits(t *testing.T) {
	many, manifest := fixture.Tree{}, fixture.Tree{model + "redis.yml": ""}
	for i := range maxModelFiles {
		many[fmt.Sprint(model, i)] = ""
	}
	large := manifest.With(fixture.Tree{"blob": strings.Repeat("x", 1<<20)})
	for i := range maxModelBytes>>20 + 1 {
		large[fmt.Sprint(model, i)] = "-> ../../../blob"
	}
	for want, files := range map[string]fixture.Tree{
		"d/redis/template/redis.yml does not exist": {model + "other.yml": ""},
		"more than 2000 files":                      manifest.With(many),
		"or 32 MiB":                                 large,
		"more than 8 directories deep":              manifest.With(fixture.Tree{model + "self": "-> ."}),
	} {
		_, err := readModel(files.FS(), "d/redis", "redis", false)
		fixture.Says(t, err, want)
	}
}

func TestDanglingLinksThatWouldChangeTheManifest(t *testing.T) {
	for name, matters := range map[string]bool{
		"template/a-operators.yml": true, "template/a-vars_large.yml": true, "template/redis.yml": true, "template/redis_large.yml": true,
		"template/aws/a-operators.yml": true, "operators/coab-operators.yml": true, "deployment-dependencies.yml": true,
		"template/coab-vars.yml": false, "template/notes.yml": false, "template/a/b/c-vars.yml": false,
	} {
		m, err := readModel(fixture.Tree{model + "redis.yml": ""}.With(fixture.Tree{"d/redis/" + name: "-> vendor/file.yml"}).FS(), "d/redis", "redis", false)
		fixture.OK(t, err)
		fixture.Says(t, m.Dangling, map[bool]string{true: "d/redis/" + name + " is a link to a file that is not in the repository"}[matters])
	}
}

func TestAWorkingCopyReadsAsGitDoes(t *testing.T) {
	dir := t.TempDir()
	fixture.OK(t, os.CopyFS(dir, fixture.Tree{model + "redis.yml": "manifest", model + "vendor/.git": "gitdir"}.FS()))
	fixture.OK(t, os.Symlink("loop", filepath.Join(dir, model, "loop")))
	fixture.OK(t, os.Symlink("../../../../outside.yml", filepath.Join(dir, model, "a-vars.yml")))
	root, err := os.OpenRoot(dir)
	fixture.OK(t, err)
	defer func() { fixture.OK(t, root.Close()) }()
	m, err := readModel(root.FS(), "d/redis", "redis", false)
	fixture.OK(t, err)
	fixture.Equal(t, map[string]File{"template/redis.yml": regular([]byte("manifest"))}, m.files)
	fixture.Says(t, m.Dangling, "a-vars.yml is a link")
}

func TestLinkedInstanceIsWhatCOABWrites(t *testing.T) {
	const up = "-> ../../redis/template/"
	files := repository().With(fixture.Tree{model + "coab-vars_large.yml": "no variant of the desired state"})
	mustPlace(t, files, serviceOf(t, fixture.Redis+"layout: linked"), "1", "large", "1.0.0")
	fixture.Equal(t, fixture.Tree{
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
	}, files.Under("d/r_1"))
	fixture.Equal(t, fixture.Tree{}, files.Under(frozenDir))
}

func TestTemplateOfEachLayout(t *testing.T) {
	for layout, want := range map[string]fixture.Tree{
		"pinned": {"r_1.yml": "old", "a-vars.yml": "a", "coab-vars.yml": "vars"},
		"linked": {"redis.yml": "new", "a-vars.yml": "a", "coab-vars.yml": "vars"},
	} {
		models := fixture.Tree{model + "redis.yml": "old", model + "a-vars.yml": "a", model + "notes.yml": "-> gone", model + "hook.sh": "#!"}
		files := models.With(nil)
		rec := mustPlace(t, files, serviceOf(t, fixture.Redis+"layout: "+layout), "1", "small", "1.0.0")
		models[model+"redis.yml"] = "new" // on the models' branch alone
		template, manifest, err := NewReader("d", nil).Template(files.FS(), models.FS(), rec)
		fixture.OK(t, err)
		got := fixture.Tree{}
		for name, data := range template {
			got[name] = string(data)
		}
		fixture.Equal(t, want, got)
		fixture.Equal(t, map[string]string{"pinned": "r_1.yml", "linked": "redis.yml"}[layout], manifest)

		delete(models, model+"a-vars.yml")
		_, _, err = NewReader("d", nil).Template(files.FS(), models.FS(), rec)
		fixture.Says(t, err, map[string]string{"linked": "d/r_1/template/a-vars.yml is a link"}[layout])
	}
}

func TestOneRepositoryForBoth(t *testing.T) {
	results := fixture.Tree{"enable-deployment.yml": "---\n", "r_1.yml": "deployed", "r_1-last-deployment-failure.yml": "failed", "secrets/secrets.yml": "s"}
	for _, layout := range []string{"pinned", "linked"} {
		files := fixture.Tree{model + "redis.yml": "manifest", "d/redis/enable-deployment.yml": "the model's", "d/redis/redis.yml": "the model's"}
		svc := serviceOf(t, fixture.Redis+"layout: "+layout)
		mustPlace(t, files, svc, "1", "small", "1.0.0")
		fixture.Equal(t, 2, len(files.Under("d/r_1"))) // the manifest and coab-vars.yml
		for name, text := range results {
			files["d/r_1/"+name] = text
		}
		rec := mustPlace(t, files, svc, "1", "large", "1.0.0")
		edits, err := NewReader("d", nil).Dismantle(files.FS(), rec)
		fixture.OK(t, err)
		apply(t, files, edits)
		fixture.Equal(t, results, files.Under("d/r_1"))
		fixture.Equal(t, stored(t, rec).Under(instancesDir), files.Under(instancesDir))
	}
}
