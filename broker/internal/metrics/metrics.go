// Package metrics serves /metrics: requests, git, and the fleet as the snapshots show it.
package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/repos"
)

// Metrics are what /metrics serves. No label's value is a tenant's to choose.
type Metrics struct {
	http.Handler
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

// New starts to observe a fleet's stores.
func New(f *fleet.Fleet, platforms cloudfoundry.Platforms) Metrics {
	started := time.Now()
	seconds := []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 25}
	m := Metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "epoq_http_requests_total", Help: "Requests to the OSB API, the console and the dashboards.",
		}, []string{"method", "route", "status"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "epoq_http_request_duration_seconds", Help: "Time to answer a request.", Buckets: seconds,
		}, []string{"method", "route"}),
	}
	git := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "epoq_git_duration_seconds", Help: "Time of one exchange with a git remote.", Buckets: seconds,
	}, []string{"repository", "exchange", "result"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.latency, git, newFleetCollector(f, started),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for name, store := range distinct(f.Stores) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "epoq_git_snapshot_age_seconds", Help: "Time since the remote last confirmed the snapshot, or since the start if it never has.",
			ConstLabels: prometheus.Labels{"repository": name},
		}, func() float64 { return min(time.Since(store.Confirmed()), time.Since(started)).Seconds() }))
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
	for name, platform := range platforms {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "epoq_cloud_foundry_failing", Help: "1 while this replica fails to bring a Cloud Controller in step.",
			ConstLabels: prometheus.Labels{"platform": name},
		}, func() float64 {
			if platform.Failing.Load() {
				return 1
			}
			return 0
		}))
	}
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	return m
}

// distinct returns each distinct store, by the first of its names.
func distinct(o repos.Stores) map[string]*gitstore.Store {
	stores := map[string]*gitstore.Store{"templates": o.Templates}
	if o.Secrets != o.Templates {
		stores["secrets"] = o.Secrets
	}
	if o.Models != o.Templates && o.Models != o.Secrets {
		stores["models"] = o.Models
	}
	return stores
}

// Count counts a request, by a method and a route's pattern that the router knows.
func (m Metrics) Count(method, route string, status int, took time.Duration) {
	m.requests.WithLabelValues(method, route, strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(method, route).Observe(took.Seconds())
}
