package ci

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/repos"
)

// A RunOutcome is what another CI made of a run. It has an ExitCode or Failed.
type RunOutcome struct {
	// ExitCode is the errand's; 0 is success.
	ExitCode *int
	// Failed is why the errand did not run to its end. The tenant sees it.
	Failed string
	// Output is what the errand printed. Only its end is kept.
	Output string
}

// ClaimRun commits another CI's claim on a run. It succeeds for one caller only,
// who may then run the errand once, and the run can no longer be cancelled.
func (c *Commands) ClaimRun(ctx context.Context, id string, runID completion.Epoq) error {
	claim := completion.Report{Epoq: runID, Action: completion.Run, State: completion.InProgress}
	// The token tells this claim, after a lost reply, from a rival's.
	claim.Detail = "Claimed by another CI under " + rand.Text()
	return c.updateRun(ctx, work.ID{Instance: id, Run: runID}, func(r work.Run) (gitstore.Change, error) {
		switch report := r.Report(); {
		case report.State == completion.InProgress && report.Detail == claim.Detail:
			return gitstore.Change{}, nil
		case report.State != "":
			return gitstore.Change{}, fmt.Errorf("do not run it: its state is already %q", report.State)
		case !r.Withdrawn.IsZero():
			return gitstore.Change{}, fmt.Errorf("do not run it: its state is already %q", completion.Cancelled)
		case r.Asked(c.source.Now()) != work.GoalOf(claim):
			return gitstore.Change{}, errors.New("do not run it: it has timed out")
		}
		claim.Stage = "running the errand " + r.Errand
		return r.Change(work.Entry{Report: claim}, c.source.Now())
	})
}

// ReportRun commits the outcome of a run, claimed or not. Repeating it changes
// nothing. A run that was cancelled, or has another result, is an error.
func (c *Commands) ReportRun(ctx context.Context, id string, runID completion.Epoq, outcome RunOutcome) error {
	if (outcome.ExitCode == nil) == (strings.TrimSpace(outcome.Failed) == "") {
		return errors.New("a run's report needs either an exit code or a reason for failure")
	}
	seen, err := c.source.Load(ctx, work.ID{Instance: id, Run: runID}, time.Now())
	if err != nil {
		return fmt.Errorf("run %s of instance %q: %w", runID, id, err)
	}
	reason, output := c.reasonOf(ctx, seen, outcome.Failed), c.source.Reported(ctx, seen, outcome.Output)
	return c.updateRun(ctx, work.ID{Instance: id, Run: runID}, func(r work.Run) (gitstore.Change, error) {
		result := completion.Report{Epoq: runID, Action: completion.Run, State: completion.Failed, Reason: reason}
		if code := outcome.ExitCode; code != nil && *code == 0 {
			result.State = completion.Succeeded
		} else if code != nil {
			result.Reason = work.ExitReason(r.Errand, *code)
		}
		switch before := r.Report(); {
		case before.State == result.State && before.Reason == result.Reason:
			return gitstore.Change{}, nil
		case before.State == "" && !r.Withdrawn.IsZero():
			return gitstore.Change{}, fmt.Errorf("nothing was written: its state is already %q", completion.Cancelled)
		case r.Ended():
			return gitstore.Change{}, fmt.Errorf("nothing was written: its state is already %q", before.State)
		}
		return r.Change(work.Entry{Report: result, ExitCode: outcome.ExitCode, Output: output}, c.source.Now())
	})
}

func (c *Commands) updateRun(ctx context.Context, id work.ID, decide func(work.Run) (gitstore.Change, error)) error {
	err := c.commit(ctx, id.Instance, time.Now(), func(v repos.View) (gitstore.Change, error) {
		r, err := c.source.Run(v, id)
		if err != nil {
			return gitstore.Change{}, err
		}
		if r.IsTransfer() {
			return gitstore.Change{}, fmt.Errorf("it is a %s, which only `epoq pipeline --only-backups` can do", r.Transfer.Kind)
		}
		return decide(r)
	})
	if err != nil {
		return fmt.Errorf("run %s of instance %q: %w", id.Run, id.Instance, err)
	}
	return nil
}
