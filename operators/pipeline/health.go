package pipeline

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/operators/health"
)

// Watcher returns this worker's part in its director's health checks, which gives way to the
// worker's deploys and deletes. It needs a director, but not that Run runs: another CI may deploy.
func (p *Pipeline) Watcher(interval time.Duration) *health.Watcher {
	return health.NewWatcher(p.checks, interval, p.busy.Load)
}

// hasTenantsWork reports whether a deploy or a delete is under way, or waits for no more than its turn.
func (s *schedule) hasTenantsWork() bool {
	return slices.ContainsFunc(s.queue, func(t *queuedJob) bool { return !t.id.IsRun() && (t.running || t.trouble == nil) })
}
