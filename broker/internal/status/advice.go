package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const (
	mendAdvice      = "Mend the file, or restore it from git's history."
	noServiceAdvice = "Its service file is broken or missing, so it cannot be deployed. Mend or restore that first: `epoq check` names the cause."
)

// An adviser says what an operator can do about an instance. It makes the decision of a
// command before it names that, so as not to advise one that would be refused.
type adviser struct {
	line Instance
	lifecycle.Instance
	svc *service.Service // nil when that is broken or gone
	now time.Time
}

// advice is empty when there is nothing to do, or when a finding says what must come first.
func (a adviser) advice() string {
	line := a.line
	switch {
	case line.State == lifecycle.DeleteFailed && !a.obstructed():
		return "Nothing more is deleted until the tenant asks again. Remove the cause, then have the instance deleted again." + a.skipPreDelete()
	case a.Restored() != "" && line.State != lifecycle.DeleteFailed:
		return ""
	case a.svc == nil && line.Failed() && line.State != lifecycle.DeleteFailed:
		return noServiceAdvice
	case line.Failed():
		return a.afterFailure()
	case line.State == lifecycle.Deleted && a.now.Before(a.Record.Deletion.RetainUntil):
		return a.retained()
	case awaitsApproval(a.Instance, a.now):
		return "Its deployment still exists. Approve its deletion in COA." + a.beforeApproval()
	case line.State == lifecycle.Deleted && a.PreDeleteFailed():
		return "Its deployment still exists, and the pipeline keeps trying to delete it." + a.skipPreDelete()
	case line.State != lifecycle.Ready || !line.Outdated:
		return ""
	case line.Retired:
		return a.retired()
	}
	return fmt.Sprintf("The catalog offers version %s. %s", line.CatalogVersion, a.upgrade())
}

// skipPreDelete returns a sentence to append, if a pre_delete errand may be what stops a delete.
func (a adviser) skipPreDelete() string {
	if !a.PreDeleteFailed() {
		return ""
	}
	return fmt.Sprintf(" If a pre_delete errand cannot pass, `epoq delete %s --skip-pre-delete` deletes the instance without it.", a.line.InstanceID)
}

// beforeApproval returns a sentence to append, if the deployment has errands that COA will not run.
func (a adviser) beforeApproval() string {
	if len(a.PreDelete()) == 0 {
		return ""
	}
	return fmt.Sprintf(" COA does not run its pre_delete errands, so run them first: %s.", strings.Join(a.PreDelete(), ", "))
}

func (a adviser) afterFailure() string {
	line, latest, report := a.line, a.Status(a.now), a.Actual.Report
	switch {
	case latest.Cause == completion.Superseded:
		onwards := fmt.Sprintf("To go on from what is deployed, run `epoq redeploy %s`.", line.InstanceID)
		if _, err := lifecycle.Redeploy(a.Instance, a.svc, a.now); err != nil {
			onwards = "It cannot go on from what is deployed: " + clause(err) + "."
		}
		return "The templates repository may have been rewound: restore its lost commits. " + onwards
	case a.obstructed():
		return a.obstacle()
	case a.Record.Hosted() || a.Record.Last().AwaitsParent:
		return fmt.Sprintf("Look at the parent with `epoq show %s`, then have the tenant ask again.", line.ParentID)
	case latest.Cause == completion.TimedOut && a.Actual.Deployed == a.Record.Last().Epoq:
		return "The broker's log says why the nested broker did not accept it. Remove the cause, then " + a.retry() + "."
	case latest.Cause == completion.TimedOut && report.State == completion.InProgress && report.Task != 0:
		return fmt.Sprintf("The director was still at work when last heard of: look at `bosh task %d`. If it ends well, that still counts. If it hangs, run `bosh cancel-task %[1]d`, then %s.", report.Task, a.retry())
	case latest.Cause == completion.TimedOut:
		return "Check that the pipeline is running: a deploy that arrives late still counts. If none does, " + a.retry() + "."
	case line.State == lifecycle.CreateFailed:
		return "Remove the cause, then " + a.retry() + "."
	}
	advice := "To try the update again, remove the cause, then " + a.retry() + "."
	if command, _ := a.rollback(); command != "" {
		advice += " To go back to what last succeeded, run " + command
	}
	return advice + " A command needs --force if data could be lost, and with --dry-run only shows the differences."
}

func (a adviser) obstructed() bool {
	return a.Actual.Report.Obstacle != "" && a.Actual.Report.Says(a.Record.Last().Epoq, completion.Failed)
}

// obstacle returns what the pipeline wrote for the operator, which says the way on.
func (a adviser) obstacle() string {
	text := a.Record.Redact(strings.Join(strings.Fields(a.Actual.Report.Detail), " "))
	if a.heldBack() {
		text += fmt.Sprintf(" Its upgrade is held, so another try needs `epoq unhold %s` first.", a.line.InstanceID)
	}
	return text
}

// heldBack reports whether a hold refuses another try of the failed update.
func (a adviser) heldBack() bool {
	return a.line.State == lifecycle.UpdateFailed && a.line.Hold != nil && record.CompareVersions(a.Record.Desired.Version, a.line.Version) > 0
}

func (a adviser) retry() string {
	switch id := a.line.InstanceID; {
	case a.line.State == lifecycle.CreateFailed:
		return "have the tenant delete the instance and create it again"
	case a.heldBack():
		return fmt.Sprintf("lift the hold with `epoq unhold %s` and run `epoq redeploy %[1]s`", id)
	default:
		return fmt.Sprintf("run `epoq redeploy %s`", id)
	}
}

// rollback returns the end of a sentence that names the command, and the plan that it leads to. Both are empty if it would be refused.
func (a adviser) rollback() (command, planID string) {
	if a.svc == nil {
		return "", ""
	}
	decision, err := lifecycle.Rollback(a.Instance, a.svc, a.now)
	if err != nil {
		return "", ""
	}
	to := decision.Record.Desired
	if objections := lifecycle.Objections(a.Instance, a.svc, to, a.now); len(objections) > 0 {
		return fmt.Sprintf("`epoq rollback %s --force`, though %s.", a.line.InstanceID, strings.Join(objections, ", and ")), to.PlanID
	}
	return fmt.Sprintf("`epoq rollback %s`.", a.line.InstanceID), to.PlanID
}

func (a adviser) retained() string {
	kept := fmt.Sprintf("Its deployment is kept until %s.", a.Record.Deletion.RetainUntil.UTC().Format(time.RFC3339))
	if a.svc == nil {
		return kept + " " + noServiceAdvice
	} else if _, err := lifecycle.Undelete(a.Instance, a.svc, a.now); err != nil {
		return ""
	}
	return fmt.Sprintf("%s Until then, `epoq undelete %s` brings it back.", kept, a.line.InstanceID)
}

func (a adviser) retired() string {
	advice := "Its plan has left the catalog, so no upgrade reaches it. Have its tenant run `cf update-service NAME -p PLAN`, or offer the plan again."
	if a.line.Hold != nil {
		advice += fmt.Sprintf(" A plan with a higher version needs `epoq unhold %s` first.", a.line.InstanceID)
	}
	return advice
}

func (a adviser) upgrade() string {
	id := a.line.InstanceID
	if a.line.Hold != nil {
		return fmt.Sprintf("The hold keeps it back, until `epoq unhold %s`.", id)
	}
	if !lifecycle.Deploys(a.Record) {
		return "It lives in its parent's deployment, so only its tenant can upgrade it, with `cf upgrade-service NAME`."
	}
	if _, err := lifecycle.UpgradeNow(a.Instance, a.svc, a.now); err != nil {
		return "It cannot be upgraded as it is: " + clause(err) + "."
	}
	return fmt.Sprintf("The tenant can upgrade, or `epoq upgrade %s` does it now. That needs --force if data could be lost.", id)
}

func clause(refusal error) string { return strings.TrimSuffix(lifecycle.Explain(refusal).Error(), ".") }

// awaitsApproval reports whether all that a deleted instance's deployment waits for is a person.
func awaitsApproval(i lifecycle.Instance, now time.Time) bool {
	deletion := i.Record.Deletion
	return deletion.Approval && deletion.Cleared && deletion.Gone.IsZero() && i.Actual.Present() && i.State(now) == lifecycle.Deleted
}
