package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// withDirectors configures new simulated directors, each with its CredHub.
func (in *installation) withDirectors(names ...string) map[string]*simulator.Director {
	directors, section := map[string]*simulator.Director{}, "directors:\n"
	for _, name := range names {
		d := in.withDirector()
		in.write(name+"-ca.pem", d.CACert())
		login := fmt.Sprintf("ca_cert: %s-ca.pem, client: %q, client_secret: %q", name, d.Client(), d.ClientSecret())
		section += fmt.Sprintf("  %s: {url: %q, %s, credhub: {url: %q, director_name: %q, %[3]s}}\n", name, d.URL(), login, d.CredHubURL(), d.Name())
		directors[name] = d
	}
	config, _, _ := strings.Cut(in.read("epoq.yml"), "director: {")
	in.write("epoq.yml", config+section)
	return directors
}

func TestADirectorThatIsDownHoldsUpOnlyItsOwnInstances(t *testing.T) {
	in := newInstallation(t)
	directors := in.withDirectors("default", "south")
	in.edit("epoq.yml", "kind: external", "kind: builtin")
	p := in.serve()
	succeeds := func(id string) { p.ends(id, `"succeeded"`) }
	p.create("d1")
	p.create("s1")
	succeeds("d1")
	succeeds("s1")
	mustEqual(t, "south's deployments", []string{"r_s1"}, directors["south"].Deployments())

	comeBack := directors["south"].Inject(simulator.Fault{At: simulator.DirectorRequest, Drop: true})
	p.resize("s1", 100)
	p.resize("d1", 100)
	succeeds("d1")
	p.send(http.StatusCreated, http.MethodPut, "/v2/service_instances/d1/service_bindings/b", createBody)
	p.send(http.StatusServiceUnavailable, http.MethodDelete, instance("unknown"), "")
	in.contains(in.epoq(0, "pending"), "Nothing is pending")
	in.contains(in.epoq(0, "pending", "--director", "south"), "r_s1")
	in.contains(in.epoq(0, "instances", "--director", "south"), "DIRECTOR", "1 instance: 0 failed, 1 in progress")

	comeBack()
	succeeds("s1")
	p.send(http.StatusCreated, http.MethodPut, "/v2/service_instances/s1/service_bindings/b", createBody)
	p.kill()

	// Each name gets the other's address.
	in.edit("epoq.yml", "  default: ", "  swapped: ", "  south: ", "  default: ", "  swapped: ", "  south: ")
	p = in.serve()
	p.resize("s1", 200)
	p.ends("s1", `"failed"`)
	in.contains(in.epoq(1, "doctor"), "r_s1: director", "directors.south.url")
	mustEqual(t, "the first director's deployments", []string{"r_d1"}, directors["default"].Deployments())
}

func TestACopyMayLandOnAnotherDirector(t *testing.T) {
	in := newInstallation(t)
	directors := in.withDirectors("default", "south")
	in.withBackupStore()
	in.set("backups: {machine: redis/first, backup: cat /var/vcap/store/rows, restore: cat > /var/vcap/store/rows}")
	rows := func(director, id string) string {
		machine, err := directors[director].MachineDir("r_"+id, "redis", 0)
		in.must(err)
		return filepath.Join(machine, "store", "rows")
	}
	p := in.serve()
	in.start("(watching git)", "pipeline", "--director", "default")
	p.create("orders")
	p.ends("orders", `"succeeded"`)
	in.must(os.WriteFile(rows("default", "orders"), []byte("monday"), 0o600))
	in.epoq(0, "backup", "run", "orders", "--wait")

	p.accepted(http.MethodPut, "copy", strings.Replace(createBody, "{", `{"parameters":{"restoreFrom":{"instance":"orders"}},`, 1))
	in.start("(watching git)", "pipeline", "--director", "south")
	p.ends("copy", `"succeeded"`)
	copied, err := os.ReadFile(rows("south", "copy"))
	in.must(err)
	mustEqual(t, "the copy's rows", "monday", string(copied))
}
