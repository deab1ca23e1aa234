package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// pending returns the work of `epoq pending --json` as "id action epoq" lines.
func (in *installation) pending() string {
	in.t.Helper()
	var work []struct {
		ID           string `json:"instance_id"`
		Action, Epoq string
	}
	text := in.epoq(0, "pending", "--json")
	in.contains(text, "[")
	in.must(json.Unmarshal([]byte(text), &work))
	var lines strings.Builder
	for _, w := range work {
		fmt.Fprintln(&lines, w.ID, w.Action, w.Epoq)
	}
	return lines.String()
}

func (in *installation) nothingPending() {
	in.t.Helper()
	if work := in.pending(); work != "" {
		in.t.Fatalf("still pending:\n%s", work)
	}
}

func TestPipelineApartFromTheBroker(t *testing.T) {
	in := newLocalInstallation(t)
	director := in.withDirector()
	in.withCredHubOf(director)
	broker := in.serve()
	director.Inject(simulator.Fault{At: simulator.Deploy, Deployment: "r_bad", Reason: "the IaaS said no to 10.0.0.7"})
	broker.create("good")
	broker.create("bad")
	in.contains(in.epoq(1, "pipeline", "--once"), "bad", "the IaaS said no")
	broker.ends("good", "succeeded")
	broker.ends("bad", "failed")
	if answer := broker.poll("bad"); strings.Contains(answer, "10.0.0.7") {
		t.Errorf("the tenant is told: %s", answer)
	}
	in.epoq(0, "pipeline", "--once")

	pipeline, _ := in.start("(watching git)", "pipeline")
	for _, id := range []string{"good", "bad"} {
		broker.delete(id)
		broker.ends(id, "succeeded")
	}
	if left := director.Deployments(); len(left) > 0 {
		t.Errorf("the director still has %v", left)
	}
	in.must(pipeline.Process.Signal(syscall.SIGTERM))
	pipeline.exitsWith(0)
}

func TestPendingRenderAndReport(t *testing.T) {
	in := newInstallation(t)
	broker := in.serve()
	in.nothingPending()
	in.contains(in.epoq(1, "render", "i1"), "i1")

	first := broker.create("i1")
	in.contains(in.pending(), "i1 deploy "+first)
	in.contains(in.epoq(0, "pending"), "r_i1", first)
	in.write("first.yml", in.epoq(0, "render", "i1"))
	in.epoq(1, "report", "i1", "--epoq", first, "--deleted")
	in.epoq(0, "report", "i1", "--epoq", first, "--manifest", "first.yml")
	broker.ends("i1", "succeeded")

	second := broker.resize("i1", 100)
	in.epoq(1, "report", "i1", "--epoq", second, "--manifest", "first.yml")
	in.epoq(0, "report", "i1", "--epoq", second, "--failed", "the smoke tests failed", "--operator", "alice")
	broker.ends("i1", "failed", "the smoke tests failed")
	in.contains(in.epoq(0, "log", "i1"), "operator alice", "report failed deploy")
	in.nothingPending()

	third := broker.resize("i1", 200)
	in.run(0, "bash", "-ec", "epoq render i1 | epoq report i1 --manifest - --epoq "+third)
	broker.ends("i1", "succeeded")
	tip := in.git("secrets.git", "rev-parse", "main")
	_ = in.command(binary, "report", "i1", "--epoq", first, "--manifest", "first.yml").Run() // only its effect matters
	_ = in.command(binary, "report", "i1", "--epoq", second, "--failed", "late").Run()
	in.contains(in.git("secrets.git", "rev-parse", "main"), tip)

	deletion := broker.delete("i1")
	in.contains(in.pending(), "i1 delete "+deletion)
	in.epoq(0, "report", "i1", "--epoq", deletion, "--deleted")
	broker.ends("i1", "succeeded")
	in.nothingPending()
}

// withShellLoop returns the path of the example script, which gets a stand-in for bosh.
func withShellLoop(t *testing.T) (in *installation, script string) {
	needs(t, "jq")
	in = newInstallation(t)
	script, err := filepath.Abs("../../docs/examples/ci/deploy-pending.sh")
	in.must(err)
	standIn, err := filepath.Abs("testdata/bosh-stand-in")
	in.must(err)
	in.env = append(in.env, "EPOQ_CONFIG=epoq.yml", "PATH="+strings.Join([]string{standIn, filepath.Dir(binary), os.Getenv("PATH")}, string(os.PathListSeparator)))
	in.set("errands: {post_deploy: [smoke-tests], pre_delete: [{name: backup, instances: [redis/0, proxy]}]}\n" + backupExtension)
	return in, script
}

func TestTheExampleShellLoopFailsAnErrandThatSkipsAMachine(t *testing.T) {
	in, script := withShellLoop(t)
	broker := in.serve()
	broker.create("a")
	in.run(0, script)
	broker.ends("a", "succeeded")
	in.write("director/r_a.skips", "")
	in.requestBackup("a")
	in.contains(in.run(1, script), "the errand backup did not run on every machine")
	broker.delete("a")
	in.eventually("the delete is pending", func() bool { return strings.Contains(in.epoq(0, "pending"), "delete") })
	in.run(1, script)
	broker.ends("a", "failed", "the errand backup did not run on every machine")
	in.read("director/r_a.yml")
}

func TestTheExampleShellLoop(t *testing.T) {
	in, script := withShellLoop(t)
	broker := in.serve()

	broker.create("good")
	broker.create("bad")
	in.write("director/fail", "r_bad run-errand")
	log := in.run(1, script)
	in.contains(log, "r_bad: the errand smoke-tests failed", "r_bad: to read the output, run: bosh task 7")
	broker.ends("good", "succeeded")
	broker.ends("bad", "failed", "smoke-tests")
	in.contains(in.read("director/r_good.yml"), in.epoq(0, "render", "good"))

	in.write("director/calls", "")
	in.requestBackup("good")
	in.run(0, script)
	in.write("director/fail", "r_good run-errand")
	in.requestBackup("good")
	log += in.run(1, script)
	in.write("director/fail", "")
	run := in.requestBackup("good")
	in.epoq(0, "report", "good", "--run", run, "--started") // as a pass that then died
	in.contains(in.run(0, script), "skipped")
	in.epoq(0, "report", "good", "--run", run, "--failed", "the job was killed")
	runs := in.epoq(0, "action", "list", "good", "--json")
	in.contains(runs, `"exit_code": 0`, `"exit_code": 3`, "Left out", "the job was killed")
	if strings.Contains(log+runs, secretMark) {
		t.Errorf("a password is in the CI's log or in a run:\n%s\n%s", log, runs)
	}
	if calls := in.read("director/calls"); calls != strings.Repeat("r_good run-errand backup\n", 2) || strings.Contains(runs, "10.0.0.6") {
		t.Errorf("bosh was asked for:\n%s\nand the runs are %s", calls, runs)
	}

	in.write("director/calls", "")
	broker.resize("good", 200)
	in.run(0, script)
	broker.ends("good", "succeeded")
	broker.delete("good")
	in.run(0, script)
	broker.ends("good", "succeeded")
	in.run(0, script)
	if calls := in.read("director/calls"); calls != "r_good deploy\nr_good run-errand smoke-tests\nr_good run-errand backup --instance=redis/0 --instance=proxy\nr_good delete-deployment\n" {
		t.Errorf("bosh was asked for:\n%s", calls)
	}
}

func TestTheExampleShellLoopHarmsNothing(t *testing.T) {
	in, script := withShellLoop(t)
	broker := in.serve()
	broker.create("i1")
	in.run(0, script)

	in.write("director/fail", "r_i1 run-errand")
	broker.resize("i1", 200)
	in.run(1, script)
	broker.ends("i1", "failed", "applied all the same")
	in.contains(broker.send(http.StatusOK, http.MethodGet, instance("i1"), ""), `"cacheSizeMb":200`)

	in.write("director/fail", "")
	in.write("director/calls", "")
	refused := func(why string) {
		t.Helper()
		broker.resize("i1", 300)
		in.contains(in.run(1, script), why)
		broker.ends("i1", "failed", "Nothing was changed.")
	}
	in.write("director/r_i1.stopped", "")
	refused("ignored or stopped")
	in.edit("director/r_i1.yml", "persistent_disk: 2048", "persistent_disk: 4096")
	refused("persistent_disk is 4096 there and 2048 in git")
	in.must(os.Remove(filepath.Join(in.dir, "director/r_i1.yml")))
	refused("--rebuild-missing")
	in.epoq(0, "redeploy", "i1", "--rebuild-missing")
	in.run(0, script)

	in.must(os.Remove(filepath.Join(in.dir, "director/r_i1.yml")))
	broker.delete("i1")
	in.run(1, script)
	broker.ends("i1", "failed", "not known to be gone")
	mustEqual(t, "what bosh was asked for", "r_i1 deploy\nr_i1 run-errand smoke-tests\n", in.read("director/calls"))
}
