package osbapi_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/osbapi"
	"github.com/epoq-broker/epoq/completion"
)

// eachInstanceRoute takes its routes from the router, so that a new one cannot be forgotten.
func eachInstanceRoute(r *brokertest.Replica, run, token string, try func(method, route string, send func(as *brokertest.Replica, id string) brokertest.Response)) {
	const body = `{"service_id":"db-service","plan_id":"small","organization_guid":"o1","space_guid":"s1","app_guid":"app1"}`
	tried := 0
	visit := func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if !strings.Contains(route, "{instance_id}") {
			return nil
		}
		tried++
		for _, rest := range []string{"runs", "runs/" + run} {
			try(method, route, func(as *brokertest.Replica, id string) brokertest.Response {
				path := regexp.MustCompile(`\{binding_id[^}]*\}`).ReplaceAllString(route, "b1")
				path = strings.NewReplacer("{instance_id}", id, "{extension}", "backup", "*", rest).Replace(path)
				if strings.Contains(route, "extension") {
					return as.Send(method, path, "")
				}
				return as.Send(method, path+brokertest.Async+brokertest.IDs+"&operation="+token, body)
			})
		}
		return nil
	}
	r.Must(chi.Walk((&osbapi.API{Metrics: http.NotFoundHandler(), Console: http.NotFoundHandler()}).Router(), visit))
	if tried < 19 {
		r.T.Errorf("only %d routes were tried", tried)
	}
}

func TestAnotherPlatformsInstanceDoesNotExist(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set(brokertest.ErrandExtensions)
	r := w.Idle(brokertest.WithPlatforms)
	paris, tokyo := r.As(brokertest.Paris), r.As(brokertest.Tokyo)
	token := paris.Put("theirs").Token()
	w.Deploy("theirs")
	paris.Poll("theirs", token, completion.Succeeded) // which leaves it in the replica's cache
	paris.Bind("theirs", "b1").Is(http.StatusCreated)
	run := paris.BackupID("theirs")
	before := w.Files()

	eachInstanceRoute(r, run, token, func(method, route string, send func(*brokertest.Replica, string) brokertest.Response) {
		got := send(tokyo, "theirs")
		if method == http.MethodPut && strings.HasSuffix(route, "{instance_id}") {
			got.Is(http.StatusConflict)
		} else if absent := send(tokyo, "absent"); got.Status != absent.Status || got.Text != absent.Text || got.Status != http.StatusNotFound && got.Status != http.StatusGone {
			t.Errorf("%s %s: %d %s, and for an absent instance %d %s", method, route, got.Status, got.Text, absent.Status, absent.Text)
		}
	})
	if w.Files() != before {
		t.Error("git has changed")
	}
	paris.Get("theirs").Is(http.StatusOK)

	// Nor can the id be taken once it is deleted.
	w.ReportRun("theirs", completion.Succeeded) // a delete waits for it
	paris.Delete("theirs").Token()
	w.Report("theirs", completion.Succeeded, "")
	tokyo.Put("theirs").Is(http.StatusConflict)
	paris.Put("theirs").Token()
}

func TestAnotherPlatformsInstanceIsNoParent(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(brokertest.WithPlatforms)
	r.WithChildren("model: db\nalias: d\nparent: {services: [db], scope: any}")
	paris, tokyo := r.As(brokertest.Paris), r.As(brokertest.Tokyo)
	paris.Ready("parent")
	tokyo.PutChild("child", "parent").Is(http.StatusBadRequest, tokyo.PutChild("child", "absent").Text)
	paris.PutChild("child", "parent").Token()
}

func TestAnInstanceWithNoOwnerIsServedToTheFirstPlatform(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(brokertest.WithPlatforms)
	r.WithChildren(brokertest.OwnDeployment)
	tokyo := r.As(brokertest.Tokyo)
	r.Ready("i1")
	r.Edit(brokertest.RecordPath("i1"), `"owner": "default",`, "")
	r.Get("i1").Is(http.StatusOK)
	r.PollNow("i1", "").Is(http.StatusOK) // which leaves it in the replica's cache
	before := r.Files()

	const advice = "epoq owner i1 --platform tokyo"
	eachInstanceRoute(r, "1.1", "", func(_, _ string, send func(*brokertest.Replica, string) brokertest.Response) {
		send(tokyo, "i1").Is(http.StatusServiceUnavailable, advice)
	})
	tokyo.PutChild("child", "i1").Is(http.StatusServiceUnavailable, advice)
	if r.Files() != before {
		t.Error("git has changed")
	}
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	r.Must(err)
	r.Contains(fmt.Sprint(findings), "It has no owner, so only the platform default")
	r.PutChild("hidden-child", "i1").Token()

	_, err = r.Broker.Instances.NameOwner(t.Context(), broker.OwnerOrder{Platform: "tokyo", All: true})
	r.Must(err)
	r.Get("i1").Is(http.StatusNotFound)
	r.Lacks(tokyo.Delete("i1").Is(http.StatusUnprocessableEntity, "one on another platform").Text, "hidden-child")
}

func TestARenamedPlatformIsNotToldThatItsInstancesAreGone(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Idle().Ready("i1")
	r := w.Idle(func(o *broker.Options) { o.Platform = []broker.Login{brokertest.Paris} }).As(brokertest.Paris)
	r.Delete("i1").Is(http.StatusInternalServerError)
	findings, err := r.Broker.Doctor.Examine(t.Context(), 0)
	w.Must(err)
	w.Contains(fmt.Sprint(findings), "belongs to the platform default")
}

func TestAPlanForSomePlatforms(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(brokertest.WithPlatforms)
	paris, tokyo := r.As(brokertest.Paris), r.As(brokertest.Tokyo)
	tokyo.Ready("early", brokertest.Plan("large"))
	tokyo.Ready("small")
	r.Edit(brokertest.ServiceFile, "name: large,", "name: large, platforms: [paris],")
	r.Contains(paris.Send(http.MethodGet, "/v2/catalog", "").Text, `"large"`)
	r.Lacks(tokyo.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK, `"small"`).Text, `"large"`, "paris")
	paris.Put("i1", brokertest.Plan("large")).Token()
	tokyo.Put("i2", brokertest.Plan("large")).Is(http.StatusBadRequest, "no plan")
	tokyo.Patch("small", brokertest.Plan("large")).Is(http.StatusBadRequest, "no plan")

	// An instance that has the plan keeps it, with its limits.
	tokyo.Patch("early", brokertest.Plan("small")).Is(http.StatusUnprocessableEntity)
	tokyo.Patch("early", brokertest.Parameters(`{"size":2}`)).Token()
}

func TestMaxInstancesPerOrgHoldsAcrossReplicas(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("max_instances_per_org: 3")
	w.Edit(brokertest.ServiceFile, "name: large,", "name: large, max_instances_per_org: 1,")
	statuses, _ := brokertest.Race(w.Replicas(), 9, func(r *brokertest.Replica, n int) brokertest.Response { return r.Put(fmt.Sprint("i", n)) })
	w.Answers(statuses, map[int]int{http.StatusAccepted: 3, http.StatusBadRequest: 6})

	r := w.Idle(brokertest.WithPlatforms)
	r.Put("more").Is(http.StatusBadRequest, "3 instances for each organization", "max_instances_per_org")
	r.As(brokertest.Tokyo).Put("same-id-elsewhere").Token()
	const other = `"context":{},"organization_guid":"o2"`
	r.Put("large", other, brokertest.Plan("large")).Token()
	r.Ready("small", other)
	r.Patch("small", brokertest.Plan("large")).Is(http.StatusBadRequest, "The plan large has reached its limit of 1")
}
