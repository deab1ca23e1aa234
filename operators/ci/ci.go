// Package ci gives another CI the pieces of a pipeline: the work that is pending,
// an instance's manifest, and a way to report. docs/reference/ci-contract.md describes them.
package ci

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/repos"
)

// Commands are `epoq pending`, `render` and `report`. Each reads git afresh.
type Commands struct {
	source *work.Source
	checks *checks.Checker
	// Sign, unless it is nil, makes the commit of a report on an instance name who has sent it.
	Sign func(ctx context.Context, id string, change gitstore.Change) gitstore.Change
}

// New returns the commands on a Checker's repositories. Its Director may be nil.
func New(checker *checks.Checker) *Commands {
	return &Commands{source: checker.Source, checks: checker}
}

// commit is Stores.UpdateSecrets, for a report on an instance.
func (c *Commands) commit(ctx context.Context, id string, since time.Time, decide func(repos.View) (gitstore.Change, error)) error {
	return c.source.Stores.UpdateSecrets(ctx, since, func(v repos.View) (gitstore.Change, error) {
		change, err := decide(v)
		if c.Sign != nil && change.Message != "" {
			change = c.Sign(ctx, id, change)
		}
		return change, err
	})
}

func (c *Commands) instance(ctx context.Context, id string, since time.Time) (work.Instance, error) {
	v, err := c.source.Stores.AsOf(ctx, since)
	if err != nil {
		return work.Instance{}, err
	}
	return c.source.Instance(v, id)
}
