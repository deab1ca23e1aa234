package instances_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

func TestUnderCOAADeleteDoesNotPassOverItsErrands(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Set("errands: {pre_delete: [backup]}")
	review, err := r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	r.Contains(fmt.Sprint(review.Errors), "errands.pre_delete[0]", "COA runs no pre_delete")

	r.Put("never-deployed").Token()
	r.Delete("never-deployed").Token()
	r.Ready("i1")
	r.Delete("i1").Is(http.StatusBadRequest, "operator")
	r.Contains(r.Log.String(), "--skip-pre-delete")
	plan, err := r.Broker.Instances.PlanDelete(t.Context(), "i1", lifecycle.Skips{PreDelete: true})
	r.Must(err)
	_, err = r.Broker.Instances.Delete(t.Context(), plan)
	r.Must(err)
}
