package doctor_test

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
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
