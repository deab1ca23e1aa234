package doctor_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestAPlanThatThePlatformMayNotHaveIsAFindingUntilItSaysWhich(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		happen func(f *follower)
		runsOn string
	}{
		"a restore takes a change of plan, which may have been called failed": {func(f *follower) {
			rewind := f.rewinding()
			f.Patch("i1", brokertest.Plan("medium")).Token()
			f.Deploy("i1")
			rewind()
			f.Replica = f.Idle(withConsole)
			f.Must(f.run(strings.Fields("epoq redeploy i1")))
		}, "medium"},
		"a success that a poll may have seen goes on record late, and is rolled back": {func(f *follower) {
			f.Patch("i1", brokertest.Plan("medium")).Token()
			f.Deploy("i1")
			f.Pass(time.Hour)
			finishesAll(f.Replica)
			f.Lacks(finds(f.Replica, "d_i1: platform"), "epoq rollback")
			f.Must(f.run(strings.Fields("epoq rollback i1")))
		}, "small"},
	} {
		t.Run(name, func(t *testing.T) {
			f := new(newFollower(t))
			f.Ready("i1")
			finishesAll(f.Replica)
			c.happen(f)
			f.Deploy("i1")
			finishesAll(f.Replica)
			f.Contains(finds(f.Replica, "d_i1: platform"), "cf update-service NAME -p "+c.runsOn)

			f.Patch("i1", brokertest.KnownAs(c.runsOn, "1.0.0")).Is(http.StatusOK)
			finds(f.Replica)
		})
	}
}
