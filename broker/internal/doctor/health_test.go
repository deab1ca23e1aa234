package doctor_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/health"
	"github.com/epoq-broker/epoq/operators/pipeline"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

const interval = 30 * time.Minute

// A ward is a site whose instances, i1 and bystander, are watched.
type ward struct {
	*site
	watcher *health.Watcher
}

func newWard(t *testing.T) *ward {
	w := &ward{site: &site{follower: newFollower(t)}}
	w.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  persistent_disk: 100\n",
		"variables:\n", "      tls: ((tls))\nvariables:\n- {name: tls, type: certificate, options: {is_ca: true, common_name: db}}\n")
	w.connect()
	for _, id := range []string{"i1", "bystander"} {
		w.Put(id, brokertest.Parameters(`{"size":5}`)).Token()
	}
	w.Must(w.works())
	w.watcher = w.newWatcher()
	return w
}

// newWatcher is another replica's.
func (w *ward) newWatcher() *health.Watcher {
	client, err := director.New(director.Options{URL: w.director.URL(), CACert: w.director.CACert(), Client: w.director.Client(), ClientSecret: w.director.ClientSecret()})
	w.Must(err)
	return pipeline.New(pipeline.Options{Templates: w.Templates, Secrets: w.Secrets, Reader: w.Reader, Director: client, Redactor: w.Broker, Clock: w.World}).Watcher(interval)
}

func (w *ward) watches() { w.T.Helper(); w.Must(w.watcher.Once(w.T.Context())) }

func (w *ward) commits() int {
	return strings.Count(w.Git(brokertest.SecretsRepo, "rev-list", "--all"), "\n")
}

// nextRound returns how many commits that makes.
func (w *ward) nextRound() int {
	w.T.Helper()
	before := w.commits()
	w.Pass(interval)
	w.watches()
	return w.commits() - before
}

func (w *ward) isHealth(id, want string) broker.InstanceDetail {
	w.T.Helper()
	shown, err := w.Broker.Doctor.Show(w.T.Context(), id)
	w.Must(err)
	if got := shown.HealthSummary(); got != want {
		w.T.Fatalf("%s is %q, want %q: %v", id, got, want, shown.Findings)
	}
	return shown
}

// An ailment is what a health check finds of i1. cause returns what the advice says to do by hand, or nil.
type ailment struct {
	kind  assess.Kind
	says  string
	cause func(w *ward) (byHand func())
}

var ailments = map[string]ailment{
	"a process stops": {assess.Unhealthy, "`bosh -d d_i1 restart db/0`", func(w *ward) func() {
		w.Must(w.director.StopProcess("d_i1", "db", true))
		return func() { w.Must(w.director.StopProcess("d_i1", "db", false)) }
	}},
	"an agent falls silent": {assess.Unhealthy, "`bosh -d d_i1 cloud-check`", func(w *ward) func() {
		w.Must(w.director.SilenceAgent("d_i1", "db", true))
		return func() { w.Must(w.director.SilenceAgent("d_i1", "db", false)) }
	}},
	"an upgrade breaks a process": {assess.Unhealthy, "`epoq rollback i1`", func(w *ward) func() {
		w.Edit(brokertest.ModelFile, "      tls:", "      broken: true\n      tls:")
		w.releases("1.1.0")
		w.Must(w.run([]string{"epoq", "upgrade", "i1"}))
		w.Must(w.works())
		w.Must(w.director.StopProcess("d_i1", "db", true))
		return nil
	}},
	"a disk fills": {assess.Disk, "The persistent disk of db/0 is 85% full", func(w *ward) func() {
		w.Must(w.director.FillDisk("d_i1", "db", 85))
		return func() { w.Must(w.director.FillDisk("d_i1", "db", 84)) }
	}},
	"a certificate ages": {assess.Certificate, "The certificate tls ends on", func(w *ward) func() {
		w.Must(w.director.AgeCertificates("d_i1", 29*24*time.Hour))
		return func() {
			old, _ := w.director.Credential("/simulator/d_i1/tls")
			w.director.SetCredential(old.Name, old.Type, old.Value)
		}
	}},
	"the manifest is changed": {assess.Kind(completion.Drift), "--overwrite-drift", func(w *ward) func() {
		w.deploysByHand("disk: 5G", "disk: 6G")
		return nil
	}},
	"the deployment is lost": {assess.Kind(completion.MissingDeployment), "empty disks", func(w *ward) func() {
		w.Must(w.director.Remove("d_i1"))
		return nil
	}},
	"its instances cannot be listed": {assess.Unseen, "does not list its instances", func(w *ward) func() {
		return w.director.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: "GET /deployments/d_i1/instances", Status: http.StatusBadGateway})
	}},
}

func TestAFullDiskIsAWarningWhileTheInstanceServes(t *testing.T) {
	w := newWard(t)
	w.Must(w.director.FillDisk("d_i1", "db", 85))
	w.watches()
	w.isHealth("i1", "healthy (warning: disk)")
}

func TestAnyRemedyForWhatAHealthCheckFindsEndsItsCondition(t *testing.T) {
	t.Parallel()
	for name, a := range ailments {
		t.Run(name, func(t *testing.T) {
			w := newWard(t)
			w.ago(4*interval, w.watches)
			byHand := a.cause(w)
			w.watches()
			commands := w.offered(a.kind)
			w.reads("/ui/", a.says)
			w.isHealth("bystander", "healthy")

			if byHand != nil {
				byHand()
			}
			for _, command := range commands {
				w.Must(w.run(strings.Fields(command)))
			}
			w.Must(w.works())
			w.nextRound()
			finds(w.Replica)
			w.isHealth("i1", "healthy")
		})
	}
}

func TestARoundCommitsOnceUnlessThereIsNews(t *testing.T) {
	w := newWard(t)
	w.isHealth("i1", "not watched")
	w.watches()
	other, look := w.newWatcher(), func() string { return w.Read(w.Secrets, templates.LookPath("d_i1")) }

	w.Must(w.director.FillDisk("d_i1", "db", 16))
	before := look()
	for range 4 {
		if commits := w.nextRound(); commits != 1 || look() != before {
			t.Fatalf("a round with no news made %d commits, and left %s", commits, look())
		}
		tips := w.Tips()
		w.Must(other.Once(t.Context()))
		if w.Tips() != tips {
			t.Fatal("a second replica has committed")
		}
	}
	w.isHealth("i1", "healthy")
	w.Must(w.director.FillDisk("d_i1", "db", 17))
	w.nextRound()
	if got := w.isHealth("i1", "healthy").Health.DiskPercent; *got != 17 {
		t.Errorf("the disk is %d%% full", *got)
	}

	w.Delete("i1").Token()
	w.Must(w.works())
	w.nextRound()
	if w.Has(w.Secrets, templates.LookPath("d_i1")) {
		t.Error("the look at a deleted instance stays")
	}
}

func TestWhatWasNotSeenNeverPassesForSeen(t *testing.T) {
	t.Parallel()
	fail := func(w *ward, match string) func() {
		return w.director.Inject(simulator.Fault{At: simulator.DirectorRequest, Match: match, Status: http.StatusBadGateway})
	}
	t.Run("the director is down", func(t *testing.T) {
		w := newWard(t)
		w.watches()
		lift := fail(w, "")
		w.Pass(interval)
		for range 4 {
			w.FailsWith(w.watcher.Once(t.Context()), "unavailable")
		}
		w.isHealth("i1", "unknown")
		w.Pass(2*interval + time.Second)
		w.Contains(fmt.Sprint(w.isHealth("i1", "unseen").Findings), "The director has not answered since")
		lift()
		w.watches()
		w.isHealth("i1", "healthy")
	})
	t.Run("each round dies half way", func(t *testing.T) {
		w := newWard(t)
		w.watches()
		lift := fail(w, "GET /deployments/d_i1")
		liftProbe := fail(w, "GET /deployments/epoq-probe")
		for range 3 {
			w.Pass(interval + 2*time.Minute)
			w.FailsWith(w.newWatcher().Once(t.Context()), "unavailable")
		}
		w.isHealth("i1", "unseen")
		lift()
		liftProbe()
		w.Pass(2 * time.Minute)
		w.watcher = w.newWatcher()
		w.nextRound()
		w.isHealth("i1", "healthy")
	})
	t.Run("its certificates cannot be listed", func(t *testing.T) {
		w := newWard(t)
		fail(w, "GET /deployments/d_i1/certificate_expiry")
		w.Must(w.director.StopProcess("d_i1", "db", true))
		w.watches()
		w.isHealth("i1", "unhealthy")
		for range 3 {
			w.nextRound()
		}
		w.isHealth("i1", "unhealthy (unseen)")
	})
	t.Run("the director is another", func(t *testing.T) {
		w := newWard(t)
		w.watches()
		w.connect()
		w.watcher = w.newWatcher()
		w.Pass(3 * interval)
		w.watches()
		w.Contains(fmt.Sprint(w.isHealth("i1", "unseen").Findings), "is not the instance's")
	})
	t.Run("the files are garbled", func(t *testing.T) {
		w := newWard(t)
		w.watches()
		w.Write(w.Secrets, templates.LookPath("d_i1"), "{")
		w.isHealth("i1", "unknown")
		w.Write(w.Secrets, w.Reader.RoundPath(record.DefaultDirector), "{}")
		w.isHealth("bystander", "unseen")
		w.watches()
		w.isHealth("i1", "healthy")
	})
	t.Run("the pipeline's clock was ahead", func(t *testing.T) {
		w := newWard(t)
		w.ago(-24*time.Hour, w.watches)
		w.isHealth("i1", "unseen")
		w.watches()
		w.isHealth("i1", "healthy")
	})
}

func TestADeployIsNotUnhealthyAndEndsWhatWasSeen(t *testing.T) {
	w := newWard(t)
	w.Must(w.director.StopProcess("d_i1", "db", true))
	w.watches()
	w.isHealth("i1", "unhealthy")
	w.resizeTo(6)
	w.isHealth("i1", "unknown")
	w.Must(w.works())
	w.isHealth("i1", "unknown")
	w.watches() // with no round due
	w.isHealth("i1", "healthy")
}

func TestAnInstanceThatCOABMadeIsWatched(t *testing.T) {
	w := newWard(t)
	const vars = "deployment_name: d_old\ninstance_id: old\nservice_id: db-service\nplan_id: small\n"
	manifest := "name: d_old\ninstance_groups: [{name: db, instances: 1}, {name: smoke, instances: 1, lifecycle: errand}]\n" +
		"coab_completion_marker:\n  " + strings.ReplaceAll(vars, "\n", "\n  ")
	w.Write(w.Templates, w.Paths("old").Vars, vars)
	w.Write(w.Secrets, w.Paths("old").Enable, "---\n")
	w.Write(w.Secrets, w.Paths("old").Manifest, manifest)
	w.Must(w.director.SetManifest("d_old", manifest))
	w.watches()
	w.isHealth("old", "healthy")
}

func TestAChildShowsItsParentsHealth(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.WithChildren("parent: {services: [db]}\nnested_broker: {service_id: queue}")
	n.Ready("i1")
	n.Await("child", n.PutChild("child", "i1").Token(), completion.Succeeded)
	w := &ward{site: &site{follower: follower{n.Replica}, director: n.Director}}
	w.watcher = w.newWatcher()
	w.Must(w.director.StopProcess("d_i1", "db", true))
	w.watches()
	if shown := w.isHealth("child", "unhealthy"); !shown.Health.OfParent || len(shown.Findings) > 0 {
		t.Errorf("the child has %+v, and findings of its own: %v", shown.Health, shown.Findings)
	}
}

func TestANameThatGitLacksIsKeptOnlyIfItHoldsNoSecret(t *testing.T) {
	w := newWard(t)
	firstGroup := regexp.MustCompile(`instance_groups:\n( *)`)
	w.Must(w.director.SetManifest("d_i1", firstGroup.ReplaceAllString(w.director.Manifest("d_i1"), "${0}- {name: hunter2, instances: 1}\n${1}")))
	w.Must(w.director.StopProcess("d_i1", "", true))
	w.watches() // with no CredHub to search
	w.Contains(fmt.Sprint(w.isHealth("i1", "unhealthy (drift)").Findings), "Not running on a machine: a process.")
	w.Lacks(w.Objects(), "hunter2")
}

func TestARolloutGoesByHealthChecks(t *testing.T) {
	w := newWard(t)
	w.Put("sick").Token()
	w.Must(w.works())
	w.Must(w.director.StopProcess("d_sick", "db", true))
	w.watches()
	advances := func() broker.RolloutStatus {
		w.Must(w.Rollouts().Advance(t.Context(), "db"))
		w.Must(w.works())
		w.Must(w.Rollouts().Advance(t.Context(), "db"))
		all, err := w.Broker.Rollouts.List(t.Context())
		w.Must(err)
		return all[0]
	}
	w.Edit(brokertest.ModelFile, "      tls:", "      broken: true\n      tls:")
	w.releases("1.1.0")
	request := broker.RolloutRequest{Service: "db", Policy: record.RolloutPolicy{Canaries: 1, MaxInFlight: 1, Soak: record.Duration(time.Minute)}}
	plan, err := w.Broker.Rollouts.Start(t.Context(), request)
	w.Must(err)
	w.Contains(fmt.Sprint(plan.LeftBehind), "sick", "it is unhealthy")
	advances()
	w.watches()
	w.isHealth("bystander", "healthy")

	w.Must(w.director.StopProcess("d_bystander", "db", true))
	w.Pass(time.Minute)
	w.Contains(advances().Reason, "has yet to find the canary bystander healthy")
	w.watches()
	status := advances()
	w.Contains(status.Reason+status.Advice, "the canary bystander failed", "`epoq rollback bystander`", "do not resume")
	w.Lacks(status.Advice, "--skip-failed")
	if !slices.Equal(status.RefusedVersions, []string{"1.1.0"}) || !status.HealthChecked {
		t.Errorf("%+v", status)
	}

	w.Pass(time.Second)
	plan, err = w.Broker.Rollouts.Start(t.Context(), request)
	w.Must(err)
	advances()
	w.watches()
	if status := advances(); status.State != record.RolloutStopped || w.Record("i1").Desired.Version != "1.0.0" {
		t.Fatalf("started again at the same version: %+v", status)
	}
	w.Contains(fmt.Sprint(plan.Warnings), "the canary bystander")

	resumes := func() broker.RolloutStatus {
		w.Pass(time.Second)
		w.Must(w.run(strings.Fields("epoq rollout resume --service db")))
		advances()
		w.watches()
		return advances()
	}
	if status := resumes(); status.State != record.RolloutStopped || w.Record("i1").Desired.Version != "1.0.0" {
		t.Fatalf("with the canary as it was: %+v", status)
	}
	w.Must(w.director.StopProcess("d_bystander", "db", false))
	w.Contains(resumes().Reason, "soaking")
	w.Pass(time.Minute)
	w.watches()
	if status := advances(); status.Counts != (broker.RolloutCounts{Total: 3, Done: 2, LeftBehind: 1}) {
		t.Fatalf("%+v", status)
	}
}
