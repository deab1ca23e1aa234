package adapter

import (
	"context"
	"sync"
)

// turns lets one caller at a time have a name. The zero value is ready for use.
type turns struct {
	taken sync.Map // by name, a channel that is closed when it is given back
}

// wait returns once it is the caller's turn, or ctx has ended.
func (t *turns) wait(ctx context.Context, name string) (done func(), _ error) {
	mine := make(chan struct{})
	for ctx.Err() == nil {
		other, taken := t.taken.LoadOrStore(name, mine)
		if !taken {
			return func() {
				t.taken.Delete(name)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
