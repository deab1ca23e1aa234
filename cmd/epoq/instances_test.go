package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"unicode"
)

func TestStatusCommands(t *testing.T) {
	in := newInstallation(t)
	in.contains(in.epoq(0, "instances", "--json"), "[]")
	in.contains(in.epoq(0, "doctor", "--json"), "[]")
	in.contains(in.epoq(0, "doctor"), "The director was not compared")
	in.contains(in.epoq(2, "instances", "--state", "broken"), "update-failed")
	in.contains(in.epoq(2, "show"), "needs an instance ID")

	const name = "a\x1b[2J\tb\nc\u009b\u202e\x7f名前"
	quoted, err := json.Marshal(name)
	in.must(err)
	broker := in.serve()
	broker.accepted(http.MethodPut, "odd-1", strings.TrimSuffix(createBody, "}")+`,"context":{"instance_name":`+string(quoted)+`,"space_name":`+string(quoted)+`}}`)
	failed, deployed := broker.create("odd-2"), broker.create("plain")
	broker.kill()
	in.epoq(0, "report", "odd-2", "--epoq", failed, "--failed", "out of time")
	in.write("manifest.yml", in.epoq(0, "render", "plain"))
	in.epoq(0, "report", "plain", "--epoq", deployed, "--manifest", "manifest.yml")

	table := in.epoq(0, "instances")
	in.contains(table, "ubuntu-jammy/1.719", "3 instances: 1 failed, 1 in progress, 0 outdated.", "odd-2  The deployment failed: out of time")
	lines := strings.Split(table, "\n")
	for n, id := range []string{"odd-2", "odd-1", "plain"} {
		before, _, _ := strings.Cut(lines[n+1], "redis")
		if !strings.HasPrefix(before, id) || columnsOf(before) != strings.Index(lines[0], "SERVICE") {
			t.Errorf("the line of %s is out of place:\n%s", id, table)
		}
	}
	listed := in.epoq(0, "instances", "--json", "--state", "creating", "--service", "redis")
	completions := in.epoq(0, "__complete", "show", "odd")
	in.contains(completions, "odd-1\t", "odd-2\t")
	for _, output := range []string{table, listed, in.epoq(0, "show", "odd-1"), in.epoq(0, "show", "odd-1", "--json"), strings.Replace(completions, "\t", " ", 2)} {
		if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("a control character reaches the terminal: %q", output)
		}
	}
	var items []struct {
		InstanceID           string `json:"instance_id"`
		Name, State, Version string
	}
	in.must(json.Unmarshal([]byte(listed), &items))
	if len(items) != 1 || items[0].InstanceID != "odd-1" || items[0].Name != name || items[0].Version != "1.0.0" {
		t.Errorf("the JSON has %+v", items)
	}
	in.contains(in.epoq(0, "show", "r_odd-2"), "Why it failed", "out of time", "parameters.cacheSizeMb")
	in.contains(in.epoq(1, "show", "odd"), "odd-1, odd-2")
	in.contains(in.epoq(0, "__complete", "instances", "--service", ""), "redis\n")

	// No broker is running to record that plain has deployed.
	in.contains(in.epoq(1, "doctor"), "r_plain: unfinished: ", "lists 1 failed instance")
	in.contains(in.epoq(0, "doctor", "--repair"), "r_plain: repaired: ", "Nothing in git is stuck")
	in.contains(in.epoq(0, "doctor", "--repair", "--json"), "[]")
}
