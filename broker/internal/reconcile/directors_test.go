package reconcile_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/gitstore"
)

func TestADirectorThatHangsTakesNoSlotsOfOtherSteps(t *testing.T) {
	const retained = 70 // more than there are slots for git's work
	w := brokertest.NewWorld(t)
	w.Set("retain_deleted: 1h")
	before := []*brokertest.Replica{w.Idle()}
	brokertest.Race(before, retained, func(r *brokertest.Replica, n int) brokertest.Response { return r.Put(fmt.Sprint("i", n)) })
	deployed := gitstore.Change{Message: "Deploy"}
	for n := range retained {
		id := fmt.Sprint("i", n)
		deployed.Write(w.Paths(id).Manifest, fmt.Appendf(nil, "coab_completion_marker: {epoq: %q}\n", w.Record(id).Desired.Epoq), 0o644)
	}
	w.Push(w.Secrets, deployed)
	brokertest.Race(before, retained, func(r *brokertest.Replica, n int) brokertest.Response { return r.Delete(fmt.Sprint("i", n)) })
	w.Pass(2 * time.Hour)

	var waiting atomic.Int32
	r := w.Idle(func(o *broker.Options) {
		o.Director(broker.DefaultDirector).Clock = func(ctx context.Context) (time.Time, error) {
			waiting.Add(1)
			<-ctx.Done()
			waiting.Add(-1)
			return time.Time{}, ctx.Err()
		}
	})
	r.Sync()
	r.Run()
	w.Eventually("every retention waits for the clock at once", func() bool { return waiting.Load() >= retained })
}
