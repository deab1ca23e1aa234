package instances

import (
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// addTrailers has a decision's commit say which operation it begins, if any, and what
// that changes. before is nil for a new instance, and svc for one whose service is not known.
func addTrailers(change *gitstore.Change, before *record.Record, d lifecycle.Decision, svc *service.Service) {
	op := d.Operation()
	if before != nil && hasOperation(before, *op) {
		return
	}
	fleet.OperationTrailer.AddTo(change, op.Epoq.String(), string(op.Kind), op.Origin.String())
	var from record.Values
	if before != nil && op.Kind != record.Create {
		from = before.Desired
	}
	if changes := append(changesOf(from, d.Record.Desired, svc), allowed(op.Allow)...); op.Kind != record.Delete && len(changes) > 0 {
		fleet.ChangesTrailer.AddTo(change, changes...)
	}
}

func hasOperation(rec *record.Record, op record.Operation) bool {
	if rec.QueuedDelete != nil && rec.QueuedDelete.Epoq == op.Epoq {
		return true
	}
	return slices.ContainsFunc(rec.Operations, func(known record.Operation) bool { return known.Epoq == op.Epoq })
}

// changesOf quotes nothing of the tenant's, not even a parameter's name.
func changesOf(from, to record.Values, svc *service.Service) (changes []string) {
	if from.PlanID != to.PlanID {
		changes = append(changes, "plan="+svc.PlanName(to.PlanID))
	}
	if from.Version != to.Version {
		changes = append(changes, "version="+to.Version)
	}
	if from.Epoq.IsZero() {
		return changes
	}
	if !params.Equal(from.Parameters, to.Parameters) {
		changes = append(changes, "parameters")
	}
	if from.Name != to.Name {
		changes = append(changes, "name")
	}
	if !maps.Equal(from.Overrides, to.Overrides) {
		changes = append(changes, "overrides")
	}
	return changes
}

// allowed names the guards that an operator has lifted.
func allowed(a record.Allowances) (flags []string) {
	for flag, isSet := range map[string]bool{"accept-director": a.OtherDirector, "rebuild-missing": a.Missing, "overwrite-drift": a.Drift, "allow-destructive": a.Destructive} {
		if isSet {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return flags
}
