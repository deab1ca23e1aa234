package doctor_test

import (
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestAParentsDeleteIsNotOfferedWhileItHasAChild(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.WithChildren(brokertest.OwnDeployment)
	r.Ready("i1")
	r.PutChild("child", "i1").Token()
	r.Deploy("child")
	finishesAll(r)
	for _, id := range []string{"child", "i1"} {
		left := r.Record(id).Last().Epoq
		note, err := (&record.Loss{InstanceID: id, Kind: record.Delete, Epoq: completion.Next(r.Now(), left), Left: left}).Encode()
		r.Must(err)
		r.Write(r.Templates, templates.LossPath(id), string(note))
	}

	problems := finds(r, "d_child: restore", "d_i1: restore")
	r.Contains(problems, "`epoq delete child`")
	r.Lacks(problems, "`epoq delete i1`")
}
