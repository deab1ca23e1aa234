package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/pivotal-cf/brokerapi/v11/domain/apiresponses"
	"github.com/pivotal-cf/brokerapi/v11/middlewares"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// retryAfter is the number of seconds to wait that polls and 503s suggest.
const retryAfter = "10"

// An exchange is one OSB request and its response. It carries what brokerapi
// has no place for, in both directions.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	body    requestBody

	id     string // made when first needed
	status int
	extra  extraFields
	err    error // for the log
}

// extraFields are added to the JSON object that the library writes.
type extraFields struct {
	InstanceUsable   *bool                      `json:"instance_usable,omitempty"`
	UpdateRepeatable *bool                      `json:"update_repeatable,omitempty"`
	MaintenanceInfo  *templates.MaintenanceInfo `json:"maintenance_info,omitempty"`
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// exchange is the outermost middleware. It answers a panic, and logs each request once.
func (b *Broker) exchange(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x, start := &exchange{ResponseWriter: w, request: r}, time.Now()
		ctx := context.WithValue(r.Context(), exchangeKey{}, x)
		identity := r.Header.Get("X-Broker-Api-Request-Identity")
		ctx = context.WithValue(ctx, middlewares.RequestIdentityKey, identity)
		if identity != "" {
			w.Header().Set("X-Broker-Api-Request-Identity", identity)
		}
		defer func() {
			// Cloud Foundry cleans up after a 500, but not after a dropped connection.
			if cause := recover(); cause != nil {
				if refusal := x.refusal(fmt.Errorf("panic: %v\n%s", cause, debug.Stack())); x.status == 0 {
					writeRefusal(x, refusal)
				}
			}
			x.status = cmp.Or(x.status, http.StatusOK)
			b.metrics.count(r, x.status, time.Since(start))
			b.logExchange(ctx, x, start)
		}()
		next.ServeHTTP(x, r.WithContext(ctx))
	})
}

func (b *Broker) logExchange(ctx context.Context, x *exchange, start time.Time) {
	level := slog.LevelInfo
	switch {
	case x.err != nil && !errors.As(x.err, new(*lifecycle.Refusal)):
		level = slog.LevelError
	case x.request.Method == http.MethodGet && x.status == http.StatusOK:
		level = slog.LevelDebug
	}
	if !b.log.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("method", x.request.Method),
		slog.String("path", fmt.Sprintf("%.600s", x.request.URL.EscapedPath())),
		slog.Int("status", x.status),
		slog.Duration("took", time.Since(start).Round(time.Microsecond)),
		slog.String("request_id", x.requestID()),
	}
	if x.err != nil {
		attrs = append(attrs, slog.String("error", x.err.Error()))
	}
	b.log.LogAttrs(ctx, level, "request", attrs...)
}

// requestID returns the platform's id for the request, or makes one.
func (x *exchange) requestID() string {
	if x.id == "" {
		header := x.request.Header
		x.id = cmp.Or(header.Get("X-Broker-Api-Request-Identity"), header.Get("X-Vcap-Request-Id"), header.Get("X-Request-Id"))
		if !templates.ValidID(strings.ReplaceAll(x.id, ":", "")) {
			x.id = rand.Text()
		}
	}
	return x.id
}

func (x *exchange) WriteHeader(status int) {
	// Cloud Foundry fails on this header in the answer to a binding's poll.
	if status == http.StatusServiceUnavailable && !strings.Contains(x.request.URL.Path, "/service_bindings/") {
		x.Header().Set("Retry-After", retryAfter)
	}
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

// Write adds the extra fields. The library writes each body in one call.
func (x *exchange) Write(body []byte) (int, error) {
	end := bytes.LastIndexByte(body, '}')
	if x.extra == (extraFields{}) || end < len(`{"`) {
		return x.ResponseWriter.Write(body)
	}
	extra, err := json.Marshal(x.extra)
	if err == nil {
		_, err = fmt.Fprintf(x.ResponseWriter, "%s,%s\n", body[:end], extra[1:])
	}
	return len(body), err
}

// refusal returns what the tenant is told of an error, and keeps the error for
// the log. Only a Refusal's own text is shown: others name hosts and files.
func (x *exchange) refusal(err error) *lifecycle.Refusal {
	x.err = err
	var refusal *lifecycle.Refusal
	switch {
	case errors.As(err, &refusal):
		return refusal
	case errors.Is(err, gitstore.ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return x.referred(http.StatusServiceUnavailable, "The broker cannot reach its storage just now. Try again later.")
	case errors.As(err, &upstreamError{}):
		return x.referred(http.StatusBadGateway, "The service did not answer as it should. Try again later.")
	case errors.As(err, &setupError{}):
		// Nothing has changed, and a 5xx would make the platform try to delete.
		return x.referred(http.StatusBadRequest, "The service is not set up correctly for this request, and its operator must mend it. Nothing was changed.")
	}
	return x.referred(http.StatusInternalServerError, "The broker met an error that its operator must look into.")
}

func (x *exchange) referred(status int, text string) *lifecycle.Refusal {
	return lifecycle.Refuse(status, "%s The operator's log has the details under %s.", text, x.requestID())
}

// failure returns an error as the library must get it: it knows its own type
// only when bare, and sends any other error's text to the client.
func failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	x := exchangeOf(ctx)
	refusal := x.refusal(err)
	if refusal.Final {
		x.extra.InstanceUsable, x.extra.UpdateRepeatable = new(true), new(false)
	}
	response := apiresponses.NewFailureResponseBuilder(errors.New(refusal.Description), refusal.Status, "").WithErrorKey(refusal.Key)
	if refusal.Status == http.StatusGone {
		response = response.WithEmptyResponse()
	}
	return response.Build()
}

func writeRefusal(w http.ResponseWriter, refusal *lifecycle.Refusal) {
	writeJSON(w, refusal.Status, apiresponses.ErrorResponse{Error: refusal.Key, Description: refusal.Description})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}
