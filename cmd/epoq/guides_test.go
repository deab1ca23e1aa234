package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The tests in this file run the guides' own commands.

// follow runs a guide's commands in bash, and returns their output. The test starts the broker
// itself, and a flag stands for the person who confirms a restore.
func (in *installation) follow(commands string) string {
	in.t.Helper()
	commands = strings.NewReplacer("epoq serve\n", "", "epoq backup restore", "epoq backup restore --yes").Replace(commands)
	cf, err := filepath.Abs("testdata/cf-stand-in")
	in.must(err)
	in.env = append(in.env, "CF="+cf, "GIT_AUTHOR_NAME=Op", "GIT_AUTHOR_EMAIL=op@localhost", "GIT_COMMITTER_NAME=Op", "GIT_COMMITTER_EMAIL=op@localhost")
	return in.run(0, "bash", "-ec", `cf() { "$CF" "$@"; }`+"\n"+commands)
}

// TestTheGuideTryIt leaves out the demo, which has tests of its own.
func TestTheGuideTryIt(t *testing.T) {
	needs(t, "jq", "curl")
	in := newDirectory(t)
	steps := readPage(t, "docs/guides/try-it.md").code("sh")
	mustEqual(t, "the first step", "epoq demo\n", steps[0])
	in.follow(steps[1])
	in.dir = filepath.Join(in.dir, "my-broker")
	in.edit("epoq.yml", ":8080", ":0")
	rest := strings.ReplaceAll(strings.Join(steps[2:], ""), "http://127.0.0.1:8080", in.serve().url)
	in.contains(in.follow(rest), `"operation":"create-1.`, "r_first/template/coab-vars.yml", "ready", `"cacheSizeMb":64`)
}

// TestTheGuidesFromNothingToARestoredDatabase goes on through the first commands of the next three guides.
// The director is simulated, and a local server stands for the instance's VM.
func TestTheGuidesFromNothingToARestoredDatabase(t *testing.T) {
	needs(t, "jq", "curl")
	server := servertest.Shared(t, localserver.PostgreSQL)
	in := newDirectory(t)
	guide := readPage(t, "docs/guides/postgres.md")
	steps := guide.code("sh")
	mustEqual(t, "the number of steps", 5, len(steps))

	in.follow(steps[0])
	in.dir = filepath.Join(in.dir, "my-broker")
	director := in.directorInTheEnvironment(server)
	in.write("epoq.yml", regexp.MustCompile(`(?m)^pipeline:\n.*\n`).ReplaceAllLiteralString(in.read("epoq.yml"), guide.code("yaml")[0]))
	in.edit("epoq.yml", ":8080", ":0", "poll_interval: 2s", "poll_interval: 200ms")
	// The server is shared with other tests, so the database has a name of its own.
	in.edit(postgresService, "port: 5432", fmt.Sprintf("port: %d", server.Port), "q-s0.postgres.default.((dns_name)).bosh", server.Host,
		"role: app", "role: guide", "default: app", "default: guide")
	if checked := in.follow(steps[1]); strings.Contains(checked, "warning") {
		t.Errorf("the example should give no warning:\n%s", checked)
	}

	password := regexp.MustCompile(`username: cf\s+password: "(.*)"`).FindStringSubmatch(in.read("epoq.yml"))[1]
	in.env = append(in.env, "password="+password, "url="+in.serve().url)
	admin := in.openDatabase(server, server.Username, server.Password, "postgres")
	in.execute(admin, "CREATE ROLE guide LOGIN") // as the release's scripts would
	in.contains(in.follow(steps[2]), "orders", "ready")

	var binding struct {
		Credentials struct{ Username, Password, Name string }
	}
	in.must(json.Unmarshal([]byte(in.read("cf-binding.json")), &binding))
	app := in.openDatabase(server, binding.Credentials.Username, binding.Credentials.Password, binding.Credentials.Name)
	in.execute(app, "CREATE TABLE orders (item text); INSERT INTO orders VALUES ('a teapot')")
	in.follow(steps[3])
	in.execute(app, "DELETE FROM orders")
	in.contains(in.follow(steps[4]), `name: "orders", in the organization acme and the space prod`)
	var item string
	in.must(app.QueryRowContext(t.Context(), "SELECT item FROM orders").Scan(&item))
	mustEqual(t, "the row", "a teapot", item)

	in.follow(readPage(t, "docs/guides/production.md").code("sh")[0])
	in.contains(in.follow(readPage(t, "docs/guides/rollouts.md").code("sh")[0]), "orders  small  1.1.0  1.1.1")
	in.contains(in.epoq(0, "show", "orders"), "epoq (before-upgrade)")
	in.contains(director.Manifest("pg_orders-guid"), `version: "1.200"`)
	in.contains(in.follow(readPage(t, "docs/guides/backups.md").code("sh")[0]), "before-upgrade", "Restored the backup")
}

// directorInTheEnvironment starts a director with what the guides upload, and sets the variables of its CLIs.
func (in *installation) directorInTheEnvironment(server *localserver.Server) *simulator.Director {
	d, err := simulator.Start(simulator.Options{
		Name: "bosh", UAA: true,
		Stemcells: []simulator.Stemcell{{Name: "noble", OS: "ubuntu-noble", Version: "1.100"}, {Name: "noble", OS: "ubuntu-noble", Version: "1.200"}},
		Releases:  []simulator.Release{{Name: "postgres", Version: "56.0.4"}},
	})
	in.must(err)
	in.t.Cleanup(d.Close)
	d.InstallPackage("postgres-17", filepath.Dir(server.Clients))
	d.SetCredential("/bosh/pg_orders-guid/admin_password", "password", server.Password)
	d.SetCredential("/bosh/pg_orders-guid/server_tls", "certificate", map[string]any{"ca": server.CACert, "certificate": "unused", "private_key": "unused"})
	in.env = append(in.env,
		"BOSH_ENVIRONMENT="+d.URL(), "BOSH_CA_CERT="+d.CACert(), "BOSH_CLIENT="+d.Client(), "BOSH_CLIENT_SECRET="+d.ClientSecret(),
		"CREDHUB_SERVER="+d.CredHubURL(), "CREDHUB_CA_CERT="+d.CACert(), "CREDHUB_CLIENT="+d.Client(), "CREDHUB_SECRET="+d.ClientSecret())
	return d
}

func (in *installation) openDatabase(server *localserver.Server, username, password, database string) *sql.DB {
	in.t.Helper()
	db, err := server.Open(username, password, database)
	in.must(err)
	db.SetMaxIdleConns(0) // a restore ends the sessions
	in.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (in *installation) execute(db *sql.DB, statement string) {
	in.t.Helper()
	_, err := db.ExecContext(in.t.Context(), statement)
	in.must(err)
}
