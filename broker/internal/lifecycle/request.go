package lifecycle

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates"
)

// A Request is a PUT, PATCH or DELETE of an instance. What was not sent is empty.
type Request struct {
	InstanceID string
	ServiceID  string
	PlanID     string
	Version    string
	Parameters map[string]any

	Context      map[string]any
	Platform     string
	Organization string
	Space        string
	Name         string
	User         string

	// What the platform believes. These only tell what a PATCH asks to change.
	PreviousPlanID  string
	PreviousVersion string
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
	Record *templates.Record // as it stands once the write is done
	Write  Write
	// Async says that the record's last operation is the request's, and is running.
	Async bool
}

// LandedIn reports whether a record, which may be nil, has the very operation that d began.
func (d Decision) LandedIn(record *templates.Record) bool {
	if record == nil || !d.Async || d.Write == Nothing {
		return false
	}
	began := d.Record.Last()
	return slices.ContainsFunc(record.Operations, func(op templates.Operation) bool {
		return op.Kind == began.Kind && op.Epoq == began.Epoq && op.Started.Equal(began.Started) && op.Request == began.Request
	})
}

// A Refusal is an answer other than success. Its description is for the tenant
// and may quote parameters, so Error leaves it out: errors get logged.
type Refusal struct {
	Status      int
	Key         string // the OSB error code, if there is one
	Description string
	// Final says that sending the same update again cannot succeed.
	Final bool
}

func (r *Refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("refused with %d %s", r.Status, r.Key))
}

// Refuse returns a refusal with no OSB error code.
func Refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Description: fmt.Sprintf(format, args...)}
}

// Invalid refuses parameters, for the reason in err.
func Invalid(err error) *Refusal {
	return Refuse(http.StatusBadRequest, "Invalid parameters: %v.", err)
}

// Busy refuses a request because an operation is running.
func Busy(state State) *Refusal {
	refusal := Refuse(http.StatusUnprocessableEntity, "The instance is %s. Try again when that has finished.", state)
	refusal.Key = "ConcurrencyError"
	return refusal
}

// Missing refuses a request for an instance that does not exist, or not yet.
func Missing(state State) *Refusal {
	switch state {
	case Creating:
		return Refuse(http.StatusNotFound, "The instance is still being created.")
	case CreateFailed:
		return Refuse(http.StatusNotFound, "The instance does not exist, because creating it failed. Delete it, or create it again.")
	}
	return Refuse(http.StatusNotFound, "The instance does not exist.")
}

// Service finds a request's service.
func Service(catalog *templates.Catalog, id string) (*templates.Service, error) {
	switch service := catalog.ByID(id); {
	case service != nil:
		return service, nil
	case catalog.Incomplete:
		return nil, Refuse(http.StatusServiceUnavailable, "The service is unavailable until its operator has mended the broker's catalog.")
	}
	return nil, Refuse(http.StatusBadRequest, "The catalog has no service with the id %.100q.", id)
}

// UnknownPlan refuses a plan id that a service does not have.
func UnknownPlan(service *templates.Service, id string) *Refusal {
	return Refuse(http.StatusBadRequest, "The service %s has no plan with the id %.100q.", service.Catalog.Name, id)
}

// OtherService refuses a request that names another service than the instance's.
func OtherService() *Refusal {
	return Refuse(http.StatusBadRequest, "The instance belongs to another service than the request's service_id.")
}

func versionConflict(asked string, plan *templates.Plan) *Refusal {
	offered := "no version"
	if plan.Version() != "" {
		offered = "version " + plan.Version()
	}
	return maintenanceConflict("The request asks for version %.100q, but the plan %s has %s. The platform's copy of the catalog may be old: ask its operator to run `cf update-service-broker`.", asked, plan.Name, offered)
}

func maintenanceConflict(format string, args ...any) *Refusal {
	refusal := Refuse(http.StatusUnprocessableEntity, format, args...)
	refusal.Key = "MaintenanceInfoConflict"
	return refusal
}

// given returns the parameters that the tenant sent, without defaults.
func given(v templates.Values) map[string]any {
	if v.Given != nil {
		return v.Given
	}
	return v.Parameters
}

func setParameters(v *templates.Values, all, given map[string]any) {
	v.Parameters, v.Given = all, given
	if params.Equal(all, given) {
		v.Given = nil
	}
}
