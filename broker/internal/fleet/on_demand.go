package fleet

import (
	"context"
	"errors"
	"sync"

	"github.com/epoq-broker/epoq/templates/record"
)

// OnDemandDirector returns the director that has an id's deployment under the
// on-demand broker's name, or nil. It fails if none has, and one cannot say.
func (f *Fleet) OnDemandDirector(ctx context.Context, id string) (*Director, error) {
	has, errs := make([]bool, len(f.Directors)), make([]error, len(f.Directors))
	var all sync.WaitGroup
	for n, d := range f.Directors {
		if d.Has != nil && d.TaskStates != nil {
			all.Go(func() { has[n], errs[n] = d.Has(ctx, record.OnDemandPrefix+id) })
		}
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
