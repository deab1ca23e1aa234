package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Skips are what an operator's delete goes without.
type Skips struct{ PreDelete, Backup bool }

// Delete decides the operator's delete. svc and approval are as for Deprovision. A delete
// that is under way is left as it is, unless it has something to skip.
func Delete(i Instance, svc *service.Service, skip Skips, approval bool, now time.Time) (Decision, error) {
	state := i.State(now)
	begun := state == Deleting || state == Deleted
	switch {
	case state == Absent:
		return Decision{}, decline("there is no record of it")
	case state == Updating:
		return Decision{}, Refuse(OperationRunning, "it is %s; try again when that has finished", state)
	case i.Rewind() == LostAfterDelete:
		return Decision{}, decline("a restore has taken what came after its delete, so it may be wanted; `epoq doctor` says how to go on")
	case begun && !i.hasToSkip(skip):
		return Decision{Record: i.Record, Async: true}, nil
	}
	var decision Decision
	if state == Deleted {
		decision = i.repeatDelete(now)
	} else {
		decision = i.beginDelete(svc, "", approval, now)
	}
	decision.From(record.ByDelete)
	if skip.PreDelete {
		dropPreDelete(decision.Record)
	}
	// The instance has been out of use since the backup of a delete that this one takes over.
	if skip.Backup || state == Deleting && !i.Record.Last().AwaitsBackup() {
		decision.SkipBackup()
	}
	return decision, nil
}

func (i Instance) hasToSkip(skip Skips) bool {
	return skip.PreDelete && len(i.PreDelete()) > 0 || skip.Backup && i.Record.Last().AwaitsBackup()
}

// repeatDelete gives a delete that has succeeded for its tenant a new epoq, so that every
// pipeline takes it for new work. Its retention and its progress stay.
func (i Instance) repeatDelete(now time.Time) Decision {
	rec := i.withOutcome(now)
	before, deletion := rec.Last(), rec.Deletion
	op := i.begin(rec, record.Delete, "", now)
	op.Nested, op.Outcome, op.Description, op.Finished = before.Nested, before.Outcome, before.Description, op.Started
	rec.Deletion = deletion
	return Decision{Record: rec, Write: RecordOnly, Async: true}
}

// PreDelete returns the errands that the latest operation, a delete, has yet to get past.
func (i Instance) PreDelete() []string {
	report := i.Actual.Report
	passed := report.Epoq == i.Record.Last().Epoq && report.Step == completion.DeleteStep
	if passed || i.DeploymentIsGone() || !i.EverDeployed() {
		return nil
	}
	return i.Record.Settings.Errands.PreDelete
}

// PreDeleteFailed reports whether a pre_delete errand may be why a pipeline has failed the latest operation.
func (i Instance) PreDeleteFailed() bool {
	report := i.Actual.Report
	return report.Epoq == i.Record.Last().Epoq && report.MayBlameErrand() && len(i.PreDelete()) > 0
}

// SkippedFailedBackup reports whether the latest operation, a delete, went without the backup for lack of which an earlier try had failed.
func (i Instance) SkippedFailedBackup() bool {
	for _, op := range slices.Backward(i.Record.Operations) {
		if op.Kind != record.Delete {
			return false
		}
		if op.Transfer.Kind == record.Backup {
			return op.AwaitsBackup() && op.Epoq != i.Record.Last().Epoq
		}
	}
	return false
}

// DeploymentStatus judges the latest operation, a delete, as the operator sees it: it is
// done when the deployment is gone, or is kept for its retention or for an approval.
func (i Instance) DeploymentStatus(now time.Time) completion.Status {
	status, last, deletion := i.Status(now), i.Record.Last(), i.Record.Deletion
	switch {
	case status.State != completion.Succeeded, i.DeploymentIsGone(), i.Record.Hosted():
		return status
	case now.Before(deletion.RetainUntil):
		status.Description += " Its deployment is kept until " + deletion.RetainUntil.UTC().Format(time.RFC3339) + "."
		return status
	case deletion.Approval:
		status.Description += " Its deployment waits for a person to approve the deletion in COA."
		return status
	case i.Actual.Report.Says(last.Epoq, completion.Failed):
		return completion.OfDelete(completion.Goal{Epoq: last.Epoq}, false, false, i.Actual, now)
	}
	return completion.Status{State: completion.InProgress, Description: "Waiting for the pipeline to delete the deployment."}
}
