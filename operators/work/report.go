package work

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
)

// An Entry is a report, with what is committed beside it.
type Entry struct {
	completion.Report

	// Manifest is the one that a deploy's result has deployed or tried, if it is known.
	Manifest []byte
	// Applied is the director's manifest, if that is news to git.
	Applied []byte
	// Superseding is the director's manifest, if it has a later epoq than the result.
	Superseding []byte

	// ExitCode and Output are a run's.
	ExitCode *int
	Output   string
	// Renews says that the entry only keeps up the claim of a transfer.
	Renews bool
}

// verb starts the message of the entry's commit.
func (e Entry) verb() string {
	if e.State != completion.InProgress {
		return "Report " + string(e.State)
	}
	if e.Task == 0 && !e.Renews {
		return "Claim"
	}
	return "Note progress of"
}

// dated returns the report as it is written. A result has no claim and no stage.
func (e Entry) dated(now time.Time) completion.Report {
	report := e.Report
	report.At = now.UTC().Truncate(time.Millisecond)
	if report.State != completion.InProgress {
		report.Claim, report.Stage = "", ""
	}
	return report
}

// Change returns the commit of an entry. A file of a newer epoq stays as it is.
func (i Instance) Change(e Entry, now time.Time) (gitstore.Change, error) {
	report := e.dated(now)
	report.FailedTask = 0
	if report.State != completion.Succeeded {
		report.FailedTask = i.FailedTask()
	}
	data, err := report.Encode()
	if err != nil {
		return gitstore.Change{}, err
	}
	change := gitstore.Change{Message: fmt.Sprintf("%s %s of %s at epoq %s", e.verb(), e.Action, i.Deployment(), e.Epoq)}
	change.Write(i.Paths.Report, data, 0o644)
	switch e.State {
	case completion.Failed:
		i.addFailure(&change, e)
	case completion.Succeeded:
		i.addSuccess(&change, e)
	}
	if e.Applied != nil && !i.Actual.OnDirector().Supersedes(MarkerOf(e.Applied).Epoq) {
		change.Write(i.Paths.Applied, e.Applied, 0o644)
	}
	if len(e.Superseding) > 0 && !i.Actual.Deployed.Supersedes(e.Epoq) {
		change.Write(i.Paths.Manifest, e.Superseding, 0o644)
	}
	return change, nil
}

// addFailure gives every failed deploy a failure file. It may have left machines, and
// the broker takes a deployment with no file and no claim for deleted.
func (i Instance) addFailure(change *gitstore.Change, e Entry) {
	if e.Action != completion.Deploy || i.Actual.Failed.Supersedes(e.Epoq) {
		return
	}
	if e.Manifest == nil {
		e.Manifest = Placeholder(i.Record, e.Epoq)
	}
	change.Write(i.Paths.Failure, e.Manifest, 0o644)
}

func (i Instance) addSuccess(change *gitstore.Change, e Entry) {
	if !i.Actual.Failed.Supersedes(e.Epoq) {
		change.Remove(i.Paths.Failure)
	}
	if !i.Actual.Applied.Supersedes(e.Epoq) {
		change.Remove(i.Paths.Applied)
	}
	if i.Actual.Deployed.Supersedes(e.Epoq) {
		return
	}
	if e.Action == completion.Deploy {
		change.Write(i.Paths.Manifest, e.Manifest, 0o644)
	} else {
		change.Remove(i.Paths.Manifest)
	}
}

// Claimed reports whether a report is an open claim of a built-in pipeline. Such a
// claim is always seen through to a result, whatever has been asked since.
func Claimed(report completion.Report) bool {
	return report.State == completion.InProgress && report.Claim != ""
}

// FirstClaim returns the claim with which work on g starts after a report. Attempts are
// counted through the whole of a goal, so that no context id comes twice.
func FirstClaim(before completion.Report, g Goal) completion.Report {
	claim := completion.Report{Epoq: g.Epoq, Action: g.Action, Attempt: 1, Director: before.Director}
	if GoalOf(before) != g {
		return claim
	}
	claim.Attempt = before.Attempt + 1
	if before.Step == completion.DeleteStep { // errands that have passed would fail on what a failed delete has left
		claim.Step = completion.DeleteStep
	}
	return claim
}

const contextPrefix = "epoq-"

// IsOurs reports whether a task's context id is one of ContextID's.
func IsOurs(contextID string) bool { return strings.HasPrefix(contextID, contextPrefix) }

// ContextID labels the one task that a claim allows. It is the same for a claim
// that another worker has taken over, and fits the director's 64 characters.
func ContextID(deployment string, claim completion.Report) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %s %s %d %q %s", deployment, claim.Epoq, claim.Action, claim.Attempt, claim.Step, claim.Digest))
	return fmt.Sprintf("%s%x", contextPrefix, sum[:20])
}

// SameReport reports whether a and b differ in nothing but progress.
func SameReport(a, b completion.Report) bool {
	a.At, a.Stage, a.Task, a.GitDelay, a.FailedTask = b.At, b.Stage, b.Task, b.GitDelay, b.FailedTask
	return a == b
}

// Summary is a subject's failed report in one line, for an operator.
func Summary(s Subject) string {
	report := s.Report()
	text := cmp.Or(report.Reason, "no reason was given.")
	if report.Task != 0 {
		text += fmt.Sprintf(" Task %d:", report.Task)
	}
	first, _, _ := strings.Cut(report.Detail, "\n")
	return Clip(Redact(s, strings.TrimSuffix(strings.TrimSpace(text+" "+first), ":")), 1000)
}

// ExitReason is what a tenant is told of an errand's exit code.
func ExitReason(errand string, code int) string {
	return fmt.Sprintf("the errand %s exited with code %d.", errand, code)
}
