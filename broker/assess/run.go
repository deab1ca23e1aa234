package assess

import (
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A WatchedRun is how the runs of an errand or of Epoq's own backup stand, when they need an operator.
type WatchedRun struct {
	Extension string
	// Transfer is empty for an errand.
	Transfer record.TransferKind
	// LastSuccess is zero if none is on record.
	LastSuccess time.Time
	// Failure is the latest run that has ended, if that has failed. Otherwise a success is overdue.
	Failure *Run
	// Active is the run that has not ended, or nil.
	Active *Run
	// Refused says that another run of the instance, its parent or a child would refuse a new one.
	Refused bool
}

// A Run is what a condition says of one.
type Run struct {
	ID          string
	State       completion.State
	Description string
	Finished    time.Time
}

// LacksRun returns the condition of an instance whose errand or backup has failed, or is overdue.
func (a Assessment) LacksRun(w WatchedRun) Condition {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	success := "It has no success on record."
	if !w.LastSuccess.IsZero() {
		success = "Its last success was at " + stamp(w.LastSuccess) + "."
	}
	if w.Failure == nil {
		detail := fmt.Sprintf("A successful run of %s is overdue. %s", w.Extension, success)
		return Condition{RunOverdue, detail, a.runAgain(w, "Check that a broker which is not read-only was up at its ticks.")}
	}
	detail := fmt.Sprintf("The latest run of %s, %s, ended at %s. %s. %s",
		w.Extension, w.Failure.ID, stamp(w.Failure.Finished), strings.TrimSuffix(w.Failure.Description, "."), success)
	return Condition{RunFailed, detail, a.runAgain(w, "Fix the cause.")}
}

// runAgain offers a new run after a step by hand, or says what it has to wait for.
func (a Assessment) runAgain(w WatchedRun, byHand string) Advice {
	switch {
	case w.Active != nil:
		return byHandf("%s The run %s is %s: see that the pipeline finishes it.", byHand, w.Active.ID, w.Active.State)
	case a.Latest.State == completion.InProgress:
		return byHandf("%s It can be run again once the instance is no longer %s.", byHand, a.Phase)
	case w.Refused:
		return byHandf("%s It can be run again once the work on its deployment has ended.", byHand)
	case !a.directorIsKnown():
		return advise(byHand)
	case w.Transfer == record.Backup:
		return advise(byHand, []Remedy{{Command: TakeBackup, InstanceID: a.id(), Purpose: "To take a backup now"}})
	}
	return advise(byHand, []Remedy{{Command: RunErrand, InstanceID: a.id(), Extension: w.Extension, Purpose: "To try it now"}})
}
