package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A fleetCollector derives its metrics from the snapshots at each scrape, so
// every replica reports the whole fleet, whichever one took the requests.
type fleetCollector struct {
	fleet   *fleet.Fleet
	started time.Time

	mu         sync.Mutex
	operations *prometheus.HistogramVec
	counted    map[string]completion.Epoq // by instance id, the latest operation that has been observed
}

var (
	instancesMetric = prometheus.NewDesc("epoq_instances", "Instances that are not deleted.", []string{"service", "state", "version"}, nil)
	problemsMetric  = prometheus.NewDesc("epoq_service_file_problems", "Service files that are broken or missing.", nil, nil)
	damagedMetric   = prometheus.NewDesc("epoq_unreadable_instances", "1 if the files of some instance cannot be read.", nil, nil)
	findingsMetric  = prometheus.NewDesc("epoq_findings", "Doctor's findings, as far as git shows them.", []string{"kind"}, nil)
	extensionMetric = prometheus.NewDesc("epoq_extension_instances", "Instances by how the runs of an extension's errand stand.", []string{"service", "extension", "state"}, nil)
	healthMetric    = prometheus.NewDesc("epoq_instance_health", "Instances that serve, by what health checks have found.", []string{"service", "state"}, nil)
	skewMetric      = prometheus.NewDesc("epoq_clock_skew_seconds", "How far this replica's clock is ahead of the director's. Of several, the one that differs most.", nil, nil)
	rolloutMetric   = prometheus.NewDesc("epoq_rollout_state", "1 for the state of each service's latest rollout.", []string{"service", "state"}, nil)
	progressMetric  = prometheus.NewDesc("epoq_rollout_instances", "The instances of each service's latest rollout.", []string{"service", "status"}, nil)
)

func newFleetCollector(f *fleet.Fleet, started time.Time) *fleetCollector {
	return &fleetCollector{fleet: f, started: started, operations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "epoq_operation_duration_seconds", Help: "Time from the acceptance of an operation to its outcome.",
		Buckets: []float64{5, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200},
	}, []string{"service", "kind", "outcome"})}
}

func (c *fleetCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{instancesMetric, problemsMetric, damagedMetric, findingsMetric, extensionMetric, healthMetric, skewMetric, rolloutMetric, progressMetric} {
		descs <- desc
	}
	for _, desc := range directorMetrics {
		descs <- desc
	}
	c.operations.Describe(descs)
}

func (c *fleetCollector) Collect(out chan<- prometheus.Metric) {
	if ahead, known := c.fleet.Skew(); known {
		out <- prometheus.MustNewConstMetric(skewMetric, prometheus.GaugeValue, ahead.Round(time.Second).Seconds())
	}
	confirmed := c.fleet.Confirmation()
	v, err := c.fleet.Cached()
	if err != nil {
		return // the snapshots' age tells of it
	}
	v.Now = confirmed // a timeout counts only after git has been read
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	if catalog, err := v.Catalog(); err == nil {
		gauge(problemsMetric, len(catalog.Problems))
	}
	list, err := v.List()
	if err != nil || len(list.Unreadable) > 0 {
		gauge(damagedMetric, 1)
	} else {
		gauge(damagedMetric, 0)
	}
	for labels, n := range countByLabel(list, v.Now) {
		gauge(instancesMetric, n, labels[:]...)
	}
	collectDirectors(out, c.fleet.Directors, list.Instances, v.Now)
	if counts, err := doctor.Count(v); err == nil {
		for kind, n := range counts.Findings {
			gauge(findingsMetric, n, string(kind))
		}
		for labels, n := range counts.Health {
			gauge(healthMetric, n, labels[:]...)
		}
		for labels, n := range counts.Extensions {
			gauge(extensionMetric, n, labels[:]...)
		}
	}
	c.observeOperations(list.Instances, v.Now)
	c.operations.Collect(out)

	rollouts, _ := rollout.Statuses(v) // the loop logs a record that cannot be read
	for _, r := range rollouts {
		gauge(rolloutMetric, 1, r.Service, string(r.State))
		n := r.Counts
		for status, n := range map[string]int{"done": n.Done, "in_flight": n.InFlight, "waiting": n.Waiting, "failed": n.Failed, "left_behind": n.LeftBehind, "skipped": n.Skipped} {
			gauge(progressMetric, n, r.Service, status)
		}
	}
}

// countByLabel counts instances by service, state and version. COAB stored whatever
// version a platform sent, so the number of those that get a label is bounded.
func countByLabel(list lifecycle.List, now time.Time) map[[3]string]int {
	const maxVersions = 200
	counts, versions := map[[3]string]int{}, map[string]bool{}
	for _, u := range list.Unreadable {
		counts[[3]string{u.Service, string(describe.Unreadable), ""}]++
	}
	for _, i := range list.Instances {
		state := i.State(now)
		if state == lifecycle.Deleted {
			continue
		}
		version := i.Running(now).Version
		if !versions[version] && (len(versions) == maxVersions || len(version) > 100) {
			version = "other"
		} else {
			versions[version] = true
		}
		counts[[3]string{i.Record.Service, string(state), version}]++
	}
	return counts
}

// observeOperations observes, once each, the operations that have ended since this process began.
func (c *fleetCollector) observeOperations(instances []lifecycle.Instance, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	counted := make(map[string]completion.Epoq, len(instances))
	for _, i := range instances {
		id := i.Record.InstanceID
		counted[id] = c.counted[id]
		for _, op := range i.Record.Operations {
			if !op.Epoq.Supersedes(counted[id]) {
				continue
			}
			status := i.Poll(lifecycle.Token{Kind: op.Kind, Epoq: op.Epoq}, now).Status
			if status.State == completion.InProgress {
				break
			}
			counted[id] = op.Epoq
			if end := endOf(i, op, status, now); end.After(c.started) && !op.Started.IsZero() {
				c.operations.WithLabelValues(i.Record.Service, string(op.Kind), string(status.State)).Observe(max(end.Sub(op.Started), 0).Seconds())
			}
		}
	}
	c.counted = counted
}

// endOf returns when an operation ended, as nearly as git tells.
func endOf(i lifecycle.Instance, op record.Operation, status completion.Status, now time.Time) time.Time {
	switch report := i.Actual.Report; {
	case !op.Finished.IsZero():
		now = op.Finished
	case report.Says(op.Epoq, status.State) && !report.At.IsZero():
		now = report.At
	}
	// A failure reaches the record only with the next request.
	if status.State == completion.Failed && now.After(op.Deadline) {
		return op.Deadline
	}
	return now
}
