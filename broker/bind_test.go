package broker

import (
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func (w *world) simulate(options simulator.Options) *simulator.Director {
	w.t.Helper()
	options.Stemcells = []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1.10"}}
	options.Releases = []simulator.Release{{Name: "db", Version: "1"}}
	d, err := simulator.Start(options)
	w.must(err)
	w.t.Cleanup(d.Close)
	return d
}

func withCredHub(d *simulator.Director) func(*Options) {
	return func(o *Options) {
		o.CredHub = &CredHub{URL: d.CredHubURL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret(), DirectorName: d.Name()}
	}
}

func TestRecordedBindings(t *testing.T) {
	r := newWorld(t).idle()
	r.ready("i1", parameters(`{"size":4}`))
	r.ready("fixed", plan("fixed"))
	fetch := func(suffix string) response { return r.send(http.MethodGet, bindingPath("i1", "b1")+suffix, "") }
	const credentials = `{"credentials":{"host":"d_i1.bosh","size":4}}`

	before := r.tips()
	fetch("").is(http.StatusNotFound)
	r.bind("i1", "b1", parameters(`{"role":"king"}`)).is(http.StatusBadRequest, "parameters.role")
	r.bind("i1", "b1", plan("x")).is(http.StatusBadRequest, "no plan")
	r.bind("unknown", "b1", `"service_id":"x"`).is(http.StatusBadRequest, "no service")
	r.bind("fixed", "b1").is(http.StatusBadRequest, "not bindable")
	if r.tips() != before {
		t.Error("git changed")
	}

	r.bind("i1", "b1").is(http.StatusCreated, credentials)
	r.bind("i1", "b1").is(http.StatusOK, credentials)
	r.bind("i1", "b1", `"bind_resource":{"app_guid":"app2"}`).is(http.StatusConflict)
	r.bind("i1", "b1", parameters(`{"role":"reader"}`)).is(http.StatusConflict)
	r.bind("i1", "B1").is(http.StatusCreated)

	// A value that has not deployed is not yet one to connect with.
	r.patch("i1", parameters(`{"size":5}`)).token()
	fetch("").is(http.StatusOK, credentials)
	r.deploy("i1")
	fetch("/last_operation").is(http.StatusOK, "succeeded")
	r.unbind("i1", "b1").is(http.StatusOK)
	r.unbind("i1", "b1").is(http.StatusGone)
	fetch("/last_operation").is(http.StatusGone)
	r.unbind("i1", "B1").is(http.StatusOK)
}

func TestCredentialsFromCredHub(t *testing.T) {
	w := newWorld(t)
	d := w.simulate(simulator.Options{})
	w.edit(serviceFile, "credentials: {", `credentials: {uri: "db://((admin.username)):((admin.password))@host/((parameters.db))", `)
	r := w.idle(withCredHub(d))
	r.ready("i1", parameters(`{"db":"a/b?c"}`))
	r.ready("i2", parameters(`{"db":"x"}`))
	d.SetCredential("/simulator/d_i1/admin", "user", map[string]any{"username": "root", "password": "p@ss/word"})

	r.bind("i1", "b1").is(http.StatusCreated, `"uri":"db://root:p%40ss%2Fword@host/a%2Fb%3Fc"`)
	d.RevokeTokens()
	r.send(http.MethodGet, bindingPath("i1", "b1"), "").is(http.StatusOK, "p%40ss")

	before := r.tips()
	r.lacks(r.bind("i2", "b1").is(http.StatusBadGateway).text, "/simulator", "127.0.0.1")
	r.contains(r.log.String(), "/simulator/d_i2/admin")
	w.idle().bind("i1", "b2").is(http.StatusBadRequest, "operator")
	if r.tips() != before {
		t.Error("a binding that failed was recorded")
	}
	r.lacks(r.log.String()+r.git(templatesRepo, "log", "-p"), "p@ss", "p%40ss")
}

func TestCredHubReferences(t *testing.T) {
	w := newWorld(t)
	d := w.simulate(simulator.Options{})
	w.set("credhub_ref: true")
	r := w.idle(withCredHub(d))
	r.ready("i1")

	lift := d.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: "POST /api/v2/permissions", Status: 500})
	r.bind("i1", "b1").is(http.StatusBadGateway)
	lift()
	r.unbind("i1", "b1").is(http.StatusOK) // the platform's orphan mitigation
	if left := d.CredentialNames(); len(left) > 0 {
		t.Fatalf("CredHub still has %v", left)
	}

	created := r.bind("i1", "b1").is(http.StatusCreated, `{"credentials":{"credhub-ref":"/c/epoq/d_i1/`)
	r.bind("i1", "b1").is(http.StatusOK, created.text)
	r.send(http.MethodGet, bindingPath("i1", "b1"), "").is(http.StatusOK, created.text)
	permissions := d.Permissions()
	if len(permissions) != 1 || permissions[0].Actor != "mtls-app:app1" || strings.Join(permissions[0].Operations, " ") != "read" {
		t.Fatalf("the permissions are %v", permissions)
	}
	r.contains(created.text, permissions[0].Path)
	if stored, _ := d.Credential(permissions[0].Path); stored.Value.(map[string]any)["host"] != "d_i1.bosh" {
		t.Errorf("CredHub holds %v", stored)
	}

	r.bind("i1", "key", `"app_guid":null,"bind_resource":{"credential_client_id":"cc"}`).is(http.StatusCreated, "credhub-ref")
	r.contains(d.Permissions()[1].Actor, "uaa-client:cc")
	r.bind("i1", "plain", `"app_guid":null,"bind_resource":null`).is(http.StatusCreated, `"host"`)
	for _, binding := range []string{"b1", "key", "plain"} {
		r.unbind("i1", binding).is(http.StatusOK)
	}
	if len(d.CredentialNames())+len(d.Permissions()) > 0 {
		t.Errorf("CredHub still has %v and %v", d.CredentialNames(), d.Permissions())
	}
}
