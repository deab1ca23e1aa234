package binding_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker/assess"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestRecordedBindings(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1", brokertest.Parameters(`{"size":4}`))
	r.Ready("fixed", brokertest.Plan("fixed"))
	fetch := func(suffix string) brokertest.Response {
		return r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1")+suffix, "")
	}
	const credentials = `{"credentials":{"host":"d_i1.bosh","size":4}}`

	before := r.Tips()
	fetch("").Is(http.StatusNotFound)
	r.Bind("i1", "b1", brokertest.Parameters(`{"role":"king"}`)).Is(http.StatusBadRequest, "parameters.role")
	r.Bind("i1", "b1", brokertest.Plan("x")).Is(http.StatusBadRequest, "no plan")
	r.Bind("unknown", "b1", `"service_id":"x"`).Is(http.StatusBadRequest, "no service")
	r.Bind("fixed", "b1").Is(http.StatusBadRequest, "not bindable")
	if r.Tips() != before {
		t.Error("git changed")
	}

	r.Bind("i1", "b1").Is(http.StatusCreated, credentials)
	r.Bind("i1", "b1").Is(http.StatusOK, credentials)
	r.Bind("i1", "b1", `"bind_resource":{"app_guid":"app2"}`).Is(http.StatusConflict)
	r.Bind("i1", "b1", brokertest.Parameters(`{"role":"reader"}`)).Is(http.StatusConflict)
	r.Bind("i1", "B1").Is(http.StatusCreated)

	// A value that has not deployed is not yet one to connect with.
	r.Patch("i1", brokertest.Parameters(`{"size":5}`)).Token()
	fetch("").Is(http.StatusOK, credentials)
	r.Deploy("i1")
	fetch("/last_operation").Is(http.StatusOK, "succeeded")
	r.Unbind("i1", "b1").Is(http.StatusOK)
	r.Unbind("i1", "b1").Is(http.StatusGone)
	fetch("/last_operation").Is(http.StatusGone)
	r.Unbind("i1", "B1").Is(http.StatusOK)
}

func TestCredentialsFromCredHub(t *testing.T) {
	w := brokertest.NewWorld(t)
	d := w.Simulate(simulator.Options{})
	w.Edit(brokertest.ServiceFile, "credentials: {", `credentials: {uri: "db://((admin.username)):((admin.password))@host/((parameters.db))", `)
	r := w.Idle(brokertest.WithCredHub(d))
	r.Ready("i1", brokertest.Parameters(`{"db":"a/b?c"}`))
	r.Ready("i2", brokertest.Parameters(`{"db":"x"}`))
	d.SetCredential("/simulator/d_i1/admin", "user", map[string]any{"username": "root", "password": "p@ss/word"})

	r.Bind("i1", "b1").Is(http.StatusCreated, `"uri":"db://root:p%40ss%2Fword@host/a%2Fb%3Fc"`)
	d.RevokeTokens()
	r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, "p%40ss")

	before := r.Tips()
	r.Lacks(r.Bind("i2", "b1").Is(http.StatusBadGateway).Text, "/simulator", "127.0.0.1")
	r.Contains(r.Log.String(), "/simulator/d_i2/admin")
	w.Idle().Bind("i1", "b2").Is(http.StatusBadRequest, "operator")
	if r.Tips() != before {
		t.Error("a binding that failed was recorded")
	}
	r.Lacks(r.Log.String()+r.Git(brokertest.TemplatesRepo, "log", "-p"), "p@ss", "p%40ss")
}

func withPlatformCredHub(d *simulator.Director) func(*broker.Options) {
	return func(o *broker.Options) {
		o.PlatformCredHubs = map[string]broker.CredHub{"default": brokertest.CredHubOf(d)}
	}
}

func TestWithNoDirectorOnlyAPasswordThatNeverChangedIsGiven(t *testing.T) {
	w := brokertest.NewWorld(t)
	d := w.Simulate(simulator.Options{})
	w.Edit(brokertest.ServiceFile, "credentials: {", "credentials: {password: ((admin)), ")
	r := w.Idle(brokertest.WithCredHub(d))
	r.Ready("i1")
	d.SetCredential("/simulator/d_i1/admin", "password", "first-value")
	r.Bind("i1", "b1").Is(http.StatusCreated, "first-value")
	d.SetCredential("/simulator/d_i1/admin", "password", "second-value")
	r.Bind("i1", "b2").Is(http.StatusUnprocessableEntity, "no director")
	findings, err := r.Broker.Doctor.ExamineBindings(t.Context())
	w.Must(err)
	if len(findings) != 1 || findings[0].InstanceID != "i1" || findings[0].Kind != assess.Credentials {
		t.Fatalf("the findings are %#v", findings)
	}
	w.Contains(findings[0].String(), "Add director")
	w.Lacks(fmt.Sprint(findings)+w.Log.String(), "-value")
	r.Unbind("i1", "b1").Is(http.StatusOK)
}

func TestAnUnbindThatCredHubForbidsIsNotDone(t *testing.T) {
	w := brokertest.NewWorld(t)
	d := w.Simulate(simulator.Options{})
	w.Set("credhub_ref: true")
	r := w.Idle(withPlatformCredHub(d))
	r.Ready("i1")
	for _, hidden := range [][]string{
		{"DELETE /api/v1/data"}, {"DELETE /api/v1/data", "GET /api/v1/data"}, {"DELETE /api/v1/data", "GET /api/v1/data", "PUT /api/v1/data"},
		{"DELETE /api/v2/permissions"}, {"GET /api/v2/permissions"}, {"GET /api/v2/permissions", "POST /api/v2/permissions"},
	} {
		t.Log(hidden)
		r.Bind("i1", "b1").Is(http.StatusCreated)
		var lifts []func()
		for _, request := range hidden {
			lifts = append(lifts, d.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: request, Status: http.StatusNotFound}))
		}
		r.Unbind("i1", "b1").Is(http.StatusBadGateway)
		for _, lift := range lifts {
			lift()
		}
		r.Unbind("i1", "b1").Is(http.StatusOK)
		if len(d.CredentialNames())+len(d.Permissions()) > 0 {
			t.Fatalf("CredHub still has %v and %v", d.CredentialNames(), d.Permissions())
		}
	}
}

func TestCredHubReferences(t *testing.T) {
	w := brokertest.NewWorld(t)
	d := w.Simulate(simulator.Options{})
	w.Set("credhub_ref: true")
	r := w.Idle(withPlatformCredHub(d))
	r.Ready("i1")

	lift := d.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: "POST /api/v2/permissions", Status: 500})
	r.Bind("i1", "b1").Is(http.StatusBadGateway)
	lift()
	r.Unbind("i1", "b1").Is(http.StatusOK) // the platform's orphan mitigation
	if left := d.CredentialNames(); len(left) > 0 {
		t.Fatalf("CredHub still has %v", left)
	}

	created := r.Bind("i1", "b1").Is(http.StatusCreated, `{"credentials":{"credhub-ref":"/c/epoq/d_i1/`)
	r.Bind("i1", "b1").Is(http.StatusOK, created.Text)
	r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, created.Text)
	permissions := d.Permissions()
	if len(permissions) != 1 || permissions[0].Actor != "mtls-app:app1" || strings.Join(permissions[0].Operations, " ") != "read" {
		t.Fatalf("the permissions are %v", permissions)
	}
	r.Contains(created.Text, permissions[0].Path)
	if stored, _ := d.Credential(permissions[0].Path); stored.Value.(map[string]any)["host"] != "d_i1.bosh" {
		t.Errorf("CredHub holds %v", stored)
	}

	r.Bind("i1", "key", `"app_guid":null,"bind_resource":{"credential_client_id":"cc"}`).Is(http.StatusCreated, "credhub-ref")
	r.Contains(d.Permissions()[1].Actor, "uaa-client:cc")
	r.Bind("i1", "plain", `"app_guid":null,"bind_resource":null`).Is(http.StatusCreated, `"host"`)
	for _, binding := range []string{"b1", "key", "plain"} {
		r.Unbind("i1", binding).Is(http.StatusOK)
	}
	if len(d.CredentialNames())+len(d.Permissions()) > 0 {
		t.Errorf("CredHub still has %v and %v", d.CredentialNames(), d.Permissions())
	}
}

func TestReferencesGoToThePlatformsOwnCredHub(t *testing.T) {
	w := brokertest.NewWorld(t)
	directors, platforms := w.Simulate(simulator.Options{}), w.Simulate(simulator.Options{})
	w.Set("credhub_ref: true")
	before := w.Idle(brokertest.WithCredHub(directors))
	before.Ready("i1")
	before.Bind("i1", "refused").Is(http.StatusBadRequest, "cloud_foundry.default.credhub")
	before.Unbind("i1", "refused").Is(http.StatusGone)

	// A release has put a reference into the director's CredHub, and named none in its record.
	early := w.Idle(withPlatformCredHub(directors)).Bind("i1", "early").Is(http.StatusCreated, "credhub-ref")
	w.Edit(strings.TrimSpace(w.Git(brokertest.TemplatesRepo, "log", "--all", "--format=", "--name-only", "--", "*/early.json")), `"default"`, `""`)
	before.Send(http.MethodGet, brokertest.BindingPath("i1", "early"), "").Is(http.StatusOK, early.Text)
	review, err := before.Broker.Checker.Check(t.Context(), nil)
	w.Must(err)
	w.Contains(strings.Join(review.Warnings, "\n"), "will be refused", "add cloud_foundry.default.credhub")

	r := w.Idle(brokertest.WithCredHub(directors), withPlatformCredHub(platforms))
	r.Bind("i1", "late").Is(http.StatusCreated, platforms.CredentialNames()...)
	if counts := [2]int{len(directors.CredentialNames()), len(platforms.Permissions())}; counts != [2]int{1, 1} {
		t.Fatalf("the director's CredHub and the platform's have %v", counts)
	}
	before.Unbind("i1", "late").Is(http.StatusBadGateway)
	r.Unbind("i1", "early").Is(http.StatusOK)
	r.Unbind("i1", "late").Is(http.StatusOK)
	if left := append(directors.CredentialNames(), platforms.CredentialNames()...); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAnErrorAboutACertificateNamesIt(t *testing.T) {
	w := brokertest.NewWorld(t)
	d, other := w.Simulate(simulator.Options{}), w.Simulate(simulator.Options{})
	// CredHub is trusted, and its UAA has a certificate from another authority.
	hub := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(rw, `{"auth-server":{"url":%q}}`, other.URL())
	}))
	defer hub.Close()
	w.Set("credhub_ref: true")
	r := w.Idle(func(o *broker.Options) {
		trusted := brokertest.CredHubOf(d)
		trusted.URL, trusted.CACert = hub.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hub.Certificate().Raw}))
		o.PlatformCredHubs = map[string]broker.CredHub{"default": trusted}
	})
	r.Ready("i1")
	r.Bind("i1", "b1").Is(http.StatusBadGateway)
	w.Eventually("the request is logged", func() bool { return strings.Contains(w.Log.String(), "status=502") })
	w.Contains(w.Log.String(), "CredHub: logging in: its UAA", `the certificate \"CN=`, "issued by", "ca_cert")
	w.Lacks(w.Log.String(), "client_secret")
}
