package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestAFinalBackupComesBeforeTheNestedBroker(t *testing.T) {
	d := newDatabases(t)
	d.commit("templates", func() {
		d.edit(postgresService, "version: 1.0.0", "version: 1.0.1", "catalog:", fmt.Sprintf("nested_broker: {url: \"%s/((deployment_name))\"}\ncatalog:", d.director.BrokerURL()))
	})
	d.restart(func() {
		d.write("epoq.yml", d.read("epoq.yml")+fmt.Sprintf("nested_brokers: {postgres: {username: %q, password: %q, ca_cert: director-ca.pem}}\n", d.director.BrokerUsername(), d.director.BrokerPassword()))
	})
	d.epoq(0, "upgrade", "a", "--wait")
	deprovisions := func() (statuses []int) {
		for _, r := range d.director.Requests(simulator.BrokerRequest) {
			if r.Method == http.MethodDelete {
				statuses = append(statuses, r.Status)
			}
		}
		return statuses
	}

	d.fails(simulator.Errand)
	d.delete(`"failed"`, "the errand backup", `"instance_usable":true`)
	if len(deprovisions()) > 0 {
		t.Fatal("the data was dropped, though its backup failed")
	}
	d.finds("stuck", "`epoq delete a --skip-pre-delete`")

	d.delete(`"succeeded"`)
	// A nested broker whose deployment has gone does not answer 200.
	if !slices.Equal(deprovisions(), []int{http.StatusOK}) || len(d.director.Deployments()) > 0 {
		t.Errorf("the nested broker answered %v, and the director has %v", deprovisions(), d.director.Deployments())
	}
}

func TestTheOperatorDeletesPastAnErrandThatHangs(t *testing.T) {
	d := newDatabases(t)
	d.untouched(func() {
		d.contains(d.epoq(1, "delete", "a"), "the deployment p_a", "must pass first: backup", "add --yes")
	})
	mustEqual(t, "the state", "ready", d.listed()["a"])

	before := len(d.director.Tasks())
	d.director.Inject(simulator.Fault{At: simulator.Errand, Match: "backup", Hold: true})
	d.ask(http.StatusAccepted, http.MethodDelete, "a")
	d.eventually("the errand runs", func() bool { return len(d.director.Tasks()) > before })
	d.contains(d.epoq(0, "delete", "a"), "Nothing to do")
	d.contains(d.epoq(0, "delete", "a", "--skip-pre-delete", "--yes", "--wait"), "will NOT run: backup", "The instance is deleted.")
	mustEqual(t, "the deployments", 0, len(d.director.Deployments()))
	d.ask(http.StatusGone, http.MethodDelete, "a")
}

func TestOnlyYesAgrees(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES \r\n": true, "": false, "\ny\n": false, "no\n": false, "yes please\n": false} {
		mustEqual(t, fmt.Sprintf("%q", answer), want, agrees(t.Context(), strings.NewReader(answer)))
	}
}

func TestTheExampleShellLoopBacksUpBeforeItDeletes(t *testing.T) {
	in, script := withShellLoop(t)
	broker := in.serve()
	broker.create("a")
	in.run(0, script)
	broker.ends("a", "succeeded")
	in.write("director/calls", "")
	in.requestBackup("a")
	broker.delete("a")
	in.run(0, script)
	mustEqual(t, "what bosh was asked for", "r_a run-errand backup\n", in.read("director/calls"))

	in.eventually("the delete is pending", func() bool { return strings.Contains(in.epoq(0, "pending"), "delete") })
	in.write("director/fail", "r_a run-errand")
	in.run(1, script)
	broker.ends("a", "failed")
	in.contains(in.epoq(1, "doctor"), "`epoq delete a --skip-pre-delete`")
	in.epoq(0, "delete", "a", "--skip-pre-delete", "--yes")
	in.run(0, script)
	broker.ends("a", "succeeded")
}

func TestADeletedInstancesPasswordGoesAfterItsDisk(t *testing.T) {
	d := newDatabases(t)
	d.withCredHub()
	d.commit("templates", func() { d.edit(postgresService, ", pre_delete: [backup]", "", "version: 1.0.1", "version: 1.1.0") })
	d.create("b", "{}")
	path := "/" + d.director.Name() + "/p_b/admin_password"
	kept := func() bool {
		_, found := d.director.Credential(path)
		return found
	}
	d.ask(http.StatusAccepted, http.MethodDelete, "b")
	d.broker.ends("b", `"succeeded"`)
	d.eventually("the deployment is known to be gone", func() bool { return strings.Contains(d.git("templates.git", "log", "-p", "-3"), `"gone"`) })
	d.restart(func() {
		mustEqual(t, "the password, while its disk is an orphan", true, kept())
		d.director.DeleteOrphanedDisks()
	})
	d.eventually("the password is removed", func() bool { return !kept() })
}
