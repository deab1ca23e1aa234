// Package record has every format in which the broker stores its state in git:
// the records of instances, bindings, runs and rollouts, and coab-vars.yml.
package record

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A Record is all that the broker knows of one instance. Records that a Reader
// returns are shared: copy one, with its Operations, before changing it.
//
// A deleted instance keeps its record for 30 days after its deployment is known to be gone,
// and for as long as CredHub has its passwords or the store its backups.
type Record struct {
	InstanceID string `json:"instance_id"`
	Deployment string `json:"deployment_name"`
	Service    string `json:"service"`    // the service file's name
	ServiceID  string `json:"service_id"` // the catalog's
	// Owner is the name of the platform whose login made the instance. One with none is served to the first.
	Owner string `json:"owner,omitempty"`
	// Platform is the kind of platform, such as "cloudfoundry".
	Platform string `json:"platform,omitempty"`
	// Organization and Space are the tenant's GUIDs. For Kubernetes they are the cluster and the namespace.
	Organization string `json:"organization"`
	Space        string `json:"space"`
	// Context is the platform's context object, with the latest value of each key.
	Context map[string]any `json:"context,omitempty"`

	Parent Parent `json:"parent,omitzero"`
	CopyOf CopyOf `json:"copy_of,omitzero"`
	// Adoption is nil unless another broker, or a person, has made the deployment.
	Adoption *Adoption `json:"adoption,omitempty"`
	// Drill says that the instance exists only to prove a backup, and that no platform knows it.
	Drill bool `json:"drill,omitempty"`
	// Director is chosen by the create, for good. It is empty for DefaultDirector: see DirectorName.
	Director string `json:"director,omitempty"`

	// Desired is what coab-vars.yml says. History has the deploys whose outcome is on record.
	Desired Values  `json:"desired"`
	History History `json:"history,omitempty"`
	// ToldPlanID is the plan that the platform believes, by its requests and the outcomes on record.
	ToldPlanID string `json:"told_plan_id,omitempty"`
	// OtherToldPlanIDs are those that it may believe instead, where git does not show what it was told.
	OtherToldPlanIDs []string `json:"other_told_plan_ids,omitempty"`
	// Recreated is the Recreate of the last operation that had one and is on record as a success.
	Recreated string `json:"recreated,omitempty"`
	// Placed is a digest of the files that the broker last wrote into a pinned instance's directory.
	Placed string `json:"placed,omitempty"`
	// PlacedVars is the same for coab-vars.yml, which Placed leaves out.
	PlacedVars string `json:"placed_vars,omitempty"`
	// Hold may have ended: see HoldAt.
	Hold *Hold `json:"hold,omitempty"`

	// Settings are as of the last request.
	Settings   ServiceSettings `json:"terms"`
	Nested     NestedState     `json:"nested_state,omitempty"`
	NestedCall NestedCall      `json:"nested_call,omitzero"`
	// Operations are the recent ones, oldest first. There is at least one.
	Operations []Operation `json:"operations"`
	// QueuedDelete waits for the last operation to end, and then joins Operations. Until then it asks nothing of a pipeline.
	QueuedDelete *Operation `json:"queued_delete,omitempty"`
	// Deletion is the progress of the last operation, if that is a delete.
	Deletion Deletion `json:"deletion,omitzero"`
}

// Values are one state of an instance. The zero Epoq means that there is none.
type Values struct {
	Epoq    completion.Epoq `json:"epoq,omitzero"`
	PlanID  string          `json:"plan_id"`
	Version string          `json:"version,omitempty"`
	// Frozen names the frozen model of a pinned instance, and Linked the live
	// model of a linked one. One is set, unless the instance lives on its parent.
	Frozen string `json:"frozen,omitempty"`
	Linked string `json:"linked,omitempty"`
	Name   string `json:"name,omitempty"` // exactly as the platform sent it
	User   string `json:"user,omitempty"` // the id of the platform's user who asked
	// Parameters include the schema's defaults. Given is what the tenant sent,
	// and is nil when no default was used.
	Parameters map[string]any `json:"parameters"`
	Given      map[string]any `json:"given,omitzero"`
	// COAB is set when coab-vars.yml is still as COAB wrote it. It is a digest of
	// that file, which has no epoq: Epoq is then only the record's name for it.
	COAB string `json:"coab,omitempty"`
	// Errands are those that went with these values. Nil means not known.
	Errands *Errands `json:"errands,omitempty"`
	// Overrides are the operator's files that went with these values, by name.
	Overrides map[string]string `json:"overrides,omitempty"`
	// RolledBack says that a rollback brought these values back.
	RolledBack bool `json:"rolled_back,omitempty"`
}

// NestedState says what the broker inside the deployment knows of the instance.
// It is empty while that broker has nothing of it.
type NestedState string

// The nested broker's states.
const (
	Requested     NestedState = "requested" // it may have the instance
	Provisioned   NestedState = "provisioned"
	Deprovisioned NestedState = "deprovisioned"
)

// AtNestedBroker reports whether the nested broker has, or may have, the instance.
func (r *Record) AtNestedBroker() bool { return r.Nested == Requested || r.Nested == Provisioned }

// Last returns the latest operation.
func (r *Record) Last() Operation { return r.Operations[len(r.Operations)-1] }

// Settled reports whether the latest operation is a create or an update whose outcome is on record, and no delete waits.
func (r *Record) Settled() bool {
	last := &r.Operations[len(r.Operations)-1]
	return last.Kind != Delete && last.Outcome != "" && r.QueuedDelete == nil
}

// OpenTo reports whether the instance is, or may be, a platform's. "" stands for an operator.
func (r *Record) OpenTo(platform string) bool {
	return r.Owner == "" || platform == "" || r.Owner == platform
}

// DeletionRequested reports whether the record asks for the deployment to be deleted.
// Nothing may delete a deployment on any other ground. A delete that has failed
// or run out of time asks for nothing, nor does one whose retention has not ended at now.
// It checks the retention too: a broker with a wrong clock and no director may clear a delete early.
func (r *Record) DeletionRequested(now time.Time) bool {
	last := r.Last()
	if last.Kind != Delete || !r.Deletion.Cleared || !r.Deletion.Gone.IsZero() || now.Before(r.Deletion.RetainUntil) {
		return false
	}
	return last.Outcome == completion.Succeeded || last.Outcome == "" && !now.After(last.Deadline)
}

// Parse reads an instance's record.
func Parse(data []byte) (*Record, error) {
	// Records are many, so each is read once, and again only to name its fault.
	file, err := unmarshal[struct {
		header
		Record
	}](data)
	if err != nil || !file.known() {
		return nil, cmp.Or(checkFormat(data), err)
	}
	rec := &file.Record
	if file.Format < format {
		if rec, err = migrate(data, file.Format); err != nil {
			return nil, err
		}
	}
	switch {
	case !ValidID(rec.InstanceID):
		return nil, errors.New("instance_id is missing or not valid")
	case !ValidDeployment(rec.Deployment):
		return nil, errors.New("deployment_name is missing or not valid")
	case !ValidDirectorName(rec.DirectorName()):
		return nil, errors.New("director is not valid")
	case rec.Desired.Epoq.IsZero():
		return nil, errors.New("desired.epoq is missing")
	case len(rec.Operations) == 0:
		return nil, errors.New("operations is empty")
	}
	for _, op := range rec.Operations {
		if op.Epoq.IsZero() || op.Kind != Create && op.Kind != Update && op.Kind != Delete {
			return nil, errors.New("an operation has no epoq, or an unknown kind")
		}
		if !slices.Contains([]completion.State{"", completion.InProgress, completion.Succeeded, completion.Failed}, op.Outcome) {
			return nil, errors.New("an operation has an unknown outcome")
		}
		if !op.Origin.known() {
			return nil, errors.New("an operation has an unknown origin")
		}
	}
	if queued := rec.QueuedDelete; queued != nil && (queued.Kind != Delete || !queued.Epoq.Supersedes(rec.Last().Epoq)) {
		return nil, errors.New("queued_delete is not a delete that follows the last operation")
	}
	for _, d := range rec.History {
		if !slices.Contains([]Result{Succeeded, Applied, Partial}, d.Result) {
			return nil, errors.New("a deploy in its history has an unknown result")
		}
	}
	return rec, nil
}

// Encode returns the content of the record's file.
func (r *Record) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Record
	}{header{format}, r})
}
