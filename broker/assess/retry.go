package assess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file says what can follow an update that has failed, so that the same failure is not advised again.

// afterFailedUpdate is the advice when the pipeline has tried a deploy, or has not answered.
func (a Assessment) afterFailedUpdate() Advice {
	back := a.Offer(Rollback, "To go back to what last succeeded")
	if a.Latest.Cause == completion.TimedOut { // it may yet succeed
		back = nil
	}
	cause := sentences(a.findCause(), a.suspectOverrides())
	failed, upgrade := a.seen.Record.Desired, a.Offer(Upgrade, "To go on to the catalog's version "+a.CatalogVersion)
	wasUpgrade := failed.CompareVersion(a.seen.History(a.now).Succeeded()) > 0
	switch order := record.CompareVersions(a.CatalogVersion, failed.Version); {
	case wasUpgrade && order > 0 && len(upgrade)+len(back) > 0:
		return advise(sentences(cause, fmt.Sprintf("The catalog has replaced version %s, which a redeploy would try again.", failed.Version)), upgrade, back)
	case wasUpgrade && order < 0 && len(back) > 0:
		return advise(sentences(cause, fmt.Sprintf("The catalog has withdrawn version %s, which a redeploy would try again.", failed.Version)), back)
	case order <= 0:
		upgrade = nil
	}
	return advise(sentences(cause, a.frozenModel(), a.rerunScripts()), a.Offer(Redeploy, "To try the update again"), upgrade, back)
}

// frozenModel says that an edit of the model does not reach a redeploy.
func (a Assessment) frozenModel() string {
	failed := a.seen.Record.Desired
	if failed.Frozen == "" || a.Latest.Cause == completion.TimedOut || record.CompareVersions(a.CatalogVersion, failed.Version) > 0 {
		return ""
	}
	return "If it is in the model, fix that and raise the service's version, since a redeploy takes the frozen copy."
}

// rerunScripts names the step without which a redeploy fails after post-deploy scripts have.
func (a Assessment) rerunScripts() string {
	if !a.report().ScriptsFailed || !a.report().Says(a.last().Epoq, completion.Failed) {
		return ""
	}
	return fmt.Sprintf("Before a redeploy, run `bosh -d %s restart`: a deploy that changes no machine does not run the post-deploy scripts again.", a.seen.Record.Deployment)
}

// suspectOverrides names those that the failed deploy had, that no success has had, and that the next deploy would have.
func (a Assessment) suspectOverrides() string {
	failed, succeeded := a.seen.Record.Desired.Overrides, a.seen.History(a.now).Succeeded().Overrides
	suspects := slices.DeleteFunc(slices.Sorted(maps.Keys(failed)), func(name string) bool {
		return failed[name] == succeeded[name] || failed[name] != a.seen.Overrides[name]
	})
	if len(suspects) == 0 {
		return ""
	}
	return fmt.Sprintf("It may be in %s, under overrides/%s, which no deploy has succeeded with. Fix or remove that first, since every deploy takes it, and so does a rollback.",
		strings.Join(suspects, " or "), a.id())
}

// wasRolledBackFromCatalog reports whether the instance has had the catalog's version, and an operator has taken that back.
func (a Assessment) wasRolledBackFromCatalog() bool {
	known, triedIt := false, false
	for _, op := range a.seen.Record.Operations {
		if op.Origin == record.ByRollback && triedIt {
			return true
		}
		known = known || op.Version != ""
		triedIt = triedIt || op.Version == a.CatalogVersion || op.FromVersion == a.CatalogVersion
	}
	return !known && a.Running.RolledBack // an older record does not say from which version
}

// keepDrift says how to go on once a change by hand is in git, which needs no flag.
func (a Assessment) keepDrift() string {
	for _, remedy := range a.Offer(Redeploy, "") {
		return fmt.Sprintf("If you keep a change in an override instead, deploy that with `%s`. A changed model needs a higher version and an upgrade.", remedy.CommandLine())
	}
	return ""
}
