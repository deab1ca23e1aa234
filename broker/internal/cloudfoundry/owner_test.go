package cloudfoundry_test

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

func TestTheOneCloudControllerThatHasAnInstanceNamesItsOwner(t *testing.T) {
	w, paris, tokyo := brokertest.NewWorld(t), newSite(t), newSite(t)
	both := func(o *broker.Options) { o.Platform = []broker.Login{brokertest.Paris, brokertest.Tokyo} }
	l := lab{w.Idle(both, paris.as("paris"), tokyo.as("tokyo")), tokyo}
	l.register("paris", l.Address)
	l.register("tokyo", l.Address)
	l.create("own", "twice", "purged")
	tokyo.Purge("purged")
	for _, id := range []string{"own", "twice", "purged"} {
		l.Edit(brokertest.RecordPath(id), `"owner": "tokyo",`, "")
	}
	l.Must(paris.Create(t.Context(), foundation.Instance{GUID: "twice", Name: "my-twice", Offering: "db", Plan: "small"}, nil))

	paris.fail("GET /v3/service_instances")
	l.Run()
	l.until("the search has failed", l.logs("the owners of instances that have none were not found"))
	l.As(brokertest.Tokyo).Get("own").Is(http.StatusServiceUnavailable)

	paris.before.Store(nil)
	l.until("an owner is named", func() bool { return l.Record("own").Owner != "" })
	l.As(brokertest.Tokyo).Get("own").Is(http.StatusOK)
	l.As(brokertest.Paris).Get("own").Is(http.StatusNotFound)
	if owners := l.Record("twice").Owner + l.Record("purged").Owner; owners != "" {
		t.Errorf("it has guessed %s", owners)
	}
	l.Contains(l.findings(), "twice platform: It has no owner, and the Cloud Controllers of paris and tokyo have it")
}
