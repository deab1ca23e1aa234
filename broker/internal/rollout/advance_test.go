package rollout_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

const rolloutFile = ".epoq/rollouts/db.json"

var oneAtATime = record.RolloutPolicy{Canaries: 1, MaxInFlight: 1}

// fleetOf makes instances that are deployed.
func fleetOf(r *brokertest.Replica, ids ...string) {
	r.T.Helper()
	for _, id := range ids {
		r.Put(id).Token()
		r.Deploy(id)
	}
}

func startRollout(r *brokertest.Replica, req broker.RolloutRequest) broker.RolloutPlan {
	r.T.Helper()
	req.Service = "db"
	plan, err := r.Broker.Rollouts.Start(r.T.Context(), req)
	r.Must(err)
	return plan
}

func rolloutNow(r *brokertest.Replica) broker.RolloutStatus {
	r.T.Helper()
	all, err := r.Broker.Rollouts.List(r.T.Context())
	r.Must(err)
	if len(all) == 0 {
		return broker.RolloutStatus{}
	}
	return all[0]
}

// advances does what the loop would, once, and checks who is then in flight.
func advances(r *brokertest.Replica, want ...string) {
	r.T.Helper()
	r.Must(r.Rollouts().Advance(r.T.Context(), "db"))
	inFlight(r, want...)
}

func inFlight(r *brokertest.Replica, want ...string) {
	r.T.Helper()
	var got []string
	for _, step := range rolloutNow(r).InFlight {
		got = append(got, step.InstanceID)
	}
	if !slices.Equal(got, want) {
		r.T.Fatalf("in flight: %q, want %q: %+v", got, want, rolloutNow(r))
	}
}

func TestTwoReplicasShareOneRolloutAndItsLimits(t *testing.T) {
	w := brokertest.NewWorld(t)
	operator := w.Idle()
	ids := []string{"a", "b", "c", "d", "e"}
	fleetOf(operator, ids...)
	w.Release("1.1.0", "1.20")
	startRollout(operator, broker.RolloutRequest{Policy: record.RolloutPolicy{Canaries: 1, MaxInFlight: 2}})
	w.Edit(brokertest.ModelFile, `"1.20"`, `"1.30"`)
	w.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.2.0")

	var pushes atomic.Int64
	w.Fault(func(rw http.ResponseWriter, r *http.Request, git http.Handler) {
		if strings.Contains(r.URL.Path, brokertest.PushesTo(brokertest.TemplatesRepo)) && pushes.Add(1)%3 == 0 {
			brokertest.LoseReply(r, git)
		}
		git.ServeHTTP(rw, r)
	})
	replicas := []*brokertest.Replica{w.Replica(), w.Replica()}
	// The limits are judged by the instances' own files, and not by the rollout's record.
	for deployed := []string{}; len(deployed) < len(ids); {
		var pending []string
		limit := min(len(deployed)+1, 2, len(ids)-len(deployed))
		w.Eventually("the free slots are taken", func() bool {
			replicas[0].Sync()
			replicas[1].Sync()
			pending = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
				rec, _ := w.Reader.Record(replicas[1].Fleet.Stores.Templates.Snapshot(), id)
				return slices.Contains(deployed, id) || rec.Desired.Version == "1.0.0"
			})
			return len(pending) >= limit
		})
		w.Must(operator.Rollouts().Advance(t.Context(), "db"))
		if started := w.Commits(brokertest.TemplatesRepo, "update instance"); started != len(deployed)+limit {
			t.Fatalf("%d upgrades have started with %d deployed", started, len(deployed))
		}
		w.Contains(w.Manifest(pending[0]), `"1.20"`)
		w.Deploy(pending[0])
		deployed = append(deployed, pending[0])
	}
	w.Eventually("the end is on record", func() bool {
		replicas[0].Sync()
		return strings.Contains(w.Read(w.Templates, rolloutFile), `"finished"`)
	})
	if got := rolloutNow(operator); got.Counts != (broker.RolloutCounts{Total: 5, Done: 5}) || got.Version != "1.1.0" {
		t.Fatalf("%+v", got)
	}
	if n := w.Commits(brokertest.TemplatesRepo, "finish rollout"); n != 1 {
		t.Fatalf("the rollout finished %d times", n)
	}
}

func TestARolloutStepIsTheUpgradeThatAPatchMakes(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	for _, id := range []string{"rolled", "waiting", "xpatched"} {
		r.Ready(id, brokertest.Parameters(`{"size":7}`))
	}
	w.Release("1.1.0", "1.20")
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
	advances(r, "rolled")
	before := w.Tips()
	advances(r, "rolled")
	if w.Tips() != before {
		t.Fatal("a rollout that only waits made a commit")
	}

	r.Patch("rolled", brokertest.Parameters(`{"size":8}`)).Is(http.StatusUnprocessableEntity, "ConcurrencyError")
	r.Finish("xpatched", r.Patch("xpatched", brokertest.KnownAs("small", "1.0.0"), brokertest.Version("1.1.0")))
	normal := func(id string) string {
		return regexp.MustCompile(id+`|2\.\d{10}`).ReplaceAllString(w.Vars(id)+w.Manifest(id), "")
	}
	if normal("rolled") != normal("xpatched") {
		t.Fatalf("a rollout wrote\n%s\nand a PATCH\n%s", normal("rolled"), normal("xpatched"))
	}
	w.Contains(w.Vars("rolled"), "previous_values:", `version: "1.0.0"`)

	r.Patch("waiting", brokertest.Parameters(`{"size":9}`)).Token()
	w.Deploy("rolled")
	advances(r)
	w.Contains(rolloutNow(r).Reason, "busy")
	w.Deploy("waiting")
	advances(r, "waiting")
	w.Contains(w.Desired("waiting"), "size: 9", `version: "1.1.0"`)
	w.Deploy("waiting")
	advances(r)
	if got := rolloutNow(r); got.State != record.RolloutFinished || got.Counts.Done != 3 {
		t.Fatalf("%+v", got)
	}

	// Cloud Foundry was not told, and still offers the upgrade.
	vars := w.Vars("rolled")
	r.Patch("rolled", brokertest.KnownAs("small", "1.0.0"), brokertest.Version("1.1.0"), brokertest.Named("orders")).Is(http.StatusOK)
	if w.Vars("rolled") != vars {
		t.Fatal("the upgrade was deployed again")
	}
}

func TestTenantsSetWindowsWhereTheServiceAllows(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	window := func(text string) string { return brokertest.Parameters(`{"maintenanceWindow":` + text + `}`) }
	opens := time.Now().UTC().Add(3 * time.Hour).Truncate(time.Hour)
	own := window(fmt.Sprintf(`{"cron":"0 %d * * *","length":"1h"}`, opens.Hour()))
	r.Put("a", own).Is(http.StatusBadRequest, "cannot be set for this service")
	w.Set("maintenance_windows: true")
	r.Put("a", window(`"nights"`)).Is(http.StatusBadRequest, "must have the keys cron and length")
	r.Put("a", window(`{"cron":"CRON_TZ=Mars 0 2 * * *","length":"1h"}`)).Is(http.StatusBadRequest, "maintenanceWindow.cron has an unknown time zone")
	r.Ready("a", own)
	r.Ready("b", own)
	r.Patch("a", window(`{"length":"1s"}`)).Is(http.StatusBadRequest, "maintenanceWindow.length")
	r.Patch("a", window(`{"cron":null}`)).Is(http.StatusBadRequest, "must have the keys")

	w.Release("1.1.0", "1.20")
	if plan := startRollout(r, broker.RolloutRequest{Policy: oneAtATime}); !plan.Moves[0].NotBefore.Equal(opens) {
		t.Fatalf("%+v", plan.Moves)
	}
	advances(r)
	w.Pass(time.Until(opens) + time.Minute)
	advances(r, "a")
	w.Deploy("a")
	w.Pass(time.Hour)
	advances(r)
	_, err := r.Broker.Rollouts.Resume(t.Context(), "db", broker.RolloutResumption{IgnoreTenantWindows: true})
	w.Must(err)
	advances(r, "b")
}

func TestARolloutWaitsForARunAndLeavesHostedChildrenAlone(t *testing.T) {
	n := brokertest.NewNesting(t, simulator.Options{}, "")
	n.Set(brokertest.ErrandExtensions)
	n.WithChildren("parent: {services: [db]}\nnested_broker: {service_id: queue}")
	n.Put("parent").Token()
	token := n.PutChild("child", "parent").Token()
	n.Deploy("parent")
	n.Await("child", token, completion.Succeeded)
	n.RefusesRollback("child", "no deployment of its own")
	_, err := n.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "child", Policy: oneAtATime, Redeploy: true})
	n.FailsWith(err, "no deployments of their own")

	n.BackupID("parent")
	n.Release("2.0.0", "2.10")
	startRollout(n.Replica, broker.RolloutRequest{Policy: oneAtATime})
	advances(n.Replica)
	n.ReportRun("parent", completion.Succeeded)
	advances(n.Replica, "parent")
}

func TestARolloutOfAdoptedInstancesOutlastsABrokenServiceFile(t *testing.T) {
	w := brokertest.NewWorld(t)
	const vars = "deployment_name: d_old\ninstance_id: old\nservice_id: db-service\nplan_id: small\nparameters: {size: 4}\n"
	w.Write(w.Templates, w.Paths("old").Vars, vars)
	w.Write(w.Secrets, w.Paths("old").Enable, "---\n")
	w.Write(w.Secrets, w.Paths("old").Manifest, "name: d_old\ncoab_completion_marker:\n  "+strings.ReplaceAll(vars, "\n", "\n  "))
	r := w.Idle()
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})

	w.Edit(brokertest.ServiceFile, "alias: d", "alias: [d")
	restarted := w.Idle()
	advances(restarted)
	w.Contains(fmt.Sprint(rolloutNow(restarted)), "running", "service file is broken")
	w.Edit(brokertest.ServiceFile, "alias: [d", "alias: d")
	advances(restarted, "old")
	w.Contains(w.Desired("old"), "size: 4", `version: "1.0.0"`)
}

func TestLinkedInstancesAreRefreshedAndConverted(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Set("layout: linked")
	r := w.Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	fleetOf(r, "a")
	w.Release("1.1.0", "1.20")
	plan := startRollout(r, broker.RolloutRequest{Policy: oneAtATime, DryRun: true})
	w.Contains(fmt.Sprint(plan.Warnings), "need `layout: pinned`", "COA picks stemcell")

	w.Write(w.Templates, "coab-depls/db/template/tags-operators.yml", "- {type: replace, path: '/tags?', value: {team: data}}\n")
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime, Redeploy: true})
	w.Lacks(w.Manifest("a"), "team: data")
	advances(r, "a")
	w.Contains(w.Manifest("a")+w.Desired("a"), "team: data", `version: "1.0.0"`)
	w.Deploy("a")

	w.Edit(brokertest.ServiceFile, "layout: linked", "layout: pinned")
	w.Contains(fmt.Sprint(startRollout(r, broker.RolloutRequest{Policy: oneAtATime}).Warnings), "still linked")
	advances(r, "a")
	if desired := w.Record("a").Desired; desired.Frozen != "db/1.1.0" || desired.Linked != "" {
		t.Fatalf("%+v", desired)
	}
	w.Deploy("a")
	r.Poll("a", "", completion.Succeeded)
	_, err := r.Broker.Instances.Rollback(t.Context(), "a", broker.RepairOptions{})
	w.FailsWith(err, "needs `layout: pinned`")
}

func TestOneTenantsWindowKeepsNoVersionFromTheOthers(t *testing.T) {
	r := brokertest.NewWorld(t).Replica()
	r.Set("maintenance_windows: true")
	rare := time.Now().UTC().AddDate(0, 0, 40)
	r.Ready("rare", brokertest.Parameters(fmt.Sprintf(`{"maintenanceWindow":{"cron":"0 0 %d %d *","length":"1m"}}`, rare.Day(), rare.Month())))
	r.Ready("other")
	r.Set("auto_upgrade: true")
	for _, step := range [][2]string{{"1.0.0", "1.1.0"}, {"1.1.0", "1.2.0"}} {
		r.Edit(brokertest.ServiceFile, "version: "+step[0], "version: "+step[1])
		r.Eventually("the other has version "+step[1], func() bool {
			r.Sync()
			return r.Record("other").Desired.Version == step[1]
		})
		r.Deploy("other")
	}
	r.Contains(r.Desired("rare"), `version: "1.0.0"`)
}

func TestAnUnreadableInstanceThatIsBeingDeployedTakesAPlace(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	fleetOf(r, "a", "b")
	r.Patch("a", brokertest.Named("busy")).Token() // which can no longer be told from an earlier rollout's step
	r.Report("a", completion.InProgress, "")
	fix := r.Garble("a")
	r.Release("1.1.0", "1.20")
	startRollout(r, broker.RolloutRequest{Policy: record.RolloutPolicy{MaxInFlight: 1}})
	advances(r)
	fix()
	advances(r, "b")
}

func TestAStepWithNoResultKeepsItsPlaceInTheNextRollout(t *testing.T) {
	for name, free := range map[string]func(r *brokertest.Replica){
		"until a result comes": func(r *brokertest.Replica) { r.Deploy("a") },
		"until a delete has followed, which a restore has taken": func(r *brokertest.Replica) {
			left := r.Record("a").Last().Epoq
			note, err := (&record.Loss{InstanceID: "a", Service: "db", Kind: record.Delete, Epoq: completion.Next(r.Now(), left), Left: left}).Encode()
			r.Must(err)
			r.Write(r.Templates, templates.LossPath("a"), string(note))
			r.Remove(r.Secrets, r.Paths("a").Enable)
		},
		"until an operator resumes": func(r *brokertest.Replica) {
			_, err := r.Broker.Rollouts.Resume(r.T.Context(), "db", broker.RolloutResumption{})
			r.Must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := brokertest.NewWorld(t).Idle()
			fleetOf(r, "a", "b")
			r.Release("1.1.0", "1.20")
			startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
			advances(r, "a")
			r.Pass(40 * time.Minute)
			advances(r)
			r.Patch("a", brokertest.Named("renamed"), brokertest.Parameters(`{"size":2}`)).Token() // which waits behind it

			startRollout(r, broker.RolloutRequest{Policy: oneAtATime, Scope: record.RolloutScope{Instances: &record.InstanceChoice{Only: []string{"b"}}}})
			advances(r)
			r.Contains(rolloutNow(r).Reason, "the deploy of a has no result")
			free(r)
			advances(r, "b")
		})
	}
}

func TestAnUnreadableInstanceIsLeftBehindAndNamed(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	fleetOf(r, "a", "b", "c")
	r.Release("1.1.0", "1.20")
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
	advances(r, "a")
	fix := r.Garble("b")
	r.Garble("c")
	fix() // so it waits again
	r.Deploy("a")
	advances(r, "b")
	r.Deploy("b")
	advances(r)
	status := rolloutNow(r)
	if want := (broker.RolloutCounts{Total: 3, Done: 2, LeftBehind: 1}); status.Counts != want || status.LeftBehind[0].InstanceID != "c" {
		t.Fatalf("%+v", status)
	}
}
