// Package runs has the runs of errands, backups and restores: requests, cancellations,
// schedules, and what became of each.
package runs

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/archive"
	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Runner requests and cancels runs.
type Runner struct {
	Fleet   *fleet.Fleet
	Archive archive.Archive
}

// A Run is one run of an extension on one instance.
type Run struct {
	ID        string `json:"id"`
	Extension string `json:"extension"`
	// Errand is empty for a backup or a restore. Backup is the id of the one that a restore reads, or that a backup has stored.
	Errand    string `json:"errand"`
	Backup    string `json:"backup,omitempty"`
	Scheduled bool   `json:"scheduled"`
	// Transfer is empty for an errand. Reason is set for a backup that an operation waits for.
	Transfer record.TransferKind `json:"-"`
	Reason   record.BackupReason `json:"-"`
	// User is who asked, as the platform identified them. UserName is known if they asked on the dashboard.
	User     string `json:"-"`
	UserName string `json:"-"`
	// Operator is who asked with a command.
	Operator string `json:"-"`
	// State is pending, in progress, succeeded, failed or cancelled.
	State       completion.State `json:"state"`
	Description string           `json:"description"`

	Requested time.Time `json:"requested_at"`
	Deadline  time.Time `json:"deadline"`
	Started   time.Time `json:"started_at,omitzero"`
	Finished  time.Time `json:"finished_at,omitzero"`

	// ExitCode is nil unless the errand ran to its end.
	ExitCode *int `json:"exit_code,omitempty"`
	// Output is the end of what the errand printed. It may hold any character.
	Output string `json:"output,omitempty"`
	// Detail is the cause of a failure, which only the operator may see.
	Detail string `json:"-"`
}

// Ended reports whether the run is over.
func (r Run) Ended() bool { return r.State != completion.Pending && r.State != completion.InProgress }

// Cause is all that an operator can be told of why a run has failed, beyond its description. It may hold any character.
func (r Run) Cause() string {
	if r.State != completion.Failed {
		return ""
	}
	if r.Detail == "" {
		return r.Output
	}
	return r.Detail + "\n" + r.Output
}

// List returns an instance's recent runs, newest first. A report that cannot be
// read counts as a claim and is named in the error, so use the result in any case.
func List(v fleet.View, instanceID string) ([]Run, error) {
	list := []Run{}
	runs, err := v.Reader.Runs(v.Templates, instanceID)
	if err != nil {
		return list, err
	}
	for _, request := range slices.Backward(runs.Requests) {
		run, unreadable := judgeRun(v, runs, request)
		list, err = append(list, run), errors.Join(err, unreadable)
	}
	return list, err
}

// judgeRun returns a usable run even when its report cannot be read.
func judgeRun(v fleet.View, runs *record.Runs, request record.RunRequest) (Run, error) {
	report, err := runs.Report(v.Secrets, request.ID)
	if err != nil {
		report.State = completion.InProgress
	} else if report.State == "" && !request.Withdrawn.IsZero() {
		report = cancellation(request, request.Withdrawn)
	}
	return runOf(runs.InstanceID, request, report, v.Now), err
}

func runOf(instanceID string, request record.RunRequest, report completion.RunReport, now time.Time) Run {
	status := completion.OfRun(report, request.Deadline, now)
	run := Run{
		ID: request.ID.String(), Extension: request.Extension, Errand: request.Errand, Scheduled: request.Scheduled, User: request.User, Operator: request.Operator,
		State: status.State, Description: status.Description,
		Requested: request.Requested.Truncate(time.Millisecond), Deadline: request.Deadline, Started: report.Started,
		ExitCode: report.ExitCode, Output: completion.WithoutColours(report.Output), Detail: completion.WithoutColours(report.Detail),
		Transfer: request.Transfer.Kind, Reason: request.Transfer.Reason, UserName: request.UserName,
	}
	run.Backup = request.Transfer.From.ID
	if kind := request.Transfer.Kind; kind != "" && run.State == completion.Succeeded {
		run.Description = fmt.Sprintf("The %s has succeeded.", kind)
	}
	if run.Transfer == record.Backup && run.State == completion.Succeeded {
		run.Backup = backups.NewID(request.Requested, request.Token(instanceID))
	}
	if report.Final() {
		run.Finished = report.At
	} else if run.Ended() {
		run.Finished = request.Deadline
	}
	return run
}

// Fetch returns one of the runs of an instance's extension.
func Fetch(t extension.Target, id string) (Run, error) {
	runs, request, err := findRun(t, id)
	if err != nil {
		return Run{}, err
	}
	return judgeRun(t.View, runs, request)
}
