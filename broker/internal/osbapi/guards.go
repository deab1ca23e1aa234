package osbapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

const (
	maxBody = 1 << 20
	// maxWrites is how many changes may be under way before more get 503.
	maxWrites = 512
)

// guard makes a middleware of a check that may refuse a request.
func guard(check func(http.ResponseWriter, *http.Request) *httpError, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := check(w, r); refusal != nil {
			refusal.writeFor(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func checkVersion(next http.Handler) http.Handler {
	return guard(func(_ http.ResponseWriter, r *http.Request) *httpError {
		const header = "X-Broker-Api-Version"
		rest, two := strings.CutPrefix(r.Header.Get(header), "2.")
		minor, err := strconv.Atoi(rest)
		if !two || err != nil || minor < 13 {
			return refuse(http.StatusPreconditionFailed, "The header X-Broker-API-Version must be 2.13 or a later 2.x. This broker implements 2.17.")
		}
		if minor == 13 { // the library would refuse fetches, which do no harm
			r.Header.Set(header, "2.14")
		}
		return nil
	}, next)
}

// checkIDs keeps ids that could mean something else out of paths, git and BOSH.
func checkIDs(next http.Handler) http.Handler {
	return guard(func(_ http.ResponseWriter, r *http.Request) *httpError {
		route := chi.RouteContext(r.Context())
		for i, name := range route.URLParams.Keys {
			if name != "instance_id" && name != "binding_id" {
				continue
			}
			id := &route.URLParams.Values[i]
			if r.URL.RawPath != "" { // then the router has not decoded it
				*id, _ = url.PathUnescape(*id)
			}
			if record.ValidID(*id) {
				continue
			}
			if strings.HasSuffix(route.RoutePattern(), "/last_operation") { // 400 would fail the operation
				return refusalIn(lifecycle.Missing(lifecycle.Absent))
			}
			return refuse(http.StatusBadRequest, "The %s must be 1 to 255 letters, digits, dots, hyphens, underscores or tildes, and not only dots.", name)
		}
		return nil
	}, next)
}

// requestBody has every field that the library decodes from any request, so that
// one of the wrong type gets 400 here and not the library's 422.
type requestBody struct {
	ServiceID        string                  `json:"service_id"`
	PlanID           string                  `json:"plan_id"`
	OrganizationGUID string                  `json:"organization_guid"`
	SpaceGUID        string                  `json:"space_guid"`
	AppGUID          string                  `json:"app_guid"`
	BindResource     *domain.BindResource    `json:"bind_resource"`
	MaintenanceInfo  *domain.MaintenanceInfo `json:"maintenance_info"`
	PreviousValues   domain.PreviousValues   `json:"previous_values"`

	raw []byte
}

func readBody(next http.Handler) http.Handler {
	return guard(func(w http.ResponseWriter, r *http.Request) *httpError {
		hasBody := r.Method == http.MethodPut || r.Method == http.MethodPatch
		if !hasBody || strings.Contains(chi.RouteContext(r.Context()).RoutePattern(), "/extensions/") {
			return nil
		}
		if r.ContentLength > maxBody {
			return tooLarge()
		}
		raw, refusal := wholeBody(w, r)
		if refusal != nil {
			return refusal
		}
		body := &stateOf(r.Context()).body
		body.raw = bytes.TrimPrefix(raw, []byte("\uFEFF"))
		r.Body = io.NopCloser(bytes.NewReader(body.raw))
		r.Header.Del("Content-Type") // with curl's default, the library would eat the body as a form
		return malformed(json.Unmarshal(body.raw, body))
	}, next)
}

// wholeBody reads a request's body, up to the limit.
func wholeBody(w http.ResponseWriter, r *http.Request) ([]byte, *httpError) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, tooLarge()
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "The request's body did not arrive whole.")
	}
	return body, nil
}

func tooLarge() *httpError {
	return refuse(http.StatusRequestEntityTooLarge, "The request's body is larger than 1 MiB.")
}

func malformed(err error) *httpError {
	var wrongType *json.UnmarshalTypeError
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &wrongType):
		return refuse(http.StatusBadRequest, "The request's body is not valid JSON: %v.", err)
	case wrongType.Field == "":
		return refuse(http.StatusBadRequest, "The request's body must be a JSON object.")
	}
	return refuse(http.StatusBadRequest, "The field %s cannot be a JSON %s.", wrongType.Field, wrongType.Value)
}

// limitWrites answers overload at once, where a queue would answer after the platform had given up.
func limitWrites(limit int) func(http.Handler) http.Handler {
	slots := make(chan struct{}, limit)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				select {
				case slots <- struct{}{}:
					defer func() { <-slots }()
				default:
					refuse(http.StatusServiceUnavailable, "The broker has too many requests under way. Try again shortly.").writeFor(w, r)
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

// splitByWait gives the routes that wait for a tenant's machines a limit of their own, so that no change of an instance waits for those.
func splitByWait(instances, machines func(http.Handler) http.Handler) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		toInstances, toMachines := instances(next), machines(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if route := chi.RouteContext(r.Context()).RoutePattern(); strings.Contains(route, "/service_bindings/") || strings.Contains(route, "/extensions/") {
				toMachines.ServeHTTP(w, r)
			} else {
				toInstances.ServeHTTP(w, r)
			}
		})
	}
}
