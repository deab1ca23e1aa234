package binding

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// A binding that has been pending for abandonedAfter has no request at work on it, also by a clock that is off.
const abandonedAfter = 3 * time.Minute

// Run removes the bindings that a crash or a failure has left pending, until ctx ends.
func (b Binder) Run(ctx context.Context) {
	for background.Sleep(ctx, time.Minute) {
		v, err := b.Fleet.Cached()
		if err != nil {
			continue // the stores log why
		}
		if _, err := b.Finish(ctx, v); err != nil && ctx.Err() == nil {
			b.Fleet.Log.Warn("a binding that is half made or half removed stays, and will be tried again", "error", err)
		}
	}
}

// Abandoned returns the bindings of this broker's instances that no request will finish.
func Abandoned(v fleet.View) (abandoned []*record.Binding) {
	pending, _ := v.Reader.PendingBindings(v.Templates) // `epoq show` names those that cannot be read
	for _, binding := range pending {
		rec, _ := v.Reader.Record(v.Templates, binding.InstanceID) // doctor names one that cannot be read
		if rec != nil && v.Reader.Serves(rec.Service) && v.Now.Sub(binding.Since) >= abandonedAfter {
			abandoned = append(abandoned, binding)
		}
	}
	return abandoned
}

// Finish removes those bindings, and returns what it has done. They go side by side, so a database that hangs delays no other.
func (b Binder) Finish(ctx context.Context, v fleet.View) (done []assess.Finding, _ error) {
	var mu sync.Mutex
	var errs []error
	var all sync.WaitGroup
	for _, binding := range Abandoned(v) {
		all.Go(func() {
			var finding assess.Finding
			err := background.Recover(func() (err error) {
				finding, err = b.finish(ctx, v, binding)
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				errs = append(errs, fmt.Errorf("binding %q of instance %s: %w", binding.BindingID, binding.InstanceID, lifecycle.Explain(err)))
			} else {
				done = append(done, finding)
			}
		})
	}
	all.Wait()
	return done, errors.Join(errs...)
}

func (b Binder) finish(ctx context.Context, v fleet.View, binding *record.Binding) (assess.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	i, err := v.InstanceWithValues(binding.InstanceID)
	if err != nil {
		return assess.Finding{}, err
	}
	t, err := b.targetOf(v, i, Ref{InstanceID: binding.InstanceID, BindingID: binding.BindingID})
	if err != nil {
		return assess.Finding{}, err
	}
	m := made{t, t.makerOf(binding)}
	switch inUse, err := m.wasHandedOut(ctx, binding); {
	case err != nil:
		return assess.Finding{}, err
	case inUse:
		return t.finding(assess.Unfinished, "Recorded again that the binding %q is complete.", binding.BindingID), m.recordBound(ctx, binding)
	}
	return t.finding(assess.Unfinished, "Removed the binding %q, whose %s was never finished.", binding.BindingID, binding.Pending), m.removeUnlessBound(ctx, binding)
}

// wasHandedOut reports whether a binding is pending only because a restore has taken the commit that completed it.
func (m made) wasHandedOut(ctx context.Context, binding *record.Binding) (bool, error) {
	if gone, err := m.serverIsGone(); gone || err != nil || binding.Pending != record.Binds {
		return false, err
	}
	return m.maker.isActive(ctx, binding)
}
