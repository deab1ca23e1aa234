package doctor_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestARedeployThatCOACannotCheckIsOfferedWithItsFlag(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Ready("i1")
	finishesAll(r)
	r.Remove(r.Secrets, r.Paths("i1").Dir)
	r.Contains(finds(r, "d_i1: restore"), "`epoq redeploy i1 --rebuild-missing`")
}
