package secret_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// leftovers is what a director still has once the instance i1 is deleted.
type leftovers struct {
	deployment, diskOf string
	err                error
}

// deletedSite has an idle replica, and the deleted instance i1 with a generated password at path.
func deletedSite(t *testing.T, left *atomic.Pointer[leftovers], beforeDelete func(site)) (s site, path string) {
	w := brokertest.NewWorld(t)
	d := w.Simulate(simulator.Options{})
	left.Store(&leftovers{})
	s = site{w.Idle(brokertest.WithCredHub(d), func(o *broker.Options) {
		o.Director(broker.DefaultDirector).Has = func(_ context.Context, name string) (bool, error) { return name == left.Load().deployment, nil }
		o.Director(broker.DefaultDirector).OrphanedDisks = func(context.Context) (map[string]int, error) {
			return map[string]int{left.Load().diskOf: 1}, left.Load().err
		}
	}), d}
	path = "/" + d.Name() + "/d_i1/admin_password"
	d.SetCredential(path, "password", "generated")
	s.Ready("i1")
	beforeDelete(s)
	s.Delete("i1").Token()
	s.Report("i1", completion.Succeeded, "")
	_, err := s.Broker.Doctor.Repair(t.Context())
	s.Must(err)
	return s, path
}

func TestARecordOutlastsItsDeploymentsVariables(t *testing.T) {
	var left atomic.Pointer[leftovers]
	s, path := deletedSite(t, &left, func(site) {})
	others := []string{"/" + s.director.Name() + "/d_i10/admin_password", "/copy" + path, "/shared_ca"}
	for _, other := range others {
		s.director.SetCredential(other, "password", "another's")
	}
	s.Pass(31 * 24 * time.Hour)
	for says, has := range map[string]leftovers{
		"an orphaned disk of d_i1": {diskOf: "d_i1"},
		"the director has d_i1":    {deployment: "d_i1"},
		"needs bosh.admin":         {err: errors.New("it needs bosh.admin")},
	} {
		left.Store(&has)
		_, err := s.Broker.Doctor.Repair(t.Context())
		s.FailsWith(err, says)
		if _, kept := s.director.Credential(path); !kept || s.Record("i1") == nil {
			t.Fatalf("with %s, the password or the record has gone", says)
		}
	}
	left.Store(&leftovers{})
	_, err := s.Broker.Doctor.Repair(t.Context())
	s.Must(err)
	if names := s.director.CredentialNames(); !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(others))) || s.Record("i1") != nil {
		t.Errorf("CredHub has %v, and the record is %v", names, s.Record("i1"))
	}
}

func TestVariablesGoSoonAndNeverUnderANewInstance(t *testing.T) {
	var left atomic.Pointer[leftovers]
	s, path := deletedSite(t, &left, func(site) {})
	lift := s.director.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: "DELETE", Hold: true})
	s.Run()
	s.Eventually("the purge is claimed", func() bool { return !s.Record("i1").Deletion.PurgeUntil.IsZero() })
	s.Put("i1").Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	lift()
	s.Eventually("the purge has ended", func() bool { return s.Record("i1").Deletion.PurgeUntil.IsZero() })
	if _, kept := s.director.Credential(path); kept {
		t.Error("the password is left")
	}
	s.Put("i1").Token()
}

func TestAChildsDeploymentKeepsItsParentsVariables(t *testing.T) {
	var left atomic.Pointer[leftovers]
	s, _ := deletedSite(t, &left, func(s site) {
		s.WithChildren(brokertest.OwnDeployment)
		s.PutChild("child", "i1").Token()
		// It never deployed, so it counts as deleted before a pipeline has removed its machines.
		s.Send(http.MethodDelete, brokertest.InstancePath("child")+brokertest.Async+"&service_id=child-service&plan_id=child-plan", "").Token()
	})
	s.Pass(31 * 24 * time.Hour)
	_, err := s.Broker.Doctor.Repair(t.Context())
	s.FailsWith(err, "its child child has a deployment")
	s.Report("child", completion.Succeeded, "")
	left.Store(&leftovers{diskOf: "d_child"})
	_, _ = s.Broker.Doctor.Repair(t.Context()) // it records that the child is gone
	_, err = s.Broker.Doctor.Repair(t.Context())
	s.FailsWith(err, "an orphaned disk of d_child")
}

func TestVariablesStayIfAnErrandMayHaveMadeABackup(t *testing.T) {
	var left atomic.Pointer[leftovers]
	s, path := deletedSite(t, &left, func(s site) {
		s.Edit(brokertest.ServiceFile, "version: 1.0.0}", "version: 1.1.0}\nerrands: {pre_delete: [backup]}")
		s.Finish("i1", s.Patch("i1", brokertest.Version("1.1.0")))
	})
	s.Pass(31 * 24 * time.Hour)
	_, err := s.Broker.Doctor.Repair(t.Context())
	s.Must(err)
	if _, kept := s.director.Credential(path); !kept || s.Record("i1") != nil {
		t.Errorf("the password is kept: %t; the record is %v", kept, s.Record("i1"))
	}
}
