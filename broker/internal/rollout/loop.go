package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// longestRetry is long, since a try at auto_upgrade renders the whole fleet.
const longestRetry = time.Minute

// idleLook is how often a rollout is judged while only time passes. One may wait for days.
const idleLook = 2 * time.Second

// A Controller starts, steers and advances rollouts.
type Controller struct {
	Fleet     *fleet.Fleet
	Instances *instances.Controller
}

// A backoff keeps a replica from repeating, and logging, what has just failed.
type backoff struct {
	problem   string
	tries     int
	notBefore time.Time
}

// Run advances the rollouts in git, until ctx ends.
func (c Controller) Run(ctx context.Context) {
	backoffs, queues := map[string]backoff{}, map[string]*queue{}
	var unreadable background.Unreadable
	var idle fleet.View // that of the last look, if it left nothing to do or to try again
	background.Watch(ctx, c.Fleet.Stores, nil, func() time.Duration {
		start := time.Now()
		v, err := c.Fleet.Cached() // the stores log why it fails
		if err != nil || v.View == idle.View && v.Now.Sub(idle.Now).Abs() < idleLook {
			return 0
		}
		due, problems := c.due(v, backoffs, queues)
		idle = fleet.View{}
		if len(due)+len(backoffs) == 0 {
			idle = v
		}
		unreadable.Log(c.Fleet.Log, problems)
		rest := background.Rest(start)
		for _, name := range slices.Sorted(maps.Keys(due)) {
			err := background.Recover(func() error { return due[name](ctx) })
			if err == nil || ctx.Err() != nil {
				delete(backoffs, name)
				continue
			}
			last := backoffs[name]
			if last.problem != err.Error() {
				c.Fleet.Log.Warn("a rollout cannot go on, and will be tried again", "service", name, "error", err)
			}
			backoffs[name] = backoff{err.Error(), last.tries + 1, c.Fleet.Now().Add(background.Backoff(last.tries+1, longestRetry))}
		}
		return rest
	})
}

// due returns, by service, the work that memory shows to be due, and
// what could not be read. A rollout that only waits costs git no request.
func (c Controller) due(v fleet.View, backoffs map[string]backoff, queues map[string]*queue) (map[string]func(context.Context) error, error) {
	due := map[string]func(context.Context) error{}
	records, unreadable := v.Reader.Rollouts(v.Templates)
	for _, r := range records {
		halted := r.State == record.RolloutStopped && len(r.InFlight) == 0
		if halted || !r.Ended.IsZero() || v.Now.Before(backoffs[r.Service].notBefore) {
			continue
		}
		q := cmp.Or(queues[r.Service], &queue{})
		queues[r.Service] = q
		var change gitstore.Change
		err := background.Recover(func() (err error) {
			change, _, err = c.nextCommit(v, r.Service, q, &secret.Sealer{}, 0)
			return err
		})
		if err != nil || change.Message != "" {
			due[r.Service] = func(ctx context.Context) error { return c.advance(ctx, r.Service, q) }
		}
	}
	if catalog, err := v.Catalog(); err == nil {
		for _, svc := range catalog.Services {
			if due[svc.Name] == nil && !v.Now.Before(backoffs[svc.Name].notBefore) && dueAutoUpgrade(v, svc) != nil {
				due[svc.Name] = func(ctx context.Context) error { return c.AutoUpgrade(ctx, svc.Name) }
			}
		}
	}
	return due, unreadable
}
