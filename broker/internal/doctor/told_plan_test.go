package doctor_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// notices restores the templates under the eyes of a replica, which notes what i1 has lost.
func (f *follower) notices(rewind func()) {
	before := f.Record("i1")
	rewind()
	restored, err := f.Fleet.Fresh(f.T.Context())
	f.Must(err)
	loss, err := restored.LossOf(before)
	f.Must(err)
	if loss == nil {
		f.T.Fatal("the restore goes unnoticed")
	}
	note, err := loss.Encode()
	f.Must(err)
	f.Write(f.Templates, templates.LossPath("i1"), string(note))
}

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
		"a restore takes a change of plan that has succeeded, and the record's plan is deployed again": {func(f *follower) {
			rewind, manifest := f.rewinding(), f.Manifest("i1")
			f.Finish("i1", f.Patch("i1", brokertest.Plan("medium")))
			finishesAll(f.Replica)
			f.notices(rewind)
			f.Write(f.Secrets, f.Paths("i1").Manifest, manifest)
			f.Must(f.run(strings.Fields("epoq redeploy i1")))
		}, "small"},
		"a restore takes two changes of plan, and the marker shows neither's answer": {func(f *follower) {
			rewind := f.rewinding()
			f.Finish("i1", f.Patch("i1", brokertest.Plan("medium")))
			finishesAll(f.Replica)
			f.Finish("i1", f.Patch("i1", brokertest.Plan("small")))
			f.notices(rewind)
			f.Must(f.run(strings.Fields("epoq redeploy i1")))
		}, "small"},
		"a success that a poll may have seen goes on record late, and is rolled back": {func(f *follower) {
			f.Patch("i1", brokertest.Plan("medium")).Token()
			f.Deploy("i1")
			f.Pass(time.Hour)
			finishesAll(f.Replica)
			f.Lacks(finds(f.Replica, "d_i1: platform"), "epoq rollback")
			f.Must(f.run(strings.Fields("epoq rollback i1")))
		}, "small"},
		"a restore takes the note that a change of plan was called failed": {func(f *follower) {
			token := f.Patch("i1", brokertest.Plan("medium")).Token()
			rewind := f.rewinding()
			f.Report("i1", completion.Failed, "no answer")
			f.Poll("i1", token, completion.Failed)
			f.notices(rewind)
			f.Deploy("i1")
			finishesAll(f.Replica)
			f.Must(f.run(strings.Fields("epoq redeploy i1")))
		}, "medium"},
		"a restore takes the platform's word, and the operator rolls back": {func(f *follower) {
			token := f.Patch("i1", brokertest.Plan("medium")).Token()
			f.Report("i1", completion.Failed, "no answer")
			f.Poll("i1", token, completion.Failed)
			f.Deploy("i1")
			finishesAll(f.Replica)
			rewind := f.rewinding()
			f.Patch("i1", brokertest.KnownAs("medium", "1.0.0"), brokertest.Parameters(`{"size":2}`)).Token()
			f.notices(rewind)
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
