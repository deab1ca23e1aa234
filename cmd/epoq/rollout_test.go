package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestRolloutNamesTheOneInstanceOfThreeThatFails(t *testing.T) {
	in := newInstallation(t)
	in.edit("epoq.yml", "kind: external", "kind: builtin")
	director := in.withDirector()
	in.withCredHubOf(director)
	director.AddStemcell(simulator.Stemcell{Name: "jammy", OS: "ubuntu-jammy", Version: "1.720"})
	p := in.serve()
	p.create("one")
	p.create("two")
	p.accepted(http.MethodPut, "three", strings.Replace(createBody, "{", `{"context":{"instance_name":"orders\n(canary)"},`, 1))
	for _, id := range []string{"one", "two", "three"} {
		p.ends(id, "succeeded")
	}
	p.kill()
	start := func(code int, args ...string) string {
		t.Helper()
		return in.epoq(code, append([]string{"rollout", "start", "--service", "redis"}, args...)...)
	}
	in.contains(start(0), "Nothing to do")
	in.commit("templates", func() {
		in.edit("templates/services/redis.yml", "version: 1.0.0", "version: 1.1.0")
		in.edit("templates/coab-depls/redis/template/redis.yml", `version: "1.719"`, `version: "1.720"`)
	})
	in.contains(start(1, "--org", "other"), "no instance of redis has")
	in.contains(start(1, "--canary-org", "other"), "canary organization")
	in.contains(start(0, "--dry-run", "--org", "o1", "--plan", "small"), "would move 3 instances", "Difference 1, for 3 instances", `+ /stemcells/alias=default/version: "1.720"`)

	// No broker runs, and the commands work all the same.
	in.contains(start(0, "--max-failures", "1"), "a running `epoq serve` advances it")
	in.contains(start(1), "one at a time")
	in.contains(in.epoq(0, "rollout", "pause"), "is paused", "0 of 3 done, 3 waiting")

	lift := director.Inject(simulator.Fault{At: simulator.Deploy, Deployment: "r_three", Reason: "no disk"})
	in.serve()
	out := in.epoq(1, "rollout", "resume", "--wait")
	in.contains(out, "2 of 3 done, 1 failed", "epoq: the rollout of redis to 1.1.0 is finished; failed: three\n")
	const named = `three "orders\n(canary)"`
	in.contains(out, named+" failed.", "  "+named+"\n")
	in.contains(in.epoq(0, "rollout", "status"), "  "+named+"\n")
	if strings.ContainsAny(out, "\r\x1b") {
		t.Fatalf("the output is not plain lines: %q", out)
	}
	var all []broker.RolloutStatus
	in.must(json.Unmarshal([]byte(in.epoq(0, "rollout", "status", "--json")), &all))
	if len(all) != 1 || len(all[0].Failed) != 1 || all[0].Failed[0].InstanceID != "three" {
		t.Fatalf("%+v", all)
	}
	in.contains(in.epoq(1, "rollout", "abort"), "it is finished")

	lift()
	in.contains(start(0, "--wait"), "1 of 1 done")
	in.contains(director.Manifest("r_three"), "1.720")
	in.contains(in.epoq(0, "rollback", "two"), "version: from 1.1.0 to 1.0.0")
	in.eventually("two runs the old stemcell", func() bool { return strings.Contains(director.Manifest("r_two"), `"1.719"`) })
	in.contains(in.epoq(0, "redeploy", "one", "--json"), `"epoq": "3.`)
	in.contains(in.epoq(1, "redeploy", "nobody"), "no such instance")
}

func TestRolloutUsage(t *testing.T) {
	in := newDirectory(t)
	for line, want := range map[string]string{
		"":                                     "needs one of",
		"begin":                                `"begin"`,
		"start":                                "needs --service",
		"start --service r --max-in-flight 0":  "--max-in-flight must be 1 or more",
		"start --service r --dry-run --wait":   "nothing to --wait for",
		"start --service r --org=":             "--org is empty",
		"start --service r --window-length 1h": "go together",
		"start --service r --window x --window-length 1h": "--window must give a minute",
	} {
		in.contains(in.epoq(2, strings.Fields("rollout "+line)...), want)
	}
}

func TestRolloutWatchRedrawsItsCountsOnATerminal(t *testing.T) {
	var out bytes.Buffer
	w, now := &rolloutWatch{out: &out, terminal: true}, time.Unix(0, 0)
	status := broker.RolloutStatus{State: record.RolloutRunning, Counts: broker.RolloutCounts{Total: 1, Waiting: 1}}
	w.show(status, now)
	w.show(status, now.Add(time.Minute))
	status.State, status.Failed = record.RolloutStopped, []record.RolloutStep{{InstanceID: "a", Reason: "\x1b[2J"}}
	over := w.show(status, now.Add(time.Hour))
	const want = "\r\x1b[K00:00:00 the rollout is running\n0 of 1 done, 1 waiting" +
		"\r\x1b[K00:01:00 nothing has started for a while: is `epoq serve` running?\n0 of 1 done, 1 waiting" +
		"\r\x1b[K01:00:00 a failed. \uFFFD[2J\n"
	if !over || out.String() != want {
		t.Fatalf("got %t and %q", over, &out)
	}
}
