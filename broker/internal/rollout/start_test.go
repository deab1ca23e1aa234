package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

func TestADryRunGroupsDifferencesAndNamesWhatCannotMove(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Declare("zone")
	r := w.Idle()
	r.Ready("a", brokertest.Parameters(`{"zone":"z1"}`))
	r.Ready("b", brokertest.Parameters(`{"zone":"z1","size":2}`))
	r.Ready("large", brokertest.Plan("large"), brokertest.Parameters(`{"zone":"z1"}`))
	r.Ready("too-big", brokertest.Parameters(`{"zone":"z1","size":77}`))
	r.Ready("zoneless")
	w.Release("1.1.0", "1.20")
	w.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  azs: [((parameters.zone))]\n")
	w.Edit("coab-depls/db/template/db-vars_large.yml", "3", "5")
	w.Edit(brokertest.ServiceFile, "maximum: 100", "maximum: 50")

	before := w.Tips()
	plan := startRollout(r, broker.RolloutRequest{Policy: oneAtATime, DryRun: true})
	if w.Tips() != before {
		t.Fatal("a dry run wrote to git")
	}
	var order []string
	for _, move := range plan.Moves {
		order = append(order, fmt.Sprint(move.InstanceID, " ", move.Canary, " ", move.Difference))
	}
	w.Contains(strings.Join(order, ", "), "a true 1, b false 1, large false 2")
	want := []string{"+ /instance_groups/name=db/azs/-: z1", `- /stemcells/alias=default/version: "1.10"`, `+ /stemcells/alias=default/version: "1.20"`}
	if !slices.Equal(plan.Differences[0], want) {
		t.Fatalf("%q", plan.Differences[0])
	}
	w.Contains(strings.Join(plan.Differences[1], "\n"), "+ /instance_groups/name=db/instances: 5")
	left := fmt.Sprint(plan.LeftBehind)
	w.Contains(left, "too-big", "refuses parameters.size", "zoneless", "parameters.zone")
	w.Lacks(left, "77")

	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})
	if got := rolloutNow(r).Counts; got != (broker.RolloutCounts{Total: 5, Waiting: 3, LeftBehind: 2}) {
		t.Fatalf("%+v", got)
	}
	_, err := r.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: oneAtATime})
	w.FailsWith(err, "one at a time")
}

func TestABrokenModelStartsNoRolloutAndIsNotFrozen(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle()
	fleetOf(r, "a")
	w.Release("1.1.0", "1.20")
	const ops = "coab-depls/db/template/bad-operators.yml"
	w.Write(w.Templates, ops, "- {type: remove, path: /nowhere}\n")
	before := w.Tips()
	_, err := r.Broker.Rollouts.Start(t.Context(), broker.RolloutRequest{Service: "db", Policy: oneAtATime})
	w.FailsWith(err, "no instance of db can move", "bad-operators.yml")
	if w.Tips() != before {
		t.Fatal("it wrote to git")
	}
	w.Remove(w.Templates, ops)
	startRollout(r, broker.RolloutRequest{Policy: oneAtATime})

	// The live model must never stand in for a frozen one that is lost.
	w.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.2.0")
	w.Remove(w.Templates, ".epoq/models/db/1.1.0")
	advances(r)
	w.Contains(fmt.Sprint(rolloutNow(r)), "stopped", "frozen model", "is missing")
}

func TestADryRunShowsEachInstancesOwnValuesWhereTheyChange(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Declare("zone")
	r := w.Idle()
	for _, zone := range []string{"z1", "z2"} {
		r.Ready("long-id-in-"+zone, brokertest.Parameters(`{"zone":"`+zone+`"}`))
	}
	dryRun := func() [][]string {
		return startRollout(r, broker.RolloutRequest{Policy: oneAtATime, DryRun: true}).Differences
	}
	w.Release("1.1.0", "1.20")
	want := []string{`- /stemcells/alias=default/version: "1.10"`, `+ /stemcells/alias=default/version: "1.20"`}
	if got := dryRun(); len(got) != 1 || !slices.Equal(got[0], want) {
		t.Fatalf("%q", got)
	}
	w.Edit(brokertest.ModelFile, "  stemcell: default\n", "  stemcell: default\n  azs: [((parameters.zone))]\n")
	w.Contains(fmt.Sprint(dryRun()), "azs/-: z1", "azs/-: z2")
}
