package instances

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// slowDecision is how long a service's decision may hold up other writers.
const slowDecision = 100 * time.Millisecond

// rehearsalWait leaves a request that has waited for its turn the time to commit.
const rehearsalWait = 10 * time.Second

var errNoTurn = lifecycle.Refuse(lifecycle.Unavailable, "The service has too many requests under way. Try again shortly.")

// A pace is what is known of a service's decisions.
type pace struct {
	// turn is held through a rehearsal, which may take many times the size of the manifest.
	turn *semaphore.Weighted
	// quick and slow are the versions of the service file that are known to be so.
	quick, slow atomic.Pointer[service.Service]
}

// rehearse makes a request's decision outside any commit, where only its own service's requests wait
// for it, unless that service is known to be quick. What it renders is then cached for the real one.
// It returns secret.ErrPending, and the error of a slow model that cannot be used, which is not cached.
func (c *Controller) rehearse(ctx context.Context, req lifecycle.Request, sealer *secret.Sealer, lastTurn time.Time, decide Decider) error {
	v, err := c.Fleet.Cached()
	if err != nil {
		return nil // the commit reads git, or says why it cannot
	}
	catalog, _ := v.Catalog() // the commit reports the error, and refuses an unknown service
	svc := cmp.Or(catalog, &service.Catalog{}).ByID(req.ServiceID)
	if svc == nil {
		return nil
	}
	known, _ := c.paces.LoadOrStore(svc.Name, &pace{turn: semaphore.NewWeighted(1)})
	p := known.(*pace)
	if p.quick.Load() == svc {
		return nil
	}
	slow := p.slow.Load() == svc
	if slow {
		if v, err = c.Fleet.Fresh(ctx); err != nil {
			return err
		}
	}
	wait, cancel := context.WithDeadline(ctx, lastTurn)
	defer cancel()
	if !p.turn.TryAcquire(1) && p.turn.Acquire(wait, 1) != nil { // git or CredHub may have used up the time
		return errNoTurn
	}
	defer p.turn.Release(1)
	if p.quick.Load() == svc {
		return nil
	}
	start := time.Now()
	accepted, _, err := c.Decide(v.For(ctx), req.InstanceID, sealer, decide)
	switch {
	case time.Since(start) > slowDecision:
		p.slow.Store(svc)
	case accepted.Write == lifecycle.DesiredState && p.slow.Load() != svc:
		p.quick.Store(svc)
	}
	if errors.Is(err, secret.ErrPending) || slow && (errors.As(err, &lifecycle.SetupError{}) || lifecycle.Is(err, lifecycle.InvalidRequest)) {
		return err
	}
	return nil
}

// acceptChange is accept for a tenant's create or update.
func (c *Controller) acceptChange(ctx context.Context, req lifecycle.Request, decide Decider) (Accepted, error) {
	lastTurn := time.Now().Add(rehearsalWait)
	return c.acceptAfter(ctx, req.InstanceID, decide, func(ctx context.Context, sealer *secret.Sealer) error {
		return c.rehearse(ctx, req, sealer, lastTurn, decide)
	})
}
