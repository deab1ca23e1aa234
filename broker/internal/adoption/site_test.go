package adoption_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/adoption"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/pipeline"
	"github.com/epoq-broker/epoq/operators/steps"
)

const (
	name      = "service-instance_i1"
	odbSecret = "/odb/db-service/" + name + "/token"
	stored    = "/simulator/" + name + "/admin_password"
)

// running is what an adapter has made of the fixture's model, with one password in clear and one in CredHub.
const running = `name: ` + name + `
stemcells: [{alias: default, os: ubuntu-jammy, version: "1.10"}]
releases: [{name: db, version: "1"}]
update: {canaries: 4}
instance_groups:
- name: db
  instances: 1
  vm_extensions: [own]
  stemcell: default
  jobs:
  - {name: db, release: db, properties: {disk: 7G, password: clear-SECRET, token: ((` + odbSecret + `)), kept: ((kept))}}
variables: [{name: kept, type: password}]
`

const adapter = `#!/bin/sh
cat >input
echo "$1" >>calls
[ -f broken ] && exit 1
echo '{"credentials": {"user": "u"}}'
`

// A site has a replica, a pipeline, and one deployment of the on-demand broker's.
type site struct {
	*brokertest.Replica
	director *simulator.Director
	client   *director.Client
	pipeline *pipeline.Pipeline
	store    *backups.Catalog
	dir      string // the adapter's
}

func newSite(t *testing.T, settings ...string) *site {
	// Before the test is parallel: a file cannot be run while another test's fork has it open for writing.
	s := &site{dir: t.TempDir()}
	err := os.WriteFile(filepath.Join(s.dir, "adapter"), []byte(adapter), 0o700)
	w := brokertest.NewWorld(t)
	w.Must(err)
	w.Edit(brokertest.ModelFile, "  stemcell: default", "  stemcell: default\n  vm_extensions: [own]",
		"variables:", "      token: ((token))\n      kept: ((kept))\nvariables:\n- {name: token, type: password}\n- {name: kept, type: password}")
	w.Edit(brokertest.ServiceFile, "credentials: {", "adapter: engine\n"+strings.Join(settings, "\n")+"\n#")

	d := w.Simulate(simulator.Options{})
	d.SetCredential(odbSecret, "value", "odb-SECRET")
	d.SetConfig(simulator.Config{Type: "cloud", Name: name}, "vm_extensions: [{name: own}]")
	w.Must(d.SetManifest(name, running))
	s.client, err = director.New(director.Options{URL: d.URL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret()})
	w.Must(err)
	s.director, s.store, s.Replica = d, w.BackupStore(), &brokertest.Replica{World: w}
	s.restart()
	return s
}

// restart replaces the replica and the pipeline.
func (s *site) restart(configure ...func(*broker.Options)) {
	c := s.client
	var options *broker.Options
	s.Replica = s.Idle(append(configure, brokertest.WithCredHub(s.director), func(o *broker.Options) {
		options, o.Deployer, o.Backups = o, broker.Builtin, s.store
		o.Adapters = map[string]broker.Adapter{"engine": {Command: filepath.Join(s.dir, "adapter")}}
		o.PlatformCredHubs = map[string]broker.CredHub{"default": brokertest.CredHubOf(s.director)}
		o.Director(broker.DefaultDirector).DirectorCalls = broker.DirectorCalls{
			Has: c.Has, OrphanedDisks: c.OrphanedDisks, Variables: c.Variables, Reach: checks.Reach(c), IPs: c.IPs, Manifest: c.Manifest,
			TaskStates: checks.TaskStates(c), DeleteConfigs: c.DeleteConfigs,
		}
	})...)
	s.pipeline = pipeline.New(pipeline.Options{
		Templates: options.Templates, Secrets: options.Secrets, Reader: options.Reader, Logger: options.Logger,
		Director: c, Redactor: s.Broker, Variables: s.Broker, Backups: steps.Backups{Catalog: s.store, Instances: s.Broker.Archive},
	})
}

func order() broker.AdoptionOrder {
	return broker.AdoptionOrder{Service: "db", Deployments: []string{name}, Plan: "small", Organization: "o1", Space: "s1"}
}

// adoptWith returns the one result, as text.
func (s *site) adoptWith(order broker.AdoptionOrder, p broker.AdoptingPipeline) (text string) {
	s.T.Helper()
	s.Must(s.Broker.Adopt(s.T.Context(), order, map[string]broker.AdoptingPipeline{broker.DefaultDirector: p}, func(r adoption.Result) {
		text += fmt.Sprintf("%+v\n", r)
	}))
	s.Lacks(text, "SECRET")
	return text
}

func (s *site) adopt(want adoption.Outcome, parts ...string) {
	s.T.Helper()
	s.Contains(s.adoptWith(order(), s.pipeline.Adopting()), append(parts, "Outcome:"+string(want))...)
}

// stopped is a pipeline that is never reached.
type stopped struct{ pipeline.Adopting }

func (stopped) DeployMarker(context.Context, string) (int, error) { return 0, context.Canceled }

// isUntouched checks that no task has changed a machine, and that no password has leaked.
func (s *site) isUntouched() {
	s.T.Helper()
	for _, task := range s.director.Tasks() {
		if task.User != "operator" && (task.Updated || task.Kind != simulator.Deploy) {
			s.T.Fatalf("task %d has touched a machine: %s", task.ID, task.Kind)
		}
	}
	s.Lacks(s.Objects()+s.Log.String(), "SECRET")
}

func (s *site) runsWith(parts ...string) {
	s.T.Helper()
	s.Contains(fmt.Sprint(s.director.Resolved(name)["instance_groups"]), parts...)
}

func (s *site) adapterFile(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

// doctor returns all that doctor would say.
func (s *site) doctor() string {
	s.T.Helper()
	diagnosis, err := s.Broker.Doctor.Diagnose(s.T.Context(), broker.Checkup{})
	s.Must(err)
	more, err := s.pipeline.Checker().Compare(s.T.Context())
	s.Must(err)
	return fmt.Sprint(diagnosis.Findings, more)
}
