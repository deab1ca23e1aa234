package lifecycle

import "errors"

// A Deployer is the kind of pipeline that deploys the instances, as pipeline.kind spells it.
// The zero value counts as External. Ask it what it can do, not which one it is.
type Deployer string

// The deployers.
const (
	Builtin  Deployer = "builtin"  // Epoq's own pipeline
	External Deployer = "external" // another CI, which deploys the manifests that Epoq renders
	COA      Deployer = "coa"      // renders for itself, and deletes on approval
)

// DefaultParallel is how many instances a pipeline works on at once, unless it is told.
const DefaultParallel = 3

// RendersForItself reports whether it makes the manifests, with templates and hooks that Epoq cannot judge.
func (d Deployer) RendersForItself() bool { return d == COA }

// DeletesOnApproval reports whether a deployment goes only once a person has approved that.
func (d Deployer) DeletesOnApproval() bool { return d == COA }

// PicksVersions reports whether it chooses stemcells and releases, whatever a model says.
func (d Deployer) PicksVersions() bool { return d == COA }

// RunsUpgradeTasks reports whether it runs pre_upgrade errands, waits for a backup and recreates machines.
func (d Deployer) RunsUpgradeTasks() bool { return d != COA }

// RunsPreDelete reports whether it runs pre_delete errands.
func (d Deployer) RunsPreDelete() bool { return d != COA }

// ReadsRecords reports whether it goes by what a record asks for, and not only by an instance's files.
func (d Deployer) ReadsRecords() bool { return d != COA }

// TakesTurnsWithTransfers reports whether its claims keep a deploy and a backup or a restore apart.
func (d Deployer) TakesTurnsWithTransfers() bool { return d == Builtin }

// ErrNoPreDelete refuses a delete whose errands, which may be the final backup, would silently be left out.
var ErrNoPreDelete = errors.New("COA runs no pre_delete errands; those need pipeline.kind builtin or external. " +
	"For an instance that has them, run them by hand, and then `epoq delete ID --skip-pre-delete`")

// ErrNoBackupFirst refuses a deploy that would not wait for its backup.
var ErrNoBackupFirst = errors.New("COA deploys as soon as git has a change, so no backup can come first: " +
	"write backups.before_upgrade: false in the service file, or use pipeline.kind builtin or external")

// AdmitsDelete refuses a decision that accepts a delete with errands which it would not run.
func (d Deployer) AdmitsDelete(i Instance, decision Decision) error {
	deletes := decision.Async && decision.Write == RecordOnly // any other operation writes a desired state
	if d.RunsPreDelete() || !deletes {
		return nil
	}
	i.Record = decision.Record
	if len(i.PreDelete()) > 0 {
		return SetupError{ErrNoPreDelete}
	}
	return nil
}

// MayCheckDirector reports whether it can look at the director before a deploy. Another CI may do without.
func (d Deployer) MayCheckDirector() bool { return d != COA }

// AlwaysChecksDirector reports whether it is sure to.
func (d Deployer) AlwaysChecksDirector() bool { return d == Builtin }

// ReadsOnlyTheManifest reports whether a value that the manifest does not use can have no effect.
func (d Deployer) ReadsOnlyTheManifest() bool { return d == Builtin }
