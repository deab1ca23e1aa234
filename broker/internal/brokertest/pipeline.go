package brokertest

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// The methods below play a pipeline that knows only the repositories' contract.

// Record reads an instance's record.
func (w *World) Record(id string) *record.Record {
	w.T.Helper()
	rec, err := w.Reader.Record(w.Tip(w.Templates), id)
	w.Must(err)
	return rec
}

// RecordPath is where the record of an instance with a plain id is.
func RecordPath(id string) string {
	return fmt.Sprintf(".epoq/instances/%02x/%s.json", sha256.Sum256([]byte(id))[0], id)
}

// Garble makes an instance's record unreadable, and returns the function that fixes it.
func (w *World) Garble(id string) (fix func()) {
	good := w.Read(w.Templates, RecordPath(id))
	w.Write(w.Templates, RecordPath(id), "{")
	return func() { w.Write(w.Templates, RecordPath(id), good) }
}

// Paths are where the files of an instance of db are.
func (w *World) Paths(id string) templates.Paths { return w.Reader.Paths("d_" + id) }

// Vars reads an instance's coab-vars.yml.
func (w *World) Vars(id string) string { return w.Read(w.Templates, w.Paths(id).Vars) }

// Desired is coab-vars.yml without its previous_values.
func (w *World) Desired(id string) string {
	desired, _, _ := strings.Cut(w.Vars(id), "previous_values:")
	return desired
}

// Manifest renders what an instance should have deployed.
func (w *World) Manifest(id string) string {
	w.T.Helper()
	snapshot := w.Tip(w.Templates)
	rec, err := w.Reader.Record(snapshot, id)
	w.Must(err)
	files, name, err := w.Reader.Template(snapshot, snapshot, rec)
	w.Must(err)
	manifest, err := manifests.Files(files).ForPlan(rec.Desired.PlanID).Render(name)
	w.Must(err)
	return string(manifest)
}

// Deploy commits an instance's manifest, as after a deploy that succeeded.
func (w *World) Deploy(id string) { w.Write(w.Secrets, w.Paths(id).Manifest, w.Manifest(id)) }

// FailDeploy commits an instance's manifest as one that failed to deploy.
func (w *World) FailDeploy(id string) { w.Write(w.Secrets, w.Paths(id).Failure, w.Manifest(id)) }

// Report is about the instance's latest operation.
func (w *World) Report(id string, state completion.State, text string) {
	w.T.Helper()
	last := w.Record(id).Last()
	report := completion.Report{Epoq: last.Epoq, Action: completion.Deploy, State: state, Stage: text, Reason: text}
	change := gitstore.Change{Message: "Report"}
	if last.Kind == record.Delete {
		report.Action = completion.Delete
		if state == completion.Succeeded {
			change.Remove(w.Paths(id).Manifest)
			change.Remove(w.Paths(id).Failure)
		}
	}
	data, err := report.Encode()
	w.Must(err)
	change.Write(w.Paths(id).Report, data, 0o644)
	w.Push(w.Secrets, change)
}

// Enabled reports whether an instance's deployment is enabled.
func (w *World) Enabled(id string) bool { return w.Has(w.Secrets, w.Paths(id).Enable) }

// Recorded waits until the outcome of the latest operation is on record.
func (r *Replica) Recorded(id string) {
	r.T.Helper()
	r.Sync()
	r.Eventually("the outcome is on record", func() bool { return r.Record(id).Last().Outcome != "" })
}
