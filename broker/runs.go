package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// A Run is one run of an extension's errand on one instance.
type Run struct {
	ID        string `json:"id"`
	Extension string `json:"extension"`
	Errand    string `json:"errand"`
	Scheduled bool   `json:"scheduled"`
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
}

// Ended reports whether the run is over.
func (r Run) Ended() bool { return r.State != completion.Pending && r.State != completion.InProgress }

// runsOf returns an instance's recent runs, newest first. A report that cannot be
// read counts as a claim and is named in the error, so use the result in any case.
func (b *Broker) runsOf(v view, instanceID string) ([]Run, error) {
	list := []Run{}
	runs, err := b.reader.Runs(v.templates, instanceID)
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
func judgeRun(v view, runs *templates.Runs, request templates.RunRequest) (Run, error) {
	report, err := runs.Report(v.secrets, request.ID)
	if err != nil {
		report.State = completion.InProgress
	}
	status := completion.OfRun(report, request.Deadline, v.now)
	run := Run{
		ID: request.ID.String(), Extension: request.Extension, Errand: request.Errand, Scheduled: request.Scheduled,
		State: status.State, Description: status.Description,
		Requested: request.Requested.Truncate(time.Millisecond), Deadline: request.Deadline, Started: report.Started,
		ExitCode: report.ExitCode, Output: report.Output,
	}
	if report.Final() {
		run.Finished = report.At
	} else if run.Ended() {
		run.Finished = request.Deadline
	}
	return run, err
}
