package runs

import (
	"cmp"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Health is how an extension's errand stands on one instance.
type Health string

// The healths. Only the last three need an operator.
const (
	Healthy  Health = "ok"
	NeverRun Health = "new" // it has had no success, and none is due yet
	Failing  Health = "failed"
	Overdue  Health = "overdue"
	Unknown  Health = "unknown" // a file cannot be read
)

// Healths lists them.
func Healths() []Health { return []Health{Healthy, NeverRun, Failing, Overdue, Unknown} }

// An Extension is what is known of one errand's runs on one instance.
type Extension struct {
	Name        string   `json:"name"`
	Health      Health   `json:"state"`
	LastSuccess *Summary `json:"last_success"`
	LastFailure *Summary `json:"last_failure"`
	// Active is the run that has not ended, if there is one.
	Active *Summary `json:"active,omitempty"`
	// Due is by when the next success is needed, if one is.
	Due time.Time `json:"success_due_at,omitzero"`
	// Output is the last failure's Cause, while it is Failing.
	Output string `json:"output,omitempty"`
}

// A Summary is a Run for the operator, with its output only if it has failed.
type Summary struct {
	ID          string           `json:"id"`
	Extension   string           `json:"extension"`
	Scheduled   bool             `json:"scheduled"`
	User        string           `json:"user,omitempty"`     // who asked, as the platform identified them
	Operator    string           `json:"operator,omitempty"` // who asked with a command
	State       completion.State `json:"state"`
	Description string           `json:"description"`
	Requested   time.Time        `json:"requested_at"`
	Finished    time.Time        `json:"finished_at,omitzero"`
	// These are as in Run.
	UserName string              `json:"user_name,omitempty"`
	Backup   string              `json:"backup,omitempty"`
	Cause    string              `json:"cause,omitempty"`
	Reason   record.BackupReason `json:"-"`
}

// Asker says who asked for the run.
func (r Summary) Asker() string {
	if r.Scheduled {
		return "schedule"
	}
	if r.Reason != "" {
		return "epoq (" + string(r.Reason) + ")"
	}
	return cmp.Or(r.UserName, r.User, r.Operator, "request")
}

// Summary returns nil for nil.
func (r *Run) Summary() *Summary {
	if r == nil {
		return nil
	}
	return &Summary{
		ID: r.ID, Extension: r.Extension, Scheduled: r.Scheduled, User: r.User, Operator: r.Operator,
		State: r.State, Description: r.Description, Requested: r.Requested, Finished: r.Finished,
		UserName: r.UserName, Backup: r.Backup, Cause: r.Cause(), Reason: r.Reason,
	}
}
