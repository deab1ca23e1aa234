package lifecycle

import (
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/templates/service"
)

// A Kind says why a request is refused.
type Kind string

// The kinds of refusal.
const (
	InvalidRequest   Kind = "invalid"
	NotFound         Kind = "not found"
	Gone             Kind = "gone" // what was to be deleted does not exist
	Conflict         Kind = "conflict"
	NotPossible      Kind = "not possible" // well formed, but not for this instance
	OperationRunning Kind = "busy"
	VersionConflict  Kind = "version conflict"
	NeedsApp         Kind = "needs an app"
	WrongMethod      Kind = "wrong method"
	Unavailable      Kind = "unavailable" // for now, through no fault of the request
)

// A Refusal is an answer other than success. Its description is for the tenant
// and may quote parameters, so Error leaves it out: errors get logged.
type Refusal struct {
	Kind        Kind
	Description string
	// Final says that sending the same update again cannot succeed.
	Final bool
	// keys says which parameters are at fault, and quotes no value.
	keys string
}

func (r *Refusal) Error() string { return "refused: " + string(r.Kind) }

// Refuse returns a refusal of a kind.
func Refuse(kind Kind, format string, args ...any) *Refusal {
	return &Refusal{Kind: kind, Description: fmt.Sprintf(format, args...)}
}

// Is reports whether an error is a refusal of a kind.
func Is(err error, kind Kind) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Kind == kind
}

// IsBusy reports whether an error only means "not now".
func IsBusy(err error) bool { return Is(err, OperationRunning) }

// Reason returns an error's text for the operator, and whether it is a refusal.
func Reason(err error) (text string, refused bool) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Description, true
	} else if err != nil {
		return err.Error(), false
	}
	return "", false
}

// Explain returns an error for the operator, who may read a refusal's description.
func Explain(err error) error {
	if reason, refused := Reason(err); refused {
		return errors.New(reason)
	}
	return err
}

// A SetupError is a mistake in a model, a service file or the configuration,
// which stops a request through no fault of the tenant's.
type SetupError struct{ Cause error }

func (e SetupError) Error() string { return e.Cause.Error() }
func (e SetupError) Unwrap() error { return e.Cause }

// An UpstreamError says that a nested broker, a database or CredHub gave no usable answer.
// It hides its cause from errors.Is, so that a timeout there is not taken for git's.
type UpstreamError struct {
	Cause error
	// Description, if it is set, is for the tenant.
	Description string
}

func (e UpstreamError) Error() string { return e.Cause.Error() }

// Invalid refuses parameters, for the reason in err.
func Invalid(err error) *Refusal {
	refusal := Refuse(InvalidRequest, "Invalid parameters: %v.", err)
	if invalid, ok := errors.AsType[*service.SchemaError](err); ok {
		refusal.keys = invalid.Keys()
	} else if broken, ok := errors.AsType[brokenRule](err); ok {
		refusal.keys = "parameters." + broken.name
	}
	return refusal
}

// Busy refuses a request because an operation is running.
func Busy(state State) *Refusal {
	return Refuse(OperationRunning, "The instance is %s. Try again when that has finished.", state)
}

// Missing refuses a request for an instance that does not exist, or not yet.
func Missing(state State) *Refusal {
	switch state {
	case Creating:
		return Refuse(NotFound, "The instance is still being created.")
	case CreateFailed:
		return Refuse(NotFound, "The instance does not exist, because creating it failed. Delete it, or create it again.")
	}
	return Refuse(NotFound, "The instance does not exist.")
}

// UnknownPlan refuses a plan id that a service does not have.
func UnknownPlan(svc *service.Service, id string) *Refusal {
	return Refuse(InvalidRequest, "The service %s has no plan with the id %.100q.", svc.Catalog.Name, id)
}

// OtherService refuses a request that names another service than the instance's.
func OtherService() *Refusal {
	return Refuse(InvalidRequest, "The instance belongs to another service than the request's service_id.")
}

func versionConflict(asked string, plan *service.Plan) *Refusal {
	offered := "no version"
	if plan.Version() != "" {
		offered = "version " + plan.Version()
	}
	return Refuse(VersionConflict, "The request asks for version %.100q, but the plan %s has %s. The platform's copy of the catalog may be old: ask its operator to run `cf update-service-broker`.", asked, plan.Name, offered)
}

// About is Explain, with the instance's id in front. It returns nil for nil.
func About(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("instance %q: %w", id, Explain(err))
}
