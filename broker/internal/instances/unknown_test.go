package instances_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestAnUnknownIDIsGoneOnlyIfTheDirectorAgrees(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) {
		o.Director(broker.DefaultDirector).Has = func(_ context.Context, name string) (bool, error) {
			if name == "service-instance_hidden" {
				return false, errors.New("it is another team's")
			}
			return name == "service-instance_on-demand" || name == "d_lost", nil
		}
	})
	for id, status := range map[string]int{
		"never":     http.StatusGone,
		"on-demand": http.StatusServiceUnavailable,
		"hidden":    http.StatusServiceUnavailable,
		"lost":      http.StatusInternalServerError,
	} {
		r.Delete(id).Is(status)
		r.Unbind(id, "b1").Is(status)
		r.PollNow(id, "delete-2.1798190000").Is(status)
	}
	r.Send(http.MethodDelete, brokertest.InstancePath("on-demand")+brokertest.Async+"&service_id=other&plan_id=other", "").Is(http.StatusServiceUnavailable, "Nothing was deleted")
	r.Lacks(r.Log.String(), "delete-deployment")
}
