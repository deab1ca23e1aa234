// Package assess gives the one account of an instance: its phase, the values that it
// runs with, what is wrong with it, and the commands that would help. Doctor, show,
// the console and the metrics only present it, and the pipeline and rollouts go by it. It asks no server.
package assess

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Observed is all that an assessment goes by.
type Observed struct {
	// Instance is the record, and what the pipeline has reported.
	lifecycle.Instance
	// Service is nil if its file is broken or gone.
	Service      *service.Service
	HasTemplates bool
	// ModelErr is why a frozen model that it runs with cannot be read.
	ModelErr error
	// Platforms are those that have a login, in order. A pipeline's configuration has none.
	Platforms []string
	// Directors are the names of the configuration's. It is nil where that is not known.
	Directors []string
	// Deployer is zero where the configuration is not known.
	Deployer lifecycle.Deployer
	// Losses says what a deploy of some values would destroy, which takes a rendering. It may be nil.
	Losses func(record.Values) []string
	// RefusesDelete says whether other records, such as its children's, stand in the way of an operator's delete. It may be nil.
	RefusesDelete func(lifecycle.Skips) bool
	// FailedRestore is one that has changed data, with no success since. BackupsFail says that the latest backup has failed.
	FailedRestore *record.RunRequest
	BackupsFail   bool
}

// An Assessment is the account of one instance.
type Assessment struct {
	Phase lifecycle.State
	// Latest is how its latest operation stands.
	Latest completion.Status
	// Running are the values that the director holds, or those asked for if nothing ever deployed.
	Running record.Values
	// CatalogVersion is its plan's. Retired says that the plan has left the catalog, which counts as Outdated.
	CatalogVersion    string
	Outdated, Retired bool
	// OutdatedUnknown says that its service file is broken or gone.
	OutdatedUnknown bool
	// Hold is nil unless it is held now.
	Hold *record.Hold

	seen Observed
	now  time.Time
}

// Instance returns what was assessed.
func (a Assessment) Instance() lifecycle.Instance { return a.seen.Instance }

// Assess interprets what is known of an instance that has a record.
func Assess(seen Observed, now time.Time) Assessment {
	a := Assessment{Phase: seen.State(now), Latest: seen.Status(now), Running: seen.Running(now), seen: seen, now: now}
	if a.Phase != lifecycle.Deleted {
		a.Hold = seen.Record.HoldAt(now)
	}
	canBeOutdated := a.Phase != lifecycle.CreateFailed && a.last().Kind != record.Delete
	if seen.Service == nil {
		a.OutdatedUnknown = canBeOutdated
		return a
	}
	plan := seen.Service.Plan(a.Running.PlanID)
	if plan != nil {
		a.CatalogVersion = plan.Version()
	}
	if canBeOutdated {
		a.Retired = plan == nil && a.Running.PlanID != ""
		a.Outdated = a.Retired || record.CompareVersions(a.CatalogVersion, a.versionReached()) > 0
	}
	return a
}

// OnDirector is Running, or zero values if the director holds nothing of the instance.
func (a Assessment) OnDirector() record.Values {
	if len(a.seen.History(a.now)) == 0 && a.seen.Actual.OnDirector() != a.Running.Epoq {
		return record.Values{}
	}
	return a.Running
}

// MayRun returns the later values, of deploys that have failed, that some machines may run with.
func (a Assessment) MayRun() []record.Values {
	return slices.DeleteFunc(a.seen.MayRun(a.now), func(v record.Values) bool {
		return a.Latest.State == completion.InProgress && v.Epoq == a.seen.Record.Desired.Epoq
	})
}

// checks are all that can be wrong with an instance. Each returns the zero Condition if it is not.
var checks = []func(Assessment) Condition{
	Assessment.unreadableFile,
	Assessment.unknownDirector,
	Assessment.repositories,
	Assessment.planOfPlatform,
	Assessment.owner,
	Assessment.retiredPlan,
	Assessment.overrides,
	Assessment.clock,
	Assessment.unendedOperation,
	Assessment.model,
	Assessment.failedEdit,
	Assessment.halfRestored,
}

// Conditions returns what needs an operator. A deploy that has simply failed does not: its tenant has been told.
func (a Assessment) Conditions() (conditions []Condition) {
	for _, check := range checks {
		if c := check(a); c.Kind != "" {
			conditions = append(conditions, c)
		}
	}
	return append(conditions, a.healthConditions()...)
}

func (a Assessment) last() record.Operation    { return a.seen.Record.Last() }
func (a Assessment) report() completion.Report { return a.seen.Actual.Report }
func (a Assessment) id() string                { return a.seen.Record.InstanceID }

// serves reports whether it has a deployment that its tenant uses, and no operation under way.
func (a Assessment) serves() bool {
	return a.Phase == lifecycle.Ready || a.Phase == lifecycle.UpdateFailed
}
