package steps

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// resultPatience is how long past its deadline a run waits for a result that cannot be read.
const resultPatience = 30 * time.Second

// A run is an errand that a tenant, an operator or a schedule has asked for.
type run struct {
	*Runner
	run work.Run
}

func (s run) Prepare(ctx context.Context, claim completion.Report) (Verdict, error) {
	if f, err := s.checks.BeforeRun(ctx, s.run); err != nil || f.Fails() {
		return Failed(claim, f), err
	}
	return verdict(Continue, claim), nil
}

func (s run) Submit(ctx context.Context, claim completion.Report, contextID string) (int, error) {
	return s.director.RunErrand(ctx, contextID, s.run.Deployment(), claim.Step.Name)
}

func (s run) Judge(ctx context.Context, claim completion.Report, progress director.Progress) (Verdict, error) {
	if progress.State == director.Cancelled && s.run.Unwanted(claim, s.source.Now()) {
		return Failed(claim, Withdrawn(claim.Action)), nil
	}
	if progress.State != director.Done {
		return Failed(claim, taskFailure(progress, nil)), nil
	}
	results, err := s.errandResults(ctx, s.run, claim.Task)
	if err != nil && s.source.Now().Sub(s.run.Deadline) > resultPatience {
		return Failed(claim, checks.Failure{Reason: "the errand ran, but its result cannot be read." + checks.AskOperator, Detail: err.Error()}), nil
	}
	if err != nil {
		return Verdict{}, err
	}
	v := verdict(Succeed, claim)
	if f := errandFailure(s.run.Errand, progress, results); f.Fails() {
		f.Output = "" // the entry has it
		v = Failed(claim, f)
	}
	v.Entry.ExitCode, v.Entry.Output = outcomeOf(results)
	return v, nil
}

// outcomeOf returns the first exit code that is not 0, and the output.
func outcomeOf(results []director.ErrandResult) (exitCode *int, output string) {
	var text strings.Builder
	for _, r := range results {
		if exitCode == nil || *exitCode == 0 {
			exitCode = &r.ExitCode
		}
		if len(results) > 1 {
			fmt.Fprintf(&text, "[%s]\n", r.Instance)
		}
		for _, stream := range []string{r.Stdout, r.Stderr} {
			if stream != "" {
				fmt.Fprintln(&text, strings.TrimSuffix(stream, "\n"))
			}
		}
	}
	return exitCode, text.String()
}
