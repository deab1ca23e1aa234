package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// secrets asks the director for its manifest, which after a restore of both repositories git cannot show.
func (r *Runner) secrets(ctx context.Context, s work.Subject) (*record.Redaction, error) {
	held, _, err := r.checks.Manifest(ctx, s.Deployment())
	if err != nil {
		return nil, err
	}
	return r.source.SecretsOf(ctx, s, held)
}

// Quotable returns the director's text about a task as it may be kept. A request that it refuses has the task 0.
func (r *Runner) Quotable(ctx context.Context, s work.Subject, task int, text string) string {
	secrets, err := r.secrets(ctx, s)
	if err == nil {
		return secrets.Apply(text)
	}
	if task == 0 {
		return r.source.LeftOut(s, err, "The director's own log has it.")
	}
	return r.source.LeftOut(s, err, fmt.Sprintf("An operator can read it with `bosh task %d`.", task))
}

// errandResults returns the results of a task. They are redacted before anything cuts them.
func (r *Runner) errandResults(ctx context.Context, s work.Subject, task int) ([]director.ErrandResult, error) {
	results, err := r.director.ErrandResults(ctx, task)
	if err != nil || !slices.ContainsFunc(results, func(e director.ErrandResult) bool { return e.Stdout+e.Stderr != "" }) {
		return results, err
	}
	secrets, err := r.secrets(ctx, s)
	if err != nil {
		notice := r.source.LeftOut(s, err, fmt.Sprintf("An operator can read it with `bosh task %d --result`.", task))
		for n := range results {
			results[n].Stdout, results[n].Stderr = notice, ""
		}
		return results, nil
	}
	for n, e := range results {
		results[n].Stdout, results[n].Stderr = secrets.Apply(e.Stdout), secrets.Apply(e.Stderr)
	}
	return results, nil
}
