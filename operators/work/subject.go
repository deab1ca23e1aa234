package work

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// An ID names a Subject.
type ID struct {
	Instance string
	Run      completion.Epoq // zero for the instance itself
}

// IsRun reports whether the subject is one of the instance's runs.
func (id ID) IsRun() bool { return !id.Run.IsZero() }

// A Subject is what one report is about, as one view shows it: an Instance or a Run.
type Subject interface {
	Deployment() string
	Report() completion.Report
	// Asked returns what the repositories ask of a pipeline, done or not.
	Asked(now time.Time) Goal
	// Steps lists the work of an action. Uploads are not in it: they come before a deploy as they are needed.
	Steps(action completion.Action) []completion.Step
	// Unwanted reports whether the running task of a claim should be cancelled.
	Unwanted(claim completion.Report, now time.Time) bool
	// UsualSilence is how long a task may show no progress though all is well.
	UsualSilence() time.Duration
	// OutOfTime reports whether the latest request has no outcome, and is past its deadline.
	OutOfTime(now time.Time) bool
	// Change returns the commit of an entry.
	Change(e Entry, now time.Time) (gitstore.Change, error)
	// Prunable reports whether the deployment is gone, and nobody reads the report any more.
	Prunable() bool
	// Prune returns the commit that removes a prunable report.
	Prune() gitstore.Change

	// values returns the record by which its secrets are looked for.
	values() *record.Record
}

// A Goal is an action at an epoq, or a run by its id. The zero Goal is none.
type Goal struct {
	Action completion.Action
	Epoq   completion.Epoq
}

// IsZero reports whether g is no goal.
func (g Goal) IsZero() bool { return g == Goal{} }

// GoalOf returns what a report is about.
func GoalOf(report completion.Report) Goal { return Goal{report.Action, report.Epoq} }

// StepAfter returns the step of an action that follows done, or the zero step after the last.
// If done is zero, that is the first.
func StepAfter(s Subject, action completion.Action, done completion.Step) completion.Step {
	steps := s.Steps(action)
	next := slices.Index(steps, done) + 1
	if next == len(steps) {
		return completion.Step{}
	}
	return steps[next]
}

func errandSteps(kind completion.TaskKind, errands ...string) (steps []completion.Step) {
	for n, errand := range errands {
		steps = append(steps, completion.Step{Kind: kind, Number: n + 1, Name: errand})
	}
	return steps
}
