package doctor_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// An estate is a site whose broker has the director's CredHub, and is registered with a simulated Cloud Foundry.
type estate struct {
	site
	cf *foundation.Foundation
}

func newEstate(t *testing.T) *estate {
	e := &estate{site{follower: newFollower(t)}, foundation.Start(foundation.Options{})}
	t.Cleanup(e.cf.Close)
	e.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: 100\n")
	e.Edit(brokertest.ServiceFile, "credentials: {", "retain_deleted: 72h\ncredentials: {password: ((admin_password)), ")
	e.connect()
	e.Replica = e.Idle(brokertest.WithCredHub(e.director), func(o *broker.Options) {
		o.Director(broker.DefaultDirector).Variables = e.client.Variables
		o.CloudFoundry = map[string]broker.CloudFoundry{"default": {API: e.cf.URL(), CACert: e.cf.CACert(), Client: e.cf.Client(), ClientSecret: e.cf.ClientSecret()}}
	})
	e.Must(e.run(strings.Fields("epoq register default")))
	return e
}

// serves lets the pipeline work until a tenant's command has ended.
func (e *estate) serves(command func() error) {
	done := make(chan error, 1)
	go func() { done <- command() }()
	e.Eventually("the command has ended", func() bool {
		e.Must(e.works())
		e.Sync()
		return len(done) > 0
	})
	e.Must(<-done)
}

func (e *estate) diagnosis() []broker.Finding {
	diagnosis, err := e.Broker.Doctor.Diagnose(e.T.Context(), broker.Checkup{CompareDirector: e.pipeline.Checker().Compare})
	e.Must(err)
	return diagnosis.Findings
}

// A rift takes i1, or the whole broker, into a condition that only Cloud Controller, CredHub or a push shows.
type rift struct {
	kind assess.Kind
	// cause returns what the advice says to do by hand, or nil if it offers a command.
	cause func(e *estate) (byHand func())
}

var rifts = map[string]rift{
	"it is purged from Cloud Foundry": {assess.CloudFoundry, func(e *estate) func() {
		e.cf.Purge("i1")
		return nil
	}},
	"it is deleted, and Cloud Foundry is not told": {assess.CloudFoundry, func(e *estate) func() {
		e.Poll("i1", e.Delete("i1").Token(), completion.Succeeded)
		return nil
	}},
	"an upgrade that Cloud Foundry knows of is rolled back": {assess.CloudFoundry, func(e *estate) func() {
		e.releases("1.1.0")
		e.Must(e.run(strings.Fields("epoq register default")))
		e.serves(func() error { return e.cf.Upgrade(e.T.Context(), "i1") })
		e.Must(e.run(strings.Fields("epoq rollback i1")))
		e.Must(e.works())
		return nil
	}},
	"CredHub is exported and imported": {assess.Credentials, func(e *estate) func() {
		e.director.ReimportCredentials()
		return nil
	}},
	"the login may not push": {"push", func(e *estate) func() {
		return e.Fault(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
			if strings.Contains(r.RequestURI, "git-receive-pack") {
				http.Error(w, "read only", http.StatusForbidden)
				return
			}
			git.ServeHTTP(w, r)
		})
	}},
}

var repairCommand = regexp.MustCompile("`(epoq (?:redeploy|upgrade|undelete|delete) [^`]*)`")

func TestAnyRemedyForAnotherServerEndsItsConditionAndKeepsTheData(t *testing.T) {
	t.Parallel()
	for name, r := range rifts {
		t.Run(name, func(t *testing.T) {
			e := newEstate(t)
			e.serves(func() error {
				return e.cf.Create(t.Context(), foundation.Instance{GUID: "i1", Name: "orders", Offering: "db", Plan: "small"}, nil)
			})
			data := e.data()

			byHand := r.cause(e)
			found := e.diagnosis()
			at := slices.IndexFunc(found, func(f broker.Finding) bool { return f.Kind == r.kind })
			if at < 0 {
				t.Fatalf("doctor finds no %s, but %v", r.kind, found)
			}
			advice := found[at].String()
			if byHand != nil {
				byHand()
			}
			if command := repairCommand.FindStringSubmatch(advice); command != nil {
				e.Must(e.run(strings.Fields(command[1])))
			}
			finishesAll(e.Replica)
			e.Must(e.works())

			if found := e.diagnosis(); len(found) > 0 {
				t.Fatalf("after %q, doctor finds %v", advice, found)
			}
			if _, inUse := e.cf.Instance("i1"); inUse {
				e.Bind("i1", "b1").Is(http.StatusCreated)
			}
			if diff := cmp.Diff(data, e.data()); len(data) == 0 || diff != "" {
				t.Errorf("the advice %q has cost the data (-before +after):\n%s", advice, diff)
			}
		})
	}
}
