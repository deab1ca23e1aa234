package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
)

// The tests in this file run the PostgreSQL example on a real server.

func TestDemoOnPostgres(t *testing.T) {
	servertest.Shared(t, localserver.PostgreSQL) // only to skip without one: the demo starts its own
	in := newDirectory(t)
	in.contains(in.epoq(0, "demo", "--postgres"), "no new deployment", "SELECT item FROM orders → a blue teapot",
		"The login is refused", "Its open session has ended", "A new login is refused", "Restored the backup", "shop is still locked out", "cf bind-service reports orders-again",
		"Every step went as it should")
	in.contains(in.epoq(2, "demo", "--postgres", "--serve"), "postgres", "serve")
}

func TestAnInstanceWithOneSharedRoleGainsUsersByAnUpgrade(t *testing.T) {
	server := servertest.Shared(t, localserver.PostgreSQL)
	const name, rolePassword = "upgraded_example", "shared-by-all"
	d := servingExample(t, "testdata/postgres-example-1.0.0")
	// The release's scripts do this, with the director's variables.
	admin := d.openDatabase(server, server.Username, server.Password, "postgres")
	d.execute(admin, "CREATE ROLE app LOGIN PASSWORD '"+rolePassword+"'")
	d.execute(admin, "CREATE DATABASE "+name)
	d.execute(d.openDatabase(server, server.Username, server.Password, name), "GRANT ALL ON SCHEMA public TO app")
	variables := "/" + d.director.Name() + "/pg_a/"
	d.director.SetCredential(variables+"role_password", "password", rolePassword)
	d.director.SetCredential(variables+"admin_password", "password", server.Password)
	d.director.SetCredential(variables+"server_tls", "certificate", map[string]any{"ca": server.CACert, "certificate": "unused", "private_key": "unused"})
	pointAtServer := func() {
		d.edit(postgresService, "port: 5432", fmt.Sprintf("port: %d", server.Port), "q-s0.postgres.default.((dns_name)).bosh", server.Host)
	}
	d.commit("templates", pointAtServer)

	const bindings = "/v2/service_instances/a/service_bindings/"
	bind := func(id string) (answer string, app *sql.DB) {
		answer = d.broker.send(http.StatusCreated, http.MethodPut, bindings+id, `{"service_id":"postgres-service",`+smallPostgres+`}`)
		var binding struct {
			Credentials struct{ Username, Password, Database string }
		}
		d.must(json.Unmarshal([]byte(answer), &binding))
		return answer, d.openDatabase(server, binding.Credentials.Username, binding.Credentials.Password, binding.Credentials.Database)
	}
	d.ask(http.StatusAccepted, http.MethodPut, "a", smallPostgres, inASpace, `"parameters":{"database":"`+name+`"}`)
	d.broker.ends("a", `"succeeded"`)
	disk := d.director.Disks("pg_a")[0]
	oldAnswer, oldApp := bind("old")
	d.execute(oldApp, "CREATE TABLE orders (id serial, item text); INSERT INTO orders (item) VALUES ('before')")

	d.commit("templates", func() {
		d.git("templates", "rm", "-r", "services/postgres.yml", "coab-depls/postgres")
		d.must(os.CopyFS(filepath.Join(d.dir, "templates"), os.DirFS("../../docs/examples/postgres")))
		pointAtServer()
	})
	d.repair("upgrade", "--skip-backup") // the backup's admin comes only with this upgrade
	mustEqual(t, "the disk's data", disk.Content, d.director.Disks("pg_a")[0].Content)
	mustEqual(t, "the old binding", oldAnswer, d.broker.send(http.StatusOK, http.MethodGet, bindings+"old", ""))

	_, newApp := bind("new")
	d.execute(newApp, "ALTER TABLE orders ADD note text; INSERT INTO orders (item) VALUES ('new')")
	d.director.InstallPackage("postgres-17", filepath.Dir(server.Clients))
	d.epoq(0, "backup", "run", "a", "--wait")
	d.execute(newApp, "DROP TABLE orders")
	d.epoq(0, "backup", "restore", "a", "--yes", "--wait")
	d.execute(oldApp, "INSERT INTO orders (item) VALUES ('old')")
	for _, id := range []string{"old", "new"} {
		d.broker.send(http.StatusOK, http.MethodDelete, bindings+id+"?service_id=postgres-service&plan_id=6f1c0a52-7a0e-4d0b-9a55-3d1e8c2b7f10", "")
	}
	if _, err := newApp.ExecContext(t.Context(), "SELECT 1"); err == nil {
		t.Error("the new binding's user has outlived it")
	}
	var items string
	_, lastApp := bind("last")
	d.must(lastApp.QueryRowContext(t.Context(), "SELECT string_agg(item, ' ' ORDER BY id) FROM orders").Scan(&items))
	mustEqual(t, "the rows", "before new old", items)
}
