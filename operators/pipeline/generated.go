package pipeline

import (
	"io/fs"
	"reflect"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// staleVariables stops a deploy that would succeed with a certificate or password of other options than it asks for.
// The pipeline does not choose for the model: a new value breaks the apps that have the old one.
func (i instance) staleVariables(held, next []byte, allow record.Allowances) failure {
	if allow.Destructive {
		return failure{}
	}
	f := failure{
		obstacle: completion.StaleVariable,
		reason:   "the change needs a new certificate or password, which the service's model does not allow." + askOperator,
	}
	wanted, err := manifests.ReadDeclarations(next)
	if err != nil {
		return unrenderable(err)
	}
	lastTried, _ := fs.ReadFile(i.Secrets, i.paths.Failure) // one that is missing declares nothing
	earlier := [][]byte{i.asDeployed(held)}
	if i.lastFailedInTask() { // which may have generated values that no saved manifest shows
		earlier = append(earlier, lastTried)
	}
	for _, manifest := range earlier {
		generated, err := manifests.ReadDeclarations(manifest)
		if err != nil {
			f.detail = "The variables of an earlier deploy cannot be compared: " + err.Error() + "."
			return f
		}
		if stale := wanted.StaleAfter(generated); len(stale) > 0 {
			f.detail = "The deploy was refused, as " + listed(stale) + ". Make that change in the model or in an override, and try again. " +
				i.wayOn("--force", "To deploy it with the values that CredHub has")
			return f
		}
	}
	if i.refusedOverFailedTask(wanted, lastTried) {
		f.detail = i.actual.Report.Detail
		return f
	}
	return failure{}
}

// asDeployed returns git's copy of the director's manifest, if it has one. A restart fills in variables in the director's.
func (i instance) asDeployed(held []byte) []byte {
	for _, ours := range i.baselines(markerOf(held)) {
		if len(drift(ours, held)) == 0 {
			return ours
		}
	}
	return held
}

// lastFailedInTask reports whether the failure file has a manifest that the director may have begun to deploy.
func (i instance) lastFailedInTask() bool {
	report := i.actual.Report
	if report.State != completion.Failed || report.Action != completion.Deploy || report.Obstacle != "" {
		return false
	}
	return report.Extent != completion.Unchanged || report.Step == completion.DeployStep && report.Task != 0
}

// refusedOverFailedTask reports whether the same variables were refused last time. That refusal has
// taken the failure file from the task with whose manifest they were compared.
func (i instance) refusedOverFailedTask(wanted manifests.Declarations, lastTried []byte) bool {
	if i.actual.Report.Obstacle != completion.StaleVariable || i.failedTask() == 0 {
		return false
	}
	refused, err := manifests.ReadDeclarations(lastTried)
	return err != nil || reflect.DeepEqual(refused, wanted)
}
