package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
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
func (p *Pipeline) ClaimRun(ctx context.Context, id string, runID completion.Epoq) error {
	claim := completion.Report{Epoq: runID, Action: completion.Run, State: completion.InProgress}
	// The token tells this claim, after a lost reply, from a rival's.
	claim.Detail = "Claimed by another CI under " + rand.Text()
	return p.updateRun(ctx, subject{id, runID}, func(i instance) (gitstore.Change, error) {
		switch report := i.actual.Report; {
		case report.State == completion.InProgress && report.Detail == claim.Detail:
			return gitstore.Change{}, nil
		case report.State != "":
			return gitstore.Change{}, fmt.Errorf("do not run it: its state is already %q", report.State)
		case !i.run.Withdrawn.IsZero():
			return gitstore.Change{}, fmt.Errorf("do not run it: its state is already %q", completion.Cancelled)
		case i.asked(p.now()) != goalOf(claim):
			return gitstore.Change{}, errors.New("do not run it: it has timed out")
		}
		claim.Stage = "running the errand " + i.run.Errand
		return reportChange(i, claim, p.now())
	})
}

// ReportRun commits the outcome of a run, claimed or not. Repeating it changes
// nothing. A run that was cancelled, or has another result, is an error.
func (p *Pipeline) ReportRun(ctx context.Context, id string, runID completion.Epoq, outcome RunOutcome) error {
	if (outcome.ExitCode == nil) == (strings.TrimSpace(outcome.Failed) == "") {
		return errors.New("a run's report needs either an exit code or a reason for failure")
	}
	seen, err := p.load(ctx, subject{id, runID}, time.Now())
	if err != nil {
		return fmt.Errorf("run %s of instance %q: %w", runID, id, err)
	}
	reason, output := p.reasonOf(ctx, seen, outcome.Failed), p.reported(ctx, seen, outcome.Output)
	return p.updateRun(ctx, subject{id, runID}, func(i instance) (gitstore.Change, error) {
		result := completion.Report{Epoq: runID, Action: completion.Run, State: completion.Failed, Reason: reason}
		if code := outcome.ExitCode; code != nil && *code == 0 {
			result.State = completion.Succeeded
		} else if code != nil {
			result.Reason = exitReason(i.run.Errand, *code)
		}
		switch before := i.run.report; {
		case before.State == result.State && before.Reason == result.Reason:
			return gitstore.Change{}, nil
		case before.State == "" && !i.run.Withdrawn.IsZero():
			return gitstore.Change{}, fmt.Errorf("nothing was written: its state is already %q", completion.Cancelled)
		case before.Final():
			return gitstore.Change{}, fmt.Errorf("nothing was written: its state is already %q", before.State)
		}
		i.run.report.ExitCode, i.run.report.Output = outcome.ExitCode, endOf(output)
		return reportChange(i, result, p.now())
	})
}

func (p *Pipeline) updateRun(ctx context.Context, s subject, decide func(instance) (gitstore.Change, error)) error {
	err := errUnknownRun
	if s.isRun() {
		err = p.update(ctx, s, time.Now(), decide)
	}
	if err != nil {
		return fmt.Errorf("run %s of instance %q: %w", s.runID, s.id, err)
	}
	return nil
}
