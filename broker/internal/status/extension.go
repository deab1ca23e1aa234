package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/assess"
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
	Name        string `json:"name"`
	Health      Health `json:"state"`
	LastSuccess *Run   `json:"last_success"`
	LastFailure *Run   `json:"last_failure"`
	// Active is the run that has not ended, if there is one.
	Active *Run `json:"active,omitempty"`
	// Due is by when the next success is needed, if one is.
	Due time.Time `json:"success_due_at,omitzero"`
	// Output is the end of what the errand printed, while it is Failing. It may hold any character.
	Output string `json:"output,omitempty"`
}

// Finding returns the finding about an extension that is Failing or Overdue.
func (e Extension) Finding(line Instance) (_ Finding, found bool) {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	success := "It has no success on record"
	if e.LastSuccess != nil {
		success = "Its last success was at " + stamp(e.LastSuccess.Finished)
	}
	again := fmt.Sprintf("Run `epoq action run %s %s --wait`", line.InstanceID, e.Name)
	switch { // either would refuse a run
	case e.Active != nil:
		again = fmt.Sprintf("The run %s is %s: see that the pipeline finishes it", e.Active.ID, e.Active.State)
	case line.InProgress():
		again += " once it is no longer " + string(line.State)
	}
	switch e.Health {
	case Failing:
		finding := line.Finding(assess.RunFailed, fmt.Sprintf("The latest run of %s, %s, ended at %s. %s. %s. Mend the cause. %s.",
			e.Name, e.LastFailure.ID, stamp(e.LastFailure.Finished), strings.TrimSuffix(e.LastFailure.Description, "."), success, again))
		finding.Output = e.Output
		return finding, true
	case Overdue:
		return line.Finding(assess.RunOverdue, fmt.Sprintf("A successful run of %s is overdue. %s. %s. Check that a broker which is not read-only was up at its ticks.", e.Name, success, again)), true
	}
	return Finding{}, false
}
