package broker

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/pivotal-cf/brokerapi/v11"
	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
)

// osb is the broker as brokerapi wants it. Its methods are in one file for each verb.
type osb struct{ *Broker }

// routes builds the router by hand, because brokerapi's own constructors can
// drop authentication without a word and put it in front of health checks.
func (b *Broker) routes() http.Handler {
	router := chi.NewRouter()
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		writeRefusal(w, lifecycle.Refuse(http.StatusNotFound, "There is no such route."))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, _ *http.Request) {
		writeRefusal(w, lifecycle.Refuse(http.StatusMethodNotAllowed, "This route does not take that method."))
	})
	router.Get("/healthz", healthz)
	router.Get("/readyz", b.readyz)
	router.Method(http.MethodGet, "/metrics", b.metrics.handler)
	if b.options.HookSecret != "" {
		router.Post("/hooks/git", b.gitHook)
	}
	router.Group(func(router chi.Router) {
		router.Use(b.exchange, authenticate(b.options.Platform), checkVersion, checkIDs, readBody, limitWrites(maxWrites))
		// The library logs whole requests, parameters included, so it gets no log.
		brokerapi.AttachRoutes(router, osb{b}, slog.New(slog.DiscardHandler))
		// Its catalog types lose big numbers and write null for absent schemas.
		router.Get("/v2/catalog", b.serveCatalog)
		b.extensionRoutes(router)
	})
	router.Group(func(router chi.Router) {
		router.Use(b.exchange, authenticate(b.options.Operator))
		b.consoleRoutes(router)
	})
	return router
}

// Services is asked only by the library's check of a PUT's ids. That check could
// neither look at the commit that is decided on nor report an outage, so it is
// given the request's own ids, and Provision makes the real one.
func (osb) Services(ctx context.Context) ([]domain.Service, error) {
	body := exchangeOf(ctx).body
	return []domain.Service{{ID: body.ServiceID, Plans: []domain.ServicePlan{{ID: body.PlanID}}}}, nil
}
