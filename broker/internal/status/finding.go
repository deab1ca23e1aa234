package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Finding is something that needs an operator. It quotes no parameter.
type Finding struct {
	// Deployment and InstanceID are empty where they do not apply, or are not known.
	Deployment string `json:"deployment_name"`
	InstanceID string `json:"instance_id"`
	Kind       string `json:"kind"`
	// Problem says what is wrong and what to do, with commands between backquotes.
	Problem string `json:"problem"`
	// Output is the end of what a failed errand printed. It may hold any character.
	Output string `json:"output,omitempty"`
	// Repaired says that this is no longer so. Problem then says what was done.
	Repaired bool `json:"repaired,omitempty"`
}

// The kinds of the findings that git alone shows.
const (
	BrokenService = "service"
	EditedModel   = "edited-model"
	BrokenModel   = "broken-model"
	BrokenFile    = "unreadable"
	NoTemplates   = "no-templates"
	Orphan        = "orphan"
	Disabled      = "disabled"
	Superseded    = "superseded"
	Stuck         = "stuck"
	Unfinished    = "unfinished"
	Approval      = "approval"
	Platform      = "platform"
	Restore       = "restore"
	Clock         = "clock"
	RetiredPlan   = "retired-plan"
	Override      = "override"
)

// Kinds returns the kinds above, and those of what a pipeline has met and reported.
func Kinds() []string {
	kinds := []string{BrokenService, EditedModel, BrokenModel, BrokenFile, NoTemplates, Orphan, Disabled, Superseded, Stuck, Approval, Platform, Restore, Clock, RetiredPlan, Override, RunFailed, RunOverdue}
	for _, obstacle := range []completion.Obstacle{
		completion.OtherDirector, completion.MissingDeployment, completion.Drift, completion.IgnoredInstances,
		completion.StoppedInstances, completion.DestructiveChange, completion.StaleVariable, completion.MissingScope,
	} {
		kinds = append(kinds, string(obstacle))
	}
	return kinds
}

// nestedPatience is how long a nested broker may take to start, or to work, unremarked.
const nestedPatience = 2 * time.Minute

// Finding returns a finding about the instance.
func (i Instance) Finding(kind, problem string) Finding {
	return Finding{Deployment: i.Deployment, InstanceID: i.InstanceID, Kind: kind, Problem: problem}
}

// CannotRead words the problem of a file that makes no sense.
func CannotRead(reason string) string { return reason + ". " + mendAdvice }

// Vanished words the problem of a record that is lost.
func Vanished(reason string) string { return "A broker has seen that " + reason + "." }

// Examine returns what is wrong with an instance, but for a step that is due. A deploy
// that the pipeline has reported as failed is no finding, unless it met an obstacle.
func Examine(line Instance, i lifecycle.Instance, svc *service.Service, hasTemplates bool, now time.Time) (findings []Finding) {
	add := func(kind, format string, args ...any) {
		findings = append(findings, line.Finding(kind, strings.TrimSpace(fmt.Sprintf(format, args...))))
	}
	a, rec, last, latest := adviser{line, i, svc, now}, i.Record, i.Record.Last(), i.Status(now)
	if i.Actual.Unreadable != nil {
		add(BrokenFile, "%s", CannotRead(i.Actual.Unreadable.Error()))
	}
	settled := line.State == lifecycle.Ready || line.State == lifecycle.UpdateFailed
	switch {
	case i.DeleteInDoubt():
		add(Restore, "A repository may have been restored: its record has gone back from the %s at epoq %s to a delete. Nothing is deleted meanwhile. Restore the lost commits. Or keep a retained instance with `epoq undelete %s`, or remove %s to let the delete go on.",
			i.Loss.Kind, i.Loss.Epoq, line.InstanceID, templates.LossPath(line.InstanceID))
	case i.DeleteLost():
		add(Restore, "A repository may have been restored: its record has gone back from the delete at epoq %s, so the platform may have forgotten it. Restore the lost commits. Or delete it again with `epoq delete %s`, or remove %s if the platform still has it.",
			i.Loss.Epoq, line.InstanceID, templates.LossPath(line.InstanceID))
	case rec.Hosted():
	case i.Restored() != "":
		add(Restore, "A repository may have been restored: %s. Updates and rollouts leave it alone. Restore the lost commits. Or check it on the director, and run `epoq redeploy %s` to go on from the record.", i.Restored(), line.InstanceID)
	case settled && secretsBehind(i):
		add(Restore, "The secrets repository may have been restored: it has epoq %s, and the record says that %s was deployed. Restore the lost commits, or let the pipeline deploy it again.", cmp.Or(i.Actual.Deployed.String(), "none"), rec.History.Succeeded().Epoq)
	case i.Actual.Enabled && !hasTemplates && last.Kind == record.Delete:
		add(NoTemplates, "It is enabled, but a delete has removed its templates. %s Remove its enable-deployment.yml from the secrets repository.", BreaksCOA)
	case i.Actual.Enabled && !hasTemplates && settled:
		add(NoTemplates, "It is enabled, but its templates are missing. %s Restore them from git's history, or run `epoq redeploy %s`.", BreaksCOA, line.InstanceID)
	case i.Actual.Enabled && !hasTemplates:
		add(NoTemplates, "It is enabled, but its templates are missing. %s Restore them from git's history.", BreaksCOA)
	case !i.Actual.Enabled && settled && i.Next(now) != lifecycle.Enable:
		add(Disabled, "It is not enabled, though no record asks for its deletion, and COA would offer to delete it. If it is wanted, restore its enable-deployment.yml or run `epoq redeploy %s`.", line.InstanceID)
	}
	if told, applied := i.ToldPlan(now), i.Running(now).PlanID; settled && told != applied && applied != "" {
		back := ""
		if command, plan := a.rollback(); plan == told && command != "" {
			back = " Or go back with " + command
		}
		add(Platform, "It runs on the plan %s, and the platform may still have it on another. Have its tenant run `cf update-service NAME -p %[1]s`.%s", line.Plan, back)
	}
	if line.Retired {
		add(RetiredPlan, "%s", a.retired())
	}
	if problem := overrideProblem(line, i, now); problem != "" {
		add(Override, "%s", problem)
	}
	if ahead := clockAhead(rec, now); ahead > 0 {
		add(Clock, "Its record was written by a broker whose clock is at least %s ahead of this machine's. Correct the clock that is wrong. If that is the broker's, this stays until the instance's next operation, or until that time has come.", Span(ahead))
	}
	switch {
	case a.obstructed():
		add(string(i.Actual.Report.Obstacle), "The pipeline's last try was stopped. %s", a.obstacle())
	case latest.Cause == completion.Superseded:
		add(Superseded, "Epoq %s is deployed, and the record knows nothing after %s. %s", i.Actual.Holds(), last.Epoq, a.advice())
	case latest.Cause == completion.TimedOut, line.State == lifecycle.DeleteFailed:
		add(Stuck, "The %s did not finish. %s. %s", last.Kind, strings.TrimSuffix(line.Description, "."), a.advice())
	case awaitsApproval(i, now):
		add(Approval, "%s%s", AwaitsApproval, a.beforeApproval())
	case lingers(i, now):
		add(Stuck, "It is deleted, but no pipeline has deleted its deployment. Check that the pipeline is running and read its log; `epoq pending` lists its work.%s", a.skipPreDelete())
	}
	return findings
}

// secretsBehind reports whether the secrets repository lacks a success that is on record.
func secretsBehind(i lifecycle.Instance) bool {
	recorded, marker := i.Record.History.Succeeded().Epoq, i.Actual.Deployed
	fromCOAB := i.Actual.HasManifest && marker.IsZero()
	return !recorded.IsZero() && recorded.Supersedes(marker) && !fromCOAB && i.Actual.Unreadable == nil
}

// clockAhead returns how far the clock of a record's last writer is known to be ahead of now, or 0.
func clockAhead(rec *record.Record, now time.Time) time.Duration {
	written := slices.MaxFunc([]time.Time{rec.Last().Started, rec.Last().Finished}, time.Time.Compare)
	if rec.Deletion.Cleared && rec.Deletion.RetainUntil.After(written) {
		written = rec.Deletion.RetainUntil
	}
	if ahead := written.Sub(now); ahead > lifecycle.SkewTolerance {
		return ahead
	}
	return 0
}

// Sentences that also go with deployments that have no record.
const (
	BreaksCOA      = "It cannot be deployed, and under COA no other instance can."
	AwaitsApproval = "It is deleted, and its deployment waits for a person to approve the deletion in COA."
)

// lingers reports whether a deployment that the tenant believes gone is overdue.
func lingers(i lifecycle.Instance, now time.Time) bool {
	last, report := i.Record.Last(), i.Actual.Report
	if last.Outcome != completion.Succeeded || !i.Record.DeletionRequested(now) || i.Record.Deletion.Approval || report.Says(last.Epoq, completion.Succeeded) {
		return false
	}
	from := cmp.Or(i.Record.Deletion.RetainUntil, last.Started)
	return report.Says(last.Epoq, completion.Failed) || i.Actual.Present() && now.After(from.Add(last.Deadline.Sub(last.Started)))
}

var tasks = map[lifecycle.Step]string{
	lifecycle.StartChild:    "start the child, whose parent is ready",
	lifecycle.Enable:        "enable the deployment",
	lifecycle.CallNested:    "have the nested broker do its part",
	lifecycle.SkipNested:    "give up on the nested broker",
	lifecycle.Dismantle:     "disable the deployment and remove its templates",
	lifecycle.RecordOutcome: "record the outcome",
	lifecycle.EndRetention:  "end the retention of the deployment",
	lifecycle.MarkDeleted:   "record that the deployment is gone",
	lifecycle.Forget:        "remove the expired record, which stays while CredHub has its deployment's variables",
}

// Task words a step of an operation, as in "enable the deployment (create-1.1798190000)".
func Task(step lifecycle.Step, token lifecycle.Token) string {
	return fmt.Sprintf("%s (%s)", cmp.Or(tasks[step], string(step)), token)
}

// Due returns the finding for a step that is due. It is true of every operation
// for a moment, and so means something only if it is still true a little later.
func Due(line Instance, i lifecycle.Instance, now time.Time) (_ Finding, due bool) {
	step, last := i.Next(now), i.Record.Last()
	from := last.Started
	if report := i.Actual.Report; report.Epoq == last.Epoq && report.At.After(from) {
		from = report.At
	}
	if step == lifecycle.None || step == lifecycle.CallNested && now.Sub(from) < nestedPatience {
		return Finding{}, false
	}
	return line.Finding(Unfinished, fmt.Sprintf("The broker has yet to %s. Check that `epoq serve` is running and read its log, or run `epoq doctor --repair`.", Task(step, lifecycle.TokenOf(i.Record)))), true
}
