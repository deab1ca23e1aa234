// Package steps knows each kind of director task that the built-in pipeline runs: what is
// checked before it, how it is submitted, and what its end means. It commits nothing.
//
//	deploy:  pre_upgrade errands, uploads, the deploy, post_deploy errands
//	delete:  pre_delete errands, the delete
//	run:     one errand, or a Transfer, which is no task
package steps

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// A Step is one task on one subject. Its methods get the claim that allows the task.
type Step interface {
	// Prepare checks the director before the claim is made. To Continue is to make it.
	Prepare(ctx context.Context, claim completion.Report) (Verdict, error)
	// Submit starts the task, under a context id.
	Submit(ctx context.Context, claim completion.Report, contextID string) (task int, err error)
	// Judge looks at a task that has finished. To Continue is to prepare the next step.
	Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error)
}

// A Verdict says what is to be done next.
type Verdict struct {
	Next Move
	// Entry is the claim, with what the step has added to it.
	Entry work.Entry
	// Failure is set for Fail.
	Failure checks.Failure
}

// A Move is what a Verdict asks of the pipeline.
type Move int

// The moves.
const (
	Continue Move = iota // with the Entry's Step
	Succeed
	Fail
	Attach // claim the step and follow the task that the director already has, but submit none
	Recall // commit the Entry's Manifest as deployed, and start again
)

func verdict(next Move, claim completion.Report) Verdict {
	return Verdict{Next: next, Entry: work.Entry{Report: claim}}
}

// Failed is the verdict that a claim has failed.
func Failed(claim completion.Report, f checks.Failure) Verdict {
	return Verdict{Next: Fail, Entry: work.Entry{Report: claim}, Failure: f}
}

// A Runner runs the steps of one job, one after the other. Losing what it remembers costs only time.
type Runner struct {
	// What the steps have seen, and git has yet to hear: the director's manifest, and its disks.
	Applied []byte
	Disks   string

	source   *work.Source
	checks   *checks.Checker
	director *director.Client
	log      *slog.Logger
	backups  Backups

	posted   []byte           // the last manifest that it meant to deploy
	configs  director.Configs // those with which the deploy of a marker was found to change nothing
	uploads  *Uploads
	reserved artifact          // its entry in uploads
	uploaded []completion.Step // the uploads that it has seen done since the last result
}

// NewRunner returns the Runner of a job. All jobs of a worker share uploads.
func NewRunner(checker *checks.Checker, uploads *Uploads, backups Backups, log *slog.Logger) *Runner {
	return &Runner{source: checker.Source, checks: checker, director: checker.Director, log: log, uploads: uploads, backups: backups}
}

// Step returns the step that a claim on a subject names.
func (r *Runner) Step(s work.Subject, claim completion.Report) (Step, error) {
	i, isInstance := s.(work.Instance)
	if !isInstance {
		return run{r, s.(work.Run)}, nil
	}
	type task struct {
		action completion.Action
		kind   completion.TaskKind
	}
	on := onInstance{r, i}
	switch (task{claim.Action, claim.Step.Kind}) {
	case task{completion.Deploy, completion.PreUpgradeTask}:
		return preUpgrade{on}, nil
	case task{completion.Deploy, completion.UploadTask}:
		return upload{on}, nil
	case task{completion.Deploy, completion.DeployTask}:
		return deploy{on}, nil
	case task{completion.Deploy, completion.ErrandTask}:
		return postDeploy{on}, nil
	case task{completion.Delete, completion.ErrandTask}:
		return preDelete{on}, nil
	case task{completion.Delete, completion.DeleteTask}:
		return deletion{on}, nil
	}
	return nil, fmt.Errorf("the report claims the step %q of a %s, which this Epoq does not know: let the Epoq that wrote it finish, or remove the report", claim.Step, claim.Action)
}

// TaskOf looks for the task of a claim.
func (r *Runner) TaskOf(ctx context.Context, deployment string, claim completion.Report) (id int, exists bool, err error) {
	if claim.Step.Kind == completion.UploadTask {
		return r.uploadTask(ctx, claim)
	}
	tasks, err := r.director.Tasks(ctx, work.ContextID(deployment, claim))
	if len(tasks) == 0 {
		return 0, false, err
	}
	return tasks[0].ID, true, nil
}

// Tried returns the manifest of a claim, or nil if it is not to be had any more.
func (r *Runner) Tried(i work.Instance, claim completion.Report) []byte {
	if claim.Action != completion.Deploy {
		return nil
	}
	if r.posted != nil && work.DigestOf(r.posted, nil) == claim.Digest {
		return r.posted
	}
	if manifest, err := r.source.Render(i); work.DigestOf(manifest, err) == claim.Digest {
		return manifest
	}
	return nil
}
