package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// format is the version of the records' format. Raise it for any change that
// an older Epoq would misread, or lose when it writes the record back.
const format = 1

// A Record is all that the broker knows of one instance. Records that a Reader
// returns are shared: copy one, with its Operations, before changing it.
type Record struct {
	InstanceID   string `json:"instance_id"`
	Deployment   string `json:"deployment_name"`
	Service      string `json:"service"` // the service file's name
	ServiceID    string `json:"service_id"`
	Platform     string `json:"platform,omitempty"`
	Organization string `json:"organization"`
	Space        string `json:"space"`
	// Context is the platform's context object, with the latest value of each key.
	Context map[string]any `json:"context,omitempty"`

	Parent Parent `json:"parent,omitzero"`

	// Desired is what coab-vars.yml says. Deployed is the last state that is on
	// record as deployed, and Previous the last before it with another plan,
	// version or parameters.
	Desired  Values `json:"desired"`
	Deployed Values `json:"deployed,omitzero"`
	Previous Values `json:"previous,omitzero"`
	// Outgrown is the model that it ran before its last upgrade.
	Outgrown Outgrown `json:"outgrown,omitzero"`

	Terms  Terms       `json:"terms"`
	Nested NestedState `json:"nested_state,omitempty"`
	// Operations are the recent ones, oldest first. There is at least one.
	Operations []Operation `json:"operations"`
	// Deletion is the progress of the last operation, if that is a delete.
	Deletion Deletion `json:"deletion,omitzero"`
}

// Values are one state of an instance. The zero Epoq means that there is none.
type Values struct {
	Epoq    completion.Epoq `json:"epoq"`
	PlanID  string          `json:"plan_id"`
	Version string          `json:"version,omitempty"`
	// Frozen names the frozen model of a pinned instance, and Linked the live
	// model of a linked one. One is set, unless the instance lives on its parent.
	Frozen string `json:"frozen,omitempty"`
	Linked string `json:"linked,omitempty"`
	Name   string `json:"name,omitempty"` // exactly as the platform sent it
	User   string `json:"user,omitempty"`
	// Parameters include the schema's defaults. Given is what the tenant sent,
	// and is nil when no default was used.
	Parameters map[string]any `json:"parameters"`
	Given      map[string]any `json:"given,omitzero"`
	// COAB is set when coab-vars.yml is still as COAB wrote it. It is a digest of
	// that file, which has no epoq: Epoq is then only the record's name for it.
	COAB string `json:"coab,omitempty"`
}

// Outgrown is a version, and its frozen model unless the instance was linked then.
type Outgrown struct {
	Version string `json:"version,omitempty"`
	Frozen  string `json:"frozen,omitempty"`
}

// Terms are the settings of the service file that accepted work depends on.
// The record keeps them, so that the work goes on when that file is broken or gone.
type Terms struct {
	DisplayName   string       `json:"display_name,omitempty"`
	Timeout       Duration     `json:"timeout"`
	RetainDeleted Duration     `json:"retain_deleted,omitzero"`
	Errands       Errands      `json:"errands,omitzero"`
	NestedBroker  NestedBroker `json:"nested_broker,omitzero"`
}

// NestedState says what the broker inside the deployment knows of the instance.
// It is empty while that broker has nothing of it.
type NestedState string

// The nested broker's states.
const (
	Requested     NestedState = "requested" // a parent's broker may have the instance
	Provisioned   NestedState = "provisioned"
	Deprovisioned NestedState = "deprovisioned"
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
	Deadline time.Time       `json:"deadline"`
	User     string          `json:"user,omitempty"`
	// Request is a digest of the request, by which a repeat is known.
	Request string `json:"request,omitempty"`
	// Nested is set while the nested broker has its part of the operation to do.
	Nested bool `json:"nested,omitempty"`
	// Requested is when a replica claimed the first request to a parent's broker.
	Requested time.Time `json:"requested,omitzero"`
	// AwaitsParent is set while a child's parent is still being created.
	AwaitsParent bool `json:"awaits_parent,omitempty"`
	// Outcome is empty until it is on record.
	Outcome     completion.State `json:"outcome,omitempty"`
	Description string           `json:"description,omitempty"`
	Finished    time.Time        `json:"finished,omitzero"`
}

// Deletion is the progress of a delete. Its steps come in this order.
type Deletion struct {
	// A delete does not wait for the deployment to go when a person must approve
	// that, as under COA, or when the deployment is retained for a time.
	Approval    bool      `json:"approval,omitempty"`
	RetainUntil time.Time `json:"retain_until,omitzero"`
	// Dismantled says that the deployment is disabled and its templates are gone.
	Dismantled bool `json:"dismantled,omitempty"`
	// Cleared says that a pipeline may delete the deployment; see Record.Doomed.
	Cleared bool `json:"cleared,omitempty"`
	// Gone is when the broker learned that the deployment no longer exists.
	Gone time.Time `json:"gone,omitzero"`
}

// Last returns the latest operation.
func (r *Record) Last() Operation { return r.Operations[len(r.Operations)-1] }

// Doomed reports whether the record asks for the deployment to be deleted.
// Nothing may delete a deployment on any other ground. A delete that has failed
// or run out of time asks for nothing.
func (r *Record) Doomed(now time.Time) bool {
	last := r.Last()
	if last.Kind != Delete || !r.Deletion.Cleared || !r.Deletion.Gone.IsZero() {
		return false
	}
	return last.Outcome == completion.Succeeded || last.Outcome == "" && !now.After(last.Deadline)
}

// A Duration is written as text, such as "30m0s".
type Duration time.Duration

// MarshalText writes d as time.Duration prints it.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText reads what MarshalText writes.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

type recordFile struct {
	Format int `json:"format"`
	*Record
}

// PutRecord writes an instance's record.
func (e *Edits) PutRecord(record *Record) error {
	return e.writeJSON(recordPath(record.InstanceID), recordFile{format, record})
}

// Forget removes an instance's record and those of its bindings and runs.
func (e *Edits) Forget(id string) {
	e.Remove = append(e.Remove, recordPath(id), bindingsOf(id), runsOf(id))
}

func parseRecord(data []byte) (*Record, error) {
	record := &Record{}
	if err := readJSON(data, &recordFile{Record: record}); err != nil {
		return nil, err
	}
	switch {
	case !ValidID(record.InstanceID):
		return nil, errors.New("instance_id is missing or not valid")
	case !plainName.MatchString(record.Deployment):
		return nil, errors.New("deployment_name is missing or not valid")
	case record.Desired.Epoq.IsZero():
		return nil, errors.New("desired.epoq is missing")
	case len(record.Operations) == 0:
		return nil, errors.New("operations is empty")
	}
	for _, op := range record.Operations {
		if op.Epoq.IsZero() || op.Kind != Create && op.Kind != Update && op.Kind != Delete {
			return nil, errors.New("an operation has no epoq, or an unknown kind")
		}
		if !slices.Contains([]completion.State{"", completion.InProgress, completion.Succeeded, completion.Failed}, op.Outcome) {
			return nil, errors.New("an operation has an unknown outcome")
		}
	}
	return record, nil
}

func (e *Edits) writeJSON(path string, file any) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(file); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	e.write(path, regular(data.Bytes()))
	return nil
}

// readJSON reads one of the broker's own files, if it has the known format.
func readJSON(data []byte, file any) error {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if header.Format != format {
		return fmt.Errorf("it has format %d and this Epoq reads format %d; a higher one needs a newer Epoq", header.Format, format)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(file)
}
