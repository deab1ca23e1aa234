package osbapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/pivotal-cf/brokerapi/v11/domain/apiresponses"

	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
)

// An httpError is an answer other than success, as it is sent. Its description
// may quote parameters, so Error leaves it out: errors get logged.
type httpError struct {
	status      int
	key         string // the OSB error code, if there is one
	description string
}

func (e *httpError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("refused with %d %s", e.status, e.key))
}

func (e *httpError) write(w http.ResponseWriter) {
	writeJSON(w, e.status, apiresponses.ErrorResponse{Error: e.key, Description: e.description})
}

func refuse(status int, format string, args ...any) *httpError {
	return &httpError{status: status, description: fmt.Sprintf(format, args...)}
}

var wrongMethod = refuse(http.StatusMethodNotAllowed, "This route does not take that method.")

var byKind = map[lifecycle.Kind]httpError{
	lifecycle.InvalidRequest:   {status: http.StatusBadRequest},
	lifecycle.NotFound:         {status: http.StatusNotFound},
	lifecycle.WrongMethod:      {status: http.StatusMethodNotAllowed},
	lifecycle.Conflict:         {status: http.StatusConflict},
	lifecycle.Gone:             {status: http.StatusGone},
	lifecycle.NotPossible:      {status: http.StatusUnprocessableEntity},
	lifecycle.OperationRunning: {status: http.StatusUnprocessableEntity, key: "ConcurrencyError"},
	lifecycle.VersionConflict:  {status: http.StatusUnprocessableEntity, key: "MaintenanceInfoConflict"},
	lifecycle.NeedsApp:         {status: http.StatusUnprocessableEntity, key: "RequiresApp"},
	lifecycle.Unavailable:      {status: http.StatusServiceUnavailable},
}

// refusalIn returns the answer to an error whose own text is for the tenant, or nil.
func refusalIn(err error) *httpError {
	if refusal, ok := errors.AsType[*lifecycle.Refusal](err); ok {
		answer := byKind[refusal.Kind]
		answer.description = refusal.Description
		return &answer
	}
	if refused, ok := errors.AsType[*nested.RefusedError](err); ok {
		return &httpError{refused.Status, refused.Key, refused.Description}
	}
	answer, _ := errors.AsType[*httpError](err)
	return answer
}

// answerTo returns what the tenant is told of an error, and keeps the error for
// the log. Only a refusal's own text is shown: others name hosts and files.
func (x *requestState) answerTo(err error) *httpError {
	if answer := refusalIn(err); answer != nil {
		x.err = answer
		return answer
	}
	x.err = err
	status, text := http.StatusInternalServerError, "The broker met an error that its operator must look into."
	upstream, isUpstream := errors.AsType[lifecycle.UpstreamError](err)
	switch {
	case errors.Is(err, gitstore.ErrUnavailable), errors.Is(err, secret.ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		status, text = http.StatusServiceUnavailable, "The broker cannot reach its storage just now. Try again later."
	case isUpstream:
		status, text = http.StatusBadGateway, cmp.Or(upstream.Description, "The service did not answer as it should. Try again later.")
	case errors.As(err, &lifecycle.SetupError{}):
		// Nothing has changed, and a 5xx would make the platform try to delete.
		status, text = http.StatusBadRequest, "The service is not set up correctly for this request, and its operator must fix it. Nothing was changed."
	}
	return refuse(status, "%s The operator's log has the details under %s.", text, x.requestID())
}

// failure returns an error as the library must get it: it knows its own type
// only when bare, and sends any other error's text to the client.
func failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	x := stateOf(ctx)
	if refusal, ok := errors.AsType[*lifecycle.Refusal](err); ok && refusal.Final {
		x.extra.InstanceUsable, x.extra.UpdateRepeatable = new(true), new(false)
	}
	answer := x.answerTo(err)
	response := apiresponses.NewFailureResponseBuilder(errors.New(answer.description), answer.status, "").WithErrorKey(answer.key)
	if answer.status == http.StatusGone {
		response = response.WithEmptyResponse()
	}
	return response.Build()
}

// refusing answers the error of a handler that has written nothing.
func refusing(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			stateOf(r.Context()).answerTo(err).write(w)
		}
	}
}
