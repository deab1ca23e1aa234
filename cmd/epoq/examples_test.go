package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestTheExamplesHaveNoWarning(t *testing.T) {
	in := newDirectory(t)
	for _, example := range []string{"mysql", "nested-broker", "postgres", "redis"} {
		dir, err := filepath.Abs(filepath.Join("../../docs/examples", example))
		in.must(err)
		in.epoq(0, "check", "--dir", dir, "--strict")
	}
}

func TestInitStartsFromAnExample(t *testing.T) {
	in := newDirectory(t)
	for example, plans := range map[string][]string{
		"postgres": {"ok       postgres/small", "ok       postgres/large", "ok       postgres-database/standard"},
		"mysql":    {"ok       mysql/single", "ok       mysql/cluster", "ok       mysql-schema/standard"},
	} {
		in.epoq(0, "init", "--service", example, example)
		in.contains(in.epoq(0, "check", "--config", example+"/epoq.yml"), plans...)
	}
	in.contains(in.epoq(2, "init", "--service", "oracle", "other"), "choose one of mysql, postgres, redis")
}

// servingExample is a broker with the services in a directory, and a director that has their releases.
// edit may be a service's name, and pairs of texts to replace in its file.
func servingExample(t *testing.T, dir string, edit ...string) *databases {
	d := &databases{installation: newInstallation(t)}
	d.edit("epoq.yml", "kind: external", "kind: builtin")
	d.commit("templates", func() {
		d.must(os.CopyFS(filepath.Join(d.dir, "templates"), os.DirFS(dir)))
		if len(edit) > 0 {
			d.edit("templates/services/"+edit[0]+".yml", edit[1:]...)
		}
	})
	d.director = d.withDirector()
	d.withCredHubOf(d.director)
	d.withBackupStore()
	for name, version := range map[string]string{"postgres": "56.0.4", "pxc": "2.0.8", "bpm": "1.4.38"} {
		d.director.AddRelease(simulator.Release{Name: name, Version: version})
	}
	d.director.AddStemcell(simulator.Stemcell{Name: "noble", OS: "ubuntu-noble", Version: "1.100"})
	d.broker = d.serve()
	return d
}

const (
	smallPostgres = `"plan_id":"6f1c0a52-7a0e-4d0b-9a55-3d1e8c2b7f10"`
	largePostgres = `"plan_id":"b84d3e97-1c6f-4a28-8e03-95a7f4d0c6e2"`
	inASpace      = `"organization_guid":"o1","space_guid":"s1"`
)

func TestThePostgresExample(t *testing.T) {
	d := servingExample(t, "../../docs/examples/postgres", "postgres", "  machine:", "  before_upgrade: false\n  machine:") // no server stands behind it
	d.ask(http.StatusAccepted, http.MethodPut, "a", smallPostgres, inASpace, `"parameters":{"database":"orders"}`)
	d.broker.ends("a", `"succeeded"`)
	d.contains(d.director.Manifest("pg_a"), "name: pg_a\n", "- q-s0.postgres.default.pg-a.bosh\n", "version: 17\n", "name: orders\n")
	for parameters, want := range map[string]string{
		`{"pgVersion":16}`: "can only be increased", `{"diskMb":5120}`: "can only be increased", `{"database":"other"}`: "cannot be changed",
		`{"database":"a'; --"}`: "must match the pattern", `{"pgVersion":19}`: "must be 16, 17 or 18.",
	} {
		d.contains(d.ask(http.StatusBadRequest, http.MethodPatch, "a", `"parameters":`+parameters), want)
	}
	d.ask(http.StatusAccepted, http.MethodPatch, "a", largePostgres, `"parameters":{"pgVersion":18}`)
	d.broker.ends("a", `"succeeded"`)
	d.contains(d.director.Manifest("pg_a"), "shared_buffers: 2GB\n", "vm_type: large\n", "version: 18\n")
	d.epoq(0, "delete", "a", "--skip-backup", "--yes", "--wait") // no server stands behind this machine
}

func TestOneNodeOfTheMySQLExampleGrowsToACluster(t *testing.T) {
	const (
		path    = "/v2/service_instances/a?accepts_incomplete=true"
		single  = `{"service_id":"mysql-service","plan_id":"3d7a9c14-52e8-4b6f-a0c3-81f5e2d94b67"`
		cluster = `{"service_id":"mysql-service","plan_id":"e09b46f2-8c31-47d5-b7a8-2f6c0d15a3e9"`
	)
	d := servingExample(t, "../../docs/examples/mysql")
	d.broker.send(http.StatusAccepted, http.MethodPut, path, single+","+inASpace+"}")
	d.broker.ends("a", `"succeeded"`)
	d.contains(d.director.Manifest("my_a"), "instances: 1\n", "- q-s0.mysql.default.my-a.bosh\n")
	first := d.director.Disks("my_a")[0]

	d.broker.send(http.StatusAccepted, http.MethodPatch, path, cluster+"}")
	d.broker.ends("a", `"succeeded"`)
	disks := d.director.Disks("my_a")
	mustEqual(t, "the number of disks", 3, len(disks))
	mustEqual(t, "the first node's data", first.Content, disks[0].Content)
	d.broker.send(http.StatusUnprocessableEntity, http.MethodPatch, path, single+"}")
}
