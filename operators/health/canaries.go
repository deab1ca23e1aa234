package health

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/templates/repos"
)

const (
	// holdersLead is how long the other replicas leave a canary to the holder of the round, which may be gone.
	holdersLead = 10 * time.Second
	// canaryRetry is the wait after a look at one has failed, in ticks.
	canaryRetry = 5
)

// canaries is what a watcher remembers of those that rollouts wait for.
type canaries struct {
	nextSearch time.Time
	// awaited is since when git has shown any.
	awaited time.Time
}

// lookAtCanaries looks at those that a rollout waits to have seen, and commits that even if nothing has changed.
func (w *Watcher) lookAtCanaries(ctx context.Context, v repos.View, holdsRound bool) error {
	now := w.now()
	if now.Before(w.canaries.nextSearch) && !w.isInFuture(w.canaries.nextSearch) {
		return nil
	}
	w.canaries.nextSearch = now.Add(w.tick())
	awaited := w.awaitedCanaries(v, now)
	if len(awaited) == 0 {
		w.canaries.awaited = time.Time{}
		return nil
	}
	if w.canaries.awaited.IsZero() {
		w.canaries.awaited = now
	}
	if !holdsRound && now.Sub(w.canaries.awaited) < min(holdersLead, w.interval) {
		return nil
	}
	for _, s := range awaited {
		look, err := w.see(ctx, v, s)
		if err != nil { // the round says why, and must go on meanwhile
			w.canaries.nextSearch = w.now().Add(canaryRetry * w.tick())
			continue
		}
		w.news[s.deployment] = look
	}
	return w.commitNews(ctx)
}

func (w *Watcher) awaitedCanaries(v repos.View, now time.Time) (awaited []subject) {
	rollouts, _ := w.source.Reader.Rollouts(v.Templates) // one that cannot be read does not advance
	for _, r := range rollouts {
		ids, since := r.CanariesToSee()
		if now.Before(since) {
			continue
		}
		for _, id := range ids {
			i, err := w.source.Instance(v, id)
			if err != nil { // it is another director's, or doctor names it
				continue
			}
			if sightings := w.source.Reader.Sightings(v.Secrets, i.Record); sightings != nil && !sightings.SeenSince(since) {
				awaited = append(awaited, subject{id, i.Deployment()})
			}
		}
	}
	return awaited
}
