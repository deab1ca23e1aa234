package instances_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

func deleteRetained(r *brokertest.Replica, id string) {
	r.T.Helper()
	token := r.Delete(id).Token()
	_, err := r.Broker.Doctor.Repair(r.T.Context())
	r.Must(err)
	r.Poll(id, token, completion.Succeeded)
}

// diskUnderCOA has a model whose disk is the parameter size, and a pipeline that deploys each commit.
func diskUnderCOA(t *testing.T, settings ...string) *brokertest.Replica {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	for _, setting := range settings {
		r.Set(setting)
	}
	r.Write(r.Templates, "coab-depls/db/template/disk-operators.yml", strings.Replace(bigDisk, "500", "((parameters.size))", 1))
	r.Ready("a")
	return r
}

func TestAFileByHandInAPinnedDirectoryIsNeverDropped(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a", brokertest.Plan("large"))
	dir := w.Paths("a").Template
	for _, name := range []string{"disk-operators.yml", "db-vars.yml"} {
		w.Write(w.Templates, dir+"/"+name, "# by hand\n")
		r.Patch("a", brokertest.Named(name)).Is(http.StatusBadRequest)
		_, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{Force: true})
		w.FailsWith(err, "by hand", "template/"+name, "overrides/a")
		w.Contains(doctor(r), "template/"+name+".")
		w.Remove(w.Templates, dir+"/"+name)
		r.Finish("a", r.Patch("a", brokertest.Named(name)))
	}
	// An edit of the frozen model is none of the instance's.
	w.Write(w.Templates, ".epoq/models/db/1.0.0/template/db-vars_large.yml", "nodes: 4\n")
	r.Finish("a", r.Patch("a", brokertest.Named("last")))
}

func TestAnOverrideTakesThePlaceOfAnEditInOneCommit(t *testing.T) {
	for name, edit := range map[string]func(*brokertest.Replica){
		"mine-operators.yml": func(r *brokertest.Replica) {
			r.Write(r.Templates, r.Paths("a").Template+"/mine-operators.yml", bigDisk)
		},
		"coab-vars.yml": func(r *brokertest.Replica) { r.Edit(r.Paths("a").Vars, "size: 1\n", "size: 500\n") },
	} {
		t.Run(name, func(t *testing.T) {
			r := diskUnderCOA(t)
			edit(r)
			r.Deploy("a")
			r.Contains(doctor(r), name, "epoq redeploy a --overwrite-drift")
			r.Patch("a", brokertest.Named("other")).Is(http.StatusBadRequest)
			var overwrite broker.RepairOptions
			overwrite.Allow.Drift = true
			_, err := r.Broker.Instances.Redeploy(t.Context(), "a", overwrite)
			r.FailsWith(err, "destructive")

			r.Write(r.Templates, diskOverride, bigDisk)
			_, err = r.Broker.Instances.Redeploy(t.Context(), "a", overwrite)
			r.Must(err)
			r.Contains(r.Manifest("a"), "persistent_disk: 500")
			r.Deploy("a")
			r.Lacks(doctor(r), "override")
		})
	}
}

func TestALinkedInstanceKeepsWhatItsOwnFilesDoOnItsWayToPinned(t *testing.T) {
	r := diskUnderCOA(t, "layout: linked")
	mine, copied := r.Paths("a").Template+"/mine-operators.yml", r.Paths("a").Template+"/zzz-override-disk-operators.yml"
	r.Write(r.Templates, mine, bigDisk)
	r.Deploy("a")
	r.Edit(brokertest.ServiceFile, "layout: linked", "layout: pinned")
	r.Release("1.1.0", "1.20")
	_, err := r.Broker.Instances.Upgrade(t.Context(), "a", broker.RepairOptions{Force: true})
	r.FailsWith(err, "overrides/a, run `epoq redeploy a`, and only then remove template/mine-operators.yml")
	redeploy := func() error {
		_, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
		r.Deploy("a")
		return err
	}
	r.Write(r.Templates, diskOverride, bigDisk)
	r.Must(redeploy())
	r.Remove(r.Templates, mine)
	r.Contains(r.Manifest("a"), "persistent_disk: 500")

	r.Edit(copied, "500", "600")
	r.FailsWith(redeploy(), "give "+diskOverride+" the same content")
	r.Edit(diskOverride, "500", "600")
	_, err = r.Broker.Instances.Upgrade(t.Context(), "a", broker.RepairOptions{})
	r.Must(err)
	r.Contains(r.Manifest("a"), "persistent_disk: 600")
}

func TestAnUndeleteTakesNothingAwayUnasked(t *testing.T) {
	const noDisk = "- {type: replace, path: \"/instance_groups/name=db/instances\", value: 1}\n"
	for _, layout := range []string{"pinned", "linked"} {
		t.Run(layout, func(t *testing.T) {
			r := diskUnderCOA(t, "retain_deleted: 72h", "layout: "+layout)
			r.Write(r.Templates, diskOverride, bigDisk)
			r.Finish("a", r.Patch("a", brokertest.Named("other")))
			r.Write(r.Templates, r.Paths("a").Template+"/mine-operators.yml", noDisk)
			deleteRetained(r, "a")
			r.Remove(r.Templates, diskOverride)
			_, err := r.Broker.Instances.Undelete(t.Context(), "a", broker.RepairOptions{})
			r.FailsWith(err, "template/mine-operators.yml", "destructive", "--force")

			r.Write(r.Templates, diskOverride, bigDisk)
			_, err = r.Broker.Instances.Undelete(t.Context(), "a", broker.RepairOptions{Force: true})
			r.Must(err)
			r.Contains(r.Manifest("a"), "persistent_disk: 500")
		})
	}
}
