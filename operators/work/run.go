package work

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// MaxOutput is how much of an errand's output a run's report keeps.
const MaxOutput = 4 << 10

// ErrUnknownRun says that an ID is of no run, or of one that has left the history.
var ErrUnknownRun = errors.New("there is no such run: `epoq pending` lists those that wait")

// A Run is what a view shows of one request for an errand or a transfer. It has a report
// file of its own, with its id for an epoq.
type Run struct {
	repos.View
	record.RunRequest
	runs   *record.Runs
	report completion.RunReport
	// owner has the names of the instance whose deployment it runs on, and its values if it has a record. One that COAB made has none.
	owner *record.Record
	// overtaken says that the broker has accepted another run or an operation since.
	overtaken bool
	// gone says that the deployment is deleted.
	gone bool
}

// Run returns what a view shows of a run.
func (s *Source) Run(v repos.View, id ID) (Run, error) {
	runs, err := s.Reader.Runs(v.Templates, id.Instance)
	if err != nil {
		return Run{}, err
	}
	request := runs.Request(id.Run)
	if request == nil || !s.Reader.Serves(runs.Service) {
		return Run{}, ErrUnknownRun
	}
	return s.runOf(v, runs, *request)
}

func (s *Source) runOf(v repos.View, runs *record.Runs, request record.RunRequest) (Run, error) {
	report, err := runs.Report(v.Secrets, request.ID)
	if err != nil {
		return Run{}, fmt.Errorf("%w; correct the report", err)
	}
	r := Run{View: v, RunRequest: request, runs: runs, report: report, overtaken: request.ID != runs.Last || !request.Withdrawn.IsZero()}
	owner := &record.Record{InstanceID: runs.InstanceID, Deployment: runs.Deployment, Organization: runs.Organization, Space: runs.Space}
	rec, err := s.Reader.Record(v.Templates, runs.InstanceID)
	if err == nil && !s.Has(rec) {
		return Run{}, ErrUnknownRun
	}
	if rec != nil {
		owner.Director = rec.Director
		// To keep their values out of the log.
		owner.Desired, owner.History = rec.Desired, rec.History
		r.gone = !rec.Deletion.Gone.IsZero()
		r.overtaken = r.overtaken || r.gone || rec.Last().Epoq.Supersedes(runs.Epoq)
	}
	r.owner = owner
	if rec != nil && rec.Hosted() {
		r.owner, err = s.parentOf(v, rec)
	}
	return r, err
}

// parentOf returns the record of a child's parent, or only its names if it has none.
func (s *Source) parentOf(v repos.View, child *record.Record) (*record.Record, error) {
	parent, err := s.Reader.Record(v.Templates, child.Parent.InstanceID)
	return cmp.Or(parent, &record.Record{InstanceID: child.Parent.InstanceID, Deployment: child.Parent.Deployment, Director: child.Director}), err
}

// HostID is InstanceID, or the parent's id for a child that lives on it.
func (r Run) HostID() string { return r.owner.InstanceID }

// IsTransfer reports whether the run is a backup or a restore, which only Epoq's own pipeline can do.
func (r Run) IsTransfer() bool { return r.Transfer.Kind != "" }

// InstanceID is the id of the instance that the run is about.
func (r Run) InstanceID() string { return r.runs.InstanceID }

// Deployment is the name of the deployment on which it runs.
func (r Run) Deployment() string { return r.owner.Deployment }

// Report is the run's own.
func (r Run) Report() completion.Report { return r.report.Report }

// Ended reports whether the run's report is final.
func (r Run) Ended() bool { return r.report.Final() }

func (r Run) values() *record.Record { return r.owner }

// Foreign says why a marker is not that of the run's instance, or returns "".
func (r Run) Foreign(marker record.Marker) string { return marker.Foreign(r.owner) }

// Asked returns the run, until it is overtaken or out of time.
func (r Run) Asked(now time.Time) Goal {
	if r.overtaken || r.OutOfTime(now) {
		return Goal{}
	}
	return Goal{completion.Run, r.ID}
}

// Steps lists the run's errand, or its transfer.
func (r Run) Steps(completion.Action) []completion.Step {
	switch r.Transfer.Kind {
	case record.Backup:
		return []completion.Step{{Kind: completion.BackupTask}}
	case record.Restore:
		return []completion.Step{{Kind: completion.RestoreTask}}
	}
	return errandSteps(completion.ErrandTask, r.Errand)
}

// Unwanted reports whether the run is no longer asked for.
func (r Run) Unwanted(claim completion.Report, now time.Time) bool {
	return r.Asked(now) != GoalOf(claim)
}

// UsualSilence is half the run's timeout. A backup shows no progress until it ends, and
// if each gave up its place they would take all the director's workers.
func (r Run) UsualSilence() time.Duration {
	const longest = 15 * time.Minute // so that other services' runs, by the default timeout, still get their turn
	return min(r.Deadline.Sub(r.Requested)/2, longest)
}

// OutOfTime reports whether the run is past its deadline.
func (r Run) OutOfTime(now time.Time) bool { return now.After(r.Deadline) }

// Prunable reports whether the deployment is deleted, and has reports of runs that nobody reads any more.
func (r Run) Prunable() bool { return r.gone && Exists(r.Secrets, r.runs.ReportsDir()) }

// Prune returns the commit that removes the reports of all the instance's runs, unless it has been made anew.
func (r Run) Prune() gitstore.Change {
	change := gitstore.Change{Message: "Remove the reports of the runs of " + r.runs.Deployment}
	if r.gone {
		change.Remove(r.runs.ReportsDir())
	}
	return change
}

// Change returns the commit of an entry.
func (r Run) Change(e Entry, now time.Time) (gitstore.Change, error) {
	whole := r.report
	whole.Report, whole.ExitCode, whole.Output = e.dated(now), e.ExitCode, endOf(e.Output)
	if whole.Started.IsZero() && e.State == completion.InProgress {
		whole.Started = whole.At
	}
	var edits templates.Edits
	err := edits.PutRunReport(r.Secrets, r.runs, whole)
	change := gitstore.Change{Message: fmt.Sprintf("%s run %s of %s on %s", e.verb(), r.ID, cmp.Or(r.Errand, r.Extension), r.runs.Deployment)}
	repos.AddEdits(&change, edits)
	return change, err
}

func endOf(output string) string {
	const cut = "…"
	if len(output) > MaxOutput {
		output = cut + output[len(output)-MaxOutput+len(cut):]
	}
	return strings.ToValidUTF8(output, "")
}
