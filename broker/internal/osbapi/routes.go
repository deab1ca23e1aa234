// Package osbapi serves the Open Service Broker API over HTTP: its routes, its
// guards, and every workaround for brokerapi. No other package knows OSB's status codes.
package osbapi

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/pivotal-cf/brokerapi/v11"
	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/runs"
)

// An API has what the routes call.
type API struct {
	Fleet     *fleet.Fleet
	Instances *instances.Controller
	Bindings  binding.Binder
	Runs      runs.Runner
	Brokers   nested.Brokers
	Rules     params.Rules
	// CloudFoundry tells the updates that only report an upgrade.
	CloudFoundry cloudfoundry.Platforms

	// Platform lists the logins that may use the OSB API, and Operator those that may use Console.
	Platform, Operator []Login
	// HookSecret opens POST /hooks/git. Without it there is no such route.
	HookSecret string

	Console, Metrics http.Handler
	// Dashboards, unless it is nil, serves the tenants, whom it logs in itself.
	Dashboards http.Handler
	// Count is told of each request that needs a login.
	Count func(method, route string, status int, took time.Duration)
}

// osb is the API as brokerapi wants it.
type osb struct{ *API }

// Router builds the routes by hand, because brokerapi's own constructors can
// drop authentication without a word and put it in front of health checks.
func (a *API) Router() chi.Router {
	router := chi.NewRouter()
	router.Use(fixAddress)
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		refuse(http.StatusNotFound, "There is no such route.").writeFor(w, r)
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) { wrongMethod.writeFor(w, r) })
	router.Get("/healthz", healthz)
	router.Get("/readyz", a.readyz)
	router.Method(http.MethodGet, "/metrics", a.Metrics)
	if a.HookSecret != "" {
		router.Post("/hooks/git", a.gitHook)
	}
	router.Group(func(router chi.Router) {
		router.Use(a.track, authenticate(a.Platform), asPlatform, checkVersion, checkIDs)
		router.Use(splitByWait(limitBodies(), limitBodies()), readBody, splitByWait(limitWrites(maxWrites), limitWrites(maxWrites)))
		// The library logs whole requests, parameters included, so it gets no log.
		brokerapi.AttachRoutes(router, osb{a}, slog.New(slog.DiscardHandler))
		// Its catalog types lose big numbers and write null for absent schemas.
		router.Get("/v2/catalog", refusing(a.serveCatalog))
		// Most requests are polls, for which it would build log lines that are thrown away.
		router.Get("/v2/service_instances/{instance_id}/last_operation", a.servePoll)
		a.extensionRoutes(router)
	})
	router.Group(func(router chi.Router) {
		router.Use(a.track, authenticate(a.Operator), asOperator)
		for _, pattern := range []string{"/ui", "/ui/*", "/api/v1/*"} {
			router.Handle(pattern, a.Console)
		}
	})
	if a.Dashboards != nil {
		router.With(a.track, limitWrites(maxWrites)).Handle(fleet.DashboardPath+"*", a.Dashboards)
	}
	return router
}

// Services is asked only by the library's check of a PUT's ids. That check could
// neither look at the commit that is decided on nor report an outage, so it is
// given the request's own ids, and Provision makes the real one.
func (osb) Services(ctx context.Context) ([]domain.Service, error) {
	body := stateOf(ctx).body
	return []domain.Service{{ID: body.ServiceID, Plans: []domain.ServicePlan{{ID: body.PlanID}}}}, nil
}
