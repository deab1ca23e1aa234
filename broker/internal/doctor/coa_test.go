package doctor_test

import (
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/templates"
)

func TestARedeployThatCOACannotCheckIsOfferedWithItsFlag(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Ready("i1")
	finishesAll(r)
	r.Remove(r.Secrets, r.Paths("i1").Dir)
	r.Contains(finds(r, "d_i1: restore"), "`epoq redeploy i1 --rebuild-missing`")
}

func TestTheDirectorsFindingsOfferThatFlagToo(t *testing.T) {
	s := &site{follower: newFollower(t), deployer: broker.COA}
	s.connect()
	s.Put("i1").Token()
	s.Must(s.works())
	s.Remove(s.Secrets, s.Paths("i1").Dir, s.Paths("i1").Report)
	s.Replica = s.Idle(func(o *broker.Options) { o.Deployer = broker.COA })

	found := s.findings()[0]
	if found.Kind != assess.Marker || len(found.Remedies) != 1 {
		t.Fatalf("doctor finds %v", found)
	}
	s.Must(s.run(strings.Fields(found.Remedies[0].CommandLine())))
}

func TestARestoreIsStillFoundOnceCOAHasDeployedOverTheMarker(t *testing.T) {
	underCOA := func(o *broker.Options) { o.Deployer = broker.COA }
	f := newFollower(t, underCOA)
	f.Ready("i1")
	finishesAll(f.Replica)
	rewind := f.rewinding()
	f.Patch("i1", brokertest.Parameters(`{"size":2}`)).Token()
	f.Deploy("i1")
	rewind()

	r := f.Idle(underCOA) // it has never seen the update
	r.Sync()
	var watcher sync.WaitGroup
	watcher.Go(func() { r.Broker.Doctor.WatchRestores(t.Context()) })
	t.Cleanup(watcher.Wait)
	r.Eventually("the loss is noted", func() bool {
		_, err := fs.Stat(r.Tip(r.Templates), templates.LossPath("i1"))
		return err == nil
	})
	finds(r, "d_i1: superseded")
	r.Deploy("i1")
	r.Contains(finds(r, "d_i1: restore"), "gone back from the update", "`epoq redeploy i1`")
}
