package instances_test

import (
	"encoding/base64"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

func TestProvisionWritesTheRepositoryContract(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("big")
	accepted := r.Put("i1", brokertest.Plan("large"), brokertest.Named("orders db (prod)"), brokertest.Parameters(`{"big":9007199254740993}`), brokertest.Version("1.0.0"))
	epoq := strings.TrimPrefix(accepted.Token(), "create-")
	accepted.Is(http.StatusAccepted, `"dashboard_url":"https://dashboard.example.com/d_i1?size=1"`)

	want := `---
epoq: "` + epoq + `"
deployment_name: "d_i1"
instance_id: "i1"
service_id: "db-service"
plan_id: "large"
context:
  platform: "cloudfoundry"
  user_guid: "u1"
  space_guid: "s1"
  organization_guid: "o1"
  name: "orders db (prod)"
parameters:
  big: 9007199254740993
  size: 1
maintenance_info:
  version: "1.0.0"
`
	if diff := cmp.Diff(want, r.Vars("i1")); diff != "" || !regexp.MustCompile(`^1\.\d{10}$`).MatchString(epoq) {
		t.Errorf("coab-vars.yml with epoq %s:\n%s", epoq, diff)
	}
	files := r.Git(brokertest.TemplatesRepo, "ls-tree", "-r", "--name-only", "main:coab-depls/d_i1/template")
	if want := "coab-vars.yml\nd_i1.yml\ndb-vars.yml\ndb-vars_large.yml\ninsert-coab-epoq-operators.yml\n"; files != want {
		t.Errorf("the instance has the files:\n%s", files)
	}
	if got := r.Git(brokertest.SecretsRepo, "ls-tree", "-r", "--name-only", "main") + r.Read(r.Secrets, r.Paths("i1").Enable); got != "coab-depls/d_i1/enable-deployment.yml\n---\n" {
		t.Errorf("the secrets repository has %q", got)
	}
	// A pipeline that knows nothing of plans gets the plan's values all the same.
	r.Contains(r.Read(r.Templates, "coab-depls/d_i1/template/db-vars.yml"), "nodes: 3")
	r.Contains(r.Manifest("i1"), "instances: 3", `version: "1.10"`, "((admin_password))", "big: 9007199254740993", `epoq: "`+epoq)
}

func TestWrongProvisionsChangeNothing(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	const password = "hunter2-not-long-enough"
	before := r.Tips()
	for name, c := range map[string]struct {
		field  string
		status int
		says   string
	}{
		"unknown service":    {`"service_id":"x"`, 400, "no service"},
		"unknown plan":       {brokertest.Plan("x"), 400, "no plan"},
		"no plan":            {brokertest.Plan(""), 400, "plan_id"},
		"no space":           {`"context":{},"space_guid":""`, 400, "space_guid"},
		"no organization":    {`"context":null,"organization_guid":""`, 400, "organization_guid"},
		"context not object": {`"context":[]`, 400, "context"},
		"context too deep":   {`"context":{"a":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}", 400, "levels"},
		"id of a wrong type": {`"plan_id":5`, 400, "plan_id"},
		"old version":        {brokertest.Version("0.9.0"), 422, "cf update-service-broker"},
		"schema":             {brokertest.Parameters(`{"size":101}`), 400, "parameters.size"},
		"secret and schema":  {brokertest.Parameters(`{"password":"` + password + `"}`), 400, "parameters.password"},
		"list":               {brokertest.Parameters(`[1]`), 400, "JSON object"},
		"variable":           {brokertest.Parameters(`{"a":{"b":"((/other/` + password + `))"}}`), 400, "parameters.a.b"},
		"spruce":             {brokertest.Parameters(`{"a":["(( x ))"]}`), 400, "parameters.a[0]"},
		"variable in a key":  {brokertest.Parameters(`{"((x))":1}`), 400, "the key"},
		"half a variable":    {brokertest.Parameters(`{"a":"x("}`), 400, "parameters.a"},
		"inexact number":     {brokertest.Parameters(`{"a":123456789012345678901234567890}`), 400, "as a string"},
		"too large":          {brokertest.Parameters(`{"a":"` + strings.Repeat("x", 64<<10) + `"}`), 400, "64 KiB"},
		"body too large":     {`"x":"` + strings.Repeat("x", 1<<20) + `"`, 413, "1 MiB"},
	} {
		t.Run(name, func(t *testing.T) { r.In(t).Put("i1", c.field).Is(c.status, c.says) })
	}
	r.Put("i1", brokertest.Version("0.9.0")).Is(http.StatusUnprocessableEntity, `"error":"MaintenanceInfoConflict"`)
	if r.Tips() != before {
		t.Error("a refused request changed git")
	}
	r.Lacks(r.Log.String(), password)
}

func TestTenantTextStaysOutOfLogsAndCommitMessages(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ServiceFile, "{role: ", "{token: {}, role: ")
	const password, name = "correct-horse-battery-staple-correct-horse", `((x)) [skip ci]\n`
	r.Set("public_parameters: [password]")
	r.Ready("i1", brokertest.Parameters(`{"password":"`+password+`"}`), brokertest.Named(name))
	r.Bind("i1", "b1", brokertest.Parameters(`{"token":"`+password+`"}`)).Is(http.StatusCreated)
	r.Lacks(r.Log.String()+r.Git(brokertest.TemplatesRepo, "log")+r.Git(brokertest.SecretsRepo, "log"), password, "skip ci")
	r.Contains(r.Vars("i1"), `name: "[[x]] [skip ci] "`)
	if got := r.Record("i1").Desired.Name; got != "((x)) [skip ci]\n" {
		t.Errorf("the record has the name %q", got)
	}
}

func TestRepeatedProvisionIgnoresDefaultsAndLaterCatalogs(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Declare("ratio")
	r.Ready("i1", brokertest.Version("1.0.0"), brokertest.Parameters(`{"ratio":1.50}`))
	r.Release("1.1.0", "1.20")
	r.Edit(brokertest.ServiceFile, "default: 1,", "default: 7,")
	r.Put("i1", brokertest.Version("1.0.0"), brokertest.Parameters(`{"ratio":15e-1}`)).Is(http.StatusOK, "dashboard_url")
	r.Put("i1", brokertest.Parameters(`{"ratio":1.5,"size":1}`)).Is(http.StatusOK)
	r.Put("i1", brokertest.Parameters(`{"ratio":1.5,"size":7}`)).Is(http.StatusConflict)
	r.Put("i1", brokertest.Parameters(`{}`)).Is(http.StatusConflict)
}

func TestKubernetes(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	body := func(namespace string) string {
		return `{"service_id":"db-service","plan_id":"small","maintenance_info":{},"context":{"platform":"kubernetes","namespace":"` + namespace + `","clusterid":"c1","instance_name":"db"}}`
	}
	identity := "kubernetes " + base64.StdEncoding.EncodeToString([]byte(`{"username":"system:admin","uid":"k1","groups":["a"]}`))
	token := r.Send(http.MethodPut, brokertest.InstancePath("i1")+brokertest.Async, body("shop"), "X-Broker-API-Originating-Identity", identity).Token()
	r.Contains(r.Vars("i1"), `platform: "kubernetes"`, `user_guid: "k1"`, `space_guid: "shop"`, `organization_guid: "c1"`, `name: "db"`)
	r.Send(http.MethodPut, brokertest.InstancePath("i1")+brokertest.Async, body("shop"), "X-Broker-API-Originating-Identity", "nonsense").Is(http.StatusAccepted, token)
	r.Send(http.MethodPut, brokertest.InstancePath("i1")+brokertest.Async, body("other")).Is(http.StatusConflict)
}

func TestAwkwardIDsGetDeploymentsOfTheirOwn(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	names := map[string]bool{}
	all := []string{"a-b", "a_b", "A-B", "a.b", "a%7Eb", ".git", strings.Repeat("x", 255)}
	for _, id := range all {
		r.PollNow(id, r.Put(id).Token()).Is(http.StatusOK, "in progress")
		name := r.Record(strings.ReplaceAll(id, "%7E", "~")).Deployment
		names[strings.ToLower(strings.ReplaceAll(name, "_", "-"))] = len(name) <= 63
	}
	for name, short := range names {
		if !short || len(names) != len(all) {
			t.Errorf("%s is too long, or the names are not distinct: %v", name, names)
		}
	}
	r.Git(brokertest.TemplatesRepo, "fsck", "--strict")
}

func TestProvisionTakesNothingOver(t *testing.T) {
	w := brokertest.NewWorld(t)
	w.Write(w.Secrets, w.Paths("deployed").Manifest, "name: d_deployed\n")
	w.Write(w.Templates, w.Paths("written").Vars, "epoq: \"3.1\"\n") // its record is lost
	w.Write(w.Templates, "services/other.yml", strings.NewReplacer("db-service", "other-service", "alias: d", "alias: o").Replace(w.Read(w.Templates, brokertest.ServiceFile)))
	w.Idle().Put("theirs", `"service_id":"other-service"`).Token()

	r := w.Idle(func(o *broker.Options) { o.Reader = templates.NewReader("coab-depls", []string{"db"}) })
	before := r.Files()
	for _, id := range []string{"deployed", "written", "theirs"} {
		r.Put(id).Is(http.StatusConflict)
		r.Delete(id).Is(http.StatusGone)
	}
	r.Lacks(r.Send(http.MethodGet, "/v2/catalog", "").Is(http.StatusOK, "db-service").Text, "other-service")
	if r.Files() != before {
		t.Error("git changed")
	}
}

func TestCreateAnewContinuesTheCounter(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	first := r.Put("i1").Token()
	r.FailDeploy("i1")
	second := r.Put("i1", brokertest.Plan("large")).Token()
	r.Contains(second, "create-2.")
	r.Lacks(r.Vars("i1"), "previous_values")
	r.Poll("i1", first, completion.Failed)
	r.Poll("i1", second, completion.InProgress) // the old failure file is not about this one
}

func TestModelsThatCannotDeployAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, content, tenant, operator string }{
		"fixed name":       {brokertest.ModelFile, "name: shared\n", "operator", "((deployment_name))"},
		"broken ops":       {"coab-depls/db/template/x-operators.yml", "- {type: remove, path: /nowhere}\n", "operator", "x-operators.yml"},
		"marker removed":   {"coab-depls/db/template/z-operators.yml", "- {type: remove, path: /coab_completion_marker}\n", "operator", "coab_completion_marker"},
		"hook":             {"coab-depls/db/template/pre-deploy.sh", "#!/bin/sh\n", "operator", "pipeline.kind"},
		"needed parameter": {brokertest.ModelFile, "name: ((deployment_name))\nx: ((parameters.zone))\n", "parameters.zone", "400"},
	} {
		t.Run(name, func(t *testing.T) {
			r := brokertest.NewWorld(t).Idle()
			r.Write(r.Templates, c.file, c.content)
			before := r.Tips()
			r.Lacks(r.Put("i1").Is(http.StatusBadRequest, c.tenant).Text, "coab-depls")
			r.Contains(r.Log.String(), c.operator)
			if r.Tips() != before {
				t.Error("git changed")
			}
		})
	}
}

func TestACommitChangesOnlyItsOwnInstance(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	links := gitstore.Change{Message: "Add links"}
	links.Write("coab-depls/other/dangling.yml", []byte("../nowhere"), fs.ModeSymlink)
	links.Write("coab-depls/db/template/notes", []byte("../nowhere"), fs.ModeSymlink)
	r.Push(r.Templates, links)
	r.Put("i1").Token()
	r.Put("i2").Token()
	for file := range strings.Lines(r.Git(brokertest.TemplatesRepo, "diff", "--name-only", "main~", "main")) {
		if !strings.HasPrefix(file, "coab-depls/d_i2/") && !strings.HasSuffix(file, "/i2.json\n") {
			t.Errorf("the commit for i2 changes %s", file)
		}
	}
	r.Contains(r.Git(brokertest.TemplatesRepo, "ls-tree", "main:coab-depls/other"), "120000")
}

func TestCOARendersForItself(t *testing.T) {
	r := brokertest.NewWorld(t).Idle(func(o *broker.Options) { o.Deployer = broker.COA })
	r.Set("layout: linked")
	r.Write(r.Templates, "coab-depls/db/template/pre-deploy.sh", "#!/bin/sh\n")
	r.Put("i1", brokertest.Parameters(`{"a":"1,000"}`)).Is(http.StatusBadRequest, "parameters.a")
	r.Put("i1", brokertest.Parameters(`{"a":"my deployment_name"}`)).Is(http.StatusBadRequest, "parameters.a")
	r.Ready("i1", brokertest.Named("1e3"))
	r.Lacks(r.Vars("i1"), `name: "1e3"`)
	if target, _ := r.Tip(r.Templates).ReadLink("coab-depls/d_i1/template/d_i1.yml"); target != "../../db/template/db.yml" {
		t.Errorf("the manifest links to %q", target)
	}
	// A person approves deletions there, so the manifest may stay for days.
	r.Poll("i1", r.Delete("i1").Token(), completion.Succeeded)
	r.Put("i1").Is(http.StatusConflict, "still kept")
	r.Remove(r.Secrets, r.Paths("i1").Manifest)
	r.Contains(r.Put("i1").Token(), "create-3.")
}

func TestARequestThatRenderedProvesNothingForAnotherShape(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Edit(brokertest.ModelFile, "      disk:", "      label: x-((parameters.label))\n      disk:")
	r.Put("i1", brokertest.Parameters(`{"label":"a"}`)).Token()
	r.Put("i2", brokertest.Parameters(`{"label":"b"}`), brokertest.Named("other")).Token()
	r.Contains(r.Manifest("i2"), "name: d_i2", "label: x-b", "name: other")
	for _, sent := range []string{`{}`, `{"label":1.5}`, `{"label":true}`, `{"label":["a"]}`} {
		r.Put("i3", brokertest.Parameters(sent)).Is(http.StatusBadRequest, "parameters.label")
	}

	// These models give the right name for some instances only.
	r.Edit(brokertest.ServiceFile, "version: 1.0.0", "version: 1.1.0")
	r.Edit(brokertest.ModelFile, "name: ((deployment_name))", "name: ((parameters.label))")
	r.Put("i4", brokertest.Parameters(`{"label":"d_i4"}`)).Token()
	r.Put("i5", brokertest.Parameters(`{"label":"d_i4"}`)).Is(http.StatusBadRequest)
	r.Edit(brokertest.ServiceFile, "version: 1.1.0", "version: 1.2.0")
	r.Edit(brokertest.ModelFile, "name: ((parameters.label))", "name: d_((instance_id))")
	r.Put("i6", brokertest.Parameters(`{"label":"a"}`)).Token()
	r.Put("I6", brokertest.Parameters(`{"label":"a"}`)).Is(http.StatusBadRequest)
}

func TestAnIDCannotTakeAnotherServicesName(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Set("separator: '-'")
	r.Write(r.Templates, "services/ha.yml", strings.NewReplacer("db-service", "ha-service", "alias: d", "alias: d-ha").Replace(r.Read(r.Templates, brokertest.ServiceFile)))
	r.Put("ha-1").Is(http.StatusConflict)
	r.Put("1", `"service_id":"ha-service"`).Token()
	r.Put("hal").Token()
}

func TestANewEpoqIsAboveAReportThatOutlastedItsRecord(t *testing.T) {
	r := brokertest.NewWorld(t).Idle()
	r.Write(r.Secrets, r.Paths("i1").Report, `{"format":1,"epoq":"4.1700000000","action":"delete","state":"succeeded"}`)
	r.Contains(r.Put("i1").Token(), "create-5.")
}
