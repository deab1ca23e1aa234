// Package lifecycle decides what becomes of an instance: the answer to each
// request in each state, and the next step of accepted work. Every decision is
// a pure function of the instance, the request and the time.
package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

// keptOperations is how many operations a record remembers, for late polls.
const keptOperations = 10

// A State is where an instance is in its life.
type State string

// The states.
const (
	Absent       State = "absent"
	Creating     State = "creating"
	CreateFailed State = "create failed"
	Ready        State = "ready"
	Updating     State = "updating"
	UpdateFailed State = "update failed"
	Deleting     State = "deleting"
	DeleteFailed State = "delete failed"
	Deleted      State = "deleted"
)

// An Instance is what the two repositories show of one id.
type Instance struct {
	Record *templates.Record // nil when absent
	Actual completion.Actual
	// Marked are the values in the deployed marker. Decisions need them only
	// when the instance is Superseded.
	Marked templates.Values
	// Parent is set for a child whose operation awaits the parent, or that is to be deleted.
	Parent *Instance
	// Adopted says that git has no record yet: this one stands for what COAB made.
	Adopted bool
}

// Superseded reports whether something that this record never asked for is deployed.
func (i Instance) Superseded() bool {
	return i.Record != nil && i.Actual.Deployed.Supersedes(i.Record.Desired.Epoq)
}

// Status judges the latest operation.
func (i Instance) Status(now time.Time) completion.Status {
	last, deletion := i.Record.Last(), i.Record.Deletion
	goal := completion.Goal{Epoq: last.Epoq, Started: last.Started, Deadline: last.Deadline, Nested: last.Nested}
	switch {
	case last.Kind != templates.Delete && last.Outcome == completion.Failed && !i.Superseded():
		return completion.Status{State: last.Outcome, Cause: completion.Reported, Description: last.Description}
	case last.AwaitsParent:
		return i.waitingStatus(now)
	case i.Record.Hosted():
		return i.hostedStatus(now)
	case last.Kind != templates.Delete:
		return completion.OfDeploy(goal, last.Outcome == completion.Succeeded, i.Actual, now)
	case i.Actual.Report.Says(last.Epoq, completion.Succeeded) && deletion.Cleared:
		// Also when the delete has timed out since: the deployment is gone.
		return completion.OfDelete(goal, true, true, i.Actual, now)
	case last.Outcome != "":
		return completion.Status{State: last.Outcome, Description: last.Description}
	}
	return completion.OfDelete(goal, deletion.Dismantled, deletion.Approval || !deletion.RetainUntil.IsZero(), i.Actual, now)
}

var states = map[templates.Kind]map[completion.State]State{
	templates.Create: {completion.InProgress: Creating, completion.Succeeded: Ready, completion.Failed: CreateFailed},
	templates.Update: {completion.InProgress: Updating, completion.Succeeded: Ready, completion.Failed: UpdateFailed},
	templates.Delete: {completion.InProgress: Deleting, completion.Succeeded: Deleted, completion.Failed: DeleteFailed},
}

// State returns the instance's state.
func (i Instance) State(now time.Time) State {
	if i.Record == nil {
		return Absent
	}
	status := i.Status(now)
	if status.Cause == completion.Superseded {
		return UpdateFailed // something is deployed, whatever the operation was
	}
	return states[i.Record.Last().Kind][status.State]
}

// Current returns the values that the instance runs with, as far as is known:
// the last that deployed, or those asked for if none ever has.
func (i Instance) Current(now time.Time) templates.Values {
	switch {
	case i.Superseded():
		return i.Marked
	case i.Record.Deployed.Epoq.IsZero(), i.State(now) == Ready:
		return i.Record.Desired
	}
	return i.Record.Deployed
}

// edit returns a copy of the record that may be changed, and its last operation.
func (i Instance) edit() (*templates.Record, *templates.Operation) {
	record := *i.Record
	record.Operations = slices.Clone(record.Operations)
	return &record, &record.Operations[len(record.Operations)-1]
}

// settled returns a copy of the record with the outcome of its last operation.
func (i Instance) settled(now time.Time) *templates.Record {
	record, last := i.edit()
	status := i.Status(now)
	if status.State == completion.InProgress {
		status = completion.Status{State: completion.Failed, Description: "Stopped by a request to delete the instance."}
	}
	if last.Outcome == completion.Succeeded || last.Outcome == status.State {
		return record
	}
	last.Outcome, last.Description, last.Finished = status.State, status.Description, stamp(now)
	if status.State == completion.Succeeded && last.Kind != templates.Delete {
		// A change that a rollback would not undo must not take the place of one that it would.
		if !sameValues(keepReserved(record.Deployed, record.Desired), record.Desired) {
			record.Previous = record.Deployed
		}
		if higher(record.Desired.Version, record.Deployed.Version) {
			record.Outgrown = templates.Outgrown{Version: record.Deployed.Version, Frozen: record.Deployed.Frozen}
		}
		record.Deployed = record.Desired
	}
	return record
}

// begin adds an operation to a record, and returns it. Its epoq is above all
// that either repository has seen, so that no old marker can pass for it.
func (i Instance) begin(record *templates.Record, kind templates.Kind, user string, now time.Time) *templates.Operation {
	seen := []completion.Epoq{i.Actual.Deployed, i.Actual.Failed, i.Actual.Report.Epoq}
	if i.Record != nil {
		seen = append(seen, i.Record.Last().Epoq)
	}
	op := templates.Operation{
		Kind:     kind,
		Epoq:     completion.Next(now, seen...),
		Started:  stamp(now),
		Deadline: stamp(now.Add(time.Duration(record.Terms.Timeout))),
		User:     user,
	}
	if kind != templates.Delete {
		record.Desired.Epoq, record.Desired.User = op.Epoq, cmp.Or(user, record.Desired.User)
		record.Desired.COAB = ""
		op.Nested = record.HasNestedBroker() && (record.Nested != templates.Provisioned || record.Terms.NestedBroker.ForwardUpdates)
	}
	record.Deletion = templates.Deletion{}
	record.Operations = append(record.Operations[max(len(record.Operations)-keptOperations+1, 0):], op)
	return &record.Operations[len(record.Operations)-1]
}

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// termsFor returns the terms for a record's desired values. Errands and a nested
// broker are part of a model, so an outdated instance gains none that it lacks.
func termsFor(record *templates.Record, service *templates.Service) templates.Terms {
	terms := templates.Terms{
		DisplayName:   service.DisplayName,
		Timeout:       templates.Duration(service.Timeout),
		RetainDeleted: templates.Duration(service.RetainDeleted),
		Errands:       service.Errands,
		NestedBroker:  *cmp.Or(service.NestedBroker, &templates.NestedBroker{}),
	}
	plan := service.Plan(record.Desired.PlanID)
	if record.Desired.Frozen == "" || plan != nil && !higher(plan.Version(), record.Desired.Version) {
		return terms
	}
	had := record.Terms
	terms.Errands.PostDeploy = among(had.Errands.PostDeploy, terms.Errands.PostDeploy)
	terms.Errands.PreDelete = among(had.Errands.PreDelete, terms.Errands.PreDelete)
	if had.NestedBroker.URL == "" || service.NestedBroker == nil {
		terms.NestedBroker = had.NestedBroker
	}
	return terms
}

func among(names, allowed []string) (kept []string) {
	for _, name := range names {
		if slices.Contains(allowed, name) {
			kept = append(kept, name)
		}
	}
	return kept
}
