package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

var (
	directorInstancesMetric   = prometheus.NewDesc("epoq_director_instances", "Instances that are not deleted, by director.", []string{"director", "service", "state"}, nil)
	directorDeploymentsMetric = prometheus.NewDesc("epoq_director_deployments", "What counts towards a director's max_instances.", []string{"director"}, nil)
	directorLimitMetric       = prometheus.NewDesc("epoq_director_max_instances", "A director's max_instances, if it has one.", []string{"director"}, nil)
	directorOpenMetric        = prometheus.NewDesc("epoq_director_open", "0 if a director is closed.", []string{"director"}, nil)
	directorUpMetric          = prometheus.NewDesc("epoq_director_up", "1 if a director answered this replica's last question for its time.", []string{"director"}, nil)

	directorMetrics = []*prometheus.Desc{directorInstancesMetric, directorDeploymentsMetric, directorLimitMetric, directorOpenMetric, directorUpMetric}
)

func collectDirectors(out chan<- prometheus.Metric, directors []*fleet.Director, instances []lifecycle.Instance, now time.Time) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	flag := map[bool]int{true: 1}
	deployments, byState := map[string]int{}, map[[3]string]int{}
	for _, d := range directors {
		deployments[d.Name] = 0
		gauge(directorOpenMetric, flag[!d.Closed], d.Name)
		if d.MaxInstances != nil {
			gauge(directorLimitMetric, *d.MaxInstances, d.Name)
		}
		if up, asked := d.Answers(); asked {
			gauge(directorUpMetric, flag[up], d.Name)
		}
	}
	for _, i := range instances {
		director := i.Record.DirectorName()
		if lifecycle.TakesRoom(i.Record) {
			deployments[director]++
		}
		if state := i.State(now); state != lifecycle.Deleted {
			byState[[3]string{director, i.Record.Service, string(state)}]++
		}
	}
	for director, n := range deployments {
		gauge(directorDeploymentsMetric, n, director)
	}
	for labels, n := range byState {
		gauge(directorInstancesMetric, n, labels[:]...)
	}
}
