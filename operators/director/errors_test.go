package director_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// scripted returns the client of a server that says what the simulator never would.
func scripted(t *testing.T, handler http.HandlerFunc) *director.Client {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return connect(t, director.Options{URL: server.URL, CACert: string(ca), Client: "admin", ClientSecret: "hunter2"})
}

func withBasicInfo(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/info" {
			fmt.Fprint(w, `{"user_authentication":{"type":"basic"}}`)
			return
		}
		handler(w, r)
	}
}

func TestAnswersAreClassified(t *testing.T) {
	for _, tc := range []struct {
		status         int
		location, body string
		want           string
	}{
		{404, "", `{"code":70000,"description":"Deployment 'r_1' doesn't exist"}`, notFound},
		{404, "", `<html>echoed by a proxy</html>`, unavailable},
		{404, "", `{"code":404,"description":"echoed by a proxy"}`, unavailable},
		{404, "", `{"code":30005,"description":"Release 'r' doesn't exist"}`, refused},
		{400, "", `{"code":440001,"description":"Manifest should be a hash"}`, refused},
		{401, "", `{"code":600000,"description":"Require one of the scopes: bosh.admin"}`, unauthorized},
		{401, "", `echoed by a proxy`, unauthorized},
		{403, "", `echoed by a proxy`, unavailable},
		{500, "", ``, unavailable},
		{500, "", `{"code":70000,"description":"echoed by a proxy"}`, unavailable},
		{200, "", `<html>echoed by a proxy</html>`, unavailable},
		{302, "/login?echoed", ``, unavailable},
		{307, "/tasks/7", ``, unavailable},
		{302, "/tasks/7", ``, ""},
		{303, "https://localhost/tasks/7", ``, ""},
	} {
		t.Run(fmt.Sprint(tc.status, tc.location, tc.body), func(t *testing.T) {
			c := scripted(t, withBasicInfo(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/deployments/r_1" {
					t.Errorf("followed a redirect to %s", r.URL)
				}
				w.Header().Set("Location", tc.location)
				w.WriteHeader(tc.status)
				fmt.Fprint(w, tc.body)
			}))
			id, err := c.Delete(t.Context(), "x", "r_1")
			wantKind(t, err, tc.want)
			if (tc.want == "") != (id == 7) || strings.Contains(fmt.Sprint(err), "echoed") {
				t.Errorf("Delete = %d, %v", id, err)
			}
		})
	}
}

func TestCutOffAnswerIsUnavailable(t *testing.T) {
	c := scripted(t, withBasicInfo(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		fmt.Fprintln(w, `{"exit_code":0}`)
	}))
	_, err := c.ErrandResults(t.Context(), 1)
	wantKind(t, err, unavailable)
}

func TestErrandResultNeedsAnExitCode(t *testing.T) {
	c := scripted(t, withBasicInfo(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, `{"vm_cid":"vm-1"}`) }))
	_, err := c.ErrandResults(t.Context(), 1)
	wantKind(t, err, unavailable)
}

func TestDirectorDownAndBack(t *testing.T) {
	sim, c := start(t, simulator.Options{})
	lift := sim.Inject(simulator.Fault{At: simulator.DirectorRequest, Drop: true})
	_, err := c.Stemcells(t.Context())
	wantKind(t, err, unavailable)
	lift()
	ok(c.Stemcells(t.Context()))
}
