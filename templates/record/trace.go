package record

import (
	"errors"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A Trace is what the secrets repository has of an operation that leaves no manifest there: the latest that may have reached
// a child that lives on its parent, or a deployment's delete. Like a manifest's marker, it shows a restore of the templates.
// It goes with the record, or when the deployment is enabled again.
type Trace struct {
	InstanceID string          `json:"instance_id"`
	Deployment string          `json:"deployment_name"`
	Service    string          `json:"service"`
	ParentID   string          `json:"parent_id,omitempty"`
	Kind       Kind            `json:"kind"`
	Epoq       completion.Epoq `json:"epoq"`
	Started    time.Time       `json:"started"`
}

// Trace returns that of the record's latest operation.
func (r *Record) Trace() *Trace {
	last := r.Last()
	return &Trace{r.InstanceID, r.Deployment, r.Service, r.Parent.InstanceID, last.Kind, last.Epoq, last.Started}
}

// Loss returns what a trace shows a record to lack, or nil. Either may be nil.
func (t *Trace) Loss(rec *Record) *Loss {
	if t == nil {
		return nil
	}
	loss := &Loss{InstanceID: t.InstanceID, Deployment: t.Deployment, Service: t.Service, Kind: t.Kind, Epoq: t.Epoq, ParentID: t.ParentID, Traced: true}
	if rec == nil && t.Kind == Delete { // its tenant wanted it gone
		return nil
	}
	if rec == nil {
		return loss
	}
	movedOn := rec.Last().Started.After(t.Started) // by a redeploy, a delete, or a new use of the id
	if movedOn || !t.Epoq.Supersedes(rec.Last().Epoq) {
		return nil
	}
	loss.Left = rec.Last().Epoq
	return loss
}

// ParseTrace reads a trace's file.
func ParseTrace(data []byte) (*Trace, error) {
	trace, err := decode[Trace](data)
	if err == nil && (!ValidID(trace.InstanceID) || trace.Epoq.IsZero()) {
		return nil, errors.New("instance_id or epoq is missing or not valid")
	}
	return trace, err
}

// Encode returns the content of the trace's file.
func (t *Trace) Encode() ([]byte, error) {
	return encode(struct {
		header
		*Trace
	}{header{format}, t})
}
