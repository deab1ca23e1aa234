package instances_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestASlowServiceRehearsesOneRequestAtATime(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Sync()
	desk, refused := r.Rollouts().Instances, errors.New("refused")
	var requests sync.WaitGroup
	var rehearsing atomic.Int32
	for n := range 6 {
		var rehearsed bool
		var decide instances.Decider = func(fleet.View, lifecycle.Instance, *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
			if !rehearsed {
				if rehearsing.Add(1) > 1 {
					t.Error("two requests are rehearsed at once")
				}
				time.Sleep(110 * time.Millisecond)
				rehearsing.Add(-1)
			}
			rehearsed = true
			return lifecycle.Decision{}, nil, refused
		}
		requests.Go(func() {
			if _, err := instances.AcceptChange(desk, t.Context(), lifecycle.Request{InstanceID: fmt.Sprint("i", n), ServiceID: "db-service"}, decide); !errors.Is(err, refused) {
				t.Error(err)
			}
		})
	}
	requests.Wait()
}
