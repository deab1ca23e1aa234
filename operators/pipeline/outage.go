package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
)

// An outage is a time in which the director answers nobody. One probe stands for all
// the jobs then, and one line of the log.
type outage struct {
	probing *semaphore.Weighted

	mu        sync.Mutex
	cause     error // nil while the director is up
	probes    int
	nextProbe time.Time
}

func (o *outage) on() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cause != nil
}

// check returns the cause of an outage. It probes the director if that is due.
func (o *outage) check(ctx context.Context, p *Pipeline) error {
	if o.on() {
		o.probe(ctx, p)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cause
}

// note finds out whether a job's trouble is everyone's.
func (o *outage) note(ctx context.Context, p *Pipeline, trouble error) {
	if keepsOut(trouble) {
		o.probe(ctx, p)
	}
}

func keepsOut(err error) bool {
	loginRefused := errors.Is(err, director.ErrUnauthorized) && !errors.As(err, new(*director.ScopeError))
	return loginRefused || errors.Is(err, director.ErrUnavailable)
}

func (o *outage) probe(ctx context.Context, p *Pipeline) {
	if o.probing.Acquire(ctx, 1) != nil {
		return
	}
	defer o.probing.Release(1)
	if time.Now().Before(o.nextProbe) {
		return
	}
	_, err := p.director.Has(ctx, "epoq-probe") // which needs a login, and costs the director little
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case keepsOut(err):
		if o.cause == nil {
			p.log.Warn("the pipeline has to wait for the director", "error", err)
		}
		o.cause = err
		o.probes++
		o.nextProbe = time.Now().Add(work.RetryWait(p.timing.backoff, o.probes, p.timing.patience/3))
	case o.cause != nil:
		p.log.Info("the director answers again")
		o.cause, o.probes = nil, 0
	}
}
