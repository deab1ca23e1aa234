package simulator_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func TestRestartRewritesTheManifest(t *testing.T) {
	w := start(t, simulator.Options{})
	w.SetCredential("/simulator/a/size", "value", "small")
	w.mustDeploy(`name: a # a comment
stemcells: [{name: bosh-warden-ubuntu-jammy, version: 1.latest}, {os: ubuntu-jammy, version: 2.5}]
releases: [{name: redis, version: latest}]
shared: &shared {vm_type: ((size)), env: {size: ((size))}}
instance_groups:
- <<: *shared
  name: redis
  jobs: [{name: redis, properties: {size: ((size)), tls: yes, text: "yes", none: }}]
`)
	w.AddRelease(simulator.Release{Name: "redis", Version: "18"})
	w.SetCredential("/simulator/a/size", "value", "large")
	const want = `---
name: a
stemcells:
  - name: bosh-warden-ubuntu-jammy
    version: '1.720'
    os: ubuntu-jammy
  - os: ubuntu-jammy
    version: '2.5'
releases:
  - name: redis
    version: '17.0.0'
shared:
  vm_type: "small"
  env:
    size: "small"
instance_groups:
  - vm_type: "small"
    env:
      size: ((size))
    name: redis
    jobs:
      - name: redis
        properties:
          size: ((size))
          tls: true
          text: "yes"
          none:
`
	for range 2 {
		w.must(w.Restart("a"))
		if diff := cmp.Diff(want, w.Manifest("a")); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDeployAndLossByHand(t *testing.T) {
	w := start(t, simulator.Options{})
	const manifest = "{name: a, instance_groups: [{name: db, persistent_disk: 1024}]}"
	w.must(w.SetManifest("a", manifest))
	if got := ok(ok(w.stock(&eventLog{}).FindDeployment("a")).Manifest()); got != manifest || len(w.Tasks()) != 0 {
		t.Errorf("manifest = %q, after %d tasks", got, len(w.Tasks()))
	}
	w.deploy("{name: failed, networks: []}")
	for what, err := range map[string]error{
		"another name":    w.SetManifest("a", "name: b"),
		"missing release": w.SetManifest("a", "{name: a, releases: [{name: bpm, version: 1}]}"),
		"unknown group":   w.Ignore("a", "web", true),
		"stop nothing":    w.Stop("b", "db", true),
		"restart unsaved": w.Restart("failed"),
		"remove nothing":  w.Remove("b"),
	} {
		if err == nil || w.Manifest("a") != manifest {
			t.Errorf("%s: error = %v, manifest = %q", what, err, w.Manifest("a"))
		}
	}
	w.must(w.Remove("a"))
	w.want(http.StatusNotFound, w.director(http.MethodGet, "/deployments/a", "", ""))
	if disks := w.OrphanedDisks(); len(disks) != 0 {
		t.Errorf("orphaned disks = %+v", disks)
	}
}

func TestOrphanedDisks(t *testing.T) {
	w := start(t, simulator.Options{})
	for _, step := range []struct {
		group    string
		orphaned int
	}{
		{"name: db, instances: 2, persistent_disk: 1024", 0},
		{"name: db, instances: 1, persistent_disk: 1024", 1},
		{"name: pg, migrated_from: [{name: db}], persistent_disk: 1024", 1},
		{"name: pg, persistent_disk_type: large", 2},
	} {
		w.mustDeploy("{name: a, instance_groups: [{name: web}, {" + step.group + "}]}")
		if disks := w.OrphanedDisks(); len(disks) != step.orphaned {
			t.Fatalf("%s: orphaned disks = %+v", step.group, disks)
		}
	}
	w.run(http.MethodDelete, "/deployments/a", "", "")
	disks := w.OrphanedDisks()
	if len(disks) != 3 || disks[1].SizeMB != 1024 || !strings.HasPrefix(disks[1].Instance, "pg/") ||
		disks[2] != (simulator.OrphanedDisk{Deployment: "a", Instance: disks[1].Instance, Type: "large", Content: disks[1].Content}) {
		t.Errorf("orphaned disks = %+v", disks)
	}
}

func TestStockClientListsInstances(t *testing.T) {
	w := start(t, simulator.Options{})
	w.mustDeploy("{name: a, instance_groups: [{name: db, instances: 2}]}")
	w.must(w.Ignore("a", "db", true))
	w.must(w.Stop("a", "db", true))
	dep := ok(w.stock(&eventLog{}).FindDeployment("a"))
	full := ok(dep.InstanceInfos())
	if len(full) != 2 || full[1].JobName != "db" || *full[1].Index != 1 || !full[1].Ignore || full[1].State != "stopped" {
		t.Errorf("instances = %+v", full)
	}
	if short := ok(dep.Instances()); len(short) != 2 || short[1].ID != full[1].ID || !short[1].ExpectsVM {
		t.Errorf("instances = %+v", short)
	}
}
