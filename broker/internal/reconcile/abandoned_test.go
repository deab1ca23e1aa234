package reconcile_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestAChildWhoseDeleteFailedIsNotRevivedOnADeletedParent(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.PutChild("child", "parent").Token()
	f.settle()
	f.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Token()
	f.Pass(2 * time.Minute)
	f.Delete("parent").Token()

	f.Patch("child", `"service_id":"child-service"`, brokertest.Parameters(`{"size":2}`)).Is(http.StatusUnprocessableEntity, "parent is deleted")
}
