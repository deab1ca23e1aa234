package simulator

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// attributes are the fields of an OSB request that a repeated request must match.
type attributes struct {
	ServiceID    string `json:"service_id"`
	PlanID       string `json:"plan_id"`
	Organization string `json:"organization_guid"`
	Space        string `json:"space_guid"`
	BindResource object `json:"bind_resource"`
	Parameters   object `json:"parameters"`
}

func (a attributes) inCatalog() bool {
	plan, ok := strings.CutPrefix(a.PlanID, a.ServiceID+"-")
	return ok && slices.Contains(brokerServices, a.ServiceID) && slices.Contains(brokerPlans, plan)
}

// same treats an empty object and an absent one as equal.
func (a attributes) same(other attributes) bool {
	equal := func(x, y object) bool { return len(x)+len(y) == 0 || reflect.DeepEqual(x, y) }
	samePlan := a.ServiceID == other.ServiceID && a.PlanID == other.PlanID
	sameOwner := a.Organization == other.Organization && a.Space == other.Space
	sameObjects := equal(a.BindResource, other.BindResource) && equal(a.Parameters, other.Parameters)
	return samePlan && sameOwner && sameObjects
}

// operation is also the token that a 202 carries.
type operation string

const (
	creating operation = "create"
	updating operation = "update"
	deleting operation = "delete"
)

// resource is a nested broker's service instance or binding. In OSB the two
// have the same lifecycle.
type resource struct {
	attributes
	result   object               // the answer to its PUT
	bindings map[string]*resource // of an instance
	running  operation
	polled   bool // since the running operation began
	deleted  bool
}

func (res *resource) exists() bool { return res != nil && !res.deleted }

func (res *resource) withParameters(body object) object {
	if res.Parameters != nil {
		body["parameters"] = res.Parameters
	}
	return body
}

func (b *broker) needsAsync(r *http.Request) bool {
	return b.async && r.URL.Query().Get("accepts_incomplete") != "true"
}

func (b *broker) create(r *http.Request, in map[string]*resource, id string, wanted *resource) (int, object) {
	existing := in[id]
	switch {
	case b.needsAsync(r):
		return asyncRequired()
	case !existing.exists():
		in[id] = wanted
		return b.begin(wanted, creating, http.StatusCreated, wanted.result)
	case !existing.same(wanted.attributes):
		return brokerError(http.StatusConflict, "It already exists with other attributes.")
	case existing.running == "":
		return http.StatusOK, existing.result
	case existing.running == creating:
		return http.StatusAccepted, object{"operation": creating}
	}
	return busy()
}

func (b *broker) remove(r *http.Request, res *resource) (int, object) {
	q := r.URL.Query()
	switch {
	case !(attributes{ServiceID: q.Get("service_id"), PlanID: q.Get("plan_id")}).inCatalog():
		return notInCatalog()
	case !res.exists():
		return http.StatusGone, object{}
	case b.needsAsync(r):
		return asyncRequired()
	case res.running == updating:
		return busy()
	}
	return b.begin(res, deleting, http.StatusOK, object{})
}

// begin starts an operation, or carries on with it if it is the running one. A
// synchronous broker finishes it at once and gives the answer passed in.
func (b *broker) begin(res *resource, op operation, status int, body object) (int, object) {
	if res.running != op {
		res.running, res.polled = op, false
	}
	if b.async {
		return http.StatusAccepted, object{"operation": op}
	}
	res.finish()
	return status, body
}

func (res *resource) finish() {
	res.deleted, res.running = res.running == deleting, ""
}

// poll finishes an operation on the second call, so that a client sees
// "in progress" once without any test depending on the clock.
func (res *resource) poll() (int, object) {
	if res == nil {
		return brokerError(http.StatusNotFound, "It does not exist.")
	}
	if res.running != "" {
		if !res.polled {
			res.polled = true
			return http.StatusOK, object{"state": "in progress", "description": "The " + string(res.running) + " is under way."}
		}
		res.finish()
	}
	if res.deleted {
		return http.StatusGone, object{}
	}
	return http.StatusOK, object{"state": "succeeded"}
}

func brokerError(status int, description string) (int, object) {
	return status, object{"description": description}
}

func notInCatalog() (int, object) {
	return brokerError(http.StatusBadRequest, "The request is malformed, or its service_id and plan_id do not fit the catalog.")
}

func asyncRequired() (int, object) {
	return http.StatusUnprocessableEntity, object{"error": "AsyncRequired", "description": "This broker needs accepts_incomplete=true."}
}

func busy() (int, object) {
	return http.StatusUnprocessableEntity, object{"error": "ConcurrencyError", "description": "Another operation is in progress."}
}
