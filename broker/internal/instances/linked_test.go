package instances_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates/record"
)

func redeploysForAnEdit(r *brokertest.Replica) {
	r.Edit(brokertest.ModelFile, "1.10", "1.11")
	r.Sync()
	ctx, cancel := context.WithCancel(r.T.Context())
	var loop sync.WaitGroup
	defer loop.Wait()
	defer cancel()
	loop.Go(func() { r.Broker.Instances.FollowModels(ctx) })
	r.Eventually("it is redeployed", func() bool { return r.Record("i1").Last().Origin == record.ByRedeploy })
}

func TestAnEditOfALinkedModelDoesNotCarryInAFailedUpdate(t *testing.T) {
	t.Parallel()
	for name, update := range map[string][]string{
		"of settings": {brokertest.Plan("large"), brokertest.Parameters(`{"size":6}`)},
		"of the name": {brokertest.Named("sales")},
	} {
		t.Run(name, func(t *testing.T) {
			r := brokertest.NewWorld(t).Idle()
			r.Set("layout: linked")
			r.Ready("i1", brokertest.Parameters(`{"size":5}`))
			token := r.Patch("i1", update...).Token()
			report, err := completion.Report{Epoq: r.Record("i1").Last().Epoq, Action: completion.Deploy, State: completion.Failed, Extent: completion.Unchanged}.Encode()
			r.Must(err)
			r.Write(r.Secrets, r.Paths("i1").Report, string(report))

			redeploysForAnEdit(r)
			r.Contains(r.Desired("i1"), "size: 5", `plan_id: "small"`, `"orders"`)
			r.Deploy("i1")
			r.Poll("i1", token, completion.Failed)
			r.Get("i1").Is(http.StatusOK, `"plan_id":"small"`)
		})
	}
}

func TestAnEditOfALinkedModelMovesASecretThatIsInGit(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle(brokertest.WithCredHub(w.Simulate(simulator.Options{})))
	r.Set("layout: linked\npublic_parameters: [password]")
	r.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  properties: {password: ((parameters.password))}\n")
	r.Ready("i1", brokertest.Parameters(`{"password":"hunter2-hunter2-hunter2-hunter2-hunter2"}`))
	r.Edit(brokertest.ServiceFile, "public_parameters: [password]", "")

	redeploysForAnEdit(r)
	r.Lacks(r.Vars("i1")+r.Read(r.Templates, brokertest.RecordPath("i1")), "hunter2")
}
