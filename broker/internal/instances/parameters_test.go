package instances_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
)

const templateDir = "coab-depls/db/template/"

func TestWhatReadsAParameter(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Write(w.Templates, templateDir+"tuning-operators_large.yml", "# ((parameters.comment))\n- {type: replace, path: '/tags?', value: {pg: ((parameters.pgVersion))}}\n")
	w.Write(w.Templates, templateDir+"marker-operators.yml", "- {type: replace, path: '/coab_completion_marker?', value: {epoq: ((epoq)), parameters: ((parameters))}}\n")
	w.Write(w.Templates, "overrides/own/team-operators.yml", "- {type: replace, path: '/tags?', value: {team: ((parameters.team))}}\n")
	r := w.Idle()

	r.Put("a", brokertest.Parameters(`{"sise":2}`)).Is(http.StatusBadRequest, "parameters.sise is not known (did you mean size?)")
	r.Put("a", brokertest.Parameters(`{"pgVersion":16}`)).Is(http.StatusBadRequest, "parameters.pgVersion is not known")
	r.Put("a", brokertest.Plan("large"), brokertest.Parameters(`{"pgVersion":16,"comment":1}`)).Is(http.StatusBadRequest, "parameters.comment is not known")
	r.Ready("a", brokertest.Plan("large"), brokertest.Parameters(`{"pgVersion":16}`))
	r.Patch("a", brokertest.Parameters(`{"pgVersion":15}`)).Is(http.StatusBadRequest, "can only be increased")
	r.Patch("a", brokertest.Parameters(`{"team":"x"}`)).Is(http.StatusBadRequest, "parameters.team is not known")
	r.Put("own", brokertest.Parameters(`{"team":"x"}`)).Token()
	r.Bind("a", "b", brokertest.Parameters(`{"rol":"reader"}`)).Is(http.StatusBadRequest, "did you mean role?")
	r.Bind("a", "b", brokertest.Parameters(`{"role":"reader"}`)).Is(http.StatusCreated)
	w.Idle(func(o *broker.Options) { o.Deployer = broker.COA }).Put("c", brokertest.Parameters(`{"sise":2}`)).Token()

	review, err := broker.Check(w.Tip(w.Templates), w.Reader, broker.Builtin)
	w.Must(err)
	w.Contains(fmt.Sprint(review.Notes), "only be increased: pgVersion;", "nothing reads: small, medium, large, fixed")
}

func TestARenameWaitsForTheNextDeploy(t *testing.T) {
	w := brokertest.NewWorld(t)
	r := w.Idle(func(o *broker.Options) { o.Deployer = broker.Builtin })
	r.Ready("a")
	w.Write(w.Templates, "overrides/a/name-operators.yml", "- {type: replace, path: '/tags?', value: {name: ((context.name))}}\n")
	before := w.Vars("a")

	r.Patch("a", brokertest.Named("carts")).Is(http.StatusOK)
	if rec := w.Record("a"); w.Vars("a") != before || rec.History.Succeeded().Name != "carts" || len(rec.Operations) != 1 {
		t.Fatalf("the rename was deployed, or is not on record: %+v", rec)
	}
	r.Finish("a", r.Patch("a", brokertest.Parameters(`{"size":2}`)))
	w.Contains(w.Manifest("a"), "tags:\n  name: carts")
	r.Patch("a", brokertest.Named("stock")).Token() // the override is deployed, and uses the name
}
