package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

const cacheFile = "services/cache.yml"

// twoServices has the instances d1 and d2 of db and c1 and c2 of cache, and a new version of both.
func twoServices(t *testing.T) *brokertest.Replica {
	r := brokertest.NewWorld(t).Idle()
	r.Write(r.Templates, cacheFile, `{model: db, alias: c, maintenance_info: {version: 1.0.0},
  catalog: {id: cache, name: cache, description: c, bindable: false, plans: [{id: tiny, name: tiny, description: t,
  schemas: {service_instance: {create: {parameters: {properties: {size: {default: 1}}}}}}}]}}`)
	for _, id := range []string{"c1", "c2"} {
		r.Put(id, `"service_id":"cache"`, brokertest.Plan("tiny")).Token()
		deploy(r, id)
	}
	fleetOf(r, "d1", "d2")
	r.Release("1.1.0", "1.20")
	r.Edit(cacheFile, "1.0.0", "2.0.0")
	return r
}

func deploy(r *brokertest.Replica, id string) {
	r.Write(r.Secrets, r.Reader.Paths(r.Record(id).Deployment).Manifest, r.Manifest(id))
}

// allAdvance advances both rollouts as far as they go, and checks who is then in flight.
func allAdvance(r *brokertest.Replica, want ...string) {
	r.T.Helper()
	for _, name := range []string{"db", "cache", "db", "cache"} {
		r.Must(r.Rollouts().Advance(r.T.Context(), name))
	}
	all, err := r.Broker.Rollouts.List(r.T.Context())
	r.Must(err)
	var got []string
	for _, status := range all {
		for _, step := range status.InFlight {
			got = append(got, step.InstanceID)
		}
	}
	if !slices.Equal(got, want) {
		r.T.Fatalf("in flight: %q, want %q: %+v", got, want, all)
	}
}

func TestServicesThatStartTogetherShareThePlacesInFlight(t *testing.T) {
	r := twoServices(t)
	_, err := r.Broker.Rollouts.StartTogether(t.Context(), broker.RolloutServices{All: true}, broker.RolloutRequest{Policy: record.RolloutPolicy{MaxInFlight: 1, MaxFailures: 1}})
	r.Must(err)
	if n := r.Commits(brokertest.TemplatesRepo, "Start the rollouts of cache, db"); n != 1 {
		t.Fatalf("%d commits", n)
	}
	allAdvance(r, "d1")
	r.Deploy("d1")
	allAdvance(r, "d2")

	// The rollout of db finishes with a step that has timed out, and still runs.
	r.Report("d2", completion.InProgress, "updating")
	r.Pass(40 * time.Minute)
	allAdvance(r)
	r.Deploy("d2")
	r.Report("d2", completion.Succeeded, "")

	good := r.Read(r.Templates, rolloutFile)
	r.Write(r.Templates, rolloutFile, "{")
	r.Must(r.Rollouts().Advance(t.Context(), "cache"))
	if got := r.Record("c1").Desired.Version; got != "1.0.0" {
		t.Fatalf("c1 has %s, though nobody knows how many places db has", got)
	}
	r.Write(r.Templates, rolloutFile, good)
	allAdvance(r, "c1")
}

func TestChosenAndExcludedInstances(t *testing.T) {
	r := twoServices(t)
	try := func(services broker.RolloutServices, plan string, only, exclude string) (string, error) {
		scope := record.RolloutScope{PlanID: plan, Instances: &record.InstanceChoice{Only: strings.Fields(only), Exclude: strings.Fields(exclude)}}
		plans, err := r.Broker.Rollouts.StartTogether(t.Context(), services, broker.RolloutRequest{Scope: scope, Policy: oneAtATime, DryRun: true})
		var ids []string
		for _, plan := range plans {
			for _, move := range plan.Moves {
				ids = append(ids, move.InstanceID)
			}
		}
		return fmt.Sprint(ids, err), err
	}
	all, db := broker.RolloutServices{All: true}, broker.RolloutServices{Names: []string{"db"}}
	for _, c := range []struct {
		services                  broker.RolloutServices
		plan, only, exclude, want string
	}{
		{all, "", "", "", "[c1 c2 d1 d2] <nil>"},
		{all, "", "", "c1 d2 d2", "[c2 d1] <nil>"},
		{all, "tiny", "", "", "[c1 c2] <nil>"},
		{all, "", "d2", "c1", "[d2] <nil>"},
		{broker.RolloutServices{}, "", "d2 c1", "", "[c1 d2] <nil>"},
		{broker.RolloutServices{Names: []string{"db", "cache", "db"}}, "", "", "", "[c1 c2 d1 d2] <nil>"},
		{db, "", "", "c1", "[d1 d2] <nil>"},
		{db, "", "", "d", `has the id "d"`},
		{db, "", "d1 c1", "", "c1 is of cache"},
		{db, "", "d1", "d1", "both chosen and excluded"},
		{db, "large", "d1", "", "d1 does not have the given plan"},
		{all, "huge", "", "", `db has no plan "huge"`},
		{all, "large", "", "", "no instance of db has the given plan"},
		{broker.RolloutServices{Names: []string{"db", "cahce"}}, "", "", "", `[] no service file named "cahce"`},
	} {
		got, _ := try(c.services, c.plan, c.only, c.exclude)
		r.Contains(got, c.want)
	}

	_, err := r.Broker.Rollouts.StartTogether(t.Context(), all, broker.RolloutRequest{Policy: oneAtATime, Scope: record.RolloutScope{Instances: &record.InstanceChoice{Only: []string{"d2"}}}})
	r.Must(err)
	r.Garble("d1")
	advances(r, "d2")
	r.Deploy("d2")
	advances(r)
	if got := rolloutNow(r); got.State != record.RolloutFinished || got.Counts != (broker.RolloutCounts{Total: 1, Done: 1}) {
		t.Fatalf("%+v", got)
	}
}

func TestAllServicesMeansNoneThatIsUnknown(t *testing.T) {
	r := twoServices(t)
	start := func() error {
		_, err := r.Broker.Rollouts.StartTogether(t.Context(), broker.RolloutServices{All: true}, broker.RolloutRequest{Policy: oneAtATime})
		return err
	}
	r.Write(r.Templates, "services/broken.yml", "model: [")
	r.FailsWith(start(), "not every service can be read", "broken.yml")
	r.Remove(r.Templates, "services/broken.yml")

	hold(r, "c1", time.Hour)
	hold(r, "c2", time.Hour)
	r.FailsWith(start(), "no instance of cache can move", "held")
	allAdvance(r, "d1")

	r.Pass(2 * time.Hour)
	r.Deploy("d1")
	before := r.Tips()
	r.FailsWith(start(), "nothing was started", "one at a time")
	if r.Tips() != before {
		t.Fatal("a part was started")
	}
}

func TestOnlyARecreateCountsAsOne(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "a", "b")
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime, Recreate: true})
	advances(r, "a")
	r.Finish("b", r.Patch("b", brokertest.Named("other")))
	fleetOf(r, "new")
	w.FailDeploy("a")
	advances(r)
	repair, err := r.Broker.Instances.Redeploy(t.Context(), "a", broker.RepairOptions{})
	w.Must(err)
	if !repair.Recreate {
		t.Fatal("the second try does not recreate")
	}
	w.Deploy("a")
	for n := range 10 { // as many as a record remembers
		r.Finish("a", r.Patch("a", brokertest.Named(fmt.Sprint("name-", n))))
	}
	_, err = r.Broker.Rollouts.Resume(t.Context(), "db", broker.RolloutResumption{})
	w.Must(err)
	advances(r, "b")
	w.Deploy("b")
	advances(r)
	if got := rolloutNow(r); got.State != record.RolloutFinished || got.Counts.Done != 2 {
		t.Fatalf("%+v", got)
	}

	coa := w.Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	_, err = coa.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: oneAtATime, Recreate: true})
	w.FailsWith(err, "COA")
}

func TestARecreateOfAllNamesTheMachinesThatItCannotReach(t *testing.T) {
	r := twoServices(t)
	r.Set("retain_deleted: 72h")
	r.Delete("d2").Token()
	_, err := r.Broker.Doctor.Repair(t.Context())
	r.Must(err)
	r.Remove(r.Templates, cacheFile)
	r.Pass(time.Minute)
	_, err = r.Broker.Rollouts.StartTogether(t.Context(), broker.RolloutServices{All: true}, broker.RolloutRequest{Policy: oneAtATime, Recreate: true})
	r.FailsWith(err, "no instance of cache", "c1", "service file")
	advances(r, "d1")
	r.Deploy("d1")
	advances(r)
	r.Contains(fmt.Sprint(rolloutNow(r).LeftBehind), "d2", "retained")
}

func TestAServiceThatLacksTheCanaryOrganizationIsNamed(t *testing.T) {
	r := twoServices(t)
	policy := oneAtATime
	policy.Canaries, policy.CanaryOrganization = 1, "staging"
	_, err := r.Broker.Rollouts.StartTogether(t.Context(), broker.RolloutServices{All: true}, broker.RolloutRequest{Policy: policy})
	r.FailsWith(err, "no instance of cache", "staging")
}
