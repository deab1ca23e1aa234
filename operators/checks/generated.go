package checks

import (
	"io/fs"
	"reflect"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// staleVariables stops a deploy that would succeed with a certificate or password of other options than it asks for.
// The pipeline does not choose for the model: a new value breaks the apps that have the old one.
func staleVariables(i work.Instance, held, next []byte, allow record.Allowances) Failure {
	if allow.Destructive {
		return Failure{}
	}
	f := Failure{
		Obstacle: completion.StaleVariable,
		Reason:   "the change needs a new certificate or password, which the service's model does not allow." + AskOperator,
	}
	wanted, err := manifests.ReadDeclarations(next)
	if err != nil {
		return Unrenderable(err)
	}
	lastTried, _ := fs.ReadFile(i.Secrets, i.Paths.Failure) // one that is missing declares nothing
	earlier := [][]byte{asDeployed(i, held)}
	if lastFailedInTask(i) { // which may have generated values that no saved manifest shows
		earlier = append(earlier, lastTried)
	}
	for _, manifest := range earlier {
		generated, err := manifests.ReadDeclarations(manifest)
		if err != nil {
			f.Detail = "The variables of an earlier deploy cannot be compared: " + err.Error() + "."
			return f
		}
		if stale := wanted.StaleAfter(generated); len(stale) > 0 {
			f.Detail = "The deploy was refused, as " + listed(stale) + ". Make that change in the model or in an override, and try again."
			return f
		}
	}
	if refusedOverFailedTask(i, wanted, lastTried) {
		f.Detail = i.Actual.Report.Detail
		return f
	}
	return Failure{}
}

// asDeployed returns git's copy of the director's manifest, if it has one. A restart fills in variables in the director's.
func asDeployed(i work.Instance, held []byte) []byte {
	for _, ours := range baselines(i, work.MarkerOf(held)) {
		if len(manifests.Drift(ours, held)) == 0 {
			return ours
		}
	}
	return held
}

// lastFailedInTask reports whether the failure file has a manifest that the director may have begun to deploy.
func lastFailedInTask(i work.Instance) bool {
	report := i.Actual.Report
	if !deployFailed(report) || report.Obstacle != "" {
		return false
	}
	submitted := report.Step == completion.DeployStep && report.Task != 0
	return submitted || report.Extent != completion.Unchanged
}

// refusedOverFailedTask reports whether the same variables were refused last time. That refusal has
// taken the failure file from the task with whose manifest they were compared.
func refusedOverFailedTask(i work.Instance, wanted manifests.Declarations, lastTried []byte) bool {
	if i.Actual.Report.Obstacle != completion.StaleVariable || i.FailedTask() == 0 {
		return false
	}
	refused, err := manifests.ReadDeclarations(lastTried)
	return err != nil || reflect.DeepEqual(refused, wanted)
}
