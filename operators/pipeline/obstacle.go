package pipeline

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/templates/record"
)

// The functions in this file compare the director with git, for the check before
// each task and for doctor. Each returns the zero failure if nothing is in the way.
// A detail says the way on, and quotes no parameter.

// everDeployed reports whether the instance has had a deployment that may hold its tenant's data.
func (i instance) everDeployed() bool {
	return i.actual.HasManifest || len(i.record.History) > 0
}

// mayHaveMachines reports whether a create that has not succeeded may have made any.
func (i instance) mayHaveMachines() bool {
	report := i.actual.Report
	if report.State == completion.InProgress || report.State == completion.Failed && report.Action == completion.Deploy && report.Extent != completion.Unchanged {
		return true
	}
	for _, op := range slices.Backward(i.record.Operations) {
		switch {
		case op.Kind == record.Delete && op.Outcome == completion.Succeeded && op.Epoq != i.record.Last().Epoq:
			return false
		case op.Kind != record.Delete && op.Outcome == completion.Failed && op.Extent != completion.Unchanged:
			return true
		}
	}
	return report.State == completion.Failed && report.Action == completion.Delete
}

// otherDirector stops work on a director that is not the instance's.
func (i instance) otherDirector(uuid string) failure {
	report := i.actual.Report
	if report.Director == "" || report.Director == uuid || !i.everDeployed() && !i.mayHaveMachines() {
		return failure{}
	}
	return failure{
		obstacle: completion.OtherDirector,
		reason:   "the service is not connected to the director that has the instance." + askOperator,
		detail: fmt.Sprintf("The director %s has it, and the configuration names the director %s. Correct director.url. %s",
			report.Director, uuid, i.wayOn("--accept-director", "If the director was rebuilt")),
	}
}

// missing stops work on an instance whose deployment the director lacks. A delete
// is done then, but only on a director that is known to be the instance's.
func (i instance) missing(action completion.Action) failure {
	switch {
	case !i.everDeployed(), action == completion.Delete && i.actual.Report.Director != "":
		return failure{}
	case action == completion.Delete:
		return failure{
			obstacle: completion.OtherDirector,
			reason:   "the instance's deployment cannot be found, so it is not known to be gone." + askOperator,
			detail:   "The director has no such deployment, and has never been seen to have it. Check director.url. " + i.wayOn("", "If that is right"),
		}
	}
	return failure{
		obstacle: completion.MissingDeployment,
		reason:   "the instance's deployment cannot be found, and no empty one was built in its place." + askOperator,
		detail: "Git says that it is deployed, but the director has no such deployment. Check that this is the right director. " +
			i.wayOn("--rebuild-missing", "To build it anew with empty disks, on which its data must be restored"),
	}
}

// wayOn says how an operator gets past an obstacle, given a condition.
func (i instance) wayOn(flag, condition string) string {
	switch last := i.record.Last(); {
	case last.Kind == record.Create && !i.everDeployed():
		return condition + ", have its tenant delete it, and follow doctor's advice on that delete."
	case last.Kind == record.Delete:
		return fmt.Sprintf("%s, make sure that the deployment is gone and run `epoq report %s --epoq %s --deleted`.", condition, i.record.InstanceID, last.Epoq)
	}
	return fmt.Sprintf("%s, run `epoq redeploy %s %s`.", condition, i.record.InstanceID, flag)
}

// baselines returns the manifests in git of which the director's should be one. It
// returns none for a deploy whose manifest never reached git.
func (i instance) baselines(held record.Marker) (manifests [][]byte) {
	for _, path := range []string{i.paths.Applied, i.paths.Manifest, i.paths.Failure} {
		manifest, _ := fs.ReadFile(i.Secrets, path) // one that is missing has no marker
		if m := markerOf(manifest); len(manifest) > 0 && !completion.IsPlaceholder(manifest) && m.Epoq == held.Epoq && (!m.Epoq.IsZero() || m.COAB == held.COAB) {
			manifests = append(manifests, manifest)
		}
	}
	// Someone has put an older state back.
	if latest := i.actual.Holds(); !latest.IsZero() && latest.Supersedes(held.Epoq) && i.record.Desired.COAB == "" {
		manifest, _ := fs.ReadFile(i.Secrets, i.paths.Held(i.actual)) // its marker has been read
		return [][]byte{manifest}
	}
	return manifests
}

// drifted stops a deploy that would undo someone's change to the director's
// manifest. next is the manifest to deploy, or nil; a change that it has too is none.
func (i instance) drifted(held, next []byte) failure {
	marker := markerOf(held)
	baselines := i.baselines(marker)
	if len(baselines) == 0 && next != nil && marker.Epoq == i.record.Desired.Epoq {
		baselines = [][]byte{next}
	}
	var found []difference
	for n, baseline := range baselines {
		if more := drift(baseline, held); n == 0 || len(more) < len(found) {
			found = more
		}
	}
	if next != nil {
		undone := drift(next, held)
		found = slices.DeleteFunc(found, func(d difference) bool { return !slices.ContainsFunc(undone, d.overlaps) })
	} else if len(baselines) > 0 {
		next = baselines[0]
	}
	var lost disks.Losses
	if next != nil { // guardData judges what depends on a variable
		lost = disks.Compare(held, next, disks.Facts{}).Without(disks.Unresolved)
	}
	f := failure{obstacle: completion.Drift, reason: "the instance's deployment was changed outside the service, and was left untouched." + askOperator}
	switch {
	case len(found) > 0:
		f.detail = "Someone has changed the director's manifest: " + listed(found) + "."
	case len(baselines) == 0 && len(lost) > 0:
		f.detail = fmt.Sprintf("The director has epoq %s, whose manifest is not in git.", cmp.Or(marker.Epoq.String(), "none"))
	default:
		return failure{}
	}
	flags := "--overwrite-drift"
	if len(lost) > 0 {
		f.detail += " Deploying over it is destructive: " + lost.String() + "."
		flags += " --force"
	}
	f.detail += " Make the model, an override or the parameters say the same. " + i.wayOn(flags, "To undo the change instead")
	return f
}

// unreachable returns a failure for each kind of instance that a deploy would not change.
func unreachable(deployment string, instances []director.Instance) (failures []failure) {
	var ignored, stopped []string
	for _, instance := range instances {
		if instance.Ignored {
			ignored = append(ignored, instance.Group+"/"+instance.ID)
		}
		if instance.Stopped {
			stopped = append(stopped, instance.Group+"/"+instance.ID)
		}
	}
	if len(ignored) > 0 {
		failures = append(failures, ignoredFailure(fmt.Sprintf("The director ignores %s. Run `bosh -d %s unignore %s`, and try again.", listed(ignored), deployment, ignored[0])))
	}
	if len(stopped) > 0 {
		failures = append(failures, stoppedFailure(fmt.Sprintf("An operator has stopped %s. Run `bosh -d %s start`, and try again.", listed(stopped), deployment)))
	}
	return failures
}

func ignoredFailure(detail string) failure {
	return failure{obstacle: completion.IgnoredInstances, reason: "an operator has had one of the instance's machines ignored, so changes do not reach it." + askOperator, detail: detail}
}

func stoppedFailure(detail string) failure {
	return failure{obstacle: completion.StoppedInstances, reason: "an operator has stopped one of the instance's machines." + askOperator, detail: detail}
}

func lacksScope(err error) failure {
	return failure{
		obstacle: completion.MissingScope,
		reason:   "the service lacks a permission on the director." + askOperator,
		detail:   "The director refused to " + err.Error() + ". Give the client one of them, and try again.",
	}
}
