package binding_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

var ofChild = []string{`"service_id":"child-service"`, brokertest.Plan("child-plan")}

func (s *site) putChild(id string) brokertest.Response {
	return s.Put(id, append(ofChild, brokertest.Parameters(`{"parentReference":"i1"}`))...)
}

// makesChild returns an app that is bound to a new child of i1.
func (s *site) makesChild(id string) app {
	s.T.Helper()
	token := s.putChild(id).Token()
	s.repairs()
	s.Poll(id, token, completion.Succeeded)
	return s.binds(id, "b", ofChild...)
}

func (s *site) deleteChild(id string) string {
	return s.Send(http.MethodDelete, brokertest.InstancePath(id)+"?accepts_incomplete=true&service_id=child-service&plan_id=child-plan", "").Token()
}

func (s *site) wantDatabase(name string, want bool) {
	s.T.Helper()
	names, err := s.admin().Databases(s.T.Context())
	s.Must(err)
	if slices.Contains(names, name) != want {
		s.T.Fatalf("the server has %v; want %s: %t", names, name, want)
	}
}

func TestAChildIsADatabaseThatIsClosedToTheOthers(t *testing.T) {
	onEachDriver(t, func(t *testing.T, engine localserver.Engine) {
		s := newSite(t, engine)
		s.WithChildren("parent: {services: [db]}")
		parent, first, second := s.binds("i1", "b"), s.makesChild("c1"), s.makesChild("c2")
		for _, a := range []app{parent, first, second} {
			s.writesRow(a)
		}
		for _, pair := range [][2]app{{first, second}, {first, parent}, {parent, first}} {
			intruder := pair[0]
			intruder.Name = pair[1].Name
			s.cannot(intruder, "SELECT item FROM orders")
		}
		s.finds()

		token := s.deleteChild("c1")
		s.repairs()
		s.Poll("c1", token, completion.Succeeded)
		s.wantDatabase(first.Name, false)
		s.cannot(first, "SELECT 1")
		s.readsRow(second)
		if again := s.makesChild("c1"); again.Name == first.Name {
			t.Error("a late drop could reach the new child's database")
		}
	})
}

func TestAChildsDatabaseIsDroppedAfterItsRetention(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.WithChildren("parent: {services: [db]}\nretain_deleted: 1h")
	a := s.makesChild("c")
	s.writesRow(a)
	s.Unbind("c", "b").Is(http.StatusOK)
	s.Poll("c", s.deleteChild("c"), completion.Succeeded)
	s.repairs()
	s.putChild("c").Is(http.StatusConflict)

	_, err := s.Broker.Instances.Undelete(t.Context(), "c", broker.RepairOptions{})
	s.Must(err)
	s.Pass(2 * time.Hour)
	s.repairs()
	s.readsRow(s.binds("c", "b", ofChild...))

	s.deleteChild("c")
	s.Pass(59 * time.Minute)
	s.repairs()
	s.wantDatabase(a.Name, true)
	s.Pass(2 * time.Minute)
	s.repairs()
	s.wantDatabase(a.Name, false)
	if s.Record("c").Deletion.Gone.IsZero() {
		t.Error("the record does not say that it is gone")
	}
	_, err = s.Broker.Instances.Undelete(t.Context(), "c", broker.RepairOptions{})
	s.FailsWith(err, "retention ended")
}

func TestAChildIsNeitherReadyNorDeletedWhileItsServerIsDown(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.WithChildren("parent: {services: [db]}")
	a := s.makesChild("old")
	s.restartWith(down)
	create, remove := s.putChild("new").Token(), s.deleteChild("old")
	_, err := s.Broker.Doctor.Repair(t.Context())
	s.FailsWith(err, "cannot be reached")
	s.Poll("new", create, completion.InProgress, "database server")
	s.Pass(time.Hour)
	s.Poll("new", create, completion.Failed, "Timed out")
	s.Poll("old", remove, completion.Failed, "Timed out")
	_, err = s.Broker.Doctor.Repair(t.Context()) // the create's second chance
	s.FailsWith(err, "cannot be reached")
	s.Pass(time.Hour)

	s.restartWith(nil)
	s.repairs()
	s.wantDatabase(a.Name, true)
	name := s.Record("new").Parent.Database
	if again := s.makesChild("new"); again.Name != name {
		t.Errorf("the first try may have left %s, and the second has made %s", name, again.Name)
	}
	s.deleteChild("old")
	s.repairs()
	s.wantDatabase(a.Name, false)
}

func TestALostDatabaseOfAChildIsNotMadeAnew(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.WithChildren("parent: {services: [db]}")
	a := s.makesChild("c")
	s.Unbind("c", "b").Is(http.StatusOK)
	s.Must(s.admin().DropDatabase(t.Context(), databases.Database{Name: a.Name}))
	s.Patch("c", append(ofChild, brokertest.Named("other"))...).Token()
	s.repairs()
	s.Bind("c", "b", ofChild...).Is(http.StatusBadGateway, "no empty one was made")
	s.finds("database: Its server lacks the database " + a.Name + " of its child c")
}

func TestAChildThatIsADatabaseTakesNoUnknownParameter(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.WithChildren("parent: {services: [db]}")
	s.PutChild("c", "i1").Is(http.StatusBadRequest, "parameters.size")
	s.makesChild("c")
	s.Patch("c", append(ofChild, brokertest.Parameters(`{"size":1}`))...).Is(http.StatusBadRequest, "parameters.size")
}

func TestAnUnbindRevokesAUserOfARetainedInstance(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.Set("retain_deleted: 1h")
	a := s.binds("i1", "b")
	s.Delete("i1").Token()
	s.repairs()
	s.Unbind("i1", "b").Is(http.StatusGone)
	s.cannot(a, "SELECT 1")
	s.hasOnly()
}

func TestADeadParentGoesThoughItsChildCannotBeDropped(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.WithChildren("parent: {services: [db]}\nretain_deleted: 1h")
	s.makesChild("c")
	s.restartWith(down)
	s.deleteChild("c")
	s.Delete("i1").Token()
	s.repairs()
	s.Pass(2 * time.Hour)
	_, err := s.Broker.Doctor.Repair(t.Context())
	s.FailsWith(err, "cannot be reached")
	s.putChild("c").Is(http.StatusUnprocessableEntity, "ConcurrencyError") // which would forget its database
	if !s.Record("i1").DeletionRequested(s.Now()) {
		t.Fatal("the parent is kept")
	}
	s.Report("i1", completion.Succeeded, "")
	s.repairs()
	if s.Record("c").Deletion.Gone.IsZero() {
		t.Error("the child has outlived its server")
	}
}

func TestAChildOfARetainedParentIsStillDropped(t *testing.T) {
	s := newSite(t, localserver.PostgreSQL)
	s.Set("retain_deleted: 72h")
	s.WithChildren("parent: {services: [db]}")
	a := s.makesChild("c")
	s.restartWith(down)
	s.deleteChild("c")
	s.Pass(time.Hour)
	s.repairs()
	s.Delete("i1").Token()
	s.repairs()
	s.Poll("c", s.deleteChild("c"), completion.Succeeded)
	s.restartWith(nil)
	s.repairs()
	s.wantDatabase(a.Name, false)
}
