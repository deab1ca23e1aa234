package lifecycle

import (
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Request is a PUT, PATCH or DELETE of an instance. What was not sent is empty.
type Request struct {
	InstanceID string
	ServiceID  string
	PlanID     string
	Version    string
	// Parameters have references in place of secrets. Secrets has the values that
	// those and the instance's own refer to, by name, for the schemas to judge.
	Parameters, Secrets map[string]any
	// Resent says that the instance's record already has one of those references in
	// place of a lost one, so the request needs a deploy even if it changes nothing else.
	Resent bool

	// CopyOf is the parameter restoreFrom, once WithCopyOf has taken it out.
	CopyOf record.CopyOf

	// Owner names the platform whose login has sent a PUT.
	Owner string
	// Director is where a PUT would put the instance. It is empty in any other request.
	Director string

	Context      map[string]any
	Platform     string
	Organization string
	Space        string
	Name         string
	User         string

	// What the platform believes. These only tell what a PATCH asks to change.
	PreviousPlanID  string
	PreviousVersion string

	Facts Facts
}

// A Write is what a decision commits.
type Write int

// The writes.
const (
	Nothing Write = iota
	RecordOnly
	DesiredState // the record and the instance's templates
)

// A Decision is the acceptance of a request.
type Decision struct {
	Record *record.Record // as it stands once the write is done
	Write  Write
	// Async says that the request has an Operation, which is running or queued.
	Async bool
	// Verb is for the commit of a write that begins no operation.
	Verb string
	// ErrandsUnknown says that the record has another version's errands, since format 1 kept none of an earlier one.
	ErrandsUnknown bool
}

// Operation returns the request's, if the decision is Async.
func (d Decision) Operation() *record.Operation {
	if d.Record.QueuedDelete != nil {
		return d.Record.QueuedDelete
	}
	return lastOf(d.Record)
}

// LandedIn reports whether a record, which may be nil, has the very operation that d began.
func (d Decision) LandedIn(rec *record.Record) bool {
	if rec == nil || !d.Async || d.Write == Nothing {
		return false
	}
	began := d.Operation()
	isIt := func(op record.Operation) bool {
		sameRequest := op.Kind == began.Kind && op.Origin == began.Origin && op.Request == began.Request
		return sameRequest && op.Epoq == began.Epoq && op.Started.Equal(began.Started)
	}
	if rec.QueuedDelete != nil && isIt(*rec.QueuedDelete) {
		return true
	}
	return slices.ContainsFunc(rec.Operations, isIt)
}

// Service finds a request's service.
func Service(catalog *service.Catalog, id string) (*service.Service, error) {
	switch svc := catalog.ByID(id); {
	case svc != nil:
		return svc, nil
	case catalog.Incomplete:
		return nil, Refuse(Unavailable, "The service is unavailable until its operator has fixed the broker's catalog.")
	}
	return nil, Refuse(InvalidRequest, "The catalog has no service with the id %.100q.", id)
}

// given returns the parameters that the tenant sent, without defaults.
func given(v record.Values) map[string]any {
	if v.Given != nil {
		return v.Given
	}
	return v.Parameters
}

func setParameters(v *record.Values, all, given map[string]any) {
	v.Parameters, v.Given = all, given
	if params.Equal(all, given) {
		v.Given = nil
	}
}

// ErrContextTooLarge refuses a request's context.
var ErrContextTooLarge = Refuse(InvalidRequest, "The field context is larger than the limit of %d KiB and %d values. Annotations count towards it.", params.MaxBytes>>10, params.MaxValues)

// CheckContext refuses a context that is past the limits.
func CheckContext(context map[string]any) error {
	if params.Count(context) > params.MaxValues || params.CheckSize(context) != nil {
		return ErrContextTooLarge
	}
	return nil
}
