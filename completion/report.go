package completion

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// reportFormat is the format that is written. Each format only adds keys to the
// one before, so all are read alike.
const reportFormat = 2

// ErrNewerFormat is wrapped by the error for a file that is not broken, but written by a later Epoq.
var ErrNewerFormat = errors.New("it needs a newer Epoq")

func checkFormat(format int) error {
	if format > reportFormat {
		return fmt.Errorf("the report has format %d, and this Epoq reads formats 1 to %d: %w", format, reportFormat, ErrNewerFormat)
	}
	if format < 1 {
		return fmt.Errorf("the report has format %d, and this Epoq reads formats 1 to %d", format, reportFormat)
	}
	return nil
}

// An Action is what a pipeline does to a deployment.
type Action string

// The actions.
const (
	Deploy Action = "deploy"
	Delete Action = "delete"
)

// A Report is a pipeline's word on its latest piece of work for one deployment.
// One that is InProgress is a claim on the deployment.
type Report struct {
	Epoq   Epoq      `json:"epoq"`
	Action Action    `json:"action"`
	State  State     `json:"state"`
	At     time.Time `json:"at,omitzero"`
	// Stage and Reason are shown to the tenant: one line each, nothing secret.
	Stage  string `json:"stage,omitempty"`
	Reason string `json:"reason,omitempty"`

	// Extent says how far a failed deploy got. Empty means Partial.
	Extent Extent `json:"extent,omitempty"`

	// The rest is optional, and never shown to the tenant.

	// Obstacle is what the check before a task found, if that is why the work failed.
	Obstacle Obstacle `json:"obstacle,omitempty"`
	// LosesData says that a deploy over the obstacle would be destructive as well.
	LosesData bool `json:"loses_data,omitempty"`
	// ScriptsFailed says that every machine is updated, and that the post-deploy scripts have not passed.
	ScriptsFailed bool `json:"scripts_failed,omitempty"`
	// Director is the UUID of the director that has the deployment. Each report
	// takes it over from the one before.
	Director string `json:"director,omitempty"`
	// FailedTask is the director's task of the latest deploy that an earlier report has
	// called failed. Each report takes it over from the one before, until one succeeds.
	FailedTask int `json:"failed_task,omitempty"`
	// Disks identifies the disks that the built-in pipeline's last deploy left, for when the
	// director has pruned its tasks. Each of its reports takes it over from the one before.
	Disks string `json:"disks,omitempty"`
	// GitDelay is how many seconds the work has waited for git. They do not count
	// towards the operation's timeout.
	GitDelay int `json:"git_delay,omitempty"`

	// Task is the director's task, and Detail the full text of a failure.
	Task   int    `json:"task,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Digest identifies the content of the manifest that was tried.
	Digest string `json:"digest,omitempty"`
	// Claim is a random token that tells one claim of the built-in pipeline from
	// the next. Attempt and Step say which task that claim allows.
	Claim   string `json:"claim,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Step    Step   `json:"step,omitzero"`
}

type reportFile struct {
	Format int `json:"format"`
	Report
}

// ParseReport reads a report file.
func ParseReport(data []byte) (Report, error) {
	var file reportFile
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &file); err != nil {
		return Report{}, fmt.Errorf("the report is not valid: %w", err)
	}
	switch err := checkFormat(file.Format); {
	case err != nil:
		return Report{}, err
	case file.Epoq.IsZero():
		return Report{}, errors.New("the report has no epoq")
	case file.Action != Deploy && file.Action != Delete:
		return Report{}, fmt.Errorf("the report's action is %.40q: write %q or %q", file.Action, Deploy, Delete)
	case file.State != InProgress && file.State != Succeeded && file.State != Failed:
		return Report{}, fmt.Errorf("the report's state is %.40q: write %q, %q or %q", file.State, InProgress, Succeeded, Failed)
	case !slices.Contains([]Extent{"", Unchanged, Partial, Applied}, file.Extent):
		return Report{}, fmt.Errorf("the report's extent is %.40q: write %q, %q or %q", file.Extent, Unchanged, Partial, Applied)
	}
	return file.Report, nil
}

// Encode returns the content of the report's file.
func (r Report) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(reportFile{reportFormat, r}, "", "  ")
	return append(data, '\n'), err
}

// RetriesDelete reports whether a delete is under way that has been tried before.
func (r Report) RetriesDelete() bool {
	return r.Action == Delete && r.State == InProgress && r.Attempt > 1
}

// MayBlameErrand reports whether a delete has failed in a task before DeleteStep. Another CI names no step.
func (r Report) MayBlameErrand() bool {
	if r.RetriesDelete() {
		return r.Step != DeleteStep
	}
	if r.Action != Delete || r.State != Failed {
		return false
	}
	return r.Step.IsZero() || r.Step != DeleteStep && r.Task != 0
}

// Says reports whether r is about the given epoq and has the given state.
func (r Report) Says(epoq Epoq, state State) bool {
	return r.Epoq == epoq && r.State == state
}
