package checks

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/work"
)

// InFlight reports whether git shows work on an instance that has no result yet.
func (c *Checker) InFlight(i work.Instance) bool { return inFlight(i, c.Source.Now()) }

// AtRest compares the manifest of a deployed instance, on which no task runs, with git's. It returns
// drift, a missing deployment, or that the director or its deployment is not the instance's.
func (c *Checker) AtRest(ctx context.Context, i work.Instance) (Failure, error) {
	held, _, err := c.Manifest(ctx, i.Deployment())
	if err != nil {
		return Failure{}, err
	}
	if inGit, err := fs.ReadFile(i.Secrets, i.Paths.Held(i.Actual)); err == nil && bytes.Equal(inGit, held) {
		return Failure{}, nil
	}
	info, err := c.Director.Info(ctx)
	if err != nil {
		return Failure{}, err
	}
	if len(held) == 0 {
		return cmp.Or(otherDirector(i, info.UUID), missing(i, completion.Deploy)), nil
	}
	return cmp.Or(otherDirector(i, info.UUID), foreign(work.MarkerOf(held).Foreign(i.Record)), drifted(i, held, nil)), nil
}
