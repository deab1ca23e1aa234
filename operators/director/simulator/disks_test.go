package simulator_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

var diskTypes = map[string]int{"small": 1024, "large": 4096}

func withGroup(deployment, keys string) string {
	return fmt.Sprintf("{name: %s, instance_groups: [{name: db, %s}]}", deployment, keys)
}

// fates says of each disk where it is, and whether it is an earlier one, a copy of one, or empty.
func fates(before, after []simulator.Disk) string {
	var fates []string
	for _, disk := range after {
		fate := "empty"
		if slices.Contains(before, disk) {
			fate = "same"
		} else if slices.ContainsFunc(before, func(old simulator.Disk) bool { return old.Content == disk.Content }) {
			fate = "kept"
		}
		fates = append(fates, strings.TrimSpace(disk.Zone+" "+fate))
	}
	return strings.Join(fates, ", ")
}

func TestWhatBecomesOfDisks(t *testing.T) {
	w := start(t, simulator.Options{DiskTypes: diskTypes})
	w.SetCredential("/db", "json", map[string]any{"zones": []any{"z2"}, "count": 2, "size": 512})
	const usual, named = "persistent_disk: 1024", "persistent_disks: [{name: data, type: small}]"
	for n, tc := range []struct{ before, after, want string }{
		{usual, usual, "same"},
		{usual, "persistent_disk: 2048", "kept"},
		{usual, "persistent_disk: ((/db.size))", "kept"},
		{usual, "persistent_disk_type: large", "kept"},
		{usual, "persistent_disk: 0", ""},
		{usual, named, "empty"},
		{named, "persistent_disk_type: small", "empty"},
		{named, "persistent_disks: [{name: data, type: large}]", "empty"},
		{named, "persistent_disks: [{name: logs, type: small}, {name: data, type: small}]", "empty, same"},
		{usual, usual + ", azs: [z1]", "z1 empty"},
		{usual, usual + ", azs: [z1], migrated_from: [{name: db, az: z1}]", "z1 kept"},
		{usual + ", azs: [z1]", usual, "empty"},
		{usual + ", azs: [z1]", usual + ", azs: ((/db.zones))", "z2 empty"},
		{usual + ", azs: [z2, z1]", usual + ", azs: [z1]", "z1 same"},
		{usual + ", azs: [z1], instances: 2", usual + ", azs: [z1, z2], instances: 3", "z1 same, z1 same, z2 empty"},
		{usual + ", azs: [z1, z2], instances: 2", usual + ", azs: [z1], instances: 2", "z1 same, z1 empty"},
		{usual + ", azs: [z1, z2], instances: 3", usual + ", azs: [z1, z2], instances: ((/db.count))", "z1 same, z2 same"},
		{"azs: [z1], instances: 2", usual + ", azs: [z1, z2], instances: 2", "z1 empty, z2 empty"},
		{usual, usual + ", lifecycle: errand", "same"},
		{usual + ", lifecycle: errand", usual, "empty"},
	} {
		name := fmt.Sprint("d", n)
		w.mustDeploy(withGroup(name, tc.before))
		before := w.Disks(name)
		w.mustDeploy(withGroup(name, tc.after))
		if got := fates(before, w.Disks(name)); got != tc.want {
			t.Errorf("from %s to %s: %q, want %q", tc.before, tc.after, got, tc.want)
		}
	}
}

func TestGroupsThatAreRefused(t *testing.T) {
	w := start(t, simulator.Options{DiskTypes: diskTypes})
	w.mustDeploy(withGroup("a", "persistent_disk: 1024"))
	before := w.Disks("a")
	for keys, reason := range map[string]string{
		"persistent_disk_type: huge":                      "unknown disk type 'huge'",
		"persistent_disk: '1024'":                         "required type 'Integer'",
		"persistent_disk: 1, persistent_disk_type: small": "more than one",
		"persistent_disks: [{type: small}]":               "a name of its own",
		"azs: []":                                         "empty availability zones",
		"migrated_from: [{name: db, az: z1}]":             "not in the list of availability zones",
		"azs: [z1], migrated_from: [{name: db}]":          "is not specified",
	} {
		if task := w.deploy(withGroup("a", keys)); !strings.Contains(task.Reason, reason) || !slices.Equal(before, w.Disks("a")) {
			t.Errorf("%s: reason = %q, want %q; disks = %v", keys, task.Reason, reason, w.Disks("a"))
		}
	}
}

func TestAnEditOfADiskType(t *testing.T) {
	w := start(t, simulator.Options{DiskTypes: diskTypes, Scopes: []string{"bosh.teams.t.admin"}})
	manifest := withGroup("a", "azs: [z1], persistent_disks: [{name: data, type: small}]")
	w.mustDeploy(manifest)
	before := w.Disks("a")
	w.SetDiskType("small", 2048)

	diff := w.want(http.StatusOK, w.director(http.MethodPost, "/deployments/a/diff", "text/yaml", manifest))
	const want = `{"context":{"cloud_config_ids":[2],"runtime_config_ids":[]},"diff":[["disk_types:",null],["- name: small",null],["  disk_size: 1024","removed"],["  disk_size: 2048","added"]]}`
	if d := cmp.Diff(want, strings.TrimSpace(diff.body)); d != "" {
		t.Error(d)
	}
	if a := w.director(http.MethodGet, "/configs?type=cloud", "", ""); a.body != "[]\n" {
		t.Errorf("a team's configs = %s", a.body)
	}
	w.run(http.MethodPost, "/deployments?context="+url.QueryEscape(`{"cloud_config_ids":[1]}`), "text/yaml", manifest)
	if got := fates(before, w.Disks("a")); got != "z1 same" {
		t.Errorf("with the old cloud config: %s", got)
	}
	w.mustDeploy(manifest)
	if disks := w.Disks("a"); fates(before, disks) != "z1 empty" || disks[0].SizeMB != 2048 || w.OrphanedDisks()[0].Content != before[0].Content {
		t.Errorf("disks = %v, orphaned = %v", disks, w.OrphanedDisks())
	}
	before = w.Disks("a")
	w.SetDiskCloudType("small", "ssd")
	w.mustDeploy(manifest)
	if got := fates(before, w.Disks("a")); got != "z1 empty" {
		t.Errorf("with other cloud properties: %s", got)
	}

	w.SetScopes("bosh.read")
	w.want(http.StatusUnauthorized, w.director(http.MethodPost, "/deployments/a/diff", "text/yaml", manifest))
	stock := w.stock(&eventLog{})
	if config := ok(stock.LatestConfig("cloud", "default")); !strings.Contains(config.Content, "disk_size: 2048") {
		t.Errorf("config = %+v", config)
	}
	if infos := ok(ok(stock.FindDeployment("a")).InstanceInfos()); infos[0].AZ != "z1" || len(infos[0].DiskIDs) != 1 {
		t.Errorf("instances = %+v", infos)
	}
}

func TestADeployByHandThatFailsAndIsPruned(t *testing.T) {
	w := start(t, simulator.Options{})
	manifest := withGroup("a", "persistent_disk: 1024")
	w.mustDeploy(manifest)
	w.must(w.FailDeploy("a", withGroup("a", "persistent_disk: 2048")))
	if disks := w.Disks("a"); disks[0].SizeMB != 2048 || w.Manifest("a") != manifest {
		t.Errorf("disks = %v, manifest = %s", disks, w.Manifest("a"))
	}
	w.PruneTasks(1)
	w.want(http.StatusNotFound, w.director(http.MethodGet, "/tasks/1", "", ""))
	if a := w.director(http.MethodGet, "/tasks?deployment=a", "", ""); a.at("user") != "operator" || a.at("state") != "error" || strings.Count(a.body, `"id"`) != 1 {
		t.Errorf("tasks = %s", a.body)
	}
}
