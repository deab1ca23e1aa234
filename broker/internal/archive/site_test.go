package archive_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/pipeline"
	"github.com/epoq-broker/epoq/operators/steps"
)

// fileCommands keep an instance's data in a file. A file named after a command makes that fail.
const fileCommands = `backups:
  machine: db/first
  backup: |
    cat "$DATA/((instance_id))"
    test ! -e "$DATA/backup" || { echo "no room, says ((admin_password))" >&2; exit 3; }
  restore: |
    head -c 2 > "$DATA/((instance_id))"
    test ! -e "$DATA/restore"
    cat >> "$DATA/((instance_id))"`

// A site is a broker and a pipeline, with a simulated director and a store in a directory.
type site struct {
	*brokertest.Replica
	sim         *simulator.Director
	worker      *pipeline.Pipeline
	catalog     *backups.Catalog
	store, data string
}

func newSite(t *testing.T, settings string, configure ...func(*broker.Options)) *site {
	w := brokertest.NewWorld(t)
	s := &site{sim: w.Simulate(simulator.Options{}), store: t.TempDir(), data: t.TempDir()}
	s.sim.SetMachineEnv(func(string) []string { return []string{"DATA=" + s.data} })
	s.catalog = w.BackupStoreIn(s.store)
	client, err := director.New(director.Options{URL: s.sim.URL(), CACert: s.sim.CACert(), Client: s.sim.Client(), ClientSecret: s.sim.ClientSecret()})
	w.Must(err)
	w.Set(settings)
	s.Replica = w.Idle(append(configure, brokertest.WithPlatforms, brokertest.WithCredHub(s.sim), func(o *broker.Options) {
		o.Backups, o.Director(broker.DefaultDirector).Variables = s.catalog, client.Variables
	})...)
	stores := s.Fleet.Stores
	s.worker = pipeline.New(pipeline.Options{
		Templates: stores.Templates, Secrets: stores.Secrets, Reader: s.Fleet.Reader, Director: client, Redactor: s.Broker, Variables: s.Broker,
		Backups: steps.Backups{Catalog: s.catalog, Instances: s.Broker.Archive}, Clock: w, Logger: slog.New(slog.NewTextHandler(w.Log, nil)),
	})
	return s
}

// settle has the broker and the pipeline do all that is due. What fails there shows in polls and runs.
func (s *site) settle() {
	s.T.Helper()
	for range 3 { // an operation has at most a deploy and a transfer
		_, err := s.Loop().Finish(s.T.Context())
		s.Must(err)
		if err := s.worker.Once(s.T.Context()); err != nil && strings.Contains(err.Error(), "not done") {
			s.T.Fatal(err)
		}
	}
}

// ends settles an operation, and checks how it has ended.
func (s *site) ends(id string, accepted brokertest.Response, state completion.State, parts ...string) {
	s.T.Helper()
	token := accepted.Token()
	s.settle()
	s.Poll(id, token, state, parts...)
}

func (s *site) creates(id, data string) {
	s.T.Helper()
	s.ends(id, s.Put(id), completion.Succeeded)
	s.writes(id, data)
}

func (s *site) writes(name, data string) {
	s.T.Helper()
	s.Must(os.WriteFile(filepath.Join(s.data, name), []byte(data), 0o600))
}

// breaks makes a command fail until the result is called.
func (s *site) breaks(command string) (fix func()) {
	s.writes(command, "")
	return func() { s.Must(os.Remove(filepath.Join(s.data, command))) }
}

func (s *site) holds(id, want string) {
	s.T.Helper()
	if got, _ := os.ReadFile(filepath.Join(s.data, id)); string(got) != want {
		s.T.Fatalf("%s holds %q, want %q", id, got, want)
	}
}

func extensionPath(id, name string) string {
	return brokertest.InstancePath(id) + "/extensions/" + name
}

func (s *site) asks(id, extension, body string) brokertest.Response {
	s.T.Helper()
	return s.Send(http.MethodPost, extensionPath(id, extension)+"/runs", body)
}

// runsOnA settles a run on the instance a, and checks how it has ended.
func (s *site) runsOnA(extension, body string, state completion.State, parts ...string) brokertest.Response {
	s.T.Helper()
	const id = "a"
	run := s.asks(id, extension, body).Is(http.StatusAccepted).Field("id")
	s.settle()
	return s.Send(http.MethodGet, extensionPath(id, extension)+"/runs/"+run, "").Is(http.StatusOK, append(parts, `"state":"`+string(state)+`"`)...)
}

// backsUpA backs up the instance a, and returns the backup's id.
func (s *site) backsUpA() string {
	s.T.Helper()
	s.runsOnA("backup", "", completion.Succeeded)
	return s.listedOfA()[0].ID
}

// listedOfA returns the backups of the instance a, as its platform sees them.
func (s *site) listedOfA() []archive.Listed {
	s.T.Helper()
	var body struct{ Backups []archive.Listed }
	s.Must(json.Unmarshal([]byte(s.Send(http.MethodGet, extensionPath("a", "backup")+"/backups", "").Is(http.StatusOK).Text), &body))
	return body.Backups
}

// stores checks the reasons of all that the store has of an instance, newest first, and that nothing is half done.
func (s *site) stores(id string, want ...backups.Reason) {
	s.T.Helper()
	all, err := s.catalog.List(s.T.Context(), id)
	s.Must(err)
	var got []backups.Reason
	for _, b := range all {
		got = append(got, b.Reason)
	}
	halves, err := s.catalog.Abandoned(s.T.Context(), id)
	s.Must(err)
	if users := s.sim.SSHUsers("d_" + id); !slices.Equal(got, want) || len(halves)+len(users) > 0 {
		s.T.Fatalf("the store has %v, want %v; half uploads: %v; SSH users: %v", got, want, halves, users)
	}
}

// findings returns doctor's, one to a line.
func (s *site) findings() string {
	s.T.Helper()
	found, err := s.Broker.Doctor.Examine(s.T.Context(), 0)
	s.Must(err)
	var lines strings.Builder
	for _, f := range found {
		fmt.Fprintf(&lines, "%s: %s\n", f.Kind, f)
	}
	return lines.String()
}
