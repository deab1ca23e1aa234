package assess

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
)

// This file judges the latest operation: whether it needs an operator, and what can come next.

var errNoService = errors.New("its service file is broken or missing")

const fixService = "Its service file is broken or missing, so it cannot be deployed. Fix or restore that first: `epoq check` names the cause."

// unendedOperation finds an operation that will not end well by itself. Its advice is that of NextStep.
func (a Assessment) unendedOperation() Condition {
	switch {
	case a.adoptionFailed():
		return Condition{Stuck, "Its adoption did not finish, so its tenant can neither update nor delete it.", a.NextStep()}
	case a.obstructed():
		return Condition{Kind(a.report().Obstacle), "The pipeline's last try was stopped.", a.pastObstacle()}
	case a.Latest.Cause == completion.Superseded:
		return Condition{Superseded, fmt.Sprintf("Epoq %s is deployed, and the record knows nothing after %s.", a.seen.Actual.OnDirector(), a.last().Epoq), a.NextStep()}
	case a.Latest.Cause == completion.TimedOut, a.Phase == lifecycle.DeleteFailed:
		reason := strings.TrimSuffix(a.seen.Record.Redact(a.Latest.Description), ".")
		return Condition{Stuck, fmt.Sprintf("The %s did not finish. %s.", a.last().Kind, reason), a.NextStep()}
	case a.awaitsApproval():
		return Condition{Approval, AwaitsApproval, a.NextStep()}
	case a.lingers():
		return Condition{
			Stuck, "It is deleted, but no pipeline has deleted its deployment.",
			advise("Check that the pipeline is running and read its log; `epoq pending` lists its work.", a.offerSkipping()),
		}
	}
	return Condition{}
}

// NextStep says what can be done after the latest operation. It is empty if there
// is nothing to do, or if a restore must be looked into first.
func (a Assessment) NextStep() Advice {
	if a.adoptionFailed() {
		return a.adoptAgain()
	}
	if a.seen.BackupFailed(a.now) && a.seen.Rewind() == lifecycle.NotRewound {
		return a.afterFailedBackup()
	}
	if a.Phase == lifecycle.DeleteFailed {
		return a.afterFailedDelete()
	}
	if a.seen.Rewind() != lifecycle.NotRewound {
		return Advice{}
	}
	switch a.Phase {
	case lifecycle.CreateFailed, lifecycle.UpdateFailed:
		return a.afterFailedDeploy()
	case lifecycle.Deleted:
		return a.afterDelete()
	case lifecycle.Ready:
		return a.upgrade()
	}
	return Advice{}
}

func (a Assessment) afterFailedDelete() Advice {
	if a.obstructed() {
		return a.pastObstacle()
	}
	if a.seen.Record.Drill {
		return advise("It is a drill, so its delete is tried again. Remove the cause.", a.offerSkipping())
	}
	return advise("Nothing more is deleted until the tenant asks again. Remove the cause, then have the instance deleted again.", a.offerSkipping())
}

func (a Assessment) afterDelete() Advice {
	if until := a.seen.Record.Deletion.RetainUntil; a.now.Before(until) {
		kept := fmt.Sprintf("Its deployment is kept until %s.", until.UTC().Format(time.RFC3339))
		if a.seen.Service == nil {
			return advise(sentences(kept, fixService))
		}
		return advise(kept, a.Offer(Undelete, "To bring it back until then"))
	}
	if a.awaitsApproval() {
		return a.approve()
	}
	if a.obstructed() {
		return a.pastObstacle()
	}
	if a.seen.PreDeleteFailed() {
		return advise("Its deployment still exists, and the pipeline keeps trying to delete it.", a.offerSkipping())
	}
	return Advice{}
}

func (a Assessment) approve() Advice {
	text := "Its deployment still exists. Approve its deletion in COA."
	if errands := a.seen.PreDelete(); len(errands) > 0 {
		text += fmt.Sprintf(" COA does not run its pre_delete errands, so run them first: %s.", strings.Join(errands, ", "))
	}
	return advise(text)
}

func (a Assessment) afterFailedDeploy() Advice {
	rec := a.seen.Record
	switch {
	case a.seen.Service == nil:
		return advise(fixService)
	case a.Latest.Cause == completion.Superseded:
		onwards := a.offerOr(Redeploy, "To go on from what is deployed", "It cannot go on from what is deployed")
		return advise(sentences("The templates repository may have been rewound: restore its lost commits.", onwards.ByHand), onwards.Remedies)
	case a.obstructed():
		return a.pastObstacle()
	case rec.Hosted(), a.last().AwaitsParent:
		return byHandf("Look at the parent with `epoq show %s`, then have the tenant ask again.", rec.Parent.InstanceID)
	case a.Phase == lifecycle.CreateFailed:
		return advise(sentences(a.findCause(), "Then have the tenant delete the instance and create it again."))
	}
	return a.afterFailedUpdate()
}

// findCause says where to look after a failure.
func (a Assessment) findCause() string {
	if a.Latest.Cause != completion.TimedOut {
		return "Remove the cause."
	}
	if a.seen.Actual.Deployed == a.last().Epoq {
		return "The broker's log says why the nested broker did not accept it. Remove the cause."
	}
	if report := a.report(); report.State == completion.InProgress && report.Task != 0 {
		return fmt.Sprintf("The director was still at work when last heard of: look at `bosh task %d`. If it ends well, that still counts. If it hangs, run `bosh cancel-task %[1]d`.", report.Task)
	}
	return "Check that the pipeline is running: a deploy that arrives late still counts."
}

func (a Assessment) upgrade() Advice {
	if !a.Outdated {
		return Advice{}
	}
	if a.Retired {
		return a.leaveRetiredPlan()
	}
	offered := fmt.Sprintf("The catalog offers version %s.", a.CatalogVersion)
	if a.Hold != nil {
		return byHandf("%s The hold keeps it back, until `epoq unhold %s`.", offered, a.id())
	}
	if a.seen.Record.Hosted() {
		return byHandf("%s It lives in its parent's deployment, so only its tenant can upgrade it, with `cf upgrade-service NAME`.", offered)
	}
	if a.wasRolledBackFromCatalog() {
		return byHandf("It was rolled back from version %s, which the catalog still offers. Fix the model and raise the service's version before you upgrade it again.", a.CatalogVersion)
	}
	lead := "The tenant can upgrade. To do it now"
	if a.Running.RolledBack { // Cloud Foundry keeps the newer version, and so offers its tenant no upgrade
		lead = "It was rolled back. To upgrade it to this version"
	}
	now := a.offerOr(Upgrade, lead, "It cannot be upgraded as it is")
	return advise(sentences(offered, now.ByHand), now.Remedies)
}

// awaitsApproval reports whether all that a deleted instance's deployment waits for is a person.
func (a Assessment) awaitsApproval() bool {
	deletion := a.seen.Record.Deletion
	if a.Phase != lifecycle.Deleted || !deletion.Approval {
		return false
	}
	return deletion.Cleared && deletion.Gone.IsZero() && a.seen.Actual.Present()
}

// lingers reports whether a deployment that the tenant believes gone is overdue.
func (a Assessment) lingers() bool {
	rec, last := a.seen.Record, a.last()
	if last.Outcome != completion.Succeeded || !rec.DeletionRequested(a.now) {
		return false
	}
	if rec.Deletion.Approval || a.report().Says(last.Epoq, completion.Succeeded) {
		return false
	}
	if report := a.report(); report.Epoq == last.Epoq && report.RetriesDelete() { // or the finding would come and go with each try
		return true
	}
	due := cmp.Or(rec.Deletion.RetainUntil, last.Started).Add(last.Deadline.Sub(last.Started))
	return a.report().Says(last.Epoq, completion.Failed) || a.seen.Actual.Present() && a.now.After(due)
}
