package binding_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

var readOnly = brokertest.Parameters(`{"readOnly":true}`)

func TestEachBindingIsAUserThatAnUnbindLocksOut(t *testing.T) {
	onEachDriver(t, func(t *testing.T, engine localserver.Engine) {
		s := newSite(t, engine)
		created := s.Bind("i1", "b1").Is(http.StatusCreated)
		s.Bind("i1", "b1").Is(http.StatusOK, created.Text)
		s.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, created.Text)
		s.Bind("i1", "b1", readOnly).Is(http.StatusConflict)
		first, second, reader := s.appOf(created), s.binds("i1", "b2"), s.binds("i1", "b3", readOnly)

		uri, err := url.Parse(first.URI)
		s.Must(err)
		if password, _ := uri.User.Password(); password != first.Password || uri.Host != fmt.Sprint(servertest.Host, ":", first.Port) || first.CACertificate != s.server.CACert {
			t.Errorf("the credentials disagree: %+v", first)
		}
		s.writesRow(first)
		s.readsRow(reader)
		s.cannot(reader, "DELETE FROM orders")

		s.Unbind("i1", "b1").Is(http.StatusOK)
		s.Unbind("i1", "b1").Is(http.StatusGone)
		s.cannot(first, "SELECT 1")
		s.readsRow(second)
		again := s.binds("i1", "b1")
		s.hasOnly(second, reader, again)
		shown, err := s.Broker.Doctor.Show(t.Context(), "i1")
		s.Must(err)
		s.Contains(fmt.Sprint(shown.Bindings), second.Username+" false", reader.Username+" true")
		s.finds()
		s.Lacks(s.Objects()+s.Log.String(), first.Password, s.server.Password)
	})
}

func TestABindTakesOnlyReadOnly(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.Bind("i1", "b", brokertest.Parameters(`{"read_only":true}`)).Is(http.StatusBadRequest, "did you mean readOnly?")
	s.Bind("i1", "b", brokertest.Parameters(`{"readOnly":"true"}`)).Is(http.StatusBadRequest, "true or false")
	s.hasOnly()
}

func TestAnUpgradeGivesUsersAndLeavesOldBindings(t *testing.T) {
	s := newSiteWithTemplate(t, localserver.PostgreSQL)
	s.deploys("i1")
	old := s.Bind("i1", "old").Is(http.StatusCreated)
	s.Edit(brokertest.ServiceFile, "credentials: {", "credentials: {dsn: 'user=((binding.username)) size=((parameters.size))'}\n"+s.settings, "version: 1.0.0", "version: 2.0.0")
	s.Bind("i1", "before").Is(http.StatusCreated, old.Text)
	s.Finish("i1", s.Patch("i1", brokertest.Version("2.0.0")))

	a := s.binds("i1", "new")
	if a.DSN != "user="+a.Username+" size=1" {
		t.Errorf("the template gave %q", a.DSN)
	}
	s.Bind("i1", "old").Is(http.StatusOK, old.Text)
	s.Send(http.MethodGet, brokertest.BindingPath("i1", "old"), "").Is(http.StatusOK, old.Text)
	s.Unbind("i1", "old").Is(http.StatusOK)
	s.Unbind("i1", "before").Is(http.StatusOK)

	_, err := s.Broker.Instances.Rollback(t.Context(), "i1", broker.RepairOptions{})
	s.Must(err)
	s.Deploy("i1")
	s.Unbind("i1", "new").Is(http.StatusOK)
	s.hasOnly()
}

func TestAUsersCredentialsCanBeAReference(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.Set("credhub_ref: true")
	created := s.Bind("i1", "b").Is(http.StatusCreated, "credhub-ref")
	s.Send(http.MethodGet, brokertest.BindingPath("i1", "b"), "").Is(http.StatusOK, created.Text)
	shared, _ := s.credHub.Credential(s.credHub.Permissions()[0].Path)
	value, _ := shared.Value.(map[string]any)
	a := app{Username: fmt.Sprint(value["username"]), Password: fmt.Sprint(value["password"]), Name: fmt.Sprint(value["name"])}
	s.writesRow(a)
	s.Unbind("i1", "b").Is(http.StatusOK)
	s.hasOnly()
	s.Lacks(fmt.Sprint(s.credHub.CredentialNames(), s.credHub.Permissions()), "/c/epoq")
}

func TestANewAdminPasswordDisturbsNoBinding(t *testing.T) {
	s := newSiteWithTemplate(t, localserver.PostgreSQL)
	root, admin := app{Username: s.server.Username, Password: s.server.Password, Name: "postgres"}, s.prefix+"admin"
	s.Must(s.runs(root, "CREATE ROLE "+admin+" SUPERUSER LOGIN PASSWORD 'first-password'"))
	s.Edit(brokertest.ServiceFile, "credentials: {", strings.Replace(s.settings, "username: "+s.server.Username, "username: "+admin, 1))
	s.deploys("i1")
	rotate := func(password string) {
		s.Must(s.runs(root, "ALTER ROLE "+admin+" PASSWORD '"+password+"'"))
		s.credHub.DeleteCredential("/simulator/d_i1/admin_password")
		s.credHub.SetCredential("/simulator/d_i1/admin_password", "password", password)
	}
	rotate("first-password")
	first := s.binds("i1", "b1")
	rotate("second-password")
	s.writesRow(first)
	s.readsRow(s.binds("i1", "b2"))
	s.Unbind("i1", "b1").Is(http.StatusOK)
}

func TestADatabaseThatIsDownBindsNothingAndItsUnbindsFail(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	a := s.binds("i1", "b1")
	s.restartWith(down)
	tips := s.Tips()
	s.Bind("i1", "b2").Is(http.StatusBadGateway, "database is down")
	if s.Tips() != tips {
		t.Error("the bind has made a commit")
	}
	s.Unbind("i1", "b2").Is(http.StatusGone)
	s.Unbind("i1", "b1").Is(http.StatusBadGateway, "database is down")
	s.finds("database: Its database cannot be read")

	s.restartWith(nil)
	s.Bind("i1", "b1").Is(http.StatusUnprocessableEntity, "being removed")
	s.Pass(5 * time.Minute)
	s.finds("unfinished: The unbind of the binding")
	s.repairs()
	s.cannot(a, "SELECT 1")
	s.hasOnly()
}

func TestAHungDatabaseDelaysNoOther(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.deploys("hung")
	s.credHub.DeleteCredential("/simulator/d_hung/admin_password")
	s.credHub.SetCredential("/simulator/d_hung/admin_password", "password", "of-another-server")
	dialled, released := make(chan struct{}, 100), make(chan struct{})
	s.restartWith(func(ctx context.Context, deployment string) (net.Conn, error) {
		if deployment != "d_hung" {
			return s.server.Dial(ctx, "")
		}
		dialled <- struct{}{}
		<-released
		return down(ctx, "")
	})
	const sent, held = 70, 64
	statuses := make(chan int, sent)
	for n := range sent {
		go func() { statuses <- s.Bind("hung", fmt.Sprint("b", n)).Status }()
	}
	<-dialled
	answers := map[int]int{}
	for range sent - held {
		answers[<-statuses]++
	}
	s.writesRow(s.binds("i1", "b"))
	close(released)
	for range held {
		answers[<-statuses]++
	}
	s.Answers(answers, map[int]int{http.StatusUnprocessableEntity: sent - held, http.StatusBadGateway: held})
}

func TestDoctorNamesUsersAndBindingsThatDoNotMatch(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	a, db := s.binds("i1", "b1"), databases.Database{Name: s.prefix + "i1"}
	s.Must(s.admin().RemoveUser(t.Context(), db, a.Username))
	s.finds("database: The user "+a.Username+` of the binding "b1" cannot log in`, "bind it again")
	s.Unbind("i1", "b1").Is(http.StatusOK)
	a = s.binds("i1", "b1")
	s.finds()

	s.Remove(s.Templates, ".epoq/bindings")
	s.Pass(time.Hour)
	s.repairs()
	s.finds("database: The user " + a.Username + " can log in")
	s.writesRow(a)
}

func TestNewBindingsDoNotMoveToAnEmptyDatabase(t *testing.T) {
	s := newSiteWithTemplate(t, localserver.PostgreSQL)
	s.Edit(brokertest.ServiceFile, "credentials: {", strings.Replace(s.settings, "((instance_id))", "((parameters.size))", 1))
	s.deploys("i1")
	a := s.binds("i1", "b1")
	s.Patch("i1", brokertest.Parameters(`{"size":2}`)).Is(http.StatusBadRequest, "cannot be changed")

	s.Must(s.runs(app{Username: s.server.Username, Password: s.server.Password, Name: "postgres"}, "DROP DATABASE "+a.Name+" WITH (FORCE)"))
	s.restartWith(nil)
	s.Bind("i1", "b2").Is(http.StatusBadGateway, "no empty one was made")
}

func TestAnUpgradeDoesNotStrandWhatANestedBrokerHasMade(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Ready("i1")
	n.Bind("i1", "b").Is(http.StatusCreated)
	n.Edit(brokertest.ServiceFile, "nested_broker: {", "credentials: {host: h}\n#", "version: 1.0.0", "version: 2.0.0")
	n.Patch("i1", brokertest.Version("2.0.0")).Is(http.StatusUnprocessableEntity, "bindings: 1")
	n.Unbind("i1", "b").Is(http.StatusOK)
	n.Patch("i1", brokertest.Version("2.0.0")).Token()
}
