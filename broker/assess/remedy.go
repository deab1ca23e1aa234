package assess

import (
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Command is one of the operator's, as it is typed after `epoq`.
type Command string

// The commands that can be a remedy.
const (
	Redeploy      Command = "redeploy"
	Rollback      Command = "rollback"
	Upgrade       Command = "upgrade"
	Undelete      Command = "undelete"
	Delete        Command = "delete"
	ReportDeleted Command = "report"
	RestoreBackup Command = "backup restore"
	TakeBackup    Command = "backup run"
	RunErrand     Command = "action run"
)

// A Remedy is a command on one instance. One is Offered only if the decision behind it accepts it now.
type Remedy struct {
	Command    Command
	InstanceID string
	// Purpose starts its sentence, as in "To try the update again".
	Purpose string
	// Unhold says that the instance's hold must be lifted first.
	Unhold bool
	// Objections are the limits that it passes, and what it loses. With any, it needs --force.
	Objections []string
	// Allow is what the pipeline must let it pass.
	Allow         record.Allowances
	SkipPreDelete bool
	SkipBackup    bool
	// Backup is the id of the one to restore.
	Backup string
	// Extension is the errand's to run.
	Extension string
	// Epoq is that of the delete to report.
	Epoq completion.Epoq
	// To are the values that it deploys.
	To record.Values
}

// CommandLine returns the command as it is typed.
func (r Remedy) CommandLine() string {
	words := []string{"epoq", string(r.Command), r.InstanceID}
	add := func(flag string, needed bool) {
		if needed {
			words = append(words, flag)
		}
	}
	add(r.Extension, r.Extension != "")
	add("--wait", r.Command == TakeBackup || r.Command == RunErrand)
	add("--accept-director", r.Allow.OtherDirector)
	add("--rebuild-missing", r.Allow.Missing)
	add("--overwrite-drift", r.Allow.Drift)
	add("--force", r.Allow.Destructive || len(r.Objections) > 0)
	add("--skip-pre-delete", r.SkipPreDelete)
	add("--backup "+r.Backup, r.Backup != "")
	add("--skip-backup", r.SkipBackup)
	add("--epoq "+r.Epoq.String()+" --deleted", r.Command == ReportDeleted)
	return strings.Join(words, " ")
}

func (r Remedy) String() string {
	text := "run `" + r.CommandLine() + "`"
	if r.Unhold {
		text = fmt.Sprintf("lift the hold with `epoq unhold %s` and %s", r.InstanceID, text)
	}
	if len(r.Objections) > 0 {
		text += ", though " + strings.Join(r.Objections, ", and ")
	}
	return r.Purpose + ", " + text + "."
}

func (r Remedy) deploys() bool { return deployDecisions[r.Command] != nil }

// deployDecisions are those behind the commands that deploy.
var deployDecisions = map[Command]func(lifecycle.Instance, *service.Service, time.Time) (lifecycle.Decision, error){
	Redeploy: lifecycle.Redeploy,
	Rollback: lifecycle.Rollback,
	Upgrade:  lifecycle.UpgradeNow,
	Undelete: lifecycle.Undelete,
}

// Offer returns a command that deploys, or none if it would be refused.
func (a Assessment) Offer(command Command, purpose string) []Remedy {
	remedy, err := a.try(command, purpose)
	if err != nil {
		return nil
	}
	return []Remedy{remedy}
}

// offerOr is Offer, with a sentence in its place that ends with the refusal.
func (a Assessment) offerOr(command Command, purpose, cannot string) Advice {
	remedy, err := a.try(command, purpose)
	if err != nil {
		return byHandf("%s: %s.", cannot, strings.TrimSuffix(lifecycle.Explain(err).Error(), "."))
	}
	return Advice{Remedies: []Remedy{remedy}}
}

func (a Assessment) try(command Command, purpose string) (Remedy, error) {
	i, svc := a.seen.Instance, a.seen.Service
	if svc == nil {
		return Remedy{}, errNoService
	}
	if !a.directorIsKnown() {
		return Remedy{}, lifecycle.UnknownDirectorError(i.Record.DirectorName())
	}
	if i.OverridesErr != nil {
		return Remedy{}, i.OverridesErr
	}
	remedy := Remedy{Command: command, InstanceID: a.id(), Purpose: purpose, Unhold: command == Redeploy && a.holdStopsRetry()}
	if remedy.Unhold {
		unheld, err := lifecycle.Unhold(i)
		if err != nil {
			return remedy, err
		}
		i.Record = unheld.Record
	}
	decision, err := deployDecisions[command](i, svc, a.now)
	if err != nil {
		return remedy, err
	}
	if command == Redeploy && i.MayBeBuiltAnew(a.seen.Deployer) {
		remedy.Purpose, remedy.Allow.Missing = purpose+" once you have seen its deployment on the director", true
	}
	remedy.To = decision.Record.Desired
	remedy.Objections = lifecycle.Objections(i, svc, remedy.To, a.now)
	if a.seen.Losses != nil {
		remedy.Objections = append(remedy.Objections, a.seen.Losses(remedy.To)...)
	}
	return remedy, nil
}

// holdStopsRetry reports whether a hold refuses another try of the failed update.
func (a Assessment) holdStopsRetry() bool {
	isUpgrade := record.CompareVersions(a.seen.Record.Desired.Version, a.seen.LowestVersion(a.now)) > 0
	return a.Phase == lifecycle.UpdateFailed && a.Hold != nil && isUpgrade
}

// offerDelete is Offer for the operator's delete.
func (a Assessment) offerDelete(purpose string, skip lifecycle.Skips) []Remedy {
	if !a.directorIsKnown() {
		return nil
	}
	if _, err := lifecycle.Delete(a.seen.Instance, a.seen.Service, skip, a.seen.Record.Deletion.Approval, a.now); err != nil {
		return nil
	}
	if a.seen.RefusesDelete != nil && a.seen.RefusesDelete(skip) {
		return nil
	}
	return []Remedy{{Command: Delete, InstanceID: a.id(), Purpose: purpose, SkipPreDelete: skip.PreDelete, SkipBackup: skip.Backup}}
}

// offerSkipping offers to delete without the pre_delete errands, if one of them may be what stops a delete.
func (a Assessment) offerSkipping() []Remedy {
	if !a.seen.PreDeleteFailed() {
		return nil
	}
	if a.Phase == lifecycle.DeleteFailed && a.seen.SkippedFailedBackup() { // or the two remedies would lead to each other
		return a.offerDelete("If a pre_delete errand cannot pass, and there can still be no backup", lifecycle.Skips{PreDelete: true, Backup: true})
	}
	return a.offerDelete("If a pre_delete errand cannot pass", lifecycle.Skips{PreDelete: true})
}
