package completion

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"
)

// Run is the action that runs one errand, backup or restore, apart from any deploy or delete.
const Run Action = "run"

// The states that only a run has.
const (
	Pending   State = "pending" // no pipeline has claimed it
	Cancelled State = "cancelled"
)

// A RunReport is the word on one run, whose id is the report's Epoq. The first
// report of a run is either a pipeline's or the broker's cancellation. Both are
// the same file, so git lets only one of them happen.
type RunReport struct {
	Report
	// Started is when a pipeline first claimed the run.
	Started time.Time `json:"started,omitzero"`
	// ExitCode is nil unless the errand ran to its end.
	ExitCode *int `json:"exit_code,omitempty"`
	// Output is the end of what the errand printed. The platform may read it.
	Output string `json:"output,omitempty"`
}

type runReportFile struct {
	Format int `json:"format"`
	RunReport
}

// ParseRunReport reads a run's report file.
func ParseRunReport(data []byte) (RunReport, error) {
	var file runReportFile
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &file); err != nil {
		return RunReport{}, fmt.Errorf("the report is not valid: %w", err)
	}
	switch state, err := file.State, checkFormat(file.Format); {
	case err != nil:
		return RunReport{}, err
	case file.Action != Run:
		return RunReport{}, fmt.Errorf("the report's action is %.40q: write %q", file.Action, Run)
	case state != InProgress && state != Succeeded && state != Failed && state != Cancelled:
		return RunReport{}, fmt.Errorf("the report's state is %.40q: write %q, %q or %q", state, InProgress, Succeeded, Failed)
	}
	return file.RunReport, nil
}

// Encode returns the content of the report's file.
func (r RunReport) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(runReportFile{reportFormat, r}, "", "  ")
	return append(data, '\n'), err
}

// Final reports whether the run has a result, or was cancelled.
func (r RunReport) Final() bool { return r.State != "" && r.State != InProgress }

// OfRun judges a run by its report, which is zero when there is none. A result
// stands even if it came after the deadline.
func OfRun(report RunReport, deadline, now time.Time) Status {
	switch late := now.After(deadline); {
	case report.State == Succeeded:
		return Status{State: Succeeded, Description: "The errand has succeeded."}
	case report.State == Cancelled:
		return Status{State: Cancelled, Description: "The run was cancelled before it started."}
	case report.State == Failed:
		return Status{Failed, Reported, "The run failed: " + cmp.Or(OneLine(report.Reason), "the pipeline gave no reason.")}
	case late && report.State == InProgress:
		return Status{Failed, TimedOut, "The run timed out: a pipeline started it, and has reported no result."}
	case late:
		return Status{Failed, TimedOut, "The run timed out: no pipeline started it."}
	case report.State == InProgress:
		return Status{State: InProgress, Description: staged("In progress", report.Report)}
	}
	return Status{State: Pending, Description: "Waiting for a pipeline."}
}
