package record

import (
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A Kind is the type of an operation.
type Kind string

// The kinds.
const (
	Create Kind = "create"
	Update Kind = "update"
	Delete Kind = "delete"
)

// An Operation is one accepted request.
type Operation struct {
	Kind     Kind            `json:"kind"`
	Epoq     completion.Epoq `json:"epoq"`
	Started  time.Time       `json:"started"`
	Deadline time.Time       `json:"deadline"`       // when it times out
	User     string          `json:"user,omitempty"` // the id of the platform's user who asked
	// UserName is known if the user asked on the dashboard.
	UserName string `json:"user_name,omitempty"`
	// Login is the one that sent the request, as "platform/username".
	Login  string `json:"login,omitempty"`
	Origin Origin `json:"origin,omitempty"`
	// Operator is the name of the one who ran the command.
	Operator string `json:"operator,omitempty"`
	// Rollout is the id of the one whose step this is.
	Rollout string `json:"rollout,omitempty"`
	// Request is a digest of a platform's request, by which a repeat is known.
	Request string `json:"request,omitempty"`
	// PlanID is the plan that the platform's request named, if it named one.
	PlanID string `json:"plan_id,omitempty"`
	// Version is the one that it deploys, and FromVersion the one that ran before, if that was another.
	Version     string `json:"version,omitempty"`
	FromVersion string `json:"from_version,omitempty"`
	// Allow is what the operator has allowed this one deploy.
	Allow Allowances `json:"allow,omitzero"`
	// PreUpgrade must pass on the deployment as it is, before this deploy changes its version.
	PreUpgrade *ErrandList     `json:"pre_upgrade,omitempty"`
	Transfer   AwaitedTransfer `json:"transfer,omitzero"`
	// Recreate is the id of the rollout that has this deploy recreate every machine.
	Recreate string `json:"recreate,omitempty"`
	// Model is a digest of a linked instance's model at the time, by which a later edit is known.
	Model string `json:"model,omitempty"`
	// Nested is set while the nested broker has its part of the operation to do.
	Nested bool `json:"nested,omitempty"`
	// Requested is when a replica claimed the nested broker's first request, if that was for this operation.
	Requested time.Time `json:"requested,omitzero"`
	// NestedUntil ends the second chance of a create whose nested broker had not accepted it by its deadline.
	NestedUntil time.Time `json:"nested_until,omitzero"`
	// AwaitsParent is set while a child's parent is still being created.
	AwaitsParent bool `json:"awaits_parent,omitempty"`
	// ToldFailed says that the platform may have been told that a change of plan timed out or failed, whatever its outcome.
	ToldFailed bool `json:"timed_out,omitempty"`
	// Outcome is empty until it is on record. Description is what the tenant is told of it.
	Outcome     completion.State `json:"outcome,omitempty"`
	Description string           `json:"description,omitempty"`
	Finished    time.Time        `json:"finished,omitzero"`
	// Extent says how far a deploy with the outcome Failed got.
	Extent completion.Extent `json:"extent,omitempty"`
	// Task is the director's task that failed, and Detail the first line of its text. Both are for the operator.
	Task   int    `json:"task,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Allowances let a deploy pass what the check before each task would stop it for.
type Allowances struct {
	OtherDirector bool `json:"other_director,omitempty"` // the director is not the one that had the deployment
	Missing       bool `json:"missing,omitempty"`        // the director has lost the deployment
	Drift         bool `json:"drift,omitempty"`          // the deployment was changed by hand
	Destructive   bool `json:"destructive,omitempty"`    // the deploy may lose data
	// These are parts of Destructive, for a change that the broker has found to be allowed.
	SmallerDisk   bool `json:"smaller_disk,omitempty"`
	OtherDiskType bool `json:"other_disk_type,omitempty"`
	FewerNodes    bool `json:"fewer_nodes,omitempty"`
}

// MayLoseData reports whether a deploy is allowed anything destructive.
func (a Allowances) MayLoseData() bool { return a.Destructive || a.SmallerDisk || a.FewerNodes }

// With returns what either allows an operator's deploy.
func (a Allowances) With(b Allowances) Allowances {
	a.OtherDirector, a.Missing = a.OtherDirector || b.OtherDirector, a.Missing || b.Missing
	a.Drift, a.Destructive = a.Drift || b.Drift, a.Destructive || b.Destructive
	return a
}

// Deletion is the progress of a delete. Its steps come in this order.
type Deletion struct {
	// A delete does not wait for the deployment to go when a person must approve
	// that, as under COA, or when the deployment is retained for a time.
	Approval    bool      `json:"approval,omitempty"`
	RetainUntil time.Time `json:"retain_until,omitzero"`
	// ParentRun is the run that the instance's parent had under way when the delete was accepted.
	ParentRun completion.Epoq `json:"parent_run,omitzero"`
	// Dismantled says that the deployment is disabled and its templates are gone.
	Dismantled bool `json:"dismantled,omitempty"`
	// ByHand names, with commas between them, those of the templates that somebody had added or edited.
	ByHand string `json:"by_hand,omitempty"`
	// Cleared says that a pipeline may delete the deployment; see Record.DeletionRequested.
	Cleared bool `json:"cleared,omitempty"`
	// Gone is when the broker learned that the deployment no longer exists.
	Gone time.Time `json:"gone,omitzero"`
	// BackupsRemoved says that the instance's backups have been kept for long enough, and are gone.
	BackupsRemoved bool `json:"backups_removed,omitempty"`
	// PurgeUntil is the end of a replica's claim to remove the deployment's variables from CredHub.
	// Until then the instance's id cannot be used again.
	PurgeUntil time.Time `json:"purge_until,omitzero"`
}
