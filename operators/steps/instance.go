package steps

import (
	"context"
	"io/fs"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/operators/work"
)

// onInstance is what the steps of deploys and deletes share.
type onInstance struct {
	*Runner
	i work.Instance
}

// inspect reads the deployment, and notes its manifest if that is the instance's own.
func (s onInstance) inspect(ctx context.Context, claim completion.Report) (checks.Inspection, error) {
	found, err := s.checks.Inspect(ctx, s.i, work.GoalOf(claim))
	if err == nil && !found.Refusal.Fails() {
		s.noteApplied(ctx, claim, found.Manifest)
	}
	return found, err
}

// noteApplied keeps the director's manifest for the job's next commit, if that is
// news to git. A change by hand is not noted: it would pass for ours from then on.
func (s onInstance) noteApplied(ctx context.Context, claim completion.Report, manifest []byte) {
	marker, known := work.MarkerOf(manifest), s.i.Actual.OnDirector()
	if marker.Epoq.IsZero() || marker.Foreign(s.i.Record) != "" {
		return
	}
	// Our copy is the better one: a restart rewrites the director's, with variables resolved.
	var ours []byte
	switch marker.Epoq {
	case claim.Epoq:
		ours = s.Tried(s.i, claim)
	case s.i.Actual.Failed:
		ours, _ = fs.ReadFile(s.i.Secrets, s.i.Paths.Failure) // its marker has been read
	}
	if marker.Epoq.Supersedes(known) {
		s.Applied = ours
		if ours == nil || completion.IsPlaceholder(ours) {
			s.Applied = s.source.Committable(ctx, s.i, manifest)
		}
		return
	}
	deployedAgain := known == claim.Epoq && marker.Epoq == known // as for an edit of a linked model
	if !deployedAgain || ours == nil {
		return
	}
	if len(manifests.Drift(ours, manifest)) == 0 {
		s.Applied = ours
	}
}

func (s onInstance) stillAsked(claim completion.Report) bool {
	return s.i.Asked(s.source.Now()) == work.GoalOf(claim)
}

// taskFailed judges a task that has ended in any state but done.
func (s onInstance) taskFailed(claim completion.Report, progress director.Progress, missing []string) Verdict {
	neverStarted := progress.State == director.TimedOut && progress.Stage == ""
	stopped := progress.State == director.Cancelled || neverStarted
	if stopped && !s.stillAsked(claim) {
		return Failed(claim, Withdrawn(claim.Action))
	}
	return Failed(claim, taskFailure(progress, missing))
}

// passed goes on to the next step. After the last, it gives the result as the director shows it.
func (s onInstance) passed(ctx context.Context, claim completion.Report) (Verdict, error) {
	if next := work.StepAfter(s.i, claim.Action, claim.Step); !next.IsZero() {
		claim.Step = next
		return verdict(Continue, claim), nil
	}
	held, absent, err := s.checks.Manifest(ctx, s.i.Deployment())
	if err != nil {
		return Verdict{}, err
	}
	if f := checks.Refuse(held, s.i.Record, claim.Epoq); f.Fails() {
		return Failed(claim, f), nil
	}
	if claim.Action == completion.Delete {
		return confirmDelete(claim, absent), nil
	}
	return s.confirmDeploy(ctx, claim, held, absent), nil
}
