package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const backupExtension = `extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: backup}]`

// requestBackup returns the id of a new run.
func (in *installation) requestBackup(id string) string {
	in.t.Helper()
	var run struct{ ID string }
	in.must(json.Unmarshal([]byte(in.epoq(0, "action", "run", id, "backup", "--json")), &run))
	return run.ID
}

func TestActionsOnTheExampleOfANestedBroker(t *testing.T) {
	in := newInstallation(t)
	d := in.withDirector()
	in.withCredHubOf(d)
	d.AddRelease(simulator.Release{Name: "example-mysql", Version: "1.0.0"})
	in.write("epoq.yml", in.read("epoq.yml")+fmt.Sprintf("nested_brokers: {mysql-cluster: {username: %q, password: %q, ca_cert: director-ca.pem}}\n", d.BrokerUsername(), d.BrokerPassword()))
	in.commit("templates", func() {
		in.must(os.CopyFS(filepath.Join(in.dir, "templates"), os.DirFS("../../docs/examples/nested-broker")))
		// Without its schedule, so that the hour of the test does not matter.
		in.edit("templates/services/mysql-cluster.yml", "https://mysql-brokers.example.com", d.BrokerURL(), "schedule:", "#")
	})
	in.contains(in.epoq(0, "check"), "mysql-cluster/standard", "mysql-schema/standard")
	broker := in.serve()
	worker, _ := in.start("(watching git)", "pipeline")
	broker.accepted(http.MethodPut, "db", strings.NewReplacer("redis-service", "mysql-cluster-service", "small", "mysql-cluster-standard").Replace(createBody))
	broker.ends("db", "succeeded")

	in.contains(in.epoq(0, "action", "run", "db", "backup", "--wait"), "Stored the backup b1", "succeeded")
	d.Inject(simulator.Fault{At: simulator.Errand, Times: 1, ExitCode: 4, Reason: "no space\x1b[2J"})
	in.contains(in.epoq(1, "action", "run", "db", "backup", "--wait"), "no space\uFFFD[2J", "exited with code 4")
	in.contains(in.epoq(0, "action", "list", "db"), "errand backup", "GET /backups, POST /restores", "succeeded", "failed")
	in.contains(in.epoq(0, "action", "list", "db", "--json"), `"exit_code": 4`, `"urn:osbext:mysql-restore:v1"`)

	in.contains(in.epoq(0, "action", "run", "db", "restore", "--path", "/backups"), `"id":"b1"`)
	in.contains(in.epoq(0, "action", "run", "db", "restore", "--path", "/restores", "--data", `{"backup_id":"b1"}`), "restored")
	for want, line := range map[string]string{
		"answered 404":          `run db restore --path /restores --data {"backup_id":"b2"}`,
		"no such route":         "run db restore --path /../v2/catalog",
		"is a proxy":            "run db restore",
		"takes no request":      "run db backup --path /runs",
		"plan has no extension": "run db tune",
		"no such instance":      "list nobody",
	} {
		in.contains(in.epoq(1, strings.Fields("action "+line)...), want)
	}
	for _, line := range []string{
		"action", "action stop", "action run db", "action run db backup --data {}", "action run db restore --wait --path /backups",
		"report db --run 1.1", "report db --run x --started", "report db --run 1.1 --exit-code x", "report db --run 1.1 --deleted", "report db --epoq 1.1 --started",
	} {
		in.epoq(2, strings.Fields(line)...)
	}

	// Under COA, with no broker running.
	worker.kill()
	broker.create("left-to-coa")
	broker.kill()
	in.edit("epoq.yml", "kind: external", "kind: coa")
	in.contains(in.epoq(0, "action", "cancel", "db", "backup", in.requestBackup("db")), "cancelled")
	run := in.requestBackup("db")
	in.contains(in.epoq(0, "pending"), run)
	in.contains(in.epoq(1, "action", "run", "db", "backup"), run, "pending")
	in.epoq(0, "pipeline", "--once")
	in.contains(in.epoq(0, "action", "list", "db", "--json"), "Stored the backup b2")
	if deployments := d.Deployments(); len(deployments) != 1 {
		t.Errorf("the director has %v", deployments)
	}
	run = in.requestBackup("db")
	in.run(0, "bash", "-ec", "seq 100000 | epoq report db --exit-code 0 --output - --run "+run)
	in.contains(in.epoq(0, "action", "list", "db", "--json"), `99999\n100000\n"`)
}
