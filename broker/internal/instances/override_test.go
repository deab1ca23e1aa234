package instances_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

const (
	diskOverride = "overrides/a/disk-operators.yml"
	bigDisk      = "- {type: replace, path: \"/instance_groups/name=db/persistent_disk?\", value: 500}\n"
)

func doctor(r *brokertest.Replica) string {
	r.T.Helper()
	_, err := r.Broker.Doctor.Repair(r.T.Context())
	r.Must(err)
	findings, err := r.Broker.Doctor.Examine(r.T.Context(), 0)
	r.Must(err)
	return fmt.Sprint(findings)
}

func TestOverridesApplyLastAndOutliveUpgradesAndRollbacks(t *testing.T) {
	for _, layout := range []string{"pinned", "linked"} {
		t.Run(layout, func(t *testing.T) {
			w := brokertest.NewWorld(t)
			r := w.Idle()
			w.Set("layout: " + layout)
			w.Write(w.Templates, "coab-depls/db/template/zz-operators.yml", strings.Replace(bigDisk, "500", "10", 1))
			r.Ready("a", brokertest.Plan("large"))
			r.Ready("b", brokertest.Plan("large"))
			w.Write(w.Templates, diskOverride, "\uFEFF"+strings.ReplaceAll(bigDisk, "\n", "\r\n"))
			w.Write(w.Templates, "overrides/a/a-vars.yml", "nodes: 7\n")
			w.Write(w.Templates, "overrides/a/README.md", "Why")
			w.Contains(doctor(r), "override", "disk-operators.yml is not deployed", "epoq redeploy a")

			r.Finish("a", r.Patch("a", brokertest.Named("other")))
			w.Release("1.1.0", "1.20")
			for _, id := range []string{"a", "b"} {
				r.Finish(id, r.Patch(id, brokertest.Version("1.1.0")))
			}
			w.Contains(w.Manifest("a"), "persistent_disk: 500", "instances: 7", `"1.20"`)
			w.Contains(w.Manifest("b"), "persistent_disk: 10", "instances: 3")
			w.Lacks(doctor(r), "override")
			if layout == "pinned" {
				_, err := r.Broker.Instances.Rollback(t.Context(), "a", broker.RepairOptions{})
				w.Must(err)
				w.Deploy("a")
				w.Contains(w.Manifest("a"), "persistent_disk: 500", `"1.10"`)
			}

			w.Remove(w.Templates, "overrides/a")
			w.Contains(doctor(r), "removed, but still deployed")
			r.Patch("a", brokertest.Named("third")).Is(http.StatusUnprocessableEntity, "could lose data")
			_, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
			w.FailsWith(err, "destructive", "--force")
			_, err = r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{Force: true})
			w.Must(err)
			w.Contains(w.Manifest("a"), "persistent_disk: 10", "instances: 3")
		})
	}
}

func TestAnOverrideThatMayBePartlyAppliedKeepsItsDisk(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a")
	w.Write(w.Templates, diskOverride, bigDisk)
	_, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
	w.Must(err)
	w.FailDeploy("a")
	w.Remove(w.Templates, diskOverride)
	r.Patch("a", brokertest.Named("other")).Is(http.StatusUnprocessableEntity, "could lose data")
	w.Release("1.1.0", "1.20")
	_, err = r.Broker.Instances.Upgrade(t.Context(), "a", broker.RepairOptions{})
	w.FailsWith(err, "destructive")
}

func TestAnOverrideThatCannotBeAppliedIsNamedAndStopsOnlyItsOwnDeploys(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	r.Ready("a")
	for _, c := range []struct{ name, text, want string }{
		{"disk-operators.yaml", bigDisk, "would not be applied"},
		{"ops/disk-operators.yml", bigDisk, "would not be applied"},
		{"disk-operators.yml", "\xff\xfe-\x00", "not in UTF-8"},
		{"disk-operators.yml", "# " + strings.Repeat("x", 33<<10), "32 KiB"},
		{"disk-operators.yml", "- {type: remove, path: /nowhere}", "the override disk-operators.yml"},
		{"disk-operators.yml", "- {type: replace, path: /name, value: d_b}", "would change another deployment"},
		{"my-vars.yml", "parameters: {size: 9}", "the broker supplies"},
		{"my-vars.yml", "a: 1\na: 2\nparameters: {size: 9}", "the broker supplies"},
	} {
		w.Write(w.Templates, "overrides/a/"+c.name, c.text)
		r.Patch("a", brokertest.Named("other")).Is(http.StatusBadRequest)
		r.Get("a").Is(http.StatusOK)
		review, err := r.Broker.Checker.Check(t.Context(), nil)
		w.Must(err)
		w.Contains(fmt.Sprint(review.Errors), c.want)
		w.Contains(doctor(r), c.want)
		w.Remove(w.Templates, "overrides/a")
	}
	w.Write(w.Templates, "overrides/a/notes.txt", "")
	r.Ready("b")
	r.Delete("a").Token()

	w.Write(w.Templates, "overrides/d_b/disk-operators.yml", bigDisk)
	w.Write(w.Templates, "overrides/b/b-vars.yml", "nodse: 3")
	review, err := r.Broker.Checker.Check(t.Context(), nil)
	w.Must(err)
	w.Contains(fmt.Sprint(review.Warnings), `"overrides/d_b" is not used`, "does not use ((nodse))")
	w.Contains(doctor(r), `"overrides/d_b" is not used: no instance has that id`)
}
