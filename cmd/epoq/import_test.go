package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/coab"
	"github.com/epoq-broker/epoq/cmd/epoq/internal/config"
)

func (in *installation) coabFixture(name string, pairs ...string) string {
	in.t.Helper()
	data, err := os.ReadFile("testdata/coab/" + name)
	in.must(err)
	text := string(data)
	for i := 0; i < len(pairs); i += 2 {
		in.contains(text, pairs[i])
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	return text
}

// importCOAB imports the sample manifest, with text replaced, into out.
func (in *installation) importCOAB(code int, out string, pairs ...string) string {
	in.t.Helper()
	in.write("manifest.yml", in.coabFixture("manifest.yml", pairs...))
	said := in.epoq(code, "import", "coab", "manifest.yml", "--out", out)
	if strings.Contains(said, "hunter2") {
		in.t.Fatalf("a password was printed:\n%s", said)
	}
	return said
}

// coabRepositories makes the two repositories, with the imported service files
// and a model that has every shape that COAB's have. Working copies stay.
func (in *installation) coabRepositories() {
	in.t.Helper()
	for to, from := range map[string]string{"shared": "testdata/coab/shared", "coab-depls/cache": "testdata/coab/cache", "services": filepath.Join(in.dir, "services")} {
		in.must(os.CopyFS(filepath.Join(in.dir, "templates", to), os.DirFS(from)))
	}
	const template = "coab-depls/cache/template/"
	for name, target := range map[string]string{
		"99-marker-operators.yml": "../../../shared/marker-operators.yml",
		"marker.sh":               "../../../shared/marker.sh",
		"backup-operators.yml":    "upstream/backup.yml", // dangles, as it leads into the submodule
		"ovh":                     "openstack",
	} {
		in.must(os.Symlink(target, filepath.Join(in.dir, "templates", template, name)))
	}
	in.must(os.Mkdir(filepath.Join(in.dir, "templates", template, "upstream"), 0o755))
	in.write("secrets/shared/secrets.yml", "secrets: {site: test}\n")
	for _, name := range []string{"templates", "secrets"} {
		in.git(name, "init", "--initial-branch", "master")
		in.git(name, "add", "--all")
		if name == "templates" {
			in.git(name, "update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("5", 40)+","+template+"upstream")
		}
		in.git(name, "commit", "--message", "Start")
		in.git(".", "clone", "--bare", name, name+".git")
	}
}

// written returns the files under a directory, by path.
func (in *installation) written(dir string) map[string]string {
	in.t.Helper()
	files := map[string]string{}
	in.must(fs.WalkDir(os.DirFS(filepath.Join(in.dir, dir)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = in.read(dir + "/" + path)
			if strings.Contains(files[path], "hunter2") {
				in.t.Errorf("a password was written to %s:\n%s", path, files[path])
			}
		}
		return err
	}))
	return files
}

func TestImportWritesFilesThatLoad(t *testing.T) {
	in := newDirectory(t)
	in.contains(in.importCOAB(0, "."),
		"PLATFORM_PASSWORD       to spring.security.user.password", "NESTED_BROKER_PASSWORD  to pipeline.osbDelegatePassword",
		"  memory\n  routes\n", "  JAVA_OPTS\n", "  git.paas-template.retry.maxAttempts\n",
		"COAB does not verify the certificates", "plan_updateable was added", "commit services/ to the branch master")
	for file, golden := range map[string]string{"epoq.yml": "imported-epoq.yml", "services/cache.yml": "imported-cache.yml"} {
		if diff := cmp.Diff(in.coabFixture(golden), in.read(file)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", file, diff)
		}
	}
	in.coabRepositories()
	in.contains(in.epoq(1, "check"), "PLATFORM_PASSWORD is not set")
	in.env = []string{"PLATFORM_PASSWORD=p", "NESTED_BROKER_PASSWORD=n"}
	if got := in.epoq(0, "check"); !strings.HasPrefix(got, "ok       cache/small\nok       cache/large\nnote ") || strings.Count(got, "\n") != 3 {
		t.Errorf("check said:\n%s", got)
	}
	in.edit("epoq.yml", "# skip_tls_verify", "skip_tls_verify")
	in.epoq(0, "check")
}

func TestImportReadsEverySpellingTheSame(t *testing.T) {
	in := newDirectory(t)
	in.importCOAB(0, "plain")
	const catalog = "      servicebroker:\n        catalog:\n"
	for name, pairs := range map[string][]string{
		"windows":    {"---", "\uFEFF---", "\n", "\r\n"},
		"other-root": {catalog, "      spring.cloud:\n       openservicebroker:\n        catalog:\n"},
		"dotted":     {catalog, "      servicebroker.catalog:\n"},
		"anchors":    {"applications:", "common: &common {spring.security.user.name: cf}\napplications:", "    spring.security.user.name: cf\n", "    <<: *common\n"},
		"inherited":  {"applications:", "env: {spring.security.user.name: cf, deployment.model-deployment: other}\napplications:", "    spring.security.user.name: cf\n", ""},
		"relaxed": {"git.paas-template.url", "GIT_PAASTEMPLATE_URL", "createBranchIfMissing", "create-branch-if-missing", "model-deployment-short-alias", "modelDeploymentShortAlias",
			"osbDelegatePassword", "osb_delegate_password", "maintenance_info", "maintenanceInfo", "serviceinstance", "service-instance", "displayName", "display-name"},
		"quoted":      {"3600", `"3600"`, "Mode: false", `Mode: "FALSE"`, "bindable: true", `bindable: "true"`, "free: false", "free: no", `Provision: "false"`, "Provision: false"},
		"null":        {"Mode: false", "Mode: ~", `Provision: "false"`, "Provision:", "    JAVA_OPTS", "    deployment.model-deployment-separator: null\n    JAVA_OPTS"},
		"list-commas": {"supportedFromTo[small][0]: large", "supported-from-to.small: large,"},
		"list-env":    {"plans.upgrade.supportedFromTo[small][0]", "PLANS_UPGRADE_SUPPORTEDFROMTO_SMALL_0"},
		"brackets":    {"                    parameters[$schema]: http://json-schema.org/draft-04/schema#\n", "", "type: object", "type: object\n                      \"[$schema]\": http://json-schema.org/draft-04/schema#"},
	} {
		in.importCOAB(0, name, pairs...)
		if diff := cmp.Diff(in.written("plain"), in.written(name)); diff != "" {
			t.Errorf("%s (-plain +got):\n%s", name, diff)
		}
	}
}

func TestImportKeepsTextAsTextAndSecretsOut(t *testing.T) {
	in := newDirectory(t)
	said := in.importCOAB(0, "out",
		"url: templates.git", "url: https://robot:url-hunter2@git.example.com/t.git",
		"url: secrets.git", "url: https://git.example.com/s.git\n    git.paas-secret.user: 'a${B}'\n    git.paas-secret.password: git-hunter2",
		"Mode: false", `Mode: "true"`, "Message: null", `Message: "Back at 5: ${HOME} $${X} \"é\" #1\nSorry"`,
		"JAVA_OPTS: \"\"", "JAVA_OPTS: -Dkey=hunter2\n    director.proxyHost: proxy.example.com\n    director.proxyPort: 3128\n    plans.upgrade.supportedFromTo[gone][0]: small",
		"tags: [cache]", "tags: ['1.10', 'null']\n            dashboard_client: {id: x, secret: hunter2}\n            colour: red",
		"from=now-1d", "q='{'a''b'}'")
	in.contains(said, "TEMPLATES_USERNAME", "to the password in git.paas-template.url", "SECRETS_PASSWORD", "read-only mode",
		"CATALOG_YML: services[0].dashboard_client", "CATALOG_YML: services[0].colour", "supportedFromTo[gone][0]")
	in.contains(in.written("out")["services/cache.yml"], "tags:\n    - \"1.10\"\n    - \"null\"\n", `?q={a'b}"`)

	// With the references gone, the file loads in any environment.
	in.edit("out/epoq.yml", "${PLATFORM_PASSWORD}", "p", "${TEMPLATES_USERNAME}", "u", "${TEMPLATES_PASSWORD}", "p", "${SECRETS_PASSWORD}", "p", "${NESTED_BROKER_PASSWORD}", "p")
	c, err := config.Load(filepath.Join(in.dir, "out/epoq.yml"))
	in.must(err)
	got := []string{c.ReadOnlyMessage, c.Git.Secrets.Username, c.Git.Templates.URL, c.NestedBrokers["cache"].Proxy}
	want := []string{"Back at 5: ${HOME} $${X} \"é\" #1\nSorry", "a${B}", "https://git.example.com/t.git", "http://proxy.example.com:3128"}
	if diff := cmp.Diff(want, got); diff != "" || !c.ReadOnly || c.NestedBrokers["cache"].SkipTLSVerify {
		t.Errorf("read-only: %v, nested: %+v, text (-want +got):\n%s", c.ReadOnly, c.NestedBrokers, diff)
	}
}

func TestImportAllowsOnlyThePlanChangesThatCOABDid(t *testing.T) {
	in := newDirectory(t)
	said := in.importCOAB(0, "empty", "    plans.upgrade.supportedFromTo[small][0]: large\n", "", "bindable: true", "bindable: true\n            planUpdateable: true")
	in.contains(said, "COAB refuses every plan change of cache")
	in.contains(in.read("empty/services/cache.yml"), "supported_upgrades_from_to: {}\n", "plan_updateable: true")
	in.contains(in.importCOAB(0, "fixed", "bindable: true", "bindable: true\n            plan_updateable: false"), "The plan small of cache cannot be changed")
	in.contains(in.read("fixed/services/cache.yml"), "plan_updateable: false")
}

func TestImportLiftsTheDefaultsThatCOABLacks(t *testing.T) {
	in := newDirectory(t)
	const indent = "\n                        "
	said := in.importCOAB(0, "out", "maximum: 100}", "maximum: 100}"+indent+"adminPassword: {type: string}"+indent+"engineVersion: {type: string}")
	in.contains(said, "adminPassword under public_parameters", "add credhub")
	in.contains(in.read("out/services/cache.yml"), `public_parameters: ["adminPassword"]`, `parameter_rules: {"engineVersion": any}`)
}

func TestImportGivesEachApplicationADirectory(t *testing.T) {
	in := newDirectory(t)
	_, second, _ := strings.Cut(in.coabFixture("manifest.yml", "cache-broker", "../second", "feature-cache", "feature-second", `"c"`, "d"), "applications:\n")
	in.write("all.yml", in.coabFixture("manifest.yml")+"- name: website\n"+second)
	in.contains(in.epoq(0, "import", "coab", "all.yml", "--out", "text"), "2 COAB applications", "one `epoq serve` in place of each", "website")
	var result coab.Import
	in.must(json.Unmarshal([]byte(in.epoq(0, "import", "coab", "all.yml", "--out", "json", "--json")), &result))
	var paths []string
	for _, broker := range result.Brokers {
		in.contains(in.read("json/"+broker.Files[0].Path), broker.Branch)
		paths = append(paths, broker.Files[0].Path, broker.Files[1].Path)
	}
	// Service files meet on the models branch, so their names must differ.
	if got := strings.Join(paths, " "); got != "cache-broker/epoq.yml cache-broker/services/cache.yml second/epoq.yml second/services/cache-2.yml" {
		t.Errorf("wrote %s", got)
	}
}

func TestImportKeepsEveryServiceOfACatalog(t *testing.T) {
	in := newDirectory(t)
	const second = "          - {id: other, name: other, description: More, plans: [{id: o, name: only, description: One}]}\n"
	in.importCOAB(0, "out", "          services:\n", "          services:\n"+second)
	files := in.written("out")
	in.contains(files["epoq.yml"], "services:\n- \"other\"\n- \"cache\"\n", "  \"other\":\n    username:", "  \"cache\":\n    username:")
	in.contains(files["services/other.yml"], "supported_upgrades_from_to: {}", "bindable: false")
	in.contains(files["services/cache.yml"], `"small": ["large"]`)
}

func TestImportWritesNothingOnError(t *testing.T) {
	in := newDirectory(t)
	for cause, pairs := range map[string][]string{
		"manifest.yml is a spruce template":    {"platform-hunter2", "(( grab secrets.password ))"},
		"still has a ((variable))":             {"url: secrets.git", "url: ((secrets_url))"},
		"is not COAB's manifest":               {"git.paas-template.url", "git.url"},
		"git.paas-secret.url is required":      {"url: secrets.git", "url:"},
		"git.paas-secret.url is not a URL":     {"secrets.git", "https://u:1/hunter2@git.example.com/s.git"},
		"ReadOnlyMode must be true or false":   {"Mode: false", "Mode: maybe"},
		"must be a whole number":               {"3600", "1h"},
		"one setting with two values":          {"JAVA_OPTS: \"\"", "SPRING_SECURITY_USER_PASSWORD: other-hunter2"},
		`separator is neither "_" nor "-"`:     {"JAVA_OPTS", "deployment.model-deployment-separator"},
		"a placeholder that COAB does not":     {"c_{0}", "c_{1}"},
		"both with brackets and without":       {"type: object", "type: object\n                      \"[type]\": string"},
		"CATALOG_YML is required":              {"CATALOG_YML", "CATALOG"},
		"CATALOG_YML has no services":          {"servicebroker:", "broker:"},
		"services[0].plans[1].id is required":  {"id: plan-large", "id:"},
		"must be a semantic version":           {"2.0.0", "two"},
		"must not hold a user name or passwor": {"https://cache.", "https://u:hunter2@cache."},
		"not valid YAML":                       {"platform-hunter2", "*hunter2"},
	} {
		in.contains(in.importCOAB(1, "out", pairs...), cause)
		if _, err := os.Stat(filepath.Join(in.dir, "out")); err == nil {
			t.Fatalf("%s: the directory was made", cause)
		}
	}
	in.write("out/services/cache.yml", "mine")
	in.contains(in.importCOAB(1, "out"), "out/services/cache.yml exists already")
	if diff := cmp.Diff(map[string]string{"services/cache.yml": "mine"}, in.written("out")); diff != "" {
		t.Error(diff)
	}
	in.contains(in.epoq(2, "import", "coab", "manifest.yml"), "--out")
	in.contains(in.epoq(2, "import"), "epoq import coab")
}
