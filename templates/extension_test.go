package templates

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

func serviceWithExtension(head, fields string) (*Service, error) {
	return parseService("services/db.yml", fmt.Appendf(nil, `%s
extensions:
- {id: "urn:osbext:first:v1", path: /first, description: First, plans: [large], proxy: {path: "/v2/service_instances/((instance_id))/x", openapi: a.yml}}
- {description: Second, %s}
catalog:
  {id: db, name: db, description: D, bindable: true, plans: [{id: s, name: small, description: S}, {id: l, name: large, description: L}]}
`, head, fields))
}

const (
	ownBroker = "model: db\nalias: d\nnested_broker: {url: \"https://((deployment_name)).example.com\"}"
	secondKey = `id: "urn:osbext:second:v1", path: second, `
)

func TestExtensionsAppearOnTheirPlans(t *testing.T) {
	s, err := serviceWithExtension(ownBroker, secondKey+`errand: backup, schedule: "CRON_TZ=UTC 0 3 * * *"`)
	if err != nil {
		t.Fatal(err)
	}
	want := PlanExtension{"urn:osbext:second:v1", "/second", "Second", "/v2/extensions/db/second/openapi.json"}
	if small, large := s.Plan("s").Extensions, s.Plan("l").Extensions; !slices.Equal(small, []PlanExtension{want}) || len(large) != 2 {
		t.Errorf("small has %v, and large %v", small, large)
	}
	if !s.Offers(s.Extension("second"), "withdrawn") || s.Offers(s.Extension("first"), "withdrawn") {
		t.Error("a withdrawn plan should keep just the extension that all plans have")
	}
}

func TestMistakesInExtensions(t *testing.T) {
	proxy := func(path string) string { return secondKey + `proxy: {path: "` + path + `", openapi: a.yml}` }
	for _, c := range []struct{ head, fields, want string }{
		{ownBroker, `id: backup, path: b, errand: b`, "extensions[1].id: must be a URN"},
		{ownBroker, `id: "urn:osbext:b", path: a/b, errand: b`, "must be one word"},
		{ownBroker, `id: "urn:osbext:b", path: first, errand: b`, "earlier extension"},
		{ownBroker, secondKey + `errand: b, plans: [l]`, "not the name of a plan"},
		{ownBroker, secondKey + `errand: b, plans: []`, "must not be empty"},
		{ownBroker, secondKey + `plans: [small]`, "either errand or proxy"},
		{ownBroker, proxy("/a") + ", errand: b", "either errand or proxy"},
		{ownBroker, secondKey + `errand: ../b`, "must name an errand"},
		{ownBroker, secondKey + `errand: b, spread: 1h`, "needs a schedule"},
		{ownBroker, secondKey + `errand: b, schedule: "0 3 * *"`, "five fields"},
		{ownBroker, secondKey + `errand: b, schedule: "TZ=UTC"`, "five fields"},
		{ownBroker, secondKey + `errand: b, schedule: "@every 1h"`, "five fields"},
		{ownBroker, secondKey + `errand: b, schedule: "0 3 30 2 *"`, "never comes"},
		{ownBroker, proxy("/a") + `, schedule: "@daily"`, "only an errand"},
		{ownBroker, proxy("/"), "must be a path"},
		{ownBroker, proxy("/a/../v2"), "must be a path"},
		{ownBroker, proxy("/((instance_id))"), "must be a path"},
		{ownBroker, proxy("/a/((parameters.x))"), "must be a path"},
		{ownBroker, proxy("/V2/service_instances"), "OSB API"},
		{ownBroker, secondKey + `proxy: {path: /a, openapi: ../a.yml}`, "top of the repository"},
		{"model: db\nalias: d", proxy("/a"), "needs a nested_broker"},
		{"model: db\nalias: d\nnested_broker: {url: \"https://one.example.com\"}", proxy("/a"), "share a nested broker"},
		{"parent: {services: [cluster]}", proxy("/a"), "share a nested broker"},
		{"parent: {services: [cluster]}", secondKey + "errand: b", "has no model"},
	} {
		if _, err := serviceWithExtension(c.head, c.fields); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.fields, err, c.want)
		}
	}
}

func TestHistoryOfRunsIsBounded(t *testing.T) {
	runs, secrets := &Runs{InstanceID: "i1", Deployment: "d_i1"}, fstest.MapFS{}
	report := func(id completion.Epoq) {
		var edits Edits
		if err := edits.PutRunReport(secrets, runs, completion.RunReport{Report: completion.Report{Epoq: id, Action: completion.Run, State: completion.Succeeded}}); err != nil {
			t.Fatal(err)
		}
		for _, path := range edits.Remove {
			delete(secrets, path)
		}
		for path, file := range edits.Write {
			secrets[path] = &fstest.MapFile{Data: file.Data}
		}
	}
	unseen, _ := completion.ParseEpoq("99.1") // of a request that runs does not have yet
	report(unseen)
	for _, extension := range append([]string{"rare"}, slices.Repeat([]string{"nightly"}, 25)...) {
		runs.Add(RunRequest{ID: completion.Next(time.Unix(1, 0), runs.Last), Extension: extension})
		report(runs.Last)
	}
	if got := fmt.Sprint(len(runs.Requests), len(secrets), " ", runs.Requests[0].ID, runs.Requests[1].ID); got != "11 12 1.1 17.1" {
		t.Errorf("requests, reports and the two oldest ids: %s", got)
	}
}
