package completion

import (
	"errors"
	"strings"
	"testing"
	"time"
)

var (
	started = time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)
	older   = epoq("2.100")
	desired = epoq("3.200")
)

// A poll is one row of a table. want is "state/cause: description", or its start.
type poll struct {
	name                                     string
	nested, late, recorded, dismantled, kept bool
	actual                                   Actual
	want                                     string
}

func (p poll) check(t *testing.T, judge func(Goal, time.Time) Status) {
	t.Helper()
	goal := Goal{Epoq: desired, Started: started, Deadline: started.Add(30 * time.Minute), Nested: p.nested}
	now := goal.Deadline
	if p.late {
		now = now.Add(time.Millisecond)
	}
	status := judge(goal, now)
	if got := string(status.State) + "/" + string(status.Cause) + ": " + status.Description; !strings.HasPrefix(got, p.want) {
		t.Errorf("%s:\n got %s\nwant %s", p.name, got, p.want)
	}
}

func TestOfDeploy(t *testing.T) {
	const timedOut = "failed/timed out: Timed out after 30m0s: "
	failure := Report{Epoq: desired, State: Failed, Reason: "no quota"}
	claim := Report{Epoq: desired, State: InProgress, Stage: "Compiling packages"}
	for _, p := range []poll{
		{name: "higher counter", actual: Actual{Deployed: epoq("4.1")}, want: "failed/superseded: Superseded: epoq 4.1 is deployed in place of 3.200."},
		{name: "same counter, other time", actual: Actual{Deployed: epoq("3.199")}, want: "failed/superseded"},
		{name: "superseded comes first", recorded: true, late: true, actual: Actual{Deployed: epoq("4.1"), Failed: desired}, want: "failed/superseded"},

		{name: "arrived", actual: Actual{Deployed: desired}, want: "succeeded/:"},
		{name: "arrived after a failure and the timeout", late: true, actual: Actual{Deployed: desired, Failed: desired, Report: failure}, want: "succeeded/:"},
		{name: "on record, secrets wiped", recorded: true, late: true, want: "succeeded/:"},
		{name: "on record, secrets rewound", recorded: true, actual: Actual{Deployed: older, Failed: desired}, want: "succeeded/:"},
		{name: "nested broker to go", nested: true, actual: Actual{Deployed: desired}, want: "in progress/: Deployed; waiting"},
		{name: "nested broker to go after a retry", nested: true, actual: Actual{Deployed: desired, Failed: desired}, want: "in progress/: Deployed; waiting"},

		{name: "failure file", actual: Actual{Deployed: older, Failed: desired}, want: "failed/reported: The deployment failed: the service's operator"},
		{name: "failure with a reason", late: true, actual: Actual{Failed: desired, Report: failure}, want: "failed/reported: The deployment failed: no quota"},
		{name: "report alone", actual: Actual{Report: failure}, want: "failed/reported: The deployment failed: no quota"},
		{name: "an older reason is not shown", actual: Actual{Failed: desired, Report: Report{Epoq: older, State: Failed, Reason: "old"}}, want: "failed/reported: The deployment failed: the service's"},

		{name: "never enabled", late: true, want: timedOut + "the deployment was never enabled"},
		{name: "never picked up", late: true, actual: Actual{Enabled: true}, want: timedOut + "no pipeline reported"},
		{name: "never finished", late: true, actual: Actual{Enabled: true, Report: claim}, want: timedOut + "the pipeline started"},
		{name: "never accepted", late: true, nested: true, actual: Actual{Deployed: desired}, want: timedOut + "it was deployed"},

		{name: "not enabled", want: "in progress/: Enabling"},
		{name: "older results", actual: Actual{Enabled: true, Deployed: older, Failed: older, Report: Report{Epoq: older, State: Failed}}, want: "in progress/: Waiting for the pipeline"},
		{name: "a report is no marker", actual: Actual{Enabled: true, Report: Report{Epoq: desired, State: Succeeded}}, want: "in progress/:"},
		{name: "claimed", actual: Actual{Enabled: true, Report: claim}, want: "in progress/: Deploying: Compiling packages"},
		{name: "claimed with no stage", actual: Actual{Report: Report{Epoq: desired, State: InProgress}}, want: "in progress/: Deploying."},
	} {
		p.check(t, func(goal Goal, now time.Time) Status { return OfDeploy(goal, p.recorded, p.actual, now) })
	}
}

func TestOfDelete(t *testing.T) {
	const waiting = "in progress/: Waiting for the pipeline to delete"
	claim := Report{Epoq: desired, State: InProgress, Stage: "Deleting VMs"}
	for _, p := range []poll{
		{name: "gone", dismantled: true, want: "succeeded/:"},
		{name: "gone late", dismantled: true, late: true, actual: Actual{Report: Report{Epoq: desired, State: Succeeded}}, want: "succeeded/:"},
		{name: "kept", dismantled: true, kept: true, actual: Actual{HasManifest: true}, want: "succeeded/:"},
		{name: "kept but not dismantled", kept: true, want: "in progress/: Disabling"},
		{name: "nested broker first", nested: true, want: "in progress/: Waiting for the instance's own broker"},
		{name: "still enabled", dismantled: true, actual: Actual{Enabled: true}, want: waiting},
		{name: "manifest left", dismantled: true, actual: Actual{HasManifest: true}, want: waiting},
		{name: "failure file left", dismantled: true, actual: Actual{HasFailure: true}, want: waiting},
		{name: "unreadable file left", dismantled: true, actual: Actual{Unreadable: errors.New("x")}, want: waiting},
		{name: "first deploy still runs", dismantled: true, actual: Actual{Report: Report{Epoq: older, State: InProgress}}, want: waiting},
		{name: "claimed", dismantled: true, actual: Actual{Report: claim}, want: "in progress/: Deleting: Deleting VMs"},
		{name: "failed", dismantled: true, actual: Actual{HasManifest: true, Report: Report{Epoq: desired, State: Failed, Reason: "disk busy"}}, want: "failed/reported: The deletion failed: disk busy"},
		{name: "never disabled", late: true, want: "failed/timed out: Timed out after 30m0s: the deployment was never disabled"},
		{name: "never deleted", dismantled: true, late: true, actual: Actual{HasManifest: true}, want: "failed/timed out: Timed out after 30m0s: no pipeline deleted"},
	} {
		p.check(t, func(goal Goal, now time.Time) Status { return OfDelete(goal, p.dismantled, p.kept, p.actual, now) })
	}
}

func TestAPipelinesTextIsOneShortLine(t *testing.T) {
	for text, want := range map[string]string{
		"\tdisk \r\nfull\x1b[31m\u202e!\n": "disk full !",
		strings.Repeat("é", 300):           strings.Repeat("é", 300),
		strings.Repeat("é", 301):           strings.Repeat("é", 299) + "…",
	} {
		if got := OneLine(text); got != want {
			t.Errorf("OneLine(%q) = %q, want %q", text, got, want)
		}
	}
}
