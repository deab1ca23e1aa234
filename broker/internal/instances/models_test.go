package instances_test

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
)

const (
	template   = "coab-depls/db/template/"
	frozenJSON = ".epoq/models/db/1.0.0/frozen.json"
	mediumPlan = "  - {id: medium, name: medium, description: Medium, schemas: *schemas}\n"
)

func appends(word string) string {
	return "- {type: replace, path: '/order?/-', value: " + word + "}\n"
}

func TestAModelOfUpstreamFiles(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ModelFile, "name: ((deployment_name))", "name: upstream\ntags: {dns: ((dns_name)), host: ((host)), tls: ((tls)), more: ((more))}")
	r.Write(r.Templates, template+"upstream/db.yaml", r.Read(r.Templates, brokertest.ModelFile))
	r.Remove(r.Templates, brokertest.ModelFile)
	for file, word := range map[string]string{
		"upstream/z.yml": "first", "a.yml": "second", "ha-operators.yml": "own", "00-operators.yml": "conventional", "upstream/z_medium.yml": "variant",
	} {
		r.Write(r.Templates, template+file, "\uFEFF"+appends(word)+"\r\n")
	}
	r.Set(`manifest: ./upstream/db.yaml
ops: [upstream/z.yml, a.yml]
x-more: &more {text: "a\nb: 'c'", list: [1, "2"]}
vars: {host: db.((dns_name)).bosh, tls: no, more: *more, nodes: 2}
plans:
  large: {ops: [ha-operators.yml], vars: {nodes: 5}, credentials: {host: ((host)), nodes: ((nodes)), size: null}}`)
	r.Ready("i1")
	r.Ready("i2")
	r.Ready("m", brokertest.Plan("medium"))
	r.Contains(r.Manifest("i1"), "name: d_i1\n", "order:\n- first\n- second\n- conventional\n", "instances: 2", "tls: false", "a\n      b: 'c'", "- 1\n    - \"2\"")
	r.Contains(r.Manifest("i2"), "dns: d-i2\n", "host: db.d-i2.bosh\n")
	r.Contains(r.Manifest("m"), "order:\n- variant\n- second\n")

	// Until the version is raised, edits reach nobody.
	r.Edit(brokertest.ServiceFile, "nodes: 5", "nodes: 7", "ops: [upstream/z.yml, a.yml]", "ops: [a.yml]")
	r.Finish("i1", r.Patch("i1", brokertest.Plan("large")))
	r.Contains(r.Manifest("i1"), "order:\n- first\n- second\n- own\n- conventional\n", "instances: 5")
	r.Bind("i1", "b1").Is(http.StatusCreated, `{"credentials":{"host":"db.d-i1.bosh","nodes":5}}`)
	r.Bind("i2", "b1").Is(http.StatusCreated, `{"credentials":{"host":"d_i2.bosh","size":1}}`)
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0")
	r.Finish("i1", r.Patch("i1", brokertest.Version("1.1.0")))
	r.Contains(r.Manifest("i1"), "order:\n- second\n- own\n", "instances: 7")
}

func TestNoVersionIsFrozenWithoutAnotherPlansFile(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("plans: {large: {ops: [cluster.yml]}}")
	r.Put("i1").Is(http.StatusBadRequest, "not set up correctly")
	r.Write(r.Templates, template+"cluster.yml", appends("cluster"))
	r.Ready("i1", brokertest.Plan("large"))
	r.Contains(r.Manifest("i1"), "- cluster")
}

func TestAnOutdatedInstanceGoesByItsOwnVersion(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("errands: {post_deploy: [old]}\nplans: {medium: {errands: {pre_delete: [{name: dump, instances: [db/0]}]}}}")
	r.Ready("i1", brokertest.Parameters(`{"size":50}`))
	r.Ready("m", brokertest.Plan("medium"))
	r.Bind("i1", "b1").Is(http.StatusCreated)
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0", "credentials: {", "credentials: {db: ((parameters.db)), ", "[old]", "[new]",
		"maximum: 100}", "maximum: 10}\n              db: {type: string, default: app}", "[reader, writer]", "[owner]",
		mediumPlan, "", "plans: {medium:", "plans: {large:")

	const old = `{"credentials":{"host":"d_i1.bosh","size":50}}`
	r.Send(http.MethodGet, brokertest.BindingPath("i1", "b1"), "").Is(http.StatusOK, old)
	r.Bind("i1", "b2", brokertest.Parameters(`{"role":"reader"}`)).Is(http.StatusCreated, old)
	r.Finish("i1", r.Patch("i1", brokertest.Parameters(`{"size":60}`)))
	r.Lacks(r.Desired("i1"), "app")
	r.Contains(fmt.Sprint(r.Record("i1").Settings.Errands), "[old]")
	r.Patch("i1", brokertest.Version("1.1.0"), brokertest.Parameters(`{"size":61}`)).Is(http.StatusBadRequest, "at most 10")
	r.Finish("i1", r.Patch("i1", brokertest.Version("1.1.0"), brokertest.Parameters(`{"size":6}`)))
	r.Bind("i1", "b3").Is(http.StatusCreated, `"db":"app"`)
	r.Contains(fmt.Sprint(r.Record("i1").Settings.Errands), "[new]")

	r.Delete("m").Token()
	r.Contains(fmt.Sprint(r.Record("m").Settings.Errands), "[old] [dump]", "dump:[db/0]")
}

func TestTheCatalogShowsTheSchemasThatJudge(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	r.Edit(brokertest.ServiceFile, "maximum: 100", "maximum: 200")
	r.Lacks(r.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK, `"maximum":100`).Text, `"maximum":200`)
	r.Put("i2", brokertest.Parameters(`{"size":150}`)).Is(http.StatusBadRequest, "Invalid parameters: parameters.size must be at most 100.")
}

func TestAPlanAddedToAFrozenVersionKeepsItsSettings(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, mediumPlan, "")
	r.Ready("i1")
	r.Edit(brokertest.ServiceFile, "  - {id: large", mediumPlan+"  - {id: large", "catalog:", "plans: {medium: {vars: {nodes: 2}}}\ncatalog:")
	r.Ready("m", brokertest.Plan("medium"))
	r.Edit(brokertest.ServiceFile, mediumPlan, "", "plans: {medium: {vars: {nodes: 2}}}\n", "")
	r.Finish("m", r.Patch("m", brokertest.Parameters(`{"size":2}`)))
	r.Contains(r.Manifest("m"), "instances: 2", "disk: 2G")
}

func TestAVersionFrozenWithItsFilesAlone(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Ready("i1")
	r.Ready("l", brokertest.Plan("large"))
	r.Ready("m", brokertest.Plan("medium"))
	r.Write(r.Templates, frozenJSON, regexp.MustCompile(`(?s),\s*"recipe".*`).ReplaceAllString(r.Read(r.Templates, frozenJSON), "}"))
	r.Finish("i1", r.Patch("i1", brokertest.Named("sales"))) // which completes the description of its plan
	r.Write(r.Templates, template+"new.yml", appends("new"))
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0}\nops: [new.yml]\nvars: {nodes: 9", mediumPlan, "",
		"credentials: {", "credentials: {db: ((parameters.db)), ", "maximum: 100}", "maximum: 100}\n              db: {default: app}")

	r.Lacks(r.Bind("i1", "b1").Is(http.StatusCreated).Text, "app")
	r.Bind("l", "b1").Is(http.StatusCreated, `"db":"app"`)
	r.Finish("l", r.Patch("l", brokertest.Parameters(`{"size":2}`)))
	r.Contains(r.Manifest("l"), "instances: 3")
	r.Lacks(r.Manifest("l"), "order:")
	// With no schema to judge a change, only what stays the same can pass.
	r.Patch("m", brokertest.Parameters(`{"size":2}`)).Is(http.StatusBadRequest, "no longer offered")
	r.Finish("m", r.Patch("m", brokertest.Parameters(`{"size":1}`), brokertest.Named("sales")))
}

func TestAnUpdateMayResendWhatOnlyACreateSets(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("zone")
	r.Edit(brokertest.ServiceFile, "zone: {}", "zone: {}\n              disk: {properties: {type: {}, gb: {}}}")
	r.Edit(brokertest.ServiceFile, "update: {parameters: *parameters}",
		"update: {parameters: {additionalProperties: false, properties: {size: {}, disk: {additionalProperties: false, properties: {gb: {}}}}}}")
	r.Ready("i1", brokertest.Parameters(`{"zone":"a","disk":{"type":"ssd","gb":1}}`))
	r.Finish("i1", r.Patch("i1", brokertest.Parameters(`{"zone":"a","size":2,"disk":{"type":"ssd","gb":2}}`)))
	r.Patch("i1", brokertest.Parameters(`{"zone":"a"}`)).Is(http.StatusOK)
	r.Patch("i1", brokertest.Parameters(`{"zone":"b","size":2}`)).Is(http.StatusBadRequest, "parameters.zone is not allowed (use disk or size).")
	r.Patch("i1", brokertest.Parameters(`{"zone":"a","disk":{"type":"hdd"}}`)).Is(http.StatusBadRequest, "parameters.disk.type is not allowed")
}

func TestAfterAFailedUpgradeTheVersionThatRunsCounts(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("errands: {pre_delete: [old]}")
	r.Ready("i1")
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0", "[old]", "[new]", "credentials: {", "nested_broker: {url: '"+r.URL+"/nested'}\n#")
	r = r.Idle(func(o *broker.Options) {
		o.NestedBrokers = map[string]broker.NestedLogin{"db": {Username: "u", Password: "p"}}
	})
	token := r.Patch("i1", brokertest.Version("1.1.0")).Token()
	r.FailDeploy("i1")
	r.Poll("i1", token, completion.Failed)
	r.Bind("i1", "b1").Is(http.StatusCreated, "d_i1.bosh")
	r.Unbind("i1", "b1").Is(http.StatusOK)
	r.Delete("i1").Token()
	r.Contains(fmt.Sprint(r.Record("i1").Settings.Errands), "[old]")
}
