package metrics_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
	"github.com/epoq-broker/epoq/templates/record"
)

func TestMetrics(t *testing.T) {
	cf := foundation.Start(foundation.Options{})
	t.Cleanup(cf.Close)
	r := brokertest.NewWorld(t).Idle(withLimit, func(o *broker.Options) {
		o.CloudFoundry = map[string]broker.CloudFoundry{"default": {API: cf.URL(), CACert: cf.CACert(), Client: cf.Client(), ClientSecret: cf.ClientSecret()}}
	})
	r.Lacks(r.Scrape(), "epoq_instances")
	r.Set(brokertest.ErrandExtensions)
	r.Ready("tenant-1", brokertest.Named("tenant-name"))
	r.Ready("tenant-2")
	r.Patch("tenant-2", brokertest.Named("tenant-other")).Token()
	r.Report("tenant-2", completion.Failed, "no disk")
	r.Put("tenant-3").Token()
	r.Put("tenant-3", brokertest.Plan("tenant-plan")).Is(http.StatusBadRequest)
	r.Send("TENANT", "/v2/catalog", "").Is(http.StatusMethodNotAllowed)
	r.Release("1.1.0", "1.20")
	_, err := r.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{MaxInFlight: 1}})
	r.Must(err)
	r.Edit(brokertest.ServiceFile, "timeout:", "timeot:")
	r.Sync()
	r.Pass(time.Hour) // but git has not been read since, so nothing has timed out

	r.Scrape()
	text := r.Scrape()
	r.Contains(text,
		`epoq_http_requests_total{method="PUT",route="/v2/service_instances/{instance_id}",status="202"} 3`,
		`epoq_http_requests_total{method="PUT",route="/v2/service_instances/{instance_id}",status="400"} 1`,
		`epoq_instances{service="db",state="ready",version="1.0.0"} 1`,
		`epoq_instances{service="db",state="update failed",version="1.0.0"} 1`,
		`epoq_instances{service="db",state="creating",version="1.0.0"} 1`,
		`epoq_operation_duration_seconds_count{kind="create",outcome="succeeded",service="db"} 2`,
		`epoq_operation_duration_seconds_count{kind="update",outcome="failed",service="db"} 1`,
		`epoq_git_duration_seconds_count{exchange="push",repository="secrets",result="ok"}`,
		`epoq_instance_health{service="db",state="not watched"} 2`, `epoq_findings{kind="unseen"} 0`,
		`epoq_rollout_state{service="db",state="running"} 1`,
		`epoq_rollout_instances{service="db",status="done"} 0`,
		"epoq_service_file_problems 1", "epoq_unreadable_instances 0",
	)
	r.Lacks(text, "tenant-", "TENANT")
	r.Run() // which reads the director's clock
	r.Eventually("the clocks are compared", func() bool {
		text = r.Scrape()
		return strings.Contains(text, "epoq_clock_skew_seconds")
	})

	for _, page := range []string{"../../../docs/reference/monitoring.md", "../../../docs/examples/deploy/alerts.yml"} {
		data, err := os.ReadFile(page)
		r.Must(err)
		r.Contains(text, regexp.MustCompile(`epoq_\w+`).FindAllString(string(data), -1)...)
	}
	manual, err := os.ReadFile("../../../docs/reference/monitoring.md")
	r.Must(err)
	for _, metric := range regexp.MustCompile(`# TYPE (epoq_\w+)`).FindAllStringSubmatch(text, -1) {
		r.Contains(string(manual), metric[1])
	}
}

func withLimit(o *broker.Options) { o.Director(broker.DefaultDirector).MaxInstances = new(100) }
