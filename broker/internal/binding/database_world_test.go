package binding_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestMain(m *testing.M) { os.Exit(servertest.Run(m)) }

// A site is a replica whose service has a database on a real server. Each instance's has a name of its own.
type site struct {
	*brokertest.Replica
	server   *localserver.Server
	credHub  *simulator.Director
	prefix   string
	dial     *atomic.Pointer[dialer] // nil leads to the server
	settings string                  // the key database
}

type dialer func(ctx context.Context, deployment string) (net.Conn, error)

func newSiteWithTemplate(t *testing.T, engine localserver.Engine) *site {
	server := servertest.Shared(t, engine)
	w := brokertest.NewWorld(t)
	s := &site{server: server, credHub: w.Simulate(simulator.Options{}), prefix: "t" + strings.ToLower(rand.Text()[:8]), dial: &atomic.Pointer[dialer]{}}
	s.settings = fmt.Sprintf("database: {driver: %s, host: %s, name: '%s((instance_id))', admin: {username: %s, password: ((admin_password))}, ca_cert: ((tls.ca))}\n#",
		engine.Driver(), servertest.Host, s.prefix, server.Username)
	s.Replica = w.Idle(s.configure)
	return s
}

func newSite(t *testing.T, engine localserver.Engine) *site {
	s := newSiteWithTemplate(t, engine)
	s.Edit(brokertest.ServiceFile, "credentials: {", s.settings)
	s.deploys("i1")
	return s
}

func (s *site) configure(o *broker.Options) {
	brokertest.WithCredHub(s.credHub)(o)
	o.PlatformCredHubs = map[string]broker.CredHub{"default": brokertest.CredHubOf(s.credHub)}
	o.Director(broker.DefaultDirector).Dial = func(ctx context.Context, deployment, address string) (net.Conn, error) {
		if dial := s.dial.Load(); dial != nil {
			return (*dial)(ctx, deployment)
		}
		return s.server.Dial(ctx, address)
	}
}

// restartWith starts another replica, which has no connection open, and whose new ones come from dial.
func (s *site) restartWith(dial dialer) {
	s.dial.Store(&dial)
	if dial == nil {
		s.dial.Store(nil)
	}
	s.Replica = s.Idle(s.configure)
}

func down(context.Context, string) (net.Conn, error) { return nil, errors.New("connection refused") }

// deploys makes an instance, with the variables that its deploy would generate.
func (s *site) deploys(id string) {
	s.credHub.SetCredential("/simulator/d_"+id+"/admin_password", "password", s.server.Password)
	s.credHub.SetCredential("/simulator/d_"+id+"/tls", "json", map[string]any{"ca": s.server.CACert})
	s.Ready(id)
	s.repairs()
}

func (s *site) repairs() {
	s.T.Helper()
	_, err := s.Broker.Doctor.Repair(s.T.Context())
	s.Must(err)
}

// An app has a binding's credentials.
type app struct {
	URI, JdbcURL, Hostname, Name, Username, Password, DSN string
	Port                                                  int
	CACertificate                                         string `json:"ca_certificate"`
}

func (s *site) appOf(answer brokertest.Response) app {
	s.T.Helper()
	var body struct{ Credentials app }
	s.Must(json.Unmarshal([]byte(answer.Text), &body))
	return body.Credentials
}

func (s *site) binds(id, binding string, fields ...string) app {
	s.T.Helper()
	return s.appOf(s.Bind(id, binding, fields...).Is(http.StatusCreated))
}

// runs runs statements in a session of their own.
func (s *site) runs(a app, statements ...string) error {
	db, err := s.server.Open(a.Username, a.Password, a.Name)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err == nil {
			_, err = db.ExecContext(s.T.Context(), statement)
		}
	}
	return errors.Join(err, db.Close())
}

func (s *site) cannot(a app, statement string) {
	s.T.Helper()
	if s.runs(a, statement) == nil {
		s.T.Errorf("%s may %q on %s", a.Username, statement, a.Name)
	}
}

func (s *site) readsRow(a app) {
	s.T.Helper()
	db, err := s.server.Open(a.Username, a.Password, a.Name)
	s.Must(err)
	var item sql.NullString
	s.Must(errors.Join(db.QueryRowContext(s.T.Context(), "SELECT item FROM orders").Scan(&item), db.Close()))
	if item.String != "tea" {
		s.T.Errorf("the row is %v", item)
	}
}

func (s *site) writesRow(a app) {
	s.T.Helper()
	s.Must(s.runs(a, "CREATE TABLE orders (item varchar(10))", "INSERT INTO orders VALUES ('tea')"))
}

func (s *site) admin() databases.Admin { return new(databases.Pool).Admin(s.server.Server, nil) }

// hasOnly checks that i1 has nothing but the users of some apps: on the server, in git and in CredHub.
func (s *site) hasOnly(apps ...app) {
	s.T.Helper()
	var want []string
	for _, a := range apps {
		want = append(want, a.Username)
	}
	users, err := s.admin().Users(s.T.Context(), databases.Database{Name: s.prefix + "i1"})
	if !errors.Is(err, databases.ErrNoDatabase) {
		s.Must(err)
	}
	if diff := cmp.Diff(want, users, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		s.T.Fatalf("users (-want +got):\n%s", diff)
	}
	bindings, err := s.Reader.Bindings(s.Tip(s.Templates), "i1")
	s.Must(err)
	passwords := strings.Count(fmt.Sprint(s.credHub.CredentialNames()), "/d_i1/epoq_binding_")
	if len(bindings) != len(apps) || passwords != len(apps) {
		s.T.Fatalf("for %d apps git has %d bindings, and CredHub %d passwords", len(apps), len(bindings), passwords)
	}
}

// findings returns what doctor says of this site's bindings. Other tests have children on the same server.
func (s *site) findings() (texts []string) {
	s.T.Helper()
	findings, err := s.Broker.Doctor.ExamineBindings(s.T.Context())
	s.Must(err)
	for _, f := range findings {
		if !strings.Contains(f.Detail, "no child has it") {
			texts = append(texts, string(f.Kind)+": "+f.Detail)
		}
	}
	return texts
}

func (s *site) finds(parts ...string) {
	s.T.Helper()
	if found := s.findings(); len(found) != min(len(parts), 1) {
		s.T.Fatalf("doctor finds %q", found)
	} else {
		s.Contains(strings.Join(found, ""), parts...)
	}
}

func onEachDriver(t *testing.T, test func(*testing.T, localserver.Engine)) {
	t.Parallel()
	for _, engine := range []localserver.Engine{localserver.PostgreSQL, localserver.MariaDB} {
		t.Run(string(engine), func(t *testing.T) { test(t, engine) })
	}
}
