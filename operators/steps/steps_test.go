package steps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

func TestReasonsQuoteNothingOfTheDirectors(t *testing.T) {
	for said, want := range map[string]string{
		"Failed to find variable '/bosh/r_other/password' from config server":                 "credential",
		"Failed to reserve IP for 'redis/1' for manual network '10.0.0.0': no more available": "no free address",
		"Timed out pinging to 10.0.0.7 after 600 seconds":                                     "did not answer",
		"CPI error 'Bosh::Clouds::VMCreationFailed' with message 'r_other is at 10.0.0.7'":    "infrastructure refused",
		"Unable to render instance groups for deployment. password=r_other":                   "could not be rendered",
		"Link 'db' of deployment r_other at 10.0.0.7 is broken":                               `the stage "updating instance"`,
	} {
		reason := taskFailure(director.Progress{Task: director.Task{State: director.Failed}, Stage: "Updating instance", Reason: said}, nil).Reason
		if !strings.Contains(reason, want) || strings.Contains(reason, "r_other") || strings.Contains(reason, "10.0") {
			t.Errorf("%q became %q, want %q", said, reason, want)
		}
	}
	if stage := StageAt(completion.DeployStep, director.Progress{Stage: "Updating r_other at 10.0.0.7"}); stage != StageOf(completion.DeployStep) {
		t.Errorf("the stage is %q", stage)
	}
	if !errandFailure("backup", director.Progress{}, nil).Fails() {
		t.Error("an errand that ran nowhere has passed")
	}
}

func TestArtifactVersions(t *testing.T) {
	have := artifact{kind: stemcell, Name: "bosh-warden", OS: "jammy", Version: "1.720"}
	for spec, want := range map[string]bool{
		`os: jammy, version: "1.720"`: true, `name: bosh-warden, os: other, version: latest`: true, `os: jammy, version: 1.latest`: true,
		`os: jammy, version: "1.72"`: false, `name: bosh-aws, os: jammy, version: latest`: false, `os: jammy, version: 1.7.latest`: false,
	} {
		if got := artifactsOf(fmt.Appendf(nil, "stemcells: [{%s}]", spec))[0].metBy(have); got != want {
			t.Errorf("%s: got %v", spec, got)
		}
	}
}

func TestAStepThatIsNotKnownIsNotRun(t *testing.T) {
	runner := NewRunner(&checks.Checker{}, &Uploads{}, Backups{}, nil)
	for _, step := range []completion.Step{{Kind: completion.UnknownTask, Name: "backup 1"}, completion.DeleteStep, {}} {
		if _, err := runner.Step(work.Instance{}, completion.Report{Action: completion.Deploy, Step: step}); err == nil {
			t.Errorf("a deploy has the step %q", step)
		}
	}
}

func TestAnErrandOnSeveralInstancesFailsWithAnyOfThem(t *testing.T) {
	code, output := outcomeOf([]director.ErrandResult{{Instance: "db/0", Stdout: "a\n"}, {Instance: "db/1", ExitCode: 2, Stderr: "b"}, {Instance: "db/2"}})
	if *code != 2 || output != "[db/0]\na\n[db/1]\nb\n[db/2]\n" {
		t.Errorf("got %d and %q", *code, output)
	}
}
