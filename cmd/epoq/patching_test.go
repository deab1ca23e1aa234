package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestANoticeIsAnsweredWithThePrintedCommands(t *testing.T) {
	in := newInstallation(t)
	in.withDirector().AddStemcell(simulator.Stemcell{Name: "jammy", OS: "ubuntu-jammy", Version: "1.720"})
	in.edit("epoq.yml", "kind: external", "kind: builtin")
	broker := in.serve()
	broker.create("a")
	broker.ends("a", `"succeeded"`)
	in.contains(in.epoq(0, "instances", "--stemcell", "ubuntu-jammy<1.720"), "RUNS", "ubuntu-jammy/1.719")

	var bump struct{ Rollout string }
	in.commit("templates", func() {
		in.contains(in.epoq(0, "bump", "--dir", "templates", "--stemcell", "ubuntu-jammy/1.720", "--dry-run"), "redis.yml:10", "1.719 -> 1.720", "Nothing was written")
		in.must(json.Unmarshal([]byte(in.epoq(0, "bump", "--dir", "templates", "--stemcell", "ubuntu-jammy/1.720", "--json")), &bump))
	})
	in.env = append(in.env, "EPOQ_OPERATOR=alice")
	in.epoq(0, append(strings.Fields(bump.Rollout)[1:], "--wait")...)
	in.epoq(0, "hold", "a", "--reason", "audit", "--operator", "Bob B.")
	in.contains(in.epoq(0, "instances", "--stemcell", "ubuntu-jammy<1.720"), "No instance matches")
	in.contains(regexp.MustCompile(` +`).ReplaceAllString(in.epoq(0, "log", "--since", "1h"), " "),
		"tenant via default/cf create", "operator alice start rollout of redis: version 1.0.1", "epoq rollout upgrade: version 1.0.1 succeeded", "operator Bob B. hold done")
}

func TestBumpRefusesFlagsThatMakeNoSense(t *testing.T) {
	t.Parallel()
	const sum = "0123456789012345678901234567890123456789"
	for cause, flags := range map[string]bumpFlags{
		"needs --stemcell":         {},
		"takes OS/VERSION":         {stemcells: []string{"ubuntu-jammy"}},
		"not an exact version":     {releases: []string{"a/latest"}},
		"names a twice":            {releases: []string{"a/1", "a/2"}},
		"which tarball":            {releases: []string{"a/1", "b/2"}, checksums: []string{sum}},
		"one value for b":          {releases: []string{"a/1", "b/2"}, checksums: []string{"b=" + sum, "b=" + sum}},
		"40 hexadecimal digits":    {releases: []string{"a/1"}, checksums: []string{"abc"}},
		"would be fetched uncheck": {releases: []string{"a/1"}, urls: []string{"https://example.com/a?v=1"}},
		"http or https":            {releases: []string{"a/1"}, urls: []string{"example.com/a"}, checksums: []string{sum}},
	} {
		if _, err := flags.targets(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

// rehearseTrouble runs each command of trouble that the demo has printed, and sees it in doctor or in the failure.
func rehearseTrouble(in *installation, printed string) {
	cause := func(name string) {
		in.run(0, "curl", "-sf", "-X", "POST", regexp.MustCompile(`http://\S+/`+name+`/\w+`).FindString(printed))
	}
	epoq := func(code int, args ...string) string {
		return in.epoq(code, append(args, "--config", "my demo/epoq.yml")...)
	}
	cause("fail-backup")
	epoq(1, "action", "run", "db", "backup", "--wait")
	cause("fail-deploy")
	in.contains(epoq(1, "redeploy", "orders", "--wait"), "did not answer")
	epoq(0, "redeploy", "orders", "--wait")
	cause("stop-process")
	cause("fill-disk")
	in.eventually("a health check has seen it", func() bool {
		list := epoq(0, "instances", "--json")
		return strings.Contains(list, `"unhealthy"`) && strings.Contains(list, `"disk"`)
	})
	cause("edit-manifest")
	cause("lose-deployment")
	in.contains(epoq(1, "doctor"), ": run-failed: ", ": drift: ", ": missing: ", ": unhealthy: ", ": disk: ")
	epoq(0, "redeploy", "orders", "--overwrite-drift", "--wait")
	epoq(0, "redeploy", "sessions", "--rebuild-missing", "--wait")
}
