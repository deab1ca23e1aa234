package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// OnDemandDirector returns the director that has an id's deployment under the on-demand broker's
// name, or nil. The one that has it waits for no other. It fails if none has, and one cannot say.
func (f *Fleet) OnDemandDirector(ctx context.Context, id string) (*Director, error) {
	ctx, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	has, errs := make([]bool, len(f.Directors)), make([]error, len(f.Directors))
	var all sync.WaitGroup
	for n, d := range f.Directors {
		if d.Has == nil || d.TaskStates == nil {
			continue
		}
		all.Go(func() {
			if has[n], errs[n] = d.Has(ctx, record.OnDemandPrefix+id); has[n] {
				stopAsking()
			}
		})
	}
	all.Wait()
	for n, d := range f.Directors {
		if has[n] {
			return d, nil
		}
		errs[n] = f.At(d, errs[n])
	}
	return nil, errors.Join(errs...)
}

// onDemandTimeout is how long a request that can do without the answer waits for it.
const onDemandTimeout = time.Second

// AwaitsAdoption reports whether an id has no record, and is known to have a deployment
// of the on-demand broker's. A director that does not answer holds up no request.
func (v View) AwaitsAdoption(ctx context.Context, id string) bool {
	if rec, err := v.Reader.Record(v.Templates, id); rec != nil || err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, onDemandTimeout)
	defer cancel()
	director, err := v.fleet.OnDemandDirector(ctx, id)
	if err != nil {
		v.fleet.Log.Debug("a director did not say whether the on-demand broker has an id", "instance_id", id, "error", err)
	}
	return director != nil
}
