package config

import (
	"encoding/binary"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	minimal = `auth:
  platform: [{username: cf, password: hunter2}]
git:
  templates: {url: "https://git.example.com/templates.git"}
  secrets: {url: "git@git.example.com:secrets.git"}
`
	certificate = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
	hostKey     = "git.example.com ssh-ed25519 AAAAC3\n"
)

// load reads text as epoq.yml in a new directory, beside a few other files.
func load(t *testing.T, text string) (c *Config, dir string, err error) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range map[string]string{"epoq.yml": text, "ca.pem": "\uFEFF" + certificate, "hosts": hostKey, "empty": ""} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err = Load(filepath.Join(dir, "epoq.yml"))
	return c, dir, err
}

func edited(from, to string) string { return strings.Replace(minimal, from, to, 1) }

func TestTheJumpboxsFilesAreBesideTheConfiguration(t *testing.T) {
	c, dir, err := load(t, minimal+`director: {url: bosh, client: a, client_secret: b, jumpbox: "ssh+socks5://me@jump:22?private-key=key.pem", jumpbox_host_key: hosts}`)
	if err != nil {
		t.Fatal(err)
	}
	d := c.Directors["default"]
	if want := "ssh+socks5://me@jump:22?private-key=" + url.QueryEscape(filepath.Join(dir, "key.pem")); d.Jumpbox != want || d.JumpboxHostKey != hostKey {
		t.Errorf("got %+v", d)
	}
}

func TestDefaultsInAnySpelling(t *testing.T) {
	t.Setenv("PORT", "")
	want := &Config{Listen: "127.0.0.1:8080", Git: Git{
		Templates: Repository{URL: "https://git.example.com/templates.git", Branch: "main"},
		Secrets:   Repository{URL: "git@git.example.com:secrets.git", Branch: "main"},
		Root:      "coab-depls", PollInterval: 2 * time.Second,
	}}
	want.Auth.Platform = []Login{{Username: "cf", Password: "hunter2"}}
	want.Pipeline.Kind, want.Log.Level, want.Log.Format = Builtin, "info", "text"
	want.Health.Interval = 30 * time.Minute
	want.Directors = map[string]NamedDirector{"default": {Key: "director", CredHubKey: "credhub"}}
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + minimal)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"clean":        minimal,
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(minimal, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"comments":     "---\n" + strings.ReplaceAll(minimal, "\n", " # ${UNSET}\n"),
		"empty keys":   minimal + "  root: coab-depls/\ndirector:\npipeline:\nread_only: 'no'\n",
		"anchors and order": `x-repo: &repo {branch: main, url: 'https://git.example.com/templates.git'}
git:
  secrets: {<<: *repo, url: 'git@git.example.com:secrets.git'}
  templates: *repo
auth: {platform: [{password: 'hunter2', "username": cf}]}`,
	} {
		if got, _, err := load(t, text); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Config{}, "Errorf")); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("PORT", "9000")
	t.Setenv("ODD", `a: [b] #"${PORT}`)
	for password, want := range map[string]string{
		"${ODD}": `a: [b] #"${PORT}`, "x${PORT}-${PORT}": "x9000-9000", "$${PORT}": "${PORT}", "a$${": "a${", "$PORT$$": "$PORT$$",
	} {
		c, _, err := load(t, edited("hunter2", "'"+password+"'")+"pipeline: {parallel: '${PORT}'}")
		if err != nil || c.Auth.Platform[0].Password != want || c.Listen != ":9000" || c.Pipeline.Parallel != 9000 {
			t.Errorf("%s: got %+v, %v; want the password %q", password, c, err, want)
		}
	}
}

func TestPathsStartAtTheConfiguration(t *testing.T) {
	c, dir, err := load(t, `git:
  templates: {url: repos/a:b.git, ca_cert: ca.pem, known_hosts: hosts}
  secrets: {url: /srv/secrets.git/, ssh_key: "-----BEGIN KEY", known_hosts: "h ssh-rsa AAAAB3"}
director: {url: u, client: c, client_secret: s, ca_cert: ca.pem}
credhub: {url: u, client: c, client_secret: s, director_name: d, ca_cert: ./ca.pem}
nested_brokers: {redis: {username: u, password: p, ca_cert: ca.pem}}
`)
	if err != nil {
		t.Fatal(err)
	}
	a, b := c.Git.Templates, c.Git.Secrets
	got := []string{a.URL, a.KnownHosts, b.URL, b.SSHKey, b.KnownHosts, a.CACert, c.Directors["default"].CACert, c.Directors["default"].CredHub.CACert, c.NestedBrokers["redis"].CACert}
	want := []string{dir + "/repos/a:b.git", hostKey, "/srv/secrets.git", "-----BEGIN KEY", "h ssh-rsa AAAAB3", certificate, certificate, certificate, certificate}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if err := c.CheckAuth(); err == nil || !strings.Contains(err.Error(), "auth.platform: needs at least one login") {
		t.Errorf("CheckAuth with no logins = %v", err)
	}
}

var mistakes = []struct{ text, want string }{
	{minimal + "lisen: x", ":6: lisen: unknown key; the keys here are listen, tls, auth"},
	{minimal + "listen: 8080", ":6: listen: must be host:port"},
	{minimal + "listen: localhost:99999", ":6: listen: must be host:port"},
	{edited("hunter2", "''"), ":2: auth.platform[0].password: is required"},
	{edited("hunter2", `"hunter2\n"`), ":2: auth.platform[0].password: has a line break; remove it"},
	{edited("hunter2", "'hunter2${EPOQ_UNSET}'"), ":2: auth.platform[0].password: the environment variable EPOQ_UNSET is not set"},
	{edited("hunter2", "'${A:-hunter2}'"), ":2: auth.platform[0].password: write a variable as ${NAME}"},
	{edited("hunter2", "*hunter2"), ": not valid YAML: line 2: a value starts with *"},
	{edited("hunter2", "a,hunter2"), ":2: auth.platform[0]: line 2 has a key with no value"},
	{edited("cf", "'c:f'"), ":2: auth.platform[0].username: must not contain a colon"},
	{edited("git:", "  operator: []\ngit:"), ":3: auth.operator: must not be empty"},
	{edited("git:", "  operator: [{username: cf, password: hunter2}]\ngit:"), ":3: auth.operator[0]: is also under auth.platform"},
	{edited("git:", "  operator: [{name: a, username: o, password: hunter2}]\ngit:"), ":3: auth.operator[0].name: is only for the logins under auth.platform"},
	{edited("username: cf", "name: a/b, username: cf"), ":2: auth.platform[0].name: may have up to 63"},
	{edited("hunter2}", "hunter2}, {name: b, username: cf, password: hunter2}"), ":2: auth.platform[1]: is also a login of the platform default"},
	{minimal + "cloud_foundry: {paris: {}}", ":6: cloud_foundry.paris: is not the name of a platform; those under auth.platform are default"},
	{minimal + "cloud_foundry: {default: {client: c, client_secret: hunter2}}", ":6: cloud_foundry.default.api: is required"},
	{minimal + "cloud_foundry: {default: {api: u, client: c}}", ":6: cloud_foundry.default.client_secret: is required"},
	{minimal + "cloud_foundry: {default: {api: u, broker_name: b, client_secret: hunter2}}", ":6: cloud_foundry.default.client: is required"},
	{minimal + "cloud_foundry: {default: {credhub: {url: u, client: c}}}", ":6: cloud_foundry.default.credhub.client_secret: is required"},
	{edited("  secrets:", "#"), ":3: git.secrets.url: is required"},
	{edited("secrets: {", "secrets: {models_branch: x, "), ":5: git.secrets.models_branch: belongs under git.templates"},
	{edited("secrets: {", `secrets: {password: "hunter2\r\n", `), ":5: git.secrets.password: has a line break"},
	{edited("secrets: {", "secrets: {ssh_key: hunter2, "), ":5: git.secrets.ssh_key: must be PEM text, or the name of a file with that (no such file"},
	{edited("secrets: {", "secrets: {ca_cert: empty, "), ":5: git.secrets.ca_cert: must be PEM text, or the name of a file with that (the file holds something else"},
	{edited("secrets: {", "secrets: {known_hosts: ca.pem, "), ":5: git.secrets.known_hosts: must be lines of known_hosts"},
	{minimal + "  poll_interval: 2", ":6: git.poll_interval: must be a positive duration with its unit"},
	{minimal + "  root: ../up", ":6: git.root: must be a directory inside"},
	{minimal + "  root: /", ":6: git.root: must be a directory inside"},
	{minimal + "  root: .epoq", ":6: git.root: must be a directory inside"},
	{minimal + "  root: services/x", ":6: git.root: must be a directory inside"},
	{minimal + "pipeline: {kind: concourse}", ":6: pipeline.kind: must be one of builtin, external, coa"},
	{minimal + "log: {level: loud}", ":6: log.level: must be one of debug"},
	{minimal + "services: redis", ":6: services: must be a list"},
	{minimal + "director: {url: u, client_secret: hunter2}", ":6: director.client: is required"},
	{minimal + "credhub: {url: u, client: c, client_secret: hunter2}", ":6: credhub.director_name: is required"},
	{minimal + "nested_brokers:\n  redis: {password: hunter2}", ":7: nested_brokers.redis.username: is required"},
}

func TestMistakesSayWhereAndQuoteNoSecret(t *testing.T) {
	for _, c := range mistakes {
		_, _, err := load(t, c.text)
		if err == nil || !strings.Contains(err.Error(), "epoq.yml"+c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v\nwant epoq.yml%s", err, c.want)
		}
	}
	if _, err := Load(filepath.Join(t.TempDir(), "epoq.yml")); err == nil || !strings.Contains(err.Error(), "epoq init") {
		t.Errorf("with no file: %v", err)
	}
}

// FuzzConfig leaves out resolve, which would open whatever file the input names.
func FuzzConfig(f *testing.F) {
	f.Add([]byte(minimal))
	for _, c := range mistakes {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decode("epoq.yml", data)
		if err == nil {
			err = c.check()
		}
		if err != nil && !strings.HasPrefix(err.Error(), "epoq.yml:") {
			t.Fatalf("the error does not name the file: %v", err)
		}
		if err == nil && (!filepath.IsLocal(c.Git.Root) || c.Git.PollInterval <= 0 || c.Git.Secrets.URL == "") {
			t.Fatalf("accepted %+v", c.Git)
		}
	})
}
