package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnOperatorBacksUpRestoresAndDrills(t *testing.T) {
	in := newInstallation(t)
	d := in.withDirector()
	in.withCredHubOf(d)
	in.edit("epoq.yml", "kind: external", "kind: builtin")
	in.set("backups: {machine: redis/first, backup: cat /var/vcap/store/rows, restore: cat > /var/vcap/store/rows}")
	in.contains(in.epoq(1, "check"), "add backups.store and backups.keys")
	in.withBackupStore()
	broker := in.serve()
	broker.create("orders")
	broker.ends("orders", "succeeded")
	machine, err := d.MachineDir("r_orders", "redis", 0)
	in.must(err)
	rows := filepath.Join(machine, "store", "rows")
	holds := func(want string) {
		got, err := os.ReadFile(rows)
		in.must(err)
		mustEqual(t, "the rows", want, string(got))
	}

	in.contains(in.epoq(1, "backup", "run", "orders", "--wait"), "No such file", "exited with code 1")
	in.must(os.WriteFile(rows, []byte("monday"), 0o600))
	in.contains(in.epoq(0, "backup", "run", "orders", "--wait"), "Stored the backup ", "of 6 B")
	in.must(os.WriteFile(rows, []byte("tuesday"), 0o600))
	in.contains(in.epoq(1, "backup", "restore", "orders"), "This replaces the data", "add --yes")
	in.contains(in.epoq(1, "action", "run", "orders", "restore"), "`epoq backup restore`")
	in.contains(in.epoq(0, "backup", "drill", "orders"), "into the new deployment", "The backup was restored", "The drill's copy is deleted.")
	holds("tuesday")
	in.contains(in.epoq(0, "backup", "restore", "orders", "--yes", "--wait"), "Restored the backup ")
	holds("monday")
	in.contains(in.epoq(0, "delete", "orders", "--yes", "--wait"), "a final backup is taken first")
	in.contains(in.epoq(0, "backup", "list", "orders"), "final", "before-restore", "requested")
	mustEqual(t, "deployments", 0, len(d.Deployments()))
}
