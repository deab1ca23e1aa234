package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestExitCodes(t *testing.T) {
	in := newDirectory(t)
	for _, c := range []struct {
		code       int
		args, says string
	}{
		{0, "", "Look at the fleet:"},
		{0, "version", "epoq "},
		{0, "version --json", `"version"`},
		{0, "report --help", "--epoq"},
		{1, "serve", "epoq.yml does not exist"},
		{1, "check --config other.yml", "other.yml does not exist"},
		{1, "check --dir nowhere", "working copy"},
		{1, "check --dir .", "no service files"},
		{2, "sevre", "serve"},
		{2, "serve --port 1", "--port"},
		{2, "serve now", `"now"`},
		{2, "render", "instance ID"},
		{2, "init", "directory"},
		{2, "check --coa", "--dir"},
		{2, "check --dir . --root ../x", "--root"},
		{2, "report i1 --deleted", "--epoq"},
		{2, "report i1 --epoq 3 --deleted", "not an epoq"},
		{2, "report i1 --epoq 3.1", "--manifest"},
		{2, "report i1 --epoq 3.1 --deleted --failed x", "deleted"},
	} {
		in.contains(in.epoq(c.code, strings.Fields(c.args)...), c.says)
	}
}

func TestInit(t *testing.T) {
	in := newDirectory(t)
	in.contains(in.epoq(0, "init", "my broker"), "cd 'my broker'")
	in.epoq(0, "init", "other")
	config := in.read("my broker/epoq.yml")
	if info, err := os.Stat(filepath.Join(in.dir, "my broker/epoq.yml")); err != nil || info.Mode() != fs.FileMode(0o600) || config == in.read("other/epoq.yml") {
		t.Errorf("the passwords are not private, or not generated: %v, %v", info.Mode(), err)
	}
	in.contains(in.epoq(0, "check", "--config", "my broker/epoq.yml"), "ok       redis/small", "ok       redis/large")
	in.contains(in.epoq(1, "init", "my broker"), "exists already")
	in.contains(in.epoq(1, "demo", "--dir", "my broker"), "exists already")
	in.contains(in.read("my broker/epoq.yml"), config)
}

func TestCheckOfAWorkingCopy(t *testing.T) {
	in := newInstallation(t)
	in.git(".", "clone", "templates.git")
	in.must(os.Remove(filepath.Join(in.dir, "epoq.yml")))
	if got := in.epoq(0, "check", "--dir", "templates"); got != "ok       redis/small\nok       redis/large\n" {
		t.Errorf("the example gives:\n%s", got)
	}
	in.edit("templates/coab-depls/redis/template/redis.yml", `"1.719"`, "1.720")
	in.contains(in.epoq(0, "check", "--dir", "templates"), "warning  coab-depls/redis/template/redis.yml:", "1.720")

	in.edit("templates/services/redis.yml", "timeout: 30m", "timeout: 30\n\"x\\e[2J\": 1")
	if text := in.epoq(1, "check", "--dir", "templates"); strings.Contains(text, "\x1b") {
		t.Errorf("a file's text acts on the terminal: %q", text)
	}
	var review struct{ Errors []string }
	in.must(json.NewDecoder(strings.NewReader(in.epoq(1, "check", "--dir", "templates", "--json"))).Decode(&review))
	if len(review.Errors) != 2 || !regexp.MustCompile(`^services/redis.yml:\d+: timeout: .*such as 30s`).MatchString(review.Errors[0]) {
		t.Errorf("the errors are %q", review.Errors)
	}
}

func TestAWrongConfigurationNamesItsKey(t *testing.T) {
	in := newLocalInstallation(t)
	good := in.read("epoq.yml")
	for _, c := range []struct{ command, from, to, says string }{
		{"serve", "kind: external", "kind: builtin", "epoq.yml: director: is required"},
		{"pipeline", "kind:", "kind:", "director: is required"},
		{"serve", "listen:", "lisen:", "epoq.yml:3: lisen: unknown key"},
		{"serve", "${PASSWORD}", "${UNSET_IN_TESTS}", "auth.platform[0].password: the environment variable UNSET_IN_TESTS"},
		{"serve", "url: secrets.git", "url: ftp://127.0.0.1/x", "git.secrets: "},
		{"check", "url: secrets.git", "url: missing.git", "missing.git"},
		{"check", "# director:", "director: {url: 'http://127.0.0.1', client: a, client_secret: b}", "director.url: must start with https://"},
		{"check", "# credhub:", "credhub: {url: 'http://127.0.0.1', client: a, client_secret: b, director_name: c}", "credhub.url: must start with https://"},
		{"report i1 --epoq 1.1 --deleted", "kind: external", "kind: coa", "pipeline.kind: is coa"},
	} {
		in.write("epoq.yml", good)
		in.edit("epoq.yml", c.from, c.to)
		in.contains(in.epoq(1, strings.Fields(c.command)...), c.says)
	}
}

func TestAWrongOptionNamesItsLine(t *testing.T) {
	for key, section := range map[string]string{
		"director.url":               "director:\n  client: a\n  client_secret: b\n  url: http://127.0.0.1\n",
		"credhub.url":                "credhub:\n  client: a\n  client_secret: b\n  director_name: c\n  url: http://127.0.0.1\n",
		"nested_brokers.mysql.proxy": "nested_brokers:\n  mysql:\n    username: a\n    password: b\n    proxy: not a URL\n",
	} {
		t.Run(key, func(t *testing.T) {
			in := newInstallation(t)
			text := in.read("epoq.yml") + section
			in.write("epoq.yml", text)
			lastLine := strings.Count(text, "\n")
			in.contains(in.epoq(1, "check"), "epoq.yml:"+strconv.Itoa(lastLine)+": "+key+": must ")
		})
	}
}

func TestDemo(t *testing.T) {
	in := newDirectory(t)
	in.env = []string{"TMPDIR=" + in.dir}
	in.contains(in.epoq(0, "demo"), "201 Created", "Plans allowed from large: none", "on stemcell 1.720", "previous_values:",
		"failed: The deployment failed", "director: no deployments", "Move redis to stemcell 1.720",
		"Registered epoq", "version 1.2.1, upgrade available: false", "Git and Cloud Foundry agree", "| mysqldump: No space left",
		"applied all the same", "db has disks of 102400 MB, on stemcell 1.720", "diskMb can only be increased", "Every step went as it should")
	if left, err := os.ReadDir(in.dir); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v (%v)", left, err)
	}
}

func TestTheCommandsThatTheDemoSuggestsWork(t *testing.T) {
	needs(t, "curl")
	in := newDirectory(t)
	demo, suggestions := in.start(`(?s)Try:(.*)Cause trouble.*Press Ctrl-C`, "demo", "--serve", "--dir", "my demo")
	// A link leads through the simulated login to its instance's page.
	curl := func(args ...string) string {
		return in.run(0, "curl", append([]string{"-sfL", "-b", "cookies", "-c", "cookies"}, args...)...)
	}
	_, link, _ := strings.Cut(demo.printed(), "\n  db ")
	login := curl("-o", "login.html", "-w", "%{url_effective}", strings.Fields(link)[0])
	in.contains(curl("-d", "role=developer", login), "Run backup now", "succeeded", "/extensions/restore", "Save the window")

	rehearseTrouble(in, demo.printed())

	in.contains(in.run(0, "bash", "-ec", suggestions), `"services"`, `"cacheSizeMb":128`, `"operation":"update-`, `"state"`,
		`"operation":"create-1.`, `"operation":"delete-`, "Restored the backup", "a blue teapot", "maxmemory 256mb", "create instance id=mine")
	in.contains(in.read("templates/services/redis.yml"), "alias: r")
	in.epoq(0, "check", "--config", "my demo/epoq.yml")
	in.must(demo.Process.Signal(syscall.SIGINT))
	demo.exitsWith(0)
}
