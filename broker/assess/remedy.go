package assess

import (
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Remedy is one of the operator's commands. One is offered only if the decision behind it
// accepts it now. What it does to disks shows only in a manifest, so it may still need --force.
type Remedy struct {
	// Command is named as the origin of the operation that it begins.
	Command    record.Origin
	InstanceID string
	// Purpose starts its sentence, as in "To try the update again".
	Purpose string
	// Unhold says that the instance's hold must be lifted first.
	Unhold bool
	// Objections are the limits that it passes. With any, it needs --force.
	Objections    []string
	SkipPreDelete bool
	// To are the values that it deploys.
	To record.Values
}

// CommandLine returns the command as it is typed.
func (r Remedy) CommandLine() string {
	line := fmt.Sprintf("epoq %s %s", r.Command, r.InstanceID)
	if len(r.Objections) > 0 {
		line += " --force"
	}
	if r.SkipPreDelete {
		line += " --skip-pre-delete"
	}
	return line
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

func (r Remedy) deploys() bool { return r.Command != record.ByDelete }

// deployDecisions are those behind the commands that deploy.
var deployDecisions = map[record.Origin]func(lifecycle.Instance, *service.Service, time.Time) (lifecycle.Decision, error){
	record.ByRedeploy: lifecycle.Redeploy,
	record.ByRollback: lifecycle.Rollback,
	record.ByUpgrade:  lifecycle.UpgradeNow,
	record.ByUndelete: lifecycle.Undelete,
}

// offer returns a command that deploys, or none if it would be refused.
func (a Assessment) offer(command record.Origin, purpose string) []Remedy {
	remedy, err := a.try(command, purpose)
	if err != nil {
		return nil
	}
	return []Remedy{remedy}
}

// offerOr is offer, with a sentence in its place that ends with the refusal.
func (a Assessment) offerOr(command record.Origin, purpose, cannot string) Advice {
	remedy, err := a.try(command, purpose)
	if err != nil {
		return byHandf("%s: %s.", cannot, strings.TrimSuffix(lifecycle.Explain(err).Error(), "."))
	}
	return Advice{Remedies: []Remedy{remedy}}
}

func (a Assessment) try(command record.Origin, purpose string) (Remedy, error) {
	i, svc := a.seen.Instance, a.seen.Service
	if svc == nil {
		return Remedy{}, errNoService
	}
	if i.OverridesErr != nil {
		return Remedy{}, i.OverridesErr
	}
	remedy := Remedy{Command: command, InstanceID: a.id(), Purpose: purpose, Unhold: command == record.ByRedeploy && a.holdStopsRetry()}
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
	remedy.To = decision.Record.Desired
	remedy.Objections = lifecycle.Objections(i, svc, remedy.To, a.now)
	return remedy, nil
}

// holdStopsRetry reports whether a hold refuses another try of the failed update.
func (a Assessment) holdStopsRetry() bool {
	isUpgrade := record.CompareVersions(a.seen.Record.Desired.Version, a.seen.LowestVersion(a.now)) > 0
	return a.Phase == lifecycle.UpdateFailed && a.Hold != nil && isUpgrade
}

// offerDelete is offer for the operator's delete.
func (a Assessment) offerDelete(purpose string, skipPreDelete bool) []Remedy {
	if _, err := lifecycle.Delete(a.seen.Instance, a.seen.Service, skipPreDelete, a.seen.Record.Deletion.Approval, a.now); err != nil {
		return nil
	}
	return []Remedy{{Command: record.ByDelete, InstanceID: a.id(), Purpose: purpose, SkipPreDelete: skipPreDelete}}
}

// offerSkipping offers to delete without the pre_delete errands, if one of them may be what stops a delete.
func (a Assessment) offerSkipping() []Remedy {
	if !a.seen.PreDeleteFailed() {
		return nil
	}
	return a.offerDelete("If a pre_delete errand cannot pass", true)
}
