package instances_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func patchChild(r *brokertest.Replica, id, sent string) brokertest.Response {
	r.T.Helper()
	return r.Patch(id, `"service_id":"child-service"`, brokertest.Parameters(sent))
}

func deleteChild(r *brokertest.Replica) brokertest.Response {
	r.T.Helper()
	return r.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "")
}

func placedIn(organization, space string) string {
	return fmt.Sprintf(`"context":{"instance_name":"theirs"},"organization_guid":%q,"space_guid":%q`, organization, space)
}

func TestWhoCanBeAParent(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.WithChildren(brokertest.OwnDeployment)
	r.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK, `"parentReference":{"description":`, `"required":["parentReference"]`)
	r.Ready("parent")
	r.Finish("sibling", r.PutChild("sibling", "parent"))
	r.Put("failed").Token()
	r.FailDeploy("failed")
	r.Ready("deleting")
	r.Delete("deleting").Token()

	before := r.Tips()
	unknown := r.PutChild("c1", "nobody").Is(http.StatusBadRequest, "parentReference").Text
	// Whatever state a stranger's instance is in, it looks like none at all.
	for _, id := range []string{"parent", "failed", "sibling"} {
		r.PutChild("c1", id, placedIn("o1", "s2")).Is(http.StatusBadRequest, unknown)
		r.PutChild("c1", id, placedIn("o2", "s1")).Is(http.StatusBadRequest, unknown)
	}
	r.PutChild("c1", "c1").Is(http.StatusBadRequest, unknown)
	r.PutChild("c1", "sibling").Is(http.StatusBadRequest, "of the service db")
	r.PutChild("c1", "failed").Is(http.StatusBadRequest, "could not be created")
	r.PutChild("c1", "deleting").Is(http.StatusBadRequest, "being deleted")
	r.PutChild("c1", "../parent").Is(http.StatusBadRequest, "is required")
	r.PutChild("c1", "", brokertest.Parameters(`{}`)).Is(http.StatusBadRequest, "parentReference is required")
	r.PutChild("c1", "", brokertest.Parameters(`{"parentAlias":"orders"}`)).Is(http.StatusBadRequest, "parentAlias", "parentReference")
	for _, sent := range []string{`{"parentReference":"other"}`, `{"parentReference":null}`, `{"parentAlias":"orders"}`} {
		patchChild(r, "sibling", sent).Is(http.StatusBadRequest, "parentReference")
	}
	patchChild(r, "sibling", `{"parentReference":"parent"}`).Is(http.StatusOK)
	if r.Tips() != before {
		t.Error("git changed")
	}

	r.Edit(brokertest.ChildFile, "[db]}", "[db], scope: organization}")
	r.PutChild("c1", "parent", placedIn("o2", "s1")).Is(http.StatusBadRequest, unknown)
	r.PutChild("c1", "parent", placedIn("o1", "s2")).Token()
	r.Edit(brokertest.ChildFile, "organization", "any")
	r.PutChild("c2", "parent", placedIn("o2", "s2")).Token()
	refusal := r.Delete("parent").Is(http.StatusUnprocessableEntity, `c1, c2, sibling (\"orders\")`)
	r.Lacks(refusal.Text, "theirs", `"error"`)
}

func TestAChildWaitsForItsParent(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.WithChildren(brokertest.OwnDeployment)
	r.Put("parent").Token()
	token := r.PutChild("child", "parent").Token()
	r.Contains(r.Vars("child"), "parent:\n  instance_id: \"parent\"\n  deployment: \"d_parent\"\n")
	r.Pass(20 * time.Minute)
	r.Poll("child", token, completion.InProgress, "Waiting for the parent")

	r.Report("parent", completion.Failed, "no disk")
	r.Poll("child", token, completion.Failed, "The parent could not be created", "no disk")
	if r.Enabled("child") {
		t.Fatal("the child is enabled before its parent exists")
	}

	r.Deploy("parent")
	r.Sync()
	r.Eventually("the child is enabled", func() bool { return r.Enabled("child") })
	r.Pass(20 * time.Minute) // its own time starts now
	r.Poll("child", token, completion.InProgress)
	r.Deploy("child")
	r.Poll("child", token, completion.Succeeded)

	deleteChild(r).Token()
	r.Delete("parent").Is(http.StatusUnprocessableEntity, "child")
	r.Report("child", completion.Succeeded, "")
	r.Delete("parent").Token()
}

func TestAChildRacingItsParentsDeleteIsNeverAnOrphan(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.WithChildren(brokertest.OwnDeployment)
	replicas := w.Replicas()
	for n := range 5 {
		parent := fmt.Sprint("p", n)
		replicas[2].Ready(parent)
		statuses, _ := brokertest.Race(replicas, 2, func(r *brokertest.Replica, i int) brokertest.Response {
			if i == n%2 {
				return r.Delete(parent)
			}
			return r.PutChild(fmt.Sprint("c", n), parent)
		})
		if statuses[http.StatusAccepted] != 1 || statuses[http.StatusBadRequest]+statuses[http.StatusUnprocessableEntity] != 1 {
			t.Fatalf("the answers by status are %v", statuses)
		}
	}
}

func TestMaxChildrenHoldsUnderRaces(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.WithChildren(strings.Replace(brokertest.OwnDeployment, "[db]", "[db], max_children: 2", 1))
	replicas := w.Replicas()
	replicas[0].Ready("p1")
	replicas[0].Ready("p2")
	statuses, _ := brokertest.Race(replicas, 6, func(r *brokertest.Replica, i int) brokertest.Response { return r.PutChild(fmt.Sprint("c", i), "p1") })
	w.Answers(statuses, map[int]int{202: 2, 400: 4})
	replicas[0].PutChild("more", "p1").Is(http.StatusBadRequest, "limit of 2 children")
	replicas[0].PutChild("more", "p2").Token()
}

func TestAParentIsNotDeletedOnAGuess(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.WithChildren(brokertest.OwnDeployment)
	r.Ready("parent")
	r.PutChild("child", "parent").Token()
	path := strings.TrimSpace(r.Git(brokertest.TemplatesRepo, "grep", "-l", `"instance_id": "child"`, "main", "--", ".epoq"))
	r.Write(r.Templates, strings.TrimPrefix(path, "main:"), "{")
	r.Delete("parent").Is(http.StatusInternalServerError)
}

func TestAChildThatLivesOnItsParent(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]simulator.Options{"synchronous": {}, "asynchronous": {AsyncBroker: true}} {
		t.Run(name, func(t *testing.T) {
			n := brokertest.NewNesting(t, options, "")
			n.WithChildren("parent: {services: [db]}\nnested_broker: {service_id: queue}\ndashboard_url: https://((deployment_name)).example.com/((instance_id))")
			n.Put("parent").Token()
			token := n.PutChild("child", "parent").Is(http.StatusAccepted, "https://d_parent.example.com/child").Token()
			n.Deploy("parent")
			n.Await("child", token, completion.Succeeded)
			n.Contains(n.Calls("PUT"), "d_parent /v2/service_instances/child ", `"plan_id":"queue-shared"`)

			n.Await("child", patchChild(n.Replica, "child", `{"size":2}`).Token(), completion.Succeeded)
			n.Contains(n.Calls("PATCH"), "d_parent /v2/service_instances/child ", `"size":2`)
			n.Get("child").Is(http.StatusOK, `"size":2`)
			n.Bind("child", "b1", `"service_id":"child-service"`, brokertest.Plan("child-plan"))
			n.Contains(n.Calls("PUT"), "d_parent /v2/service_instances/child/service_bindings/b1")

			n.Delete("parent").Is(http.StatusUnprocessableEntity, "child")
			n.Await("child", deleteChild(n.Replica).Token(), completion.Succeeded)
			n.Contains(n.Calls("DELETE"), "d_parent /v2/service_instances/child ")
			if n.Record("child").DeletionRequested(time.Now()) || n.Record("parent").Last().Outcome != completion.Succeeded || !n.Enabled("parent") {
				t.Error("deleting the child has touched a deployment")
			}
			for _, repository := range []string{brokertest.TemplatesRepo, brokertest.SecretsRepo} {
				n.Lacks(n.Git(repository, "log", "--format=", "--name-only", "main", "--", "coab-depls"), "child")
			}
			n.Await("child", n.PutChild("child", "parent").Token(), completion.Succeeded)
		})
	}
}

func TestWhenAParentsBrokerSaysNo(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.WithChildren("parent: {services: [db]}")
	n.Ready("parent")

	// A conflict with another tenant's schema must not pass for success.
	for _, status := range []int{http.StatusBadRequest, http.StatusConflict} {
		lift := n.Inject(simulator.Fault{Match: "PUT", Status: status, Reason: "the name hunter2 is taken"})
		token := n.PutChild("child", "parent").Token()
		n.Await("child", token, completion.Failed)
		n.Poll("child", token, completion.Failed, "the name hunter2 is taken")
		lift()
	}
	n.Lacks(n.Log.String(), "hunter2")
	n.Await("child", n.PutChild("child", "parent").Token(), completion.Succeeded)

	lift := n.Inject(simulator.Fault{Match: "PATCH", Status: http.StatusUnprocessableEntity, Reason: "too large"})
	n.Await("child", patchChild(n.Replica, "child", `{"size":2}`).Token(), completion.Failed)
	n.Get("child").Is(http.StatusOK, `"size":1`)
	lift()

	// With the broker dead the schema is still there, so its delete cannot succeed.
	lift = n.Inject(simulator.Fault{Drop: true})
	token := deleteChild(n.Replica).Token()
	n.Pass(20 * time.Minute)
	n.Poll("child", token, completion.InProgress)
	n.Pass(11 * time.Minute)
	n.Recorded("child")
	n.Poll("child", token, completion.Failed, "Timed out", `"instance_usable":true`)
	lift()
	n.Await("child", deleteChild(n.Replica).Token(), completion.Succeeded)
}

func TestServiceFilesOfChildren(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	for settings, says := range map[string]string{
		"parent: {services: [db]}":                "the service db needs a database or a nested_broker",
		"parent: {services: [db], scope: planet}": "parent.scope",
		"parent: {}": "parent.services",
		"parent: {services: [db]}\nretain_deleted: 1h":                    "retain_deleted: needs a model",
		"parent: {services: [db]}\nnested_broker: {url: \"https://a.b\"}": "nested_broker.url: needs a model",
		"parent: {services: [child]}":                                     "cannot be a parent",
		"parent: {services: [dbb]}":                                       `no service file of the name "dbb"`,
	} {
		r.WithChildren(settings)
		review, err := r.Broker.Checker.Check(t.Context(), nil)
		r.Must(err)
		r.Contains(strings.Join(append(review.Errors, review.Warnings...), "\n"), "services/child.yml", says)
	}
	r.WithChildren("parent: {services: [db]}")
	r.Ready("parent")
	r.PutChild("child", "parent").Is(http.StatusBadRequest, "no database or broker")
}

func TestAChildNeverTakesOverWhatTheParentsBrokerHas(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.WithChildren("parent: {services: [db]}")
	n.Ready("parent")
	n.Sync()
	v, err := n.Fleet.Cached()
	n.Must(err)
	theirs, err := n.Brokers.For(v, n.Record("parent"))
	n.Must(err)
	theirs.ID = "child"
	_, err = theirs.Provision(t.Context(), nested.Request{Organization: "them", Space: "theirs"})
	n.Must(err)

	n.Inject(simulator.Fault{Match: "GET /v2/catalog", Times: 1, Status: http.StatusBadGateway})
	n.Await("child", n.PutChild("child", "parent").Token(), completion.Failed)
	n.Await("child", deleteChild(n.Replica).Token(), completion.Succeeded)
	n.Lacks(n.Calls("DELETE"), "child")
}

func TestOneReplicaAsksTheParentsBrokerFirst(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.WithChildren("parent: {services: [db]}")
	n.Ready("parent")
	release := n.Inject(simulator.Fault{Match: "PUT", Hold: true})
	token := n.PutChild("child", "parent").Token()
	n.Eventually("it has been asked", func() bool { return strings.Contains(n.Calls("PUT"), "/child ") })

	other := n.Idle(n.Login)
	try := func() {
		other.Sync()
		steps, _ := other.Loop().Due()
		other.Loop().Perform(t.Context(), steps[0])
	}
	try()
	if strings.Count(n.Calls("PUT"), "/child ") != 1 {
		t.Fatalf("the parent's broker got:\n%s", n.Calls("PUT"))
	}
	release()
	n.Await("child", token, completion.Succeeded)
}

func TestAChildThatMayExistIsNotCalledDeleted(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.WithChildren("parent: {services: [db]}")
	n.Ready("parent")
	n.Ready("other")
	n.Inject(simulator.Fault{Match: "PUT", After: true, Status: http.StatusGatewayTimeout})
	n.Inject(simulator.Fault{Match: "DELETE /v2/service_instances/child", Status: http.StatusGatewayTimeout})
	token := n.PutChild("child", "parent").Token()
	n.Eventually("it has been asked", func() bool { return strings.Contains(n.Calls("PUT"), "504 d_parent") })
	n.Pass(31 * time.Minute)
	n.Poll("child", token, completion.Failed)
	n.PutChild("child", "other").Is(http.StatusConflict)

	token = deleteChild(n.Replica).Token()
	n.Pass(31 * time.Minute)
	n.Poll("child", token, completion.Failed)

	// The way out is to delete the parent, which takes the data with it.
	n.Delete("parent").Token()
	n.Eventually("the parent is dismantled", func() bool { return n.Record("parent").Deletion.Dismantled })
	n.Report("parent", completion.Succeeded, "")
	n.Poll("child", deleteChild(n.Replica).Token(), completion.Succeeded)
}

func TestAChildDoesNotChangeItsKind(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.WithChildren(brokertest.OwnDeployment)
	r.Ready("parent")
	r.Finish("child", r.PutChild("child", "parent"))
	r.WithChildren("parent: {services: [db]}\nmaintenance_info: {version: 2.0.0}")
	r.Patch("child", `"service_id":"child-service"`, brokertest.Version("2.0.0")).Is(http.StatusUnprocessableEntity, "model")
	deleteChild(r).Token()
	if !r.Record("child").DeletionRequested(time.Now()) {
		t.Error("its deployment is not to be deleted")
	}
}
