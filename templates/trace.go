package templates

import (
	"io/fs"
	"path"
	"strings"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

const tracesDir = ".epoq/traces" // in the secrets repository

// TracePath returns the place of an instance's trace.
func TracePath(id string) string { return tracesDir + "/" + repofs.FileName(id) + ".json" }

// PutTrace writes an instance's trace.
func (e *Edits) PutTrace(trace *record.Trace) error {
	return e.put(TracePath(trace.InstanceID), trace.Encode)
}

// Trace returns an instance's trace, or nil when there is none.
func (r *Reader) Trace(secrets fs.FS, id string) (*record.Trace, error) {
	return traceAt(secrets, TracePath(id))
}

func traceAt(secrets fs.FS, file string) (*record.Trace, error) {
	trace, _, err := repofs.Parse(secrets, file, record.ParseTrace)
	return trace, err
}

// VanishedChildren returns the losses of the children that have a trace and no record, whatever their
// service. Traces that cannot be read are left out and named in the error, so use the result in any case.
func (r *Reader) VanishedChildren(templates, secrets fs.FS) ([]*record.Loss, error) {
	return repofs.ReadAll(secrets, tracesDir, func(file string) (*record.Loss, error) {
		// Most have a record under their own name, and need not be read.
		if found, err := repofs.Exists(templates, recordPath(strings.TrimSuffix(path.Base(file), ".json"))); found || err != nil {
			return nil, err
		}
		trace, err := traceAt(secrets, file)
		if trace == nil {
			return nil, err
		}
		if found, err := repofs.Exists(templates, recordPath(trace.InstanceID)); found || err != nil {
			return nil, err
		}
		return trace.Loss(nil), nil
	})
}

// LossOf returns what an instance has lost by a restore, as a broker's note or a trace shows it, or nil. rec may be nil.
func (r *Reader) LossOf(templates, secrets fs.FS, id string, rec *record.Record) (*record.Loss, error) {
	if noted, err := r.StandingLoss(templates, id, rec); noted != nil || err != nil {
		return noted, err
	}
	if rec != nil && !rec.Hosted() && rec.Last().Kind == record.Delete { // a deployment's trace tells only of a delete
		return nil, nil
	}
	trace, err := r.Trace(secrets, id)
	return trace.Loss(rec), err
}

// SignOf names, for an operator, the file that shows a loss.
func SignOf(loss *record.Loss) string {
	if loss.Traced {
		return TracePath(loss.InstanceID) + " from the secrets repository"
	}
	return LossPath(loss.InstanceID)
}
