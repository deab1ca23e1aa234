package completion

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// A State is how far an operation has come, in the words of the OSB API.
type State string

// The states.
const (
	InProgress State = "in progress"
	Succeeded  State = "succeeded"
	Failed     State = "failed"
)

// A Cause says why an operation counts as failed.
type Cause string

// The causes.
const (
	Superseded Cause = "superseded" // another state, no older, is deployed
	Reported   Cause = "reported"   // the pipeline said so
	TimedOut   Cause = "timed out"
)

// A Status is the answer to a poll.
type Status struct {
	State State
	Cause Cause // set when State is Failed
	// Description is for the tenant: the stage, or the reason for a failure.
	Description string
}

// Actual is what the secrets repository shows of one deployment.
type Actual struct {
	Enabled     bool // enable-deployment.yml is there
	HasManifest bool
	Deployed    Epoq // in the manifest's marker
	HasFailure  bool
	Failed      Epoq   // in the failure file's marker
	Applied     Epoq   // in the marker of a manifest that the director saved for a deploy that failed
	Report      Report // zero when there is none
	// Unreadable is set when one of the files is there but makes no sense.
	// Such a file proves nothing, so the fields it would fill are zero.
	Unreadable error
}

// Present reports whether anything suggests that the deployment exists.
func (a Actual) Present() bool {
	return a.HasManifest || a.HasFailure || a.Report.State == InProgress || a.Unreadable != nil
}

// A Goal is what one operation waits for.
type Goal struct {
	Epoq     Epoq
	Started  time.Time
	Deadline time.Time
	// WasDeployed says that a delete needs its report. Missing files prove nothing, since a restore takes them too.
	WasDeployed bool
	// Nested is set while the broker inside the deployment has its part to do.
	Nested bool
}

// OfDeploy judges a create or an update. recorded says that its success is on
// record. now must not be later than the time at which actual was read, or an
// operation could be timed out blind.
func OfDeploy(goal Goal, recorded bool, actual Actual, now time.Time) Status {
	arrived := actual.Deployed == goal.Epoq
	switch {
	case actual.OnDirector().Supersedes(goal.Epoq):
		return Status{Failed, Superseded, fmt.Sprintf("Superseded: epoq %s is deployed in place of %s. The next update starts from what is deployed.", actual.OnDirector(), goal.Epoq)}
	case recorded, arrived && !goal.Nested:
		return Status{State: Succeeded, Description: "The instance is ready."}
	case arrived:
		return goal.waiting(now, "Deployed; waiting for the instance's own broker.", "it was deployed, but the instance's own broker never accepted it")
	case actual.Failed == goal.Epoq, actual.Report.Says(goal.Epoq, Failed):
		return goal.reported("The deployment failed", actual.Report)
	case actual.Report.Says(goal.Epoq, InProgress):
		return goal.waiting(now, staged("Deploying", actual.Report), "the pipeline started the deployment but never finished it")
	case !actual.Enabled:
		return goal.waiting(now, "Enabling the deployment.", "the deployment was never enabled")
	}
	return goal.waiting(now, "Waiting for the pipeline to deploy.", "no pipeline reported a deployment")
}

// OfDelete judges a delete whose outcome is not on record. dismantled says that
// the deployment is disabled and its templates are gone; kept, that the delete
// does not wait for the deployment itself to go. now is as for OfDeploy.
func OfDelete(goal Goal, dismantled, kept bool, actual Actual, now time.Time) Status {
	leftNothing := !goal.WasDeployed && !actual.Enabled && !actual.Present()
	switch {
	case dismantled && (kept || leftNothing):
		return Status{State: Succeeded, Description: "The instance is deleted."}
	case actual.Report.Says(goal.Epoq, Failed):
		return goal.reported("The deletion failed", actual.Report)
	case !dismantled && goal.Nested:
		return goal.waiting(now, "Waiting for the instance's own broker to let it go.", "the deployment was never disabled")
	case !dismantled:
		return goal.waiting(now, "Disabling the deployment.", "the deployment was never disabled")
	case actual.Report.Says(goal.Epoq, InProgress):
		return goal.waiting(now, staged("Deleting", actual.Report), "the pipeline started to delete the deployment but never finished")
	}
	return goal.waiting(now, "Waiting for the pipeline to delete the deployment.", "no pipeline deleted the deployment")
}

func (g Goal) waiting(now time.Time, stage, missed string) Status {
	if now.After(g.Deadline) {
		return Status{Failed, TimedOut, fmt.Sprintf("Timed out after %s: %s.", g.Deadline.Sub(g.Started).Round(time.Millisecond), missed)}
	}
	return Status{State: InProgress, Description: stage}
}

func (g Goal) reported(what string, report Report) Status {
	reason := ""
	if report.Says(g.Epoq, Failed) {
		reason = OneLine(report.Reason)
	}
	return Status{Failed, Reported, what + ": " + cmp.Or(reason, "the service's operator can find the reason in the pipeline's log.")}
}

func staged(verb string, report Report) string {
	if stage := OneLine(report.Stage); stage != "" {
		return verb + ": " + stage
	}
	return verb + "."
}

// OneLine makes another program's text short, and fit for a tenant's terminal.
func OneLine(text string) string {
	const limit = 300
	words := strings.FieldsFunc(WithoutColours(text), func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > limit {
		return string(line[:limit-1]) + "…"
	}
	return string(line)
}

var colourCodes = regexp.MustCompile(`\x1b(\[[0-9;:]*[mK]|\(B)`)

// WithoutColours returns what a program has printed, without the codes that colour it on a terminal.
func WithoutColours(text string) string { return colourCodes.ReplaceAllString(text, "") }
