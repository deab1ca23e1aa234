package secret_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// inClear has the service store passwords as a broker did that took none for secret by default.
const inClear = "public_parameters: ['*']"

// withPasswordsInGit returns a broker with no CredHub, whose instance i1 has had two passwords, and has many users.
func withPasswordsInGit(t *testing.T) *brokertest.Replica {
	w := brokertest.NewWorld(t)
	w.Set(inClear)
	w.Declare("users")
	w.Edit(brokertest.ModelFile, "password: ((admin", "owner: ((parameters.password))\n      password: ((admin")
	r := w.Replica()
	var users []string
	for n := range 40 {
		users = append(users, fmt.Sprintf(`{"name":"u%d","pwd":"PWD-%d"}`, n, n))
	}
	r.Ready("i1", brokertest.Parameters(`{"password":"`+long("one")+`","users":[`+strings.Join(users, ",")+`]}`))
	r.Finish("i1", r.Patch("i1", password("two")))
	r.Edit(brokertest.ServiceFile, inClear, "")
	r.Sync()
	return r
}

func TestWithNoCredHubASecretIsRefused(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Declare("db", "maxTokens")
	r.Put("i1", brokertest.Parameters(`{"db":{"DB-PASS":"HUSH"}}`)).Is(http.StatusBadRequest, "parameters.db.DB-PASS is a secret", "add credhub", "public_parameters")
	r.Ready("i1", brokertest.Parameters(`{"maxTokens":5}`))
	r.Patch("i1", password("HUSH")).Is(http.StatusBadRequest, "parameters.password is a secret")
	r.Lacks(r.Objects()+r.Log.String(), "HUSH")
}

func TestWithNoCredHubAPasswordInGitStaysAndIsNotShown(t *testing.T) {
	r := withPasswordsInGit(t)
	fetched := r.Get("i1").Is(http.StatusOK)
	detail, err := r.Broker.Doctor.Show(t.Context(), "i1")
	r.Must(err)
	repair, err := r.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{})
	r.Must(err)
	r.Contains(fmt.Sprint(repair.Manifest), "/owner")
	r.Lacks(fetched.Text+fmt.Sprint(detail.Desired, detail.Settings, repair), "one-", "two-", "PWD-")
	r.Deploy("i1")

	// What was fetched has no secrets, and a platform may send the same password again.
	r.Patch("i1", brokertest.Parameters(fetched.Field("parameters"))).Is(http.StatusOK)
	again := brokertest.Parameters(`{"size":2,"password":"` + long("one") + `"}`)
	accepted := r.Patch("i1", again)
	r.Patch("i1", again).Is(http.StatusAccepted, accepted.Token())
	r.Finish("i1", accepted)
	r.Patch("i1", password("three")).Is(http.StatusBadRequest, "is a secret")

	r.Release("1.1.0", "1.20")
	r.Finish("i1", r.Patch("i1", brokertest.Version("1.1.0")))
	r.Contains(r.Vars("i1"), long("one"), "PWD-39")
	r.Lacks(r.Objects(), "epoq_secret")
	r.Bind("i1", "b1").Is(http.StatusCreated)
	r.Delete("i1").Token()
}

func TestAPasswordInGitMovesWithAnOperatorsDeploy(t *testing.T) {
	old := withPasswordsInGit(t)
	digests := []string{old.Record("i1").Operations[0].Request, old.Record("i1").Operations[1].Request}
	d := old.Simulate(simulator.Options{})
	w := old.World
	s := site{w.Replica(brokertest.WithCredHub(d)), d}
	_, err := s.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{})
	s.Must(err)
	s.Deploy("i1")
	s.Contains(s.desired("i1"), long("one"), "PWD-39")
	written := s.Read(s.Templates, brokertest.RecordPath("i1")) + s.Vars("i1") + s.Read(s.Secrets, s.Paths("i1").Manifest)
	s.Lacks(written, append(digests, "one-", "two-", "PWD-")...)
}

func TestABindingsDigestConfirmsNoPassword(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Edit(brokertest.ServiceFile, "{role: {", "{password: {}, role: {")
	r.Ready("i1")
	r.Bind("i1", "b1", password("one")).Is(http.StatusCreated)
	r.Bind("i1", "b1", password("two")).Is(http.StatusOK)
	r.Bind("i1", "b1", brokertest.Parameters(`{"role":"reader"}`)).Is(http.StatusConflict)
}

func TestEverySecretFieldOfEveryVersionIsFound(t *testing.T) {
	s := newSite(t)
	s.Edit(brokertest.ModelFile, "password: ((admin", "ldap: ((/shared/ldap.password))\n      password: ((admin")
	s.Ready("i1")
	search := func() (string, error) {
		secrets, err := s.Broker.SecretsOf(t.Context(), s.Record("i1"), nil)
		if err != nil {
			return "", err
		}
		return secrets.Apply("old new CERTIFICATE key-line-2 robot pw! z1 in-json other-tenant"), nil
	}
	s.director.SetCredential("/simulator/d_i1/admin_password", "password", "old")
	s.director.SetCredential("/simulator/d_i1/admin_password", "password", "new")
	_, err := search()
	s.Contains(fmt.Sprint(err), "/shared/ldap")

	s.director.SetCredential("/shared/ldap", "user", map[string]any{"username": "robot", "password": "pw!"})
	s.director.SetCredential("/simulator/d_i1/tls", "certificate", map[string]any{"certificate": "CERTIFICATE", "private_key": "key-line-1\nkey-line-2\n"})
	s.director.SetCredential("/simulator/d_i1/more", "json", map[string]any{"zone": "z1", "login": "in-json"})
	s.director.SetCredential("/simulator/d_i10/admin_password", "password", "other-tenant")
	text, err := search()
	s.Must(err)
	s.Contains(text, "[secret] [secret] CERTIFICATE [secret] robot [secret] z1 [secret] other-tenant")
}
