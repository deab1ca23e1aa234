package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestAHoldShowsWhereverItsInstanceDoes(t *testing.T) {
	f := newFollower(t)
	f.WithChildren(brokertest.OwnDeployment + "\nmaintenance_info: {version: 1.0.0}")
	f.Ready("parent", brokertest.Named("cluster"))
	f.Finish("i1", f.PutChild("i1", "parent"))
	until := f.Now().Add(48 * time.Hour).UTC()
	_, err := f.Broker.Instances.Hold(t.Context(), "i1", "an <b>audit</b> of `orders`", until)
	f.Must(err)
	for _, path := range []string{"/ui/", "/ui/instances", "/ui/instances?state=held", firstPage} {
		f.reads(path, "an <b>audit</b> of `orders`", until.Format("2006-01-02 15:04"))
	}
	visit(f.Replica, firstPage).Is(http.StatusOK, `href="/ui/instances/parent"><bdi>cluster<`)
	f.reads("/ui/instances/parent", "orders held")
	visit(f.Replica, "/api/v1/instances?state=held").Is(http.StatusOK, `"total":1,`, `"hold":{"reason":"an `)

	f.ago(2*time.Hour, func() { _, err = f.Broker.Instances.Hold(t.Context(), "i1", "an audit", f.Now().Add(time.Hour)) })
	f.Must(err)
	for _, path := range []string{"/ui/", "/ui/instances", firstPage} {
		f.Lacks(f.reads(path), "audit", "unhold")
	}
}

func TestAFailedUpdateThatIsAppliedShowsAsDeployed(t *testing.T) {
	f := newFollower(t)
	f.Ready("i1")
	f.resize()
	f.Write(f.Secrets, f.Paths("i1").Applied, f.Manifest("i1"))
	report(f.Replica, "i1", completion.Report{State: completion.Failed, Extent: completion.Applied, Reason: "the errand failed."})
	f.reads(firstPage, "The change is applied all the same")
	visit(f.Replica, "/api/v1/instances/i1").Is(http.StatusOK, `{"name":"parameters.size","deployed":"2","desired":"2","differs":false}`)
}

func TestRolloutsThatWereStartedTogetherShowAsOne(t *testing.T) {
	f := newFollower(t)
	f.WithChildren(brokertest.OwnDeployment + "\nmaintenance_info: {version: 1.0.0}")
	f.Ready("i1")
	f.Ready("i2")
	f.Finish("child", f.PutChild("child", "i1"))
	f.hold()
	f.Release("1.1.0", "1.11")
	f.Edit(brokertest.ChildFile, "1.0.0", "1.2.0")
	_, err := f.Broker.Rollouts.StartTogether(t.Context(), broker.RolloutServices{All: true}, broker.RolloutRequest{Policy: record.RolloutPolicy{MaxInFlight: 2}})
	f.Must(err)
	for _, path := range []string{"/ui/", "/ui/rollouts"} {
		f.reads(path, "2 services together", "0 of 3 done", "db to 1.1.0", "child to 1.2.0", "1 left behind")
	}
	f.reads("/ui/rollouts", "over all of them: 2", "orders held it is held: an audit")
}

func TestManyFindingsOfOneKindHideNoOther(t *testing.T) {
	f := newFollower(t)
	f.Set(`extensions: [{id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: dump, max_age: 1h}]`)
	addSample(f.World, 30)
	f.Write(f.Secrets, f.Paths("stray").Enable, "---\n")
	page := f.reads("/ui/", "d_stray")
	findings, err := f.Broker.Doctor.Examine(t.Context(), 0)
	f.Must(err)
	f.Contains(page, fmt.Sprintf("`epoq doctor` lists %d more", len(findings)-1-strings.Count(page, "is overdue")))
}
