// Package lifecycle decides what becomes of an instance: the answer to each
// request in each state, and the next step of accepted work. Every decision is
// a pure function of the instance, the request and the time.
package lifecycle

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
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
	Record *record.Record // nil when absent
	Actual completion.Actual
	// Marked are the values in the director's marker, for an instance that NeedsMarked.
	Marked record.Values
	// Kept is an attempt that Start goes on from, because taking it back might lose a disk.
	Kept record.Values
	// Loss is set while a restore has left the record behind what a broker has seen.
	Loss *record.Loss
	// Overrides are the operator's files for the next deploy, unless OverridesErr says why there can be none.
	Overrides    map[string]string
	OverridesErr error
	// GitOutages may be nil.
	GitOutages *GitOutages
	// Parent is set for a child whose operation awaits the parent, or that is to be deleted.
	Parent *Instance
	// Awaited are the runs that must end before the latest operation, a delete, goes on.
	Awaited []Run
	// TransferRun is how the run of the latest operation's backup or restore stands. Until
	// there is one, TransferBlocked says that other work stands in its way.
	TransferRun     completion.Status
	TransferBlocked bool
	// Sightings are what health checks have seen of its deployment. They are nil if none watches it, and where health does not matter.
	Sightings *record.Sightings
	// Host is, where health matters, the parent on which it lives.
	Host *Instance
	// Adopted says that git has no record yet: this one stands for what COAB made.
	Adopted bool
}

// A carrier is where an instance runs. It decides how an operation is carried out, and when that has ended.
type carrier interface {
	status(now time.Time) completion.Status
	next(status completion.Status, now time.Time) Step
	// planDelete completes a record whose last operation is a delete that has just begun.
	planDelete(rec *record.Record, now time.Time)
	// awaitsNested reports whether the record does not yet show the nested broker's part of the latest operation.
	awaitsNested() bool
	nestedDeadline() time.Time
}

func (i Instance) carrier() carrier {
	if i.Record.IsDatabase() {
		return parentsServer{i}
	}
	if i.Record.Hosted() {
		return parentsDeployment{i}
	}
	return ownDeployment{i}
}

// Superseded reports whether something that this record never asked for is deployed.
func (i Instance) Superseded() bool {
	return i.Record != nil && i.Actual.OnDirector().Supersedes(i.Record.Desired.Epoq)
}

// Status judges the latest operation.
func (i Instance) Status(now time.Time) completion.Status {
	if i.DeleteIsQueued() {
		return i.statusWithQueue(now)
	}
	last := i.Record.Last()
	if i.timeoutIsHeldBack(now) {
		now = last.Deadline
	}
	switch {
	case last.Kind != record.Delete && last.Outcome == completion.Failed && !i.Superseded():
		return completion.Status{State: last.Outcome, Cause: completion.Reported, Description: last.Description}
	case last.AwaitsParent:
		return i.waitingStatus(now)
	case i.awaitsRun(now):
		return completion.Status{State: completion.InProgress, Description: "Waiting for a run that was asked for earlier, such as a backup, to end."}
	case i.awaitsTransfer(now):
		return i.transferStatus(now)
	}
	return i.carrier().status(now)
}

var states = map[record.Kind]map[completion.State]State{
	record.Create: {completion.InProgress: Creating, completion.Succeeded: Ready, completion.Failed: CreateFailed},
	record.Update: {completion.InProgress: Updating, completion.Succeeded: Ready, completion.Failed: UpdateFailed},
	record.Delete: {completion.InProgress: Deleting, completion.Succeeded: Deleted, completion.Failed: DeleteFailed},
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

// edit returns a copy of the record that may be changed, and its last operation.
func (i Instance) edit() (*record.Record, *record.Operation) {
	rec := *i.Record
	rec.Operations = slices.Clone(rec.Operations)
	return &rec, lastOf(&rec)
}

// lastOf returns the last operation of a record that may be changed.
func lastOf(rec *record.Record) *record.Operation { return &rec.Operations[len(rec.Operations)-1] }

// withOutcome returns a copy of the record with the outcome of its last operation,
// and with all that the pipeline has said of earlier ones.
func (i Instance) withOutcome(now time.Time) *record.Record {
	rec, last := i.edit()
	rec.ToldPlanID, rec.OtherToldPlanIDs = cmp.Or(i.ToldPlan(now), rec.ToldPlanID), i.OtherToldPlans(now)
	if !i.Superseded() { // the marker's values go on record only with a deploy that starts from them
		rec.History = i.History(now)
	}
	status := i.Status(now)
	if status.State == completion.InProgress {
		status = completion.Status{State: completion.Failed, Description: "Stopped by a request to delete the instance."}
	}
	if last.Outcome == completion.Succeeded || last.Outcome == status.State {
		return rec
	}
	last.Outcome, last.Description, last.Finished = status.State, status.Description, stamp(now)
	if status.State == completion.Succeeded {
		rec.Recreated = cmp.Or(last.Recreate, rec.Recreated)
	}
	if status.State == completion.Failed && last.Kind != record.Delete {
		last.Extent, last.Finished = i.Actual.ExtentOf(last.Epoq), i.failedAt(status, now)
		if last.AwaitsBackup() {
			last.Extent = completion.Unchanged
		}
	}
	if report := i.Actual.Report; status.State == completion.Failed && report.Epoq == last.Epoq {
		first, _, _ := strings.Cut(i.Record.Redact(report.Detail), "\n") // an errand's output may follow
		last.Task, last.Detail = report.Task, completion.OneLine(first)
	}
	return rec
}

// failedAt returns when the latest deploy failed, or zero if git does not say.
// That goes on record only when the next operation begins, which may be weeks later.
func (i Instance) failedAt(status completion.Status, now time.Time) time.Time {
	last, report := i.Record.Last(), i.Actual.Report
	switch {
	case status.Cause == completion.TimedOut:
		return stamp(i.Deadline())
	case status.Cause == "", i.Record.Hosted(), last.AwaitsParent, i.awaitsTransfer(now):
		return stamp(now)
	case report.Says(last.Epoq, completion.Failed) && !report.At.IsZero():
		return stamp(later(report.At, last.Started))
	}
	return time.Time{}
}

// begin adds an operation to a record, and returns it. Its epoq is above all
// that either repository has seen, so that no old marker can pass for it.
func (i Instance) begin(rec *record.Record, kind record.Kind, user string, now time.Time) *record.Operation {
	seen := []completion.Epoq{i.Actual.OnDirector(), i.Actual.Failed, i.Actual.Report.Epoq}
	if i.Record != nil {
		seen = append(seen, i.Record.Last().Epoq)
	}
	op := record.Operation{
		Kind:     kind,
		Epoq:     completion.Next(now, seen...),
		Started:  stamp(now),
		Deadline: stamp(now.Add(time.Duration(rec.Settings.Timeout))),
		User:     user,
	}
	if kind != record.Delete {
		rec.Desired.Epoq, rec.Desired.User = op.Epoq, cmp.Or(user, rec.Desired.User)
		rec.Desired.COAB, rec.Desired.Errands = "", new(rec.Settings.Errands)
		if !rec.Hosted() && i.OverridesErr == nil {
			rec.Desired.Overrides = i.Overrides
		}
		op.Version = rec.Desired.Version
		if kind == record.Update {
			op.PreUpgrade = preUpgrade(i.upgradesFrom(rec.Desired, now), rec.Desired)
		}
		if kind == record.Update && i.Running(now).Version != op.Version {
			op.FromVersion = i.Running(now).Version
		}
		op.Nested = rec.HasNestedBroker() && (rec.Nested != record.Provisioned || rec.Settings.NestedBroker.ForwardUpdates)
	}
	rec.Deletion = record.Deletion{}
	rec.Operations = append(rec.Operations[max(len(rec.Operations)-keptOperations+1, 0):], op)
	if kind == record.Update && isUpgrade(i.upgradesFrom(rec.Desired, now), rec.Desired) {
		backUpFirst(rec, record.BeforeUpgrade)
	}
	return lastOf(rec)
}

// preUpgrade returns the errands to run before a change of version, or nil. They run on
// the old deployment, so the old version's come first: the new one may have renamed them.
func preUpgrade(from, to record.Values) *record.ErrandList {
	for _, errands := range []*record.Errands{from.Errands, to.Errands} {
		if from.Version != to.Version && errands != nil && len(errands.PreUpgrade) > 0 {
			return &record.ErrandList{Errands: errands.PreUpgrade, Instances: errands.PreUpgradeInstances}
		}
	}
	return nil
}

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// settingsFor returns the service's settings for a record's desired values. Errands and a nested
// broker are part of a version. If that was frozen without them, an outdated instance keeps
// the errands on its record and gains no broker.
func settingsFor(rec *record.Record, svc *service.Service) record.ServiceSettings {
	own, frozen := svc.For(rec.Desired)
	settings := record.ServiceSettings{
		DisplayName:   svc.DisplayName,
		Timeout:       record.Duration(svc.Timeout),
		RetainDeleted: record.Duration(svc.RetainDeleted),
		Errands:       own.Errands,
		Backups:       svc.Backups.Settings(),
		NestedBroker:  *cmp.Or(own.NestedBroker, &record.NestedBroker{}),
	}
	for _, plan := range svc.Catalog.Plans {
		if limit := record.Duration(time.Duration(plan.MaximumPollingDuration) * time.Second); limit > 0 {
			settings.PollingLimit = min(limit, cmp.Or(settings.PollingLimit, limit))
		}
	}
	plan := svc.Plan(rec.Desired.PlanID)
	if frozen || rec.Desired.Frozen == "" || plan != nil && !higher(plan.Version(), rec.Desired.Version) {
		return settings
	}
	had := rec.Settings
	settings.Errands = *cmp.Or(rec.Desired.Errands, &had.Errands)
	if had.NestedBroker.URL == "" || svc.NestedBroker == nil {
		settings.NestedBroker = had.NestedBroker
	}
	return settings
}

// higher reports whether version a is above b. Any version is above none.
func higher(a, b string) bool { return record.CompareVersions(a, b) > 0 }
