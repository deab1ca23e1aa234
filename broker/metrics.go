package broker

import (
	"net/http"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/epoq-broker/epoq/gitstore"
)

// metrics are what /metrics serves. No label's value is a tenant's to choose.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

func (b *Broker) newMetrics() metrics {
	seconds := []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 25}
	m := metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "epoq_http_requests_total", Help: "Requests to the OSB API and the console.",
		}, []string{"method", "route", "status"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "epoq_http_request_duration_seconds", Help: "Time to answer a request.", Buckets: seconds,
		}, []string{"method", "route"}),
	}
	git := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "epoq_git_duration_seconds", Help: "Time of one exchange with a git remote.", Buckets: seconds,
	}, []string{"repository", "exchange", "result"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.latency, git, newFleetCollector(b),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for name, store := range b.stores() {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "epoq_git_snapshot_age_seconds", Help: "Time since the remote last confirmed the snapshot, or since the start if it never has.",
			ConstLabels: prometheus.Labels{"repository": name},
		}, func() float64 { return min(time.Since(store.Confirmed()), time.Since(b.started)).Seconds() }))
		store.Observe(func(push bool, took time.Duration, failed bool) {
			exchange, result := "fetch", "ok"
			if push {
				exchange = "push"
			}
			if failed {
				result = "error"
			}
			git.WithLabelValues(name, exchange, result).Observe(took.Seconds())
		})
	}
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	return m
}

// stores returns each distinct store, by the first of its names.
func (b *Broker) stores() map[string]*gitstore.Store {
	o := &b.options
	stores := map[string]*gitstore.Store{"templates": o.Templates}
	if o.Secrets != o.Templates {
		stores["secrets"] = o.Secrets
	}
	if o.Models != o.Templates && o.Models != o.Secrets {
		stores["models"] = o.Models
	}
	return stores
}

// count labels a request with its route's pattern. The router lets only methods that it knows get here.
func (m metrics) count(r *http.Request, status int, took time.Duration) {
	route := chi.RouteContext(r.Context()).RoutePattern()
	m.requests.WithLabelValues(r.Method, route, strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(r.Method, route).Observe(took.Seconds())
}
