package work

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
	"github.com/epoq-broker/epoq/templates/service"
)

// The waits before a delete that the tenant takes for done is tried again.
const (
	firstDeleteRetry = 10 * time.Second
	lastDeleteRetry  = 6 * time.Hour
)

// An Instance is what a view shows of a service instance.
type Instance struct {
	repos.View
	lifecycle.Instance
	Paths templates.Paths
}

// An UnknownError says that an id is not that of one of our instances.
type UnknownError string

func (id UnknownError) Error() string {
	return fmt.Sprintf("there is no instance %q among this configuration's services: `epoq instances` lists them", string(id))
}

// Instance returns what a view shows of the instance with an id.
func (s *Source) Instance(v repos.View, id string) (Instance, error) {
	rec, err := s.Reader.Record(v.Templates, id)
	if err != nil {
		return Instance{}, err
	}
	if rec == nil || !s.Reader.Serves(rec.Service) || !s.Has(rec) {
		return Instance{}, UnknownError(id)
	}
	return s.InstanceOf(v, rec)
}

// InstanceOf is Instance for a record of the view.
func (s *Source) InstanceOf(v repos.View, rec *record.Record) (Instance, error) {
	actual, err := s.Reader.ActualOf(v.Secrets, rec)
	if err != nil {
		return Instance{}, err
	}
	i := Instance{View: v, Instance: lifecycle.Instance{Record: rec, Actual: actual}, Paths: s.Reader.Paths(rec.Deployment)}
	// A broken manifest is replaced by the next result. A broken report may be a
	// newer Epoq's claim.
	brokenReport := actual.Report.Epoq.IsZero() && Exists(v.Secrets, i.Paths.Report)
	if actual.Unreadable != nil && brokenReport {
		return Instance{}, fmt.Errorf("%w; correct or remove the report", actual.Unreadable)
	}
	// A loss may stop a delete, or show that a create has run before.
	if rec.Last().Kind == record.Delete || !i.HasResultInGit() {
		i.Loss, err = s.Reader.StandingLoss(v.Templates, rec.InstanceID, rec)
	}
	return i, err
}

// Service returns an instance's service, or nil if that is broken or gone.
func (s *Source) Service(i Instance) *service.Service {
	catalog, err := s.Reader.Catalog(i.Models)
	if err != nil {
		return nil
	}
	return s.Reader.WithVersions(i.Templates, catalog.Named(i.Record.Service))
}

// Assess returns the account of an instance, as the broker gives it.
func (s *Source) Assess(i Instance, by lifecycle.Deployer) (assess.Assessment, error) {
	seen, err := assess.Files{Reader: s.Reader, Templates: i.Templates, Secrets: i.Secrets, Models: i.Models}.WithValues(i.Instance)
	return assess.Assess(assess.Observed{Instance: seen, Service: s.Service(i), Deployer: by}, s.Now()), err
}

// Exists reports whether a snapshot has a path.
func Exists(snapshot *gitstore.Snapshot, path string) bool {
	return IDOf(snapshot, path) != ContentID{}
}

// Deployment is the name of the instance's deployment.
func (i Instance) Deployment() string { return i.Record.Deployment }

// Report is the latest report on a deploy or a delete.
func (i Instance) Report() completion.Report { return i.Actual.Report }

func (i Instance) values() *record.Record { return i.Record }

// Asked returns the deploy or delete that the repositories ask for, done or not.
func (i Instance) Asked(now time.Time) (g Goal) {
	switch last := i.Record.Last(); {
	case last.AwaitsBackup():
	case last.Kind != record.Delete && i.Actual.Enabled:
		g = Goal{completion.Deploy, i.Record.Desired.Epoq}
	case i.deletionRequested(now):
		g = Goal{completion.Delete, last.Epoq}
	}
	if !i.NewerThan(g.Epoq).IsZero() {
		return Goal{} // the templates repository has been rewound
	}
	return g
}

func (i Instance) deletionRequested(now time.Time) bool {
	return i.Record.DeletionRequested(now) && !i.Actual.Enabled && i.Rewind() != lifecycle.LostAfterDelete
}

// NewerThan returns an epoq in the secrets repository that supersedes e, if any does.
func (i Instance) NewerThan(e completion.Epoq) completion.Epoq {
	for _, seen := range []completion.Epoq{i.Actual.OnDirector(), i.Actual.Failed, i.Actual.Report.Epoq} {
		if seen.Supersedes(e) {
			return seen
		}
	}
	return completion.Epoq{}
}

// Pending returns what is asked and has no result yet. It leaves out the changed
// model of a linked instance, which takes a rendering to see.
func (i Instance) Pending(now time.Time) Goal {
	g, report := i.Asked(now), i.Actual.Report
	if Claimed(report) && GoalOf(report) == g {
		return g
	}
	if g.Action == completion.Deploy && i.deployEnded(g.Epoq) {
		return Goal{}
	}
	if g.Action == completion.Delete && !i.deleteDue(g.Epoq, now) {
		return Goal{}
	}
	return g
}

func (i Instance) deployEnded(epoq completion.Epoq) bool {
	return i.hasFileOf(epoq) || i.Actual.Report.Says(epoq, completion.Failed)
}

// hasFileOf reports whether the manifest or the failure file has an epoq.
func (i Instance) hasFileOf(epoq completion.Epoq) bool {
	return i.Actual.Deployed == epoq || i.Actual.Failed == epoq
}

func (i Instance) deleteDue(epoq completion.Epoq, now time.Time) bool {
	report := i.Actual.Report
	if !report.Says(epoq, completion.Failed) {
		return !report.Says(epoq, completion.Succeeded)
	}
	// A tenant who saw the delete fail decides what happens next. One who saw it succeed will never ask again.
	if i.Record.Last().Outcome != completion.Succeeded {
		return false
	}
	retry := report.At.Add(RetryWait(firstDeleteRetry, report.Attempt, lastDeleteRetry))
	return !now.Before(retry)
}

// Unwanted reports whether the running task of a claim should be cancelled.
// A deploy that a newer one has overtaken is left to finish.
func (i Instance) Unwanted(claim completion.Report, now time.Time) bool {
	if claim.Action != completion.Delete {
		return i.Asked(now).Action == completion.Delete
	}
	if !i.deletionRequested(now) {
		return true
	}
	// The operator may have asked anew, without the errand that runs.
	return claim.Step.IsErrand() && i.Asked(now) != GoalOf(claim)
}

// Prunable reports whether the broker has no more use for the report.
func (i Instance) Prunable() bool {
	return !i.Record.Deletion.Gone.IsZero() && i.Actual.Report.Says(i.Record.Last().Epoq, completion.Succeeded)
}

// Prune returns the commit that removes the report.
func (i Instance) Prune() gitstore.Change {
	change := gitstore.Change{Message: "Remove the report of " + i.Deployment()}
	change.Remove(i.Paths.Report)
	return change
}

// Steps lists the work of a deploy or a delete.
func (i Instance) Steps(action completion.Action) []completion.Step {
	errands := errandSteps(completion.ErrandTask, i.Errands(action).Errands...)
	if action == completion.Delete {
		return append(errands, completion.DeleteStep)
	}
	before := errandSteps(completion.PreUpgradeTask, i.PreUpgrade().Errands...)
	return slices.Concat(before, []completion.Step{completion.DeployStep}, errands)
}

// Errands returns those that follow a deploy, or precede a delete.
func (i Instance) Errands(action completion.Action) record.ErrandList {
	all := i.Record.Settings.Errands
	if action == completion.Deploy && i.AwaitsMarker() { // nothing has changed that they could test
		return record.ErrandList{}
	}
	if action == completion.Deploy {
		return record.ErrandList{Errands: all.PostDeploy, Instances: all.PostDeployInstances}
	}
	if !i.EverDeployed() {
		return record.ErrandList{}
	}
	return record.ErrandList{Errands: all.PreDelete, Instances: all.PreDeleteInstances}
}

// PreUpgrade returns the errands that must pass before the desired values are deployed.
// There are none once the director has those, as when a linked model is edited.
func (i Instance) PreUpgrade() record.ErrandList {
	if last := i.Record.Last(); last.PreUpgrade != nil && i.Actual.OnDirector() != last.Epoq {
		return *last.PreUpgrade
	}
	return record.ErrandList{}
}

// Recreates reports whether a deploy of the desired values is to recreate every machine.
func (i Instance) Recreates() bool {
	last := i.Record.Last()
	return last.Recreate != "" && i.Actual.Deployed != last.Epoq
}

// Allowances returns what an operator has allowed a deploy. They do not pass to a
// later deploy of the same epoq, as for an edit of a linked model.
func (i Instance) Allowances(g Goal) record.Allowances {
	last := i.Record.Last()
	if g != (Goal{completion.Deploy, last.Epoq}) || i.hasFileOf(g.Epoq) {
		return record.Allowances{}
	}
	return last.Allow
}

// UsualSilence is zero: deploys and deletes show their progress.
func (i Instance) UsualSilence() time.Duration { return 0 }

// OutOfTime reports whether the latest operation has no outcome, and is past its deadline.
func (i Instance) OutOfTime(now time.Time) bool {
	return i.Record.Last().Outcome == "" && now.After(i.Record.Last().Deadline)
}

// Overdue reports whether a task that ran at a time had outlasted its operation,
// and the report does not show that yet. Until it does, the broker holds the timeout back.
func (i Instance) Overdue(running time.Time) bool {
	report, last := i.Actual.Report, i.Record.Last()
	if report.Epoq != last.Epoq || last.Outcome != "" {
		return false
	}
	deadline := last.Deadline.Add(time.Duration(report.GitDelay)*time.Second + time.Millisecond)
	return running.After(deadline) && report.At.Before(deadline)
}

// FailedTask returns the task of the latest deploy that has failed, as far as the report tells.
// A report that the record knows nothing of tells nothing, since the broker has not reckoned with it.
func (i Instance) FailedTask() int {
	report := i.Actual.Report
	if !slices.ContainsFunc(i.Record.Operations, func(op record.Operation) bool { return op.Epoq == report.Epoq }) {
		return 0
	}
	if report.State == completion.Failed && report.Step == completion.DeployStep {
		return cmp.Or(report.Task, report.FailedTask)
	}
	return report.FailedTask
}
