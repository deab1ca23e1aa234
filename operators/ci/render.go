package ci

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/work"
)

// Render returns an instance's manifest, exactly as it would be posted to the director.
func (c *Commands) Render(ctx context.Context, id string) ([]byte, error) {
	return c.render(ctx, id, func(work.Instance, []byte) (checks.Failure, error) { return checks.Failure{}, nil })
}

// RenderOver is Render, and fails if the result must not be deployed over the
// director's manifest. That is empty if the director has none.
func (c *Commands) RenderOver(ctx context.Context, id string, held []byte) ([]byte, error) {
	if held = normalized(held); len(bytes.TrimSpace(held)) == 0 {
		held = nil
	}
	return c.render(ctx, id, func(i work.Instance, next []byte) (checks.Failure, error) {
		return c.checks.DeployOver(ctx, i, held, next)
	})
}

// RenderGuarded is Render for a CI that does not show the director's manifest. It
// judges the result by the last manifest that git has.
func (c *Commands) RenderGuarded(ctx context.Context, id string) ([]byte, error) {
	return c.render(ctx, id, func(i work.Instance, next []byte) (checks.Failure, error) {
		return c.checks.DeployOverGit(ctx, i, next)
	})
}

func (c *Commands) render(ctx context.Context, id string, check func(work.Instance, []byte) (checks.Failure, error)) ([]byte, error) {
	i, err := c.instance(ctx, id, time.Now())
	if err != nil {
		return nil, err
	}
	if i.Record.Hosted() {
		return nil, fmt.Errorf("instance %s has no manifest: it lives on its parent's deployment", id)
	}
	if i.Record.Deletion.Dismantled {
		return nil, fmt.Errorf("instance %s has no templates to render: a delete has removed them", id)
	}
	manifest, err := c.source.Render(i)
	if err != nil {
		return nil, fmt.Errorf("rendering %s: %w", i.Deployment(), err)
	}
	f, err := check(i, manifest)
	if err != nil {
		return nil, err
	}
	if f.Fails() {
		return nil, fmt.Errorf("%s must not be deployed. %s", i.Deployment(), c.checks.Explain(i, f))
	}
	return manifest, nil
}

// normalized undoes what an editor or shell on Windows does to a file.
func normalized(manifest []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(manifest, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
}
