package reconcile_test

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestAConflictIsWithItselfOnceARestoreHasTakenTheFirstRequest(t *testing.T) {
	f := newFamily(t, simulator.Options{})
	f.Put("i1").Token()
	before := f.Tip(f.Templates).Commit()
	f.Deploy("i1")
	f.settle()
	f.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
	f.Deploy("i1")
	f.settle()
	f.Git(brokertest.TemplatesRepo, "update-ref", "HEAD", before)
	f.Replica, f.other = f.Idle(f.Login), f.Idle(f.Login)
	f.Inject(simulator.Fault{Match: "PUT", Status: http.StatusConflict})

	token := f.Patch("i1", brokertest.Parameters(`{"size":3}`)).Token()
	f.Deploy("i1")
	f.settle()
	f.Poll("i1", token, completion.Succeeded)
}
