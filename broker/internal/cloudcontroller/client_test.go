package cloudcontroller_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

func start(w *brokertest.World, options foundation.Options) (*foundation.Foundation, *cloudcontroller.Client) {
	cf := foundation.Start(options)
	w.T.Cleanup(cf.Close)
	client, err := cloudcontroller.New(cf.URL(), cf.CACert(), cf.Client(), cf.ClientSecret())
	w.Must(err)
	return cf, client
}

func TestJobsAreAwaitedAndListsAreReadToTheirEnd(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	_, client := start(r.World, foundation.Options{PageSize: 1})
	const name = "a,b"
	_, err := client.CreateBroker(t.Context(), cloudcontroller.Broker{Name: name, URL: r.Address, Authentication: cloudcontroller.Basic("cf", "wrong")})
	r.FailsWith(err, "its job failed", "401")

	broker, err := client.Broker(t.Context(), name)
	r.Must(err)
	_, err = client.UpdateBroker(t.Context(), broker.GUID, cloudcontroller.Broker{Authentication: cloudcontroller.Basic("cf", "new-secret")})
	r.Must(err)
	offerings, err := client.Catalog(t.Context(), broker.GUID)
	r.Must(err)
	if len(offerings) != 1 || len(offerings[0].Plans) != 4 || offerings[0].Plans[2].Catalog.ID != "large" {
		t.Errorf("the catalog is %+v", offerings)
	}
	r.FailsWith(client.SetVersion(t.Context(), "absent", "1.0.0"), "answered 404: Service instance not found")
}

func TestASecretWithSignsLogsIn(t *testing.T) {
	w := brokertest.NewWorld(t)
	_, client := start(w, foundation.Options{ClientSecret: "a+b %2F:100%"})
	_, err := client.Broker(t.Context(), "epoq")
	w.Must(err)
}

func TestATokenIsKeptUntilItIsRefused(t *testing.T) {
	w := brokertest.NewWorld(t)
	var logins, lists atomic.Int32
	_, client := start(w, foundation.Options{Intercept: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/oauth/token" {
			logins.Add(1)
		} else if r.URL.Path != "/" && lists.Add(1) == 3 {
			r.Header.Set("Authorization", "bearer revoked")
		}
		next.ServeHTTP(w, r)
	}})
	for range 4 {
		_, err := client.Broker(t.Context(), "epoq")
		w.Must(err)
	}
	if logins.Load() != 2 {
		t.Errorf("logged in %d times", logins.Load())
	}
}

func TestAnotherServersAnswerIsNeverAnAbsenceAndGivesNoSecretAway(t *testing.T) {
	w := brokertest.NewWorld(t)
	for _, c := range []struct {
		path   string
		status int
		body   string
		want   string
	}{
		{"/", 404, "no route", "logging in"},
		{"/", 200, `{"links":{"uaa":{"href":"http://127.0.0.1"}}}`, "names no https address for uaa"},
		{"/oauth/token", 401, "SECRET", "check client and client_secret"},
		{"/v3/service_instances", 404, "no route", "answered 404"},
		{"/v3/service_instances", 200, "{}", "something other than a list"},
		{"/v3/service_instances", 200, "<html>", "other than the expected JSON"},
		{"/v3/service_instances", 403, `{"errors":[{"detail":"no\n\u001b[2Jway"}]}`, "no [2Jway; the client needs the authority"},
	} {
		var cf *foundation.Foundation
		cf, client := start(w, foundation.Options{Intercept: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path != c.path {
				next.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(c.status)
			fmt.Fprint(w, strings.ReplaceAll(c.body, "SECRET", cf.ClientSecret()))
		}})
		_, err := client.Instances(t.Context(), []string{"i1"})
		w.FailsWith(err, c.want)
		w.Lacks(err.Error(), cf.ClientSecret())
	}
}
