package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

const renameVerb = "rename"

// nameVariables are those of coab-vars.yml that hold an instance's name.
var nameVariables = []string{"context", "context.name", "previous_values", "previous_values.context", "previous_values.context.name"}

// deploysName reports whether a new name must be deployed. Overrides that wait
// for the next deploy do not count: that deploy brings the name too.
func (i Instance) deploysName(facts Facts, now time.Time) (bool, error) {
	if !facts.Deployer.ReadsOnlyTheManifest() {
		return true, nil
	}
	if i.Record.Hosted() || i.Record.Settings.NestedBroker.ForwardUpdates { // a nested broker hears of it
		return true, nil
	}
	for _, v := range append(i.InForce(now), i.Record.Desired) {
		variables, err := facts.Variables(v)
		if err != nil {
			return false, SetupError{err}
		}
		if slices.ContainsFunc(variables, func(name string) bool { return slices.Contains(nameVariables, name) }) {
			return true, nil
		}
	}
	return false, nil
}

// renamesUnsettled reports whether a request only gives a new name, which needs no deploy, to an instance
// whose update has failed, or that is being updated without the platform's knowledge.
func (i Instance) renamesUnsettled(req Request, now time.Time) (bool, error) {
	state := i.State(now)
	unsettled := state == UpdateFailed || state == Updating && i.Record.Last().Origin != record.ByPlatform
	if !unsettled || !i.asksOnlyForName(req, now) {
		return false, nil
	}
	if i.Adopted || i.InDoubt() {
		return false, nil
	}
	deploys, err := i.deploysName(req.Facts, now)
	return !deploys, err
}

// asksOnlyForName tells a rename from a request to try a failed update again, which has the name that the platform knew.
func (i Instance) asksOnlyForName(req Request, now time.Time) bool {
	running := i.Running(now)
	if running.Name == "" || slices.Contains([]string{"", running.Name, i.History(now).Succeeded().Name}, req.Name) {
		return false
	}
	keepsPlan := slices.Contains([]string{"", req.PreviousPlanID, i.ToldPlan(now)}, req.PlanID)
	keepsVersion := slices.Contains([]string{"", req.PreviousVersion}, req.Version)
	return keepsPlan && keepsVersion && len(req.Parameters) == 0
}

// renameUnsettled leaves the last operation, and what is known of it, as it is.
func (i Instance) renameUnsettled(req Request) (Decision, error) {
	rec, _ := i.edit()
	if err := putContext(rec, req); err != nil {
		return Decision{}, err
	}
	putName(rec, req.Name)
	return Decision{Record: rec, Write: RecordOnly, Verb: renameVerb}, nil
}

// putName gives all of a record's values a name that no machine runs with. coab-vars.yml gets it with the next deploy.
func putName(rec *record.Record, name string) {
	rec.EditValues(func(v *record.Values) { v.Name = name })
}
