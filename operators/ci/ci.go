// Package ci gives another CI the pieces of a pipeline: the work that is pending,
// an instance's manifest, and a way to report. docs/ci-contract.md describes them.
package ci

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/work"
)

// Commands are `epoq pending`, `render` and `report`. Each reads git afresh.
type Commands struct {
	source *work.Source
	checks *checks.Checker
}

// New returns the commands on a Checker's repositories. Its Director may be nil.
func New(checker *checks.Checker) *Commands { return &Commands{checker.Source, checker} }

func (c *Commands) instance(ctx context.Context, id string, since time.Time) (work.Instance, error) {
	v, err := c.source.Stores.AsOf(ctx, since)
	if err != nil {
		return work.Instance{}, err
	}
	return c.source.Instance(v, id)
}
