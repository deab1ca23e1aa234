package bump

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// In the files of these tests, «a|b» is a before the bump and b after it.
var changed = regexp.MustCompile(`«([^|]*)\|([^»]*)»`)

type files map[string]string

const (
	manifestFile = "coab-depls/db/template/db.yml"
	serviceFile  = "services/db.yml"
	modelDir     = "coab-depls/db/template/"

	raised  = "maintenance_info: {version: «1.0.0|1.0.1»}\n"
	jammy   = "stemcells: [{alias: default, os: ubuntu-jammy, version: '1.9'}]\n"
	oldSum  = "1111111111111111111111111111111111111111"
	newSum  = "sha256:2222222222222222222222222222222222222222222222222222222222222222"
	oneDB   = "releases:\n- name: db\n  version: «2.9.0|2.10.0»\n"
	boshIO  = "https://bosh.example.com/d/db?v="
	linkTag = "-> "
)

var (
	newStemcell = Target{Kind: manifests.Stemcell, Name: "ubuntu-jammy", Version: "1.10"}
	newRelease  = Target{Kind: manifests.Release, Name: "db", Version: "2.10.0"}
	withSum     = Target{Kind: manifests.Release, Name: "db", Version: "2.10.0", SHA1: newSum}
	withURL     = Target{Kind: manifests.Release, Name: "db", Version: "2.10.0", SHA1: newSum, URL: "https://mirror.example.com/db.tgz"}
)

func manifest(lists string) string {
	return "name: ((deployment_name))\n" + lists + "instance_groups: [{name: db, instances: 1, persistent_disk: 1024, jobs: [{name: db, release: db}]}]\n"
}

func serviceNamed(name, keys string) string {
	if !strings.Contains(keys, "model:") {
		keys = "model: db\n" + keys
	}
	if !strings.Contains(keys, "catalog:") {
		keys += "catalog: {id: " + name + ", name: " + name + ", description: d, bindable: false, plans: [{id: s, name: small, description: d}, {id: l, name: large, description: d}]}\n"
	}
	return "alias: " + name + "\n" + keys
}

func db(keys string) string { return serviceNamed("db", keys) }

func plans(small, large string) string {
	return "catalog:\n  {id: db, name: db, description: d, bindable: false, plans: [\n    {id: s, name: small, description: d, " + small + "},\n    {id: l, name: large, description: d, " + large + "}]}\n"
}

// side returns the working copy before or after, as "$1" or "$2".
func (f files) side(which string) fstest.MapFS {
	all := files{serviceFile: db(raised)}
	maps.Copy(all, f)
	checkout := fstest.MapFS{}
	for name, text := range all {
		checkout[name] = &fstest.MapFile{Data: []byte(changed.ReplaceAllString(text, which))}
		if target, isLink := strings.CutPrefix(text, linkTag); isLink {
			checkout[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return checkout
}

func TestOnlyTheValuesThatCountAreChanged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files    files
		target   Target
		services []string
		warning  string
		upload   string
	}{
		"quotes and comments stay": {target: newStemcell, files: files{manifestFile: manifest(
			"# é 1.9\nstemcells:\n- {alias: é, os: ubuntu-jammy, version: «'1.9'|'1.10'»}  # 1.9\n- alias: b\n  os: ubuntu-jammy\n  version:   «\"1.9\"|\"1.10\"» # 1.9\n- {alias: c, os: ubuntu-jammy-fips, version: '1.9'}\n")}},
		"a number becomes text": {target: newStemcell, files: files{manifestFile: manifest("stemcells: [{alias: a, os: ubuntu-jammy, version: «1.9|\"1.10\"»}]\n")}},
		"1.10 was read as 1.1":  {target: newStemcell, files: files{manifestFile: manifest("stemcells: [{alias: a, os: ubuntu-jammy, version: «1.10|\"1.10\"»}]\n")}},
		"a whole number": {target: Target{Kind: manifests.Release, Name: "db", Version: "621"}, files: files{
			manifestFile: manifest("releases: [{name: db, version: «620|\"621\"»}, {name: other, version: 620}]\n")}},
		"a stemcell's full name": {target: newStemcell, files: files{manifestFile: manifest("stemcells: [{alias: a, name: bosh-aws-xen-hvm-ubuntu-jammy-go_agent, version: «'1.9'|'1.10'»}]\n")}},
		"a tag, an anchor and a block": {target: newStemcell, files: files{manifestFile: manifest(
			"x-v: &v !!str «'1.9'|'1.10'»\nstemcells:\n- {alias: a, os: ubuntu-jammy, version: *v}\n- alias: b\n  os: ubuntu-jammy\n  version: >-\n    «1.9|1.10»\n")}, warning: "/x-v changes too"},
		"Windows": {target: withURL, files: files{manifestFile: "\ufeff" + strings.ReplaceAll(manifest(
			"releases:\n- name: db\n  version: «2.9.0|2.10.0\n  url: "+withURL.URL+"\n  sha1: "+newSum+"»\n"), "\n", "\r\n")}},
		"an ops file hides the manifest's": {target: newStemcell, files: files{
			manifestFile:                     manifest(jammy),
			modelDir + "pin-operators.yml":   "- {type: replace, path: /stemcells/0/version, value: «'1.9'|'1.10'»}\n",
			modelDir + "pin-operators_l.yml": "- type: replace\n  path: /stemcells\n  value: [{alias: default, os: ubuntu-jammy, version: «'1.8'|'1.10'»}]\n"}},
		"vars of a file, a service and a plan": {target: newStemcell, files: files{
			manifestFile:             manifest("stemcells: [{alias: a, os: ubuntu-jammy, version: ((a.b))}, {alias: b, os: ubuntu-jammy, version: ((v))}]\n"),
			modelDir + "db-vars.yml": "a: {b: «'1.9'|'1.10'»}\nv: '1.9'\n",
			serviceFile:              db(raised + "vars: {v: «'1.9'|'1.10'»}\nplans: {large: {vars: {v: «'1.7'|'1.10'»}}}\n")}},
		"vars of directors": {target: newStemcell, files: files{
			manifestFile: manifest("stemcells: [{alias: a, os: ubuntu-jammy, version: ((v))}]\n"),
			serviceFile:  db(raised + "vars: {v: «'1.9'|'1.10'»}\ndirectors: {north: {}, south: {vars: {v: «'1.8'|'1.10'»}}, west: {plans: [large], vars: {v: «'1.7'|'1.10'»}}}\n")}},
		"a link to a shared file": {target: newRelease, files: files{
			manifestFile: manifest(""), modelDir + "db-operators.yml": linkTag + "../../../common/db.yml", "common": linkTag + "shared",
			"shared/db.yml": "- {type: replace, path: '/releases?/-', value: {name: db, version: «2.9.0|2.10.0»}}\n"}},
		"two services with one model": {target: newRelease, files: files{manifestFile: manifest(oneDB), "services/two.yml": serviceNamed("two", raised)}},
		"one of two services": {target: newRelease, services: []string{"db"}, files: files{
			manifestFile: manifest("releases: [{name: db, version: ((v))}]\n"),
			serviceFile:  db(raised + "vars: {v: «2.9.0|2.10.0»}\n"), "services/two.yml": serviceNamed("two", "maintenance_info: {version: 1.0.0}\nvars: {v: 2.9.0}\n")}},

		"a first version":           {target: newRelease, files: files{manifestFile: manifest(oneDB), serviceFile: db("model: db # it«|\nmaintenance_info: {version: 1.0.0}»\n")}},
		"a linked model needs none": {target: newRelease, files: files{manifestFile: manifest(oneDB), serviceFile: db("layout: linked\n")}},
		"plans' own versions keep their order": {target: newRelease, files: files{manifestFile: manifest(oneDB),
			serviceFile: db(plans("maintenance_info: {version: «1.0.1|1.0.3»}", "maintenance_info: {version: «1.0.0|1.0.2»}"))}},
		"a version that was frozen once": {target: newRelease, files: files{manifestFile: manifest(oneDB),
			serviceFile: db("maintenance_info: {version: «1.0.0|1.0.2», description: db 2.9.0}\n"), ".epoq/models/db/1.0.1/frozen.json": "{}"}, warning: `still says "db 2.9.0"`},
		"a lower release with no data to lose": {target: newRelease, warning: "goes back from 3.0.0", files: files{
			manifestFile: manifest("releases: [{name: db, version: «3.0.0|2.10.0»}]\n"), serviceFile: db(raised + "disposable: true\n")}},
		"an override is named": {target: newRelease, warning: "overrides/abc keeps the release db at 2.8.0", files: files{
			manifestFile: manifest(oneDB), "overrides/abc/old-operators.yml": "- {type: replace, path: /releases/name=db/version, value: 2.8.0}\n"}},

		"a new checksum": {target: withSum, files: files{manifestFile: manifest(oneDB + "  url: https://2.9.0.example.com/12.9.0/db-v«2.9.0|2.10.0».tgz\n  sha1: '«" + oldSum + "|" + newSum + "»'\n")}},
		"a first url between brackets": {target: Target{Kind: manifests.Release, Name: "db", Version: "2.10.0", SHA1: oldSum, URL: boshIO + "2"}, files: files{
			manifestFile: manifest("releases: [{name: db, version: 2.10.0«|, url: \"" + boshIO + "2\", sha1: \"" + oldSum + "\"»}]\n")}},
		"a url with a variable": {target: withSum, files: files{
			manifestFile: manifest("releases: [{name: db, version: ((v)), url: '" + boshIO + "((v))', sha1: ((sum))}]\n"),
			serviceFile:  db(raised + "vars: {v: «2.9.0|2.10.0», sum: «'" + oldSum + "'|'" + newSum + "'»}\n")}},
		"a url that had no checksum": {target: newRelease, files: files{manifestFile: manifest(oneDB + "  url: " + boshIO + "«2.9.0|2.10.0»\n")}},
		"no checksum for the new url": {target: newRelease, upload: boshIO + "2.10.0", files: files{
			manifestFile: manifest(oneDB + "«  url: " + boshIO + "2.9.0\n|»  # stays\n«  sha1: " + oldSum + "\n|»")}},
		"the comments of what is removed stay": {target: newRelease, files: files{
			manifestFile:                 manifest(oneDB + "  «sha1: 'old'  |»# from the vendor\n"),
			modelDir + "a-operators.yml": "«- type: replace\n|»  # our mirror\n  «path: /releases/name=db/url? |»# optional\n«  value: https://example.com/db.tgz#top\n|»"}},
		"a merged entry, in JSON's manner": {target: newRelease, files: files{manifestFile: manifest(
			"releases:\n- <<: {\n    \"name\": \"db\",\n    \"version\": «\"2.9.0\"|\"2.10.0\"»,\n«    \"sha1\": \"old\"\n|»  }\n")}},
		"a whole entry in vars": {target: withSum, files: files{manifestFile: manifest("releases: [((db))]\n"),
			modelDir + "a-vars.yml": "---\ndb:\n  name: db\n  version: «2.9.0|2.10.0»\n  url:\n    " + boshIO + "«2.9.0|2.10.0»\n  sha1: «old|" + newSum + "»"}},
		"a url below its key":        {target: newRelease, files: files{manifestFile: manifest(oneDB + "«  url: >-\n    " + boshIO + "2.9.0\n  sha1:\n    old\n|»")}},
		"a checksum of digits alone": {target: newRelease, files: files{manifestFile: manifest(oneDB + "«  url: " + boshIO + "2.9.0\n  sha1: " + oldSum + "\n|»")}},
		"the same between brackets": {target: newRelease, files: files{manifestFile: manifest(
			"releases: [{«url: 'https://example.com/db.tgz', |»name: db, version: «2.9.0|2.10.0»«, sha1: '" + oldSum + "'|»}]\n")}},
		"the same first in an item": {target: newRelease, files: files{manifestFile: manifest(
			"releases:\n- «sha1: '" + oldSum + "'\n  |»name: db\n  version: «2.9.0|2.10.0»\n")}},
		"the same in operations, over older ones": {target: newRelease, files: files{
			manifestFile: manifest("releases:\n- name: db\n  version: 1.0.0\n«  sha1: older\n|»"),
			modelDir + "a-operators.yml": "«- type: replace\n  path: /releases/name=db/sha1\n  value: old\n|»- {type: replace, path: /releases/name=db/version, value: «2.9.0|2.10.0»}\n" +
				"«- {type: replace, path: '/releases/name=db/url?', value: 'https://example.com/db.tgz'}\n|»"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			order := Order{Targets: []Target{c.target}, Services: c.services, Root: "coab-depls"}
			checkout, want := c.files.side("$1"), c.files.side("$2")
			result, err := Plan(checkout, order)
			if err != nil {
				t.Fatal(err)
			}
			for file, data := range result.edited {
				checkout[file].Data = data
			}
			for file := range want {
				if diff := cmp.Diff(string(want[file].Data), string(checkout[file].Data)); diff != "" {
					t.Errorf("%s (-want +got):\n%s", file, diff)
				}
			}
			if warnings := strings.Join(result.Warnings, "\n"); !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
				t.Errorf("the warnings are %q, want %q", warnings, c.warning)
			}
			if c.upload != "" && (len(result.Uploads) != 1 || result.Uploads[0].URL != c.upload) {
				t.Errorf("the uploads are %v, want %s", result.Uploads, c.upload)
			}
			if again, err := Plan(checkout, order); err != nil || len(again.Edits)+len(again.edited) > 0 {
				t.Errorf("a second run gives %v, %v", again.Edits, err)
			}
		})
	}
}

func TestWhatCannotBeBumpedIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	release := func(entry string) files { return files{manifestFile: manifest("releases: [" + entry + "]\n")} }
	withFile := func(f files, name, text string) files { f[name] = text; return f }
	schema := "schemas: {service_instance: {create: {parameters: {type: object, properties: {v: {type: string, default: 2.9.0}}}}}}"
	for cause, c := range map[string]struct {
		files    files
		target   Target
		services []string
	}{
		"its version is latest":             {files: release("{name: db, version: latest}")},
		"its version is 2.latest":           {files: release("{name: db, version: 2.latest}")},
		"takes that from CredHub":           {files: release("{name: db, version: ((/v))}")},
		"whether it is in use cannot be":    {files: release("{name: ((/name)), version: 1.0.0}")},
		"small, the release db: a tenant's": {files: release("{name: db, version: ((parameters.v))}")},
		"large, the release db: a tenant's": {files: withFile(release("{name: db, version: ((parameters.v))}"), serviceFile, db(raised+plans(schema, schema)))},
		"no file has it as a whole value":   {files: withFile(release("{name: db, version: '2.((minor))'}"), modelDir+"a-vars.yml", "minor: 9")},
		"than wrote its data":               {files: release("{name: db, version: 2.11.0}")},
		"did you mean dbs?":                 {files: release("{name: dbs, version: 1.0.0}")},
		"named \"bd\"":                      {files: release("{name: db, version: 1.0.0}"), services: []string{"bd"}},
		"add --service two":                 {files: withFile(release("{name: db, version: 1.0.0}"), "services/two.yml", serviceNamed("two", raised)), services: []string{"db"}},
		"services/two.yml":                  {files: withFile(release("{name: db, version: 1.0.0}"), "services/two.yml", "model: [")},
		"two/small does not render":         {files: withFile(release("{name: db, version: 1.0.0}"), "services/two.yml", serviceNamed("two", "model: none\n"))},
		"the release tools would be wrong":  {files: release("{name: db, version: &v 1.0.0}, {name: tools, version: *v}")},
		"does not pass this test":           {files: withFile(release("{name: db, version: 1.0.0}"), modelDir+"a-operators.yml", "- {type: test, path: /releases/0, value: {name: db, version: '1.0.0'}}")},
		"cannot be removed from there":      {files: withFile(release("{name: db, version: 1.0.0, sha1: ((sha1))}"), modelDir+"a-vars.yml", "sha1: old")},
		"cannot be worked out: give --url":  {files: release("{name: db, version: 1.0.0, url: 'https://example.com/db.tgz', sha1: old}"), target: withSum},
		"give --url too":                    {files: release("{name: db, version: 1.0.0}"), target: withSum},
		"one checksum cannot fit both": {target: withSum, files: withFile(release("{name: db, version: 1.0.0, url: 'https://example.com/db-1.0.0.tgz', sha1: old}"),
			modelDir+"a-operators_l.yml", "- {type: replace, path: /releases/0/url, value: 'https://example.com/db-1.0.0-compiled.tgz'}")},
		"is compiled for ubuntu-jammy/0.5": {target: newStemcell, files: files{manifestFile: manifest(
			"stemcells: [{alias: a, os: ubuntu-jammy, version: '0.7'}]\nreleases: [{name: db, version: 1.0.0, stemcell: {os: ubuntu-jammy, version: '0.5'}}]\n")}},
	} {
		if c.target == (Target{}) {
			c.target = newRelease
		}
		result, err := Plan(c.files.side("$1"), Order{Targets: []Target{c.target}, Services: c.services, Root: "coab-depls"})
		if err == nil || !strings.Contains(err.Error(), cause) || len(result.edited) > 0 {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestWriteKeepsEncodingsLinksAndModes(t *testing.T) {
	t.Parallel()
	utf16 := func(which string) []byte {
		data, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(changed.ReplaceAllString(manifest("# é\n"+oneDB), which)))
		return data
	}
	checkout, dir := files{manifestFile: linkTag + "../../../real.yml"}.side("$1"), t.TempDir()
	checkout["real.yml"] = &fstest.MapFile{Data: utf16("$1")}
	linked := filepath.Join(dir, "real.yml")
	if err := os.CopyFS(dir, checkout); err != nil || os.Chmod(linked, 0o750) != nil {
		t.Fatal(err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	result, err := Plan(root.FS(), Order{Targets: []Target{newRelease}, Root: "coab-depls"})
	if err != nil {
		t.Fatal(err)
	}

	inTheWay := filepath.Join(dir, "services", ".db.yml.epoq-bump", "file")
	if err := os.MkdirAll(inTheWay, 0o755); err != nil {
		t.Fatal(err)
	}
	err = result.Write(root)
	if data, _ := os.ReadFile(linked); err == nil || !cmp.Equal(data, utf16("$1")) {
		t.Errorf("with one file that cannot be written, the error is %v and another is %q", err, data)
	}

	if err := os.Remove(inTheWay); err != nil || os.Remove(filepath.Dir(inTheWay)) != nil {
		t.Fatal(err)
	}
	err = result.Write(root)
	data, _ := os.ReadFile(linked)
	info, _ := os.Stat(linked)
	if _, notLink := root.Readlink(manifestFile); err != nil || notLink != nil || !cmp.Equal(data, utf16("$2")) || info.Mode() != 0o750 {
		t.Errorf("the errors are %v and %v, and the file is %q with the mode %v", err, notLink, data, info.Mode())
	}
}
