package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestPending(t *testing.T) {
	now := time.Now()
	older := completion.Next(now)
	ours := completion.Next(now, older)
	twin, newer := completion.Next(now.Add(time.Hour), older), completion.Next(now, ours)
	type actual = completion.Actual
	says := func(action completion.Action, state completion.State, age time.Duration, attempt int) completion.Report {
		return completion.Report{Epoq: ours, Action: action, State: state, At: now.Add(-age), Attempt: attempt}
	}
	deleting := func(edits ...edit) edit {
		return func(r *record.Record) {
			lastOf(r).Kind, r.Desired.Epoq, r.Deletion.Cleared = record.Delete, older, true
			for _, edit := range edits {
				edit(r)
			}
		}
	}
	updating := func(*record.Record) {}
	for name, c := range map[string]struct {
		record edit
		actual actual
		want   completion.Action
	}{
		"update":                  {updating, actual{Enabled: true, Deployed: older, Failed: older}, completion.Deploy},
		"update past its timeout": {overdue, actual{Enabled: true}, completion.Deploy},
		"not enabled":             {updating, actual{}, ""},
		"deployed":                {updating, actual{Enabled: true, Deployed: ours}, ""},
		"superseded":              {updating, actual{Enabled: true, Deployed: newer}, ""},
		"superseded by a twin":    {updating, actual{Enabled: true, Deployed: twin}, ""},
		"a newer epoq was tried":  {updating, actual{Enabled: true, Failed: newer}, ""},
		"failure file":            {updating, actual{Enabled: true, Failed: ours}, ""},
		"failure report":          {updating, actual{Enabled: true, Report: says(completion.Deploy, completion.Failed, time.Hour, 1)}, ""},
		"claimed":                 {updating, actual{Enabled: true, Report: says(completion.Deploy, completion.InProgress, 0, 1)}, completion.Deploy},

		"delete with no manifest": {deleting(), actual{}, completion.Delete},
		"delete while enabled":    {deleting(), actual{Enabled: true}, ""},
		"delete not cleared":      {deleting(func(r *record.Record) { r.Deletion.Cleared = false }), actual{}, ""},
		"delete timed out":        {deleting(overdue), actual{}, ""},
		"retained":                {deleting(retained), actual{}, ""},
		"retention over":          {deleting(succeeded, overdue), actual{}, completion.Delete},
		"buried":                  {deleting(buried), actual{}, ""},
		"delete confirmed":        {deleting(), actual{Report: says(completion.Delete, completion.Succeeded, 0, 1)}, ""},
		"delete seen to fail":     {deleting(), actual{Report: says(completion.Delete, completion.Failed, time.Hour, 1)}, ""},
		"retry is due":            {deleting(succeeded), actual{Report: says(completion.Delete, completion.Failed, time.Minute, 1)}, completion.Delete},
		"retry backs off":         {deleting(succeeded), actual{Report: says(completion.Delete, completion.Failed, time.Minute, 5)}, ""},
		"retry after many":        {deleting(succeeded), actual{Report: says(completion.Delete, completion.Failed, time.Hour, 500)}, ""},
	} {
		rec := newRecord("a", func(r *record.Record) { r.Desired.Epoq, lastOf(r).Epoq = ours, ours }, c.record)
		if got := (instance{record: rec, actual: c.actual}).pending(time.Now()); got.action != c.want || c.want != "" && got.epoq != ours {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}

func TestReasonsQuoteNothingOfTheDirectors(t *testing.T) {
	for said, want := range map[string]string{
		"Failed to find variable '/bosh/r_other/password' from config server":                 "credential",
		"Failed to reserve IP for 'redis/1' for manual network '10.0.0.0': no more available": "no free address",
		"Timed out pinging to 10.0.0.7 after 600 seconds":                                     "did not answer",
		"CPI error 'Bosh::Clouds::VMCreationFailed' with message 'r_other is at 10.0.0.7'":    "infrastructure refused",
		"Unable to render instance groups for deployment. password=r_other":                   "could not be rendered",
		"Link 'db' of deployment r_other at 10.0.0.7 is broken":                               `the stage "updating instance"`,
	} {
		reason := taskFailure(director.Progress{Task: director.Task{State: director.Failed}, Stage: "Updating instance", Reason: said}, nil).reason
		if !strings.Contains(reason, want) || strings.Contains(reason, "r_other") || strings.Contains(reason, "10.0") {
			t.Errorf("%q became %q, want %q", said, reason, want)
		}
	}
	if stage := stageAt(completion.DeployStep, director.Progress{Stage: "Updating r_other at 10.0.0.7"}); stage != stageOf(completion.DeployStep) {
		t.Errorf("the stage is %q", stage)
	}
	if _, failed := errandFailure("backup", director.Progress{}, nil); !failed {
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
