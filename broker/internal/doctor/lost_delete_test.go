package doctor_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestACreateWhoseDeleteARestoreHasTakenIsNotRunAgain(t *testing.T) {
	underCOA := func(o *broker.Options) { o.Deployer = broker.COA }
	f := newFollower(t, underCOA)
	f.Put("i1").Token()
	rewind := f.rewinding()
	f.Delete("i1").Token()
	finishesAll(f.Replica)
	rewind()

	r := f.Idle(underCOA)
	finishesAll(r)
	if r.Enabled("i1") {
		t.Error("it is enabled again")
	}
	r.Contains(finds(r, "d_i1: restore"), "the platform may have forgotten it", "`epoq delete i1`")
	r.Delete("i1").Token()
	finishesAll(r)
	finds(r)
}

func TestADeleteThatWasTakenBackDoesNotCountAsLost(t *testing.T) {
	f := newFollower(t)
	f.Set("retain_deleted: 72h")
	f.Ready("i1")
	finishesAll(f.Replica)
	rewind := f.rewinding()
	f.Delete("i1").Token()
	finishesAll(f.Replica)
	f.Must(f.run([]string{"epoq", "undelete", "i1"}))
	finishesAll(f.Replica)
	f.Deploy("i1")
	rewind()

	r := f.Idle()
	finds(r, "d_i1: superseded")
	r.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
}
