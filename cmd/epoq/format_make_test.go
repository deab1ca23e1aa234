package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/epoq-broker/epoq/gitstore/gittest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

var makeFixture = flag.String("make-fixture", "", "the `directory` into which TestMakeFixture writes its bundles")

// TestMakeFixture has the binary write the fixture of the current format. Run it before a
// format is released, and never over the fixture of one that is. It takes some minutes, and needs PostgreSQL:
//
//	go test ./cmd/epoq -run TestMakeFixture -make-fixture testdata/format-3
//
// Then put the bundles' new sums into TestTheFixturesAreFrozen. Each scene has services of
// its own, and a new broker on the same repositories.
func TestMakeFixture(t *testing.T) {
	if *makeFixture == "" {
		t.Skip("it runs only with -make-fixture")
	}
	s := newStage(t)
	for _, scene := range []struct {
		name string
		play func()
	}{
		{"coab", s.takeOverFromCOAB}, {"losses", s.loseCommits}, {"backups", s.backUpAndRestore}, {"databases", s.bindDatabases},
		{"nested", s.callNestedBrokers}, {"adoption", s.adopt}, {"repairs", s.repairByForce}, {"health", s.fallIll},
		{"automatic", s.upgradeAutomatically}, {"rollouts", s.rollOutWithFailures}, {"last", s.stopInTheMiddle},
	} {
		t.Run(scene.name, func(t *testing.T) {
			s.t = t
			s.restart(func() {})
			scene.play()
		})
		s.t = t
	}
	if t.Failed() {
		return
	}
	s.must(os.MkdirAll(*makeFixture, 0o755))
	for _, name := range []string{"templates", "secrets"} {
		bundle, err := filepath.Abs(filepath.Join(*makeFixture, name+".bundle"))
		s.must(err)
		s.git(name+".git", "repack", "-adfq", "--window=250")
		s.git(name+".git", "bundle", "create", "--quiet", bundle, "HEAD", "main")
	}
}

// century is a timeout that leaves what is under way in the fixture under way.
const century = "876000h"

// A stage is the installation in which the scenes play.
type stage struct {
	*databases
	south   *simulator.Director
	gitDown atomic.Bool
}

func newStage(t *testing.T) *stage {
	s := &stage{databases: &databases{installation: newLocalInstallation(t)}}
	s.env = append(s.env, "EPOQ_OPERATOR=operator")
	git := gittest.ServeQuickly(s.dir)
	s.useGitServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.gitDown.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		git.ServeHTTP(w, r)
	}))
	s.edit("epoq.yml", "kind: external", "kind: builtin")
	config, _, _ := strings.Cut(s.read("epoq.yml"), "director: {")
	s.director, s.south = s.startDirector("default"), s.startDirector("south")
	s.write("epoq.yml", config+"directors:\n"+directorEntry("default", s.director)+directorEntry("south", s.south)+"health: {interval: 4s}\n")
	s.withBackupStore()
	s.commit("templates", func() { s.git("templates", "rm", "-r", "services/redis.yml", "coab-depls/redis") })
	return s
}

func (s *stage) startDirector(name string) *simulator.Director {
	d, err := simulator.Start(simulator.Options{
		Name: name, UAA: true, AsyncBroker: true, Workers: 6, DiskTypes: map[string]int{"thin": 100, "thick": 200},
		Stemcells: []simulator.Stemcell{{Name: "jammy", OS: "ubuntu-jammy", Version: "1.719"}, {Name: "jammy", OS: "ubuntu-jammy", Version: "1.720"}},
		Releases:  []simulator.Release{{Name: "postgres", Version: "1"}, {Name: "example-mysql", Version: "1.0.0"}, {Name: "redis", Version: "15.3.5"}},
	})
	s.must(err)
	s.t.Cleanup(d.Close)
	s.write(name+"-ca.pem", d.CACert())
	return d
}

func loginTo(name string, d *simulator.Director) string {
	return fmt.Sprintf("ca_cert: %s-ca.pem, client: %q, client_secret: %q", name, d.Client(), d.ClientSecret())
}

func directorEntry(name string, d *simulator.Director) string {
	return fmt.Sprintf("  %s: {url: %q, %s, credhub: {url: %q, director_name: %[1]s, %[3]s}}\n", name, d.URL(), loginTo(name, d), d.CredHubURL())
}

// restart does something while no broker runs, and waits until the next is ready.
func (s *stage) restart(meanwhile func()) {
	s.databases.restart(meanwhile)
	s.eventually("the broker is ready", func() bool {
		status, _ := s.broker.try(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
}

// configure restarts the broker with more lines and edits in its configuration, until the scene ends.
func (s *stage) configure(lines string, edits ...string) {
	before := s.read("epoq.yml")
	s.t.Cleanup(func() { s.write("epoq.yml", before) })
	s.restart(func() {
		s.write("epoq.yml", before+lines+"\n")
		s.edit("epoq.yml", edits...)
	})
}

// inject adds a fault to the default director, until it is lifted or the scene ends.
func (s *stage) inject(fault simulator.Fault) (lift func()) {
	lift = s.director.Inject(fault)
	s.t.Cleanup(lift)
	return lift
}

// publish commits a change of the templates, and waits until the broker has seen it.
func (s *stage) publish(change func()) {
	s.t.Helper()
	s.restart(func() { s.commit("templates", change) })
}

func serviceFileOf(name string) string { return "templates/services/" + name + ".yml" }
func modelOf(name string) string {
	return "templates/coab-depls/" + name + "/template/" + name + ".yml"
}

// writeService writes testdata/postgres under another name, which is also its alias, with more top-level lines.
// Its plans' ids are NAME-small and NAME-large.
func (s *stage) writeService(name string, lines ...string) {
	for to, from := range map[string]string{serviceFileOf(name): postgresService, modelOf(name): postgresModel} {
		text, err := os.ReadFile(strings.Replace(from, "templates", "testdata/postgres", 1))
		s.must(err)
		s.write(to, string(text))
	}
	s.edit(serviceFileOf(name), "model: postgres", "model: "+name, "alias: p", "alias: "+name, "id: postgres-service", "id: "+name, "name: postgres", "name: "+name,
		"id: small", "id: "+name+"-small", "id: large", "id: "+name+"-large",
		"catalog:", strings.Join(append(lines, "timeout: "+century, "directors: {default: {}}", "catalog:"), "\n"))
}

// raise gives a service a new version, which changes its manifest.
func (s *stage) raise(name, version string) {
	s.write(serviceFileOf(name), regexp.MustCompile(`\{version: [\d.]+\}`).ReplaceAllString(s.read(serviceFileOf(name)), "{version: "+version+"}"))
	s.edit(modelOf(name), "      password:", "      since_"+strings.ReplaceAll(version, ".", "_")+": true\n      password:")
}

// A tenantOf sends the requests about one instance of a service whose plan ids start with its id.
type tenantOf struct {
	*stage
	service, id string
}

func (s *stage) tenant(service, id string) tenantOf { return tenantOf{s, service, id} }

// sends has a user send a request about the instance, or something below it.
func (o tenantOf) sends(want int, method, below string, fields ...string) {
	o.t.Helper()
	if len(fields) > 0 {
		fields = append(fields, fmt.Sprintf(`"service_id":%q`, o.service))
	}
	body := "{" + strings.Join(fields, ",") + "}"
	address := fmt.Sprintf("%s/v2/service_instances/%s%s?accepts_incomplete=true&service_id=%s&plan_id=%[4]s-small", o.broker.url, o.id, below, o.service)
	request, err := http.NewRequestWithContext(o.t.Context(), method, address, strings.NewReader(body))
	o.must(err)
	request.SetBasicAuth("cf", password)
	request.Header.Set("X-Broker-API-Version", "2.15")
	request.Header.Set("X-Broker-API-Originating-Identity", "cloudfoundry eyJ1c2VyX2lkIjoidTEifQ==") // the user u1
	if status, text := o.answerTo(http.DefaultClient.Do(request)); status != want {
		o.t.Fatalf("%s %s: got %d, want %d: %s", method, address, status, want, text)
	}
}

func (o tenantOf) plan(name string) string { return fmt.Sprintf(`"plan_id":"%s-%s"`, o.service, name) }

func (o tenantOf) creates(parameters string) tenantOf {
	o.t.Helper()
	o.sends(http.StatusAccepted, http.MethodPut, "", o.plan("small"), `"parameters":`+parameters, `"organization_guid":"o1","space_guid":"s1"`,
		fmt.Sprintf(`"context":{"platform":"cloudfoundry","organization_guid":"o1","space_guid":"s1","instance_name":"my %s"}`, o.id))
	return o
}

func (o tenantOf) updates(fields ...string) tenantOf {
	o.t.Helper()
	o.sends(http.StatusAccepted, http.MethodPatch, "", fields...)
	return o
}

func (o tenantOf) deletes() tenantOf {
	o.t.Helper()
	o.sends(http.StatusAccepted, http.MethodDelete, "")
	return o
}

func (o tenantOf) binds(id, parameters string) {
	o.t.Helper()
	o.sends(http.StatusCreated, http.MethodPut, "/service_bindings/"+id, o.plan("small"), `"bind_resource":{"app_guid":"app"},"parameters":`+parameters)
}

func (o tenantOf) succeeds() tenantOf {
	o.t.Helper()
	o.broker.ends(o.id, `"succeeded"`)
	return o
}

func (o tenantOf) fails() {
	o.t.Helper()
	o.broker.ends(o.id, `"failed"`)
}

// ready creates instances with no parameters, and waits for them.
func (s *stage) ready(service string, ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		s.tenant(service, id).creates("{}")
	}
	for _, id := range ids {
		s.tenant(service, id).succeeds()
	}
}

// deploying waits until the default director runs a task for a deployment.
func (s *stage) deploying(deployment string) {
	s.t.Helper()
	s.eventually("the director works on "+deployment, func() bool {
		return slices.ContainsFunc(s.director.Tasks(), func(t simulator.Task) bool { return t.Deployment == deployment && t.State == "processing" })
	})
}

// stores waits until a file under .epoq, whose path ends as given, has each of some JSON keys or texts.
func (s *stage) stores(file string, keys ...string) {
	s.t.Helper()
	for _, key := range keys {
		s.eventually(fmt.Sprintf("%s has %s", file, key), func() bool {
			has := func(repository string) bool {
				return s.command("git", "-C", repository, "grep", "--quiet", "--fixed-strings", `"`+key+`"`, "main", "--", ".epoq/*"+file+".json").Run() == nil
			}
			return has("templates.git") || has("secrets.git")
		})
	}
}
