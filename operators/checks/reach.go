package checks

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// credHubSkew is how far CredHub's clock may be ahead of the director's.
const credHubSkew = 10 * time.Minute

// Reach returns a function that tells how far a deployment's machines have got a
// version of a variable that was made at a time, and has been read since the last
// good deploy. It goes by the director's tasks, and returns "" if none accounts for it.
func Reach(client *director.Client) func(ctx context.Context, deployment string, made time.Time) (completion.Extent, error) {
	return func(ctx context.Context, deployment string, made time.Time) (completion.Extent, error) {
		tasks, err := client.DeploysSince(ctx, deployment, made.Add(-credHubSkew))
		if err != nil {
			return "", err
		}
		var later completion.Extent // of the tasks after the one in hand
		for _, task := range slices.Backward(tasks) {
			if task.DryRun() {
				later = completion.Unchanged
				continue
			}
			progress, err := client.Follow(task.ID).Poll(ctx)
			if errors.Is(err, director.ErrNotFound) { // pruned meanwhile
				return completion.Partial, nil
			}
			if err != nil {
				return "", err
			}
			var settled bool
			if later, settled = reachWith(progress, later); settled {
				break
			}
		}
		return later, nil
	}
}

// reachWith adds a deploy to the reach of those after it. settled says that earlier ones do not matter.
func reachWith(p director.Progress, later completion.Extent) (_ completion.Extent, settled bool) {
	ours := work.IsOurs(p.ContextID)
	updatedAll := p.State == director.Done || failedInScripts(p)
	switch {
	case p.State != director.Done && !p.Changing:
		return completion.Unchanged, false
	case p.SkippedIgnored:
		return completion.Partial, true
	case ours && later == "" && updatedAll:
		return completion.Applied, true
	case p.State == director.Done:
		return later, ours // one by hand may be a restart, which gives no machine a new version
	}
	return completion.Partial, true
}
