package instances_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

var twoDirectors = brokertest.WithDirectors("north", "south")

func limited(limit int) func(*broker.Options) {
	return func(o *broker.Options) {
		for _, d := range o.Directors {
			d.MaxInstances = &limit
		}
	}
}

func TestTheLimitsOfDirectorsHoldAcrossReplicas(t *testing.T) {
	w := brokertest.NewWorld(t)
	replicas := []*brokertest.Replica{w.Idle(twoDirectors, limited(2)), w.Idle(twoDirectors, limited(2))}
	statuses, _ := brokertest.Race(replicas, 6, func(r *brokertest.Replica, n int) brokertest.Response { return r.Put(fmt.Sprint("i", n)) })
	w.Answers(statuses, map[int]int{http.StatusAccepted: 4, http.StatusBadRequest: 2})
	replicas[0].Put("late").Is(http.StatusBadRequest, "no room", "max_instances")
	w.Contains(replicas[0].Scrape(), `epoq_director_deployments{director="north"} 2`, `epoq_director_deployments{director="south"} 2`, `epoq_director_max_instances{director="south"} 2`)
}

func TestADeletedInstanceTakesRoomUntilItsDeploymentIsGone(t *testing.T) {
	r := brokertest.NewWorld(t).Replica(limited(1))
	r.Ready("i1")
	r.Put("i1").Is(http.StatusOK) // a repeat needs none
	token := r.Delete("i1").Token()
	r.Put("i2").Is(http.StatusBadRequest, "is full")
	r.Eventually("it is cleared", func() bool { return r.Record("i1").Deletion.Cleared })
	r.Report("i1", completion.Succeeded, "")
	r.Await("i1", token, completion.Succeeded)
	r.Eventually("it is gone", func() bool { return !r.Record("i1").Deletion.Gone.IsZero() })
	r.Put("i2").Token()
}

func TestAChildGoesWithItsParent(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(twoDirectors)
	r.WithChildren(brokertest.OwnDeployment)
	r.Ready("parent")
	r.PutChild("child", "parent").Token()
	r.IsOn("parent", "north")
	r.IsOn("child", "north")
}

func TestADirectorsVarsAreFrozenWithTheVersion(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  networks: [{name: ((network))}]\n")
	w.Set("vars: {network: shared}\ndirectors:\n  north: {vars: {network: net-north}, plans: [small, medium]}\n  # more")
	r := w.Idle(twoDirectors)
	r.Ready("n1")
	r.Contains(r.Manifest("n1"), "net-north")
	r.Patch("n1", brokertest.Plan("large")).Is(http.StatusUnprocessableEntity, "not offered where this instance runs", "medium")
	r.Put("big", brokertest.Plan("large")).Is(http.StatusBadRequest, "no director offers it")

	// A director that is added needs no new version, and an edit does.
	r.Edit(brokertest.ServiceFile, "# more", "south: {vars: {network: net-south}}", "net-north", "edited-north")
	r.Ready("s1")
	r.Edit(brokertest.ServiceFile, "net-south", "edited-south")
	for id, network := range map[string]string{"n1": "net-north", "s1": "net-south"} {
		r.Finish(id, r.Patch(id, brokertest.Parameters(`{"size":2}`)))
		r.Contains(r.Manifest(id), network)
	}
	review, err := r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	r.Contains(strings.Join(review.Warnings, "\n"), "directors.north.vars", "directors.south.vars")

	// An upgrade must not give an instance the vars that are meant for other directors.
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0", "south: {vars: {network: edited-south}}", "")
	r.Patch("s1", brokertest.Version("1.1.0")).Is(http.StatusBadRequest, "not set up correctly")
	r.Contains(r.Log.String(), "on the director south, which the service file db lacks")
	r.Finish("n1", r.Patch("n1", brokertest.Version("1.1.0")))
	r.Contains(r.Manifest("n1"), "edited-north")
}

func TestCheckTriesEachDirector(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(twoDirectors)
	r.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  networks: [{name: ((network))}]\n")
	r.Set("directors: {north: {vars: {network: a}}, south: {vars: {net_name: b}}, suoth: {vars: {network: c}}}")
	review, err := r.Broker.Checker.Check(t.Context(), nil)
	r.Must(err)
	r.Contains(strings.Join(review.Errors, "\n"), "directors.suoth: is not a director of the configuration, which has north, south")
	warnings := strings.Join(review.Warnings, "\n")
	r.Contains(warnings, "((network))", "(on the director south)", "directors.south.vars.net_name")
	r.Lacks(warnings, "(on the director north)")
}

func TestADirectorThatIsRemovedHoldsUpOnlyItsOwnInstances(t *testing.T) {
	w := brokertest.NewWorld(t)
	before := w.Idle(twoDirectors)
	before.Ready("n1")
	before.Ready("s1")
	r, vars := w.Idle(brokertest.WithDirectors("north")), w.Vars("s1")
	r.Get("s1").Is(http.StatusOK)
	r.Put("s1").Is(http.StatusOK)
	for _, refused := range []brokertest.Response{r.Patch("s1", brokertest.Parameters(`{"size":2}`)), r.Delete("s1"), r.Bind("s1", "b")} {
		refused.Is(http.StatusBadRequest, "its operator must fix it")
	}
	r.Contains(r.Log.String(), "the director south is not in the configuration")
	r.Contains(r.Vars("s1"), vars)
	r.IsOn("s1", "south")
	r.Delete("unknown").Is(http.StatusServiceUnavailable)
	r.Bind("n1", "b").Is(http.StatusCreated)
	r.Patch("n1", brokertest.Parameters(`{"size":2}`)).Token()
}

func TestAnUnknownIDIsGoneOnlyIfEveryDirectorAgrees(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(twoDirectors, func(o *broker.Options) {
		o.Director("north").Has = func(context.Context, string) (bool, error) { return false, nil }
		o.Director("south").Has = func(_ context.Context, name string) (bool, error) {
			if name == "d_unasked" {
				return false, errors.New("down")
			}
			return name == "service-instance_theirs", nil
		}
	})
	r.Delete("unasked").Is(http.StatusServiceUnavailable)
	r.Delete("theirs").Is(http.StatusServiceUnavailable)
	r.Delete("gone").Is(http.StatusGone)
}
